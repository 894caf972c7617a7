"""One exchange after its verdict: forwarded while an observer watches, or served from what the handler plays.

`streams` does the sending. This module converts between mitmproxy's events and the protocol's plain values.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import cast

import wsproto
from mitmproxy import http
from mitmproxy.proxy.layers import http as mitm
from wsproto import events
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import generate_accept_token

from playhead_addons import limits
from playhead_addons._mitm.connection import RESET
from playhead_addons.protocol import Culprit, Handler, Headers, Observer, Play

EXCHANGE = "playhead"
"""The key in `flow.metadata` under which the addon leaves a flow's `ForwardedExchange` or `ServedExchange`."""
SLICE = 256 << 10
"""A large body is sent this many bytes at a time, so that other connections get a turn."""

_LEAST_WEIGHT = 1024
"""What sending the smallest piece costs, counted in bytes."""
_TOO_LARGE = f"({limits.passed('this message', limits.MESSAGE)})".encode()
"""Stands for a message that was not kept, so that it is a miss which names the limit."""
_BLANK_BREAKS = bytes.maketrans(b"\r\n\0", b"   ")


def to_pairs(headers: http.Headers | None) -> Headers:
    return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.fields) if headers else ()


def to_fields(headers: Headers) -> http.Headers:
    return http.Headers([(_one_line(name), _one_line(value)) for name, value in headers])


def to_response(
    status: int, reason: str, headers: Headers, http_version: str = "HTTP/1.1", body: bytes | None = None
) -> http.Response:
    # mitmproxy adapts an HTTP/1 head to an HTTP/2 client, so every response starts out as one.
    version = b"HTTP/1.0" if http_version == "HTTP/1.0" else b"HTTP/1.1"
    return http.Response(version, status, _one_line(reason), to_fields(headers), body, None, time.time(), None)


def _one_line(text: str) -> bytes:
    """A recording is untrusted: a line break in it must not start another header."""
    return text.encode("latin-1", "replace").translate(_BLANK_BREAKS)


def cut_noticeably(flow: http.HTTPFlow) -> None:
    """A body with no length and no chunks ends with its connection, so only a reset shows that it was cut."""
    response = flow.response
    if not response or response.status_code == HTTPStatus.SWITCHING_PROTOCOLS or flow.request.is_http2:
        return
    if "content-length" not in response.headers and "transfer-encoding" not in response.headers:
        flow.client_conn.error = RESET


class ForwardedExchange:
    def __init__(self, observer: Observer, handler: Handler) -> None:
        self.observer = observer
        self._handler = handler
        self._remaining: int | None = None
        self.culprit: Culprit = "client"
        self.held = b""
        """The chunk that completes a body of known length. The client gets it once the observer has seen the end."""

    def head(self, response: http.Response) -> None:
        length = response.headers.get("content-length", "")
        if length.isdecimal() and "transfer-encoding" not in response.headers:
            self._remaining = int(length)
        response.stream = self._pass
        reason = response.data.reason.decode("latin-1")
        self.tell(self.observer.head, response.status_code, reason, to_pairs(response.headers), response.http_version)

    def _pass(self, data: bytes) -> list[bytes]:
        # An empty chunk would end a chunked HTTP/1.1 body, so "nothing" is an empty list.
        if not data:
            return []
        self.tell(self.observer.data, data)
        if self._remaining is not None:
            self._remaining -= len(data)
            if self._remaining <= 0:
                self.held += data
                return []
        return [data]

    async def end(self, response: http.Response) -> None:
        try:
            await self.observer.end(to_pairs(response.trailers))
        except Exception as error:
            self._handler.crashed(error)

    def tell[*Values](self, method: Callable[[*Values], None], *values: *Values) -> None:
        """Calls a method of the observer's. If it fails, the exchange goes on."""
        try:
            method(*values)
        except Exception as error:
            self._handler.crashed(error)


class ServedExchange:
    """A `protocol.Client` that queues its output as events. The stream that takes them fills in its id."""

    def __init__(self, flow: http.HTTPFlow, verdict: Play, handler: Handler) -> None:
        self._flow = flow
        self._request = flow.request
        self._handler = handler
        self.outbox: deque[mitm.HttpEvent] = deque()
        self.is_over = False
        """Whether the last event has been queued."""
        self._ready = asyncio.Event()
        self._websocket: wsproto.Connection | None = None
        self._message = bytearray()
        self._inbox: asyncio.Queue[tuple[bool, bytes] | None] = asyncio.Queue()
        self._task = asyncio.create_task(verdict.play(self))
        self._task.add_done_callback(self._played)

    def _played(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._handler.crashed(error)
        self.drop()  # Has no effect after a proper end.

    def _put(self, event: mitm.HttpEvent, *, is_last: bool = False) -> None:
        if not self.is_over:
            self.outbox.append(event)
            self.is_over = is_last
            self._ready.set()

    async def wait(self) -> None:
        await self._ready.wait()

    def take(self) -> list[mitm.HttpEvent]:
        """Removes about a slice of the output from the queue."""
        taken, room = [], SLICE
        while self.outbox and room > 0:
            taken.append(event := self.outbox.popleft())
            if isinstance(event, mitm.ResponseData):
                if len(event.data) > SLICE:
                    self.outbox.appendleft(mitm.ResponseData(0, cast(bytes, memoryview(event.data)[SLICE:])))
                event.data = bytes(event.data[:SLICE])
                room -= max(len(event.data), _LEAST_WEIGHT)
        self._ready.clear()
        return taken

    def client_left(self) -> None:
        if self._websocket:
            # Not cancelled: messages that came just before the close have yet to be received.
            self._inbox.put_nowait(None)
        else:
            self._task.cancel()

    def client_sent(self, data: bytes) -> None:
        assert self._websocket
        self._websocket.receive_data(data)
        for event in self._websocket.events():
            if isinstance(event, events.Message):
                if len(self._message) <= limits.MESSAGE:
                    self._message += event.data.encode() if isinstance(event.data, str) else event.data
                if event.message_finished:
                    whole = isinstance(event, events.TextMessage), bytes(self._message)
                    self._inbox.put_nowait((True, _TOO_LARGE) if len(self._message) > limits.MESSAGE else whole)
                    self._message.clear()
            elif isinstance(event, events.Ping):
                self._send(event.response())
            elif isinstance(event, events.CloseConnection):
                self.close(event.code, event.reason or "")

    def _send(self, event: events.Event) -> None:
        if self._websocket and self._websocket.state is wsproto.ConnectionState.OPEN:
            self.data(self._websocket.send(event))

    def head(self, status: int, reason: str, headers: Headers, http_version: str) -> None:
        response = to_response(status, reason, headers, http_version)
        if status == HTTPStatus.SWITCHING_PROTOCOLS:
            key = self._request.headers.get("sec-websocket-key", "").encode()
            response.headers["Sec-WebSocket-Accept"] = generate_accept_token(key).decode()
            response.headers.pop("sec-websocket-extensions", None)
            self._websocket = wsproto.Connection(wsproto.ConnectionType.SERVER)
        elif self._request.is_http10:
            response.headers.pop("transfer-encoding", None)
        elif not http_version.startswith("HTTP/1") and not self._request.is_http2 and self._needs_framing(response):
            response.headers["transfer-encoding"] = "chunked"
        self._flow.response = response
        self._put(mitm.ResponseHeaders(0, response))
        if self._websocket:
            self._put(mitm.ResponseEndOfMessage(0))

    def _needs_framing(self, response: http.Response) -> bool:
        bodiless = self._request.method == "HEAD" or response.status_code in (204, 304)
        return not bodiless and "content-length" not in response.headers

    def data(self, data: bytes) -> None:
        if data:
            self._put(mitm.ResponseData(0, data))

    def end(self, trailers: Headers) -> None:
        if trailers and self._request.is_http2:
            self._put(mitm.ResponseTrailers(0, to_fields(trailers)))
        self._put(mitm.ResponseEndOfMessage(0), is_last=True)

    def drop(self) -> None:
        if not self.is_over:
            cut_noticeably(self._flow)
        self._put(mitm.ResponseProtocolError(0, "dropped", mitm.ErrorCode.KILL), is_last=True)
        self._inbox.put_nowait(None)

    def unreachable(self, message: str) -> None:
        self._put(mitm.ResponseProtocolError(0, message or "dropped", mitm.ErrorCode.CONNECT_FAILED), is_last=True)

    def message(self, is_text: bool, data: bytes) -> None:
        self._send(events.TextMessage(data.decode(errors="replace")) if is_text else events.BytesMessage(data))

    def close(self, code: int, reason: str) -> None:
        closable = (wsproto.ConnectionState.OPEN, wsproto.ConnectionState.REMOTE_CLOSING)
        if self._websocket and self._websocket.state in closable and code != CloseReason.ABNORMAL_CLOSURE:
            self.data(self._websocket.send(events.CloseConnection(code, reason)))
        self.drop()

    async def receive(self) -> tuple[bool, bytes] | None:
        return await self._inbox.get()
