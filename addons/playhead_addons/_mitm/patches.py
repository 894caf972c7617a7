"""Replacements for the classes of mitmproxy's that would alter an exchange, or hold a message of any size.

mitmproxy looks these classes up by name, so they are put in its modules for as long as a proxy runs.
"""

import logging
import re
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, override
from urllib.parse import quote_from_bytes

import h2.errors
import h2.events
import h11
from h11._readers import ChunkedReader, Http10Reader
from h11._receivebuffer import ReceiveBuffer
from hyperframe.frame import GoAwayFrame
from mitmproxy import ctx
from mitmproxy.proxy import commands, context, events
from mitmproxy.proxy.layers import http as mitm
from mitmproxy.proxy.layers import websocket
from mitmproxy.proxy.layers.http import _http1
from wsproto.events import CloseConnection, Event, Message
from wsproto.frame_protocol import CloseReason

from playhead_addons import limits
from playhead_addons._mitm.connection import RESET, Await, ClientConnection, Commands
from playhead_addons._mitm.exchange import EXCHANGE, ForwardedExchange
from playhead_addons._mitm.streams import unsent_frames

HEAD_TOO_LARGE = limits.passed("its head", limits.HEAD)

_INTERIM = re.compile(rb"HTTP/1\.\d 1(?!01)\d\d")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_REFUSAL = f"HTTP/1.1 431 Playhead: {HEAD_TOO_LARGE}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()


def _head_is_too_large(buffer: ReceiveBuffer) -> bool:
    return len(buffer) > limits.HEAD and not _END_OF_HEAD.search(bytes(buffer), 0, limits.HEAD)


def _buffer_of(data: bytes) -> ReceiveBuffer:
    buffer = ReceiveBuffer()
    buffer += data
    return buffer


class _FromOrigin(_http1.Http1Client):
    @override
    def read_headers(self, event: events.ConnectionEvent) -> Commands[None]:
        if self.stream_id and _head_is_too_large(self.buf):
            self.state = self.done
            # With this code the client is told the cause, in a 502.
            yield from self._fail(limits.passed("its reply's head", limits.HEAD), mitm.ErrorCode.CONNECT_FAILED)
            return
        while isinstance(event, events.DataReceived) and (lines := self.buf.maybe_extract_lines()):
            # mitmproxy would take "103 Early Hints" for the answer, and refuse a Content-Length that is said twice.
            if not _INTERIM.match(lines[0]):
                head = [bytes(line) for line in lines]
                lengths = [line for line in head if line.lower().startswith(b"content-length:")]
                for repeat in lengths[1:] if len({line.lower() for line in lengths}) == 1 else ():
                    head.remove(repeat)
                self.buf = _buffer_of(b"\r\n".join([*head, b"", bytes(self.buf)]))
                break
        yield from super().read_headers(event)

    @override
    def read_body(self, event: events.Event) -> Commands[None]:
        # A body that ends with its connection is whole only if that was closed in good order.
        closed = isinstance(event, events.ConnectionClosed)
        if closed and self.conn.error == RESET and isinstance(self.body_reader, Http10Reader) and self.stream_id:
            yield from self._fail(RESET, mitm.ErrorCode.GENERIC_SERVER_ERROR)
        else:
            yield from super().read_body(event)

    def _fail(self, cause: str, code: mitm.ErrorCode) -> Commands[None]:
        assert self.stream_id
        yield commands.CloseConnection(self.conn)
        yield mitm.ReceiveHttp(mitm.ResponseProtocolError(self.stream_id, cause, code))


class _FromClient(_http1.Http1Server):
    @override
    def read_headers(self, event: events.ConnectionEvent) -> Commands[None]:
        if _head_is_too_large(self.buf):
            self.state = self._drop_the_rest
            yield Await(ClientConnection.refuse_head)
            yield commands.SendData(self.conn, _REFUSAL)
            return
        first, line_end, rest = bytes(self.buf).partition(b"\n")
        # curl sends "café" as it was typed, and mitmproxy refuses that in a whole URL.
        if line_end and b" http://" in first and not first.isascii():
            self.buf = _buffer_of(quote_from_bytes(first, bytes(range(128))).encode() + line_end + rest)
        yield from super().read_headers(event)

    def _drop_the_rest(self, event: events.Event) -> Commands[None]:
        """Hanging up on a client that is still sending would cost it the answer."""
        self.buf = ReceiveBuffer()
        if isinstance(event, events.ConnectionClosed):
            yield commands.CloseConnection(self.conn)


class _ChunksWithoutTrailers(ChunkedReader):
    """mitmproxy raises on HTTP/1.1 trailers and leaves the client hanging, so they are dropped before it sees them."""

    @override
    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def _allow_large_heads(peer: mitm.Http2Client | mitm.Http2Server) -> None:
    """h2 stops at 64 KiB, which is less than some origins take."""
    peer.h2_conn.decoder.max_header_list_size = peer.h2_conn.local_settings.max_header_list_size = limits.HEAD
    peer.h2_conn.local_settings.acknowledge()


class _FromHttp2Client(mitm.Http2Server):
    def __init__(self, context: context.Context) -> None:
        super().__init__(context)
        _allow_large_heads(self)

    @override
    def protocol_error(self, message: str, error_code: int = h2.errors.ErrorCodes.PROTOCOL_ERROR) -> Commands[None]:
        if "Oversized header block" in message:
            message = f"Playhead: {HEAD_TOO_LARGE}"
            yield Await(ClientConnection.refuse_head)
        yield from super().protocol_error(message, error_code)


class _FromHttp2Origin(mitm.Http2Client):
    """A load balancer that recycles a connection says GOAWAY and finishes its replies. mitmproxy would cut them."""

    def __init__(self, context: context.Context) -> None:
        super().__init__(context)
        _allow_large_heads(self)
        self._end_at_once = self.h2_conn._frame_dispatch_table[GoAwayFrame]
        self.h2_conn._frame_dispatch_table[GoAwayFrame] = self._going_away
        unsent_frames[self.conn] = self.h2_conn.stream_buffers

    def _going_away(self, frame: GoAwayFrame) -> Any:
        if frame.error_code or not any(stream <= frame.last_stream_id for stream in self.streams):
            return self._end_at_once(frame)
        self.conn.error = "the origin is closing this connection"  # So that no new request takes it.
        refused = h2.errors.ErrorCodes.REFUSED_STREAM
        unheard = [stream for stream in self.streams if stream > frame.last_stream_id]
        return [], [h2.events.StreamReset(stream_id=stream, error_code=refused) for stream in unheard]


class _WebsocketPeer(websocket.WebsocketConnection):
    """mitmproxy's own would gather a message of any size, in quadratic time."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._pieces: list[Message[Any]] = []
        self._size = 0
        self.overflow: list[Message[Any]] = []
        """What has come of a message that is past the limit. `events` stops there, to keep the order."""

    @override
    def events(self) -> Generator[Event]:
        for event in super().events():
            if not isinstance(event, Message):
                yield event
                continue
            self._pieces.append(event)
            self._size += len(event.data.encode() if isinstance(event.data, str) else event.data)
            is_too_large = self._size > limits.MESSAGE
            if event.message_finished:
                self._size = 0
            if is_too_large:
                self.overflow, self._pieces = self._pieces, []
                return
            if event.message_finished:
                pieces, self._pieces = self._pieces, []
                yield from pieces if len(pieces) == 1 else _frames(pieces)

    @override
    def send2(self, event: Event) -> commands.SendData:
        # mitmproxy would tell one side that the other had closed properly, when it had simply gone.
        if isinstance(event, CloseConnection) and event.code == CloseReason.ABNORMAL_CLOSURE:
            return commands.SendData(self.conn, b"")
        return super().send2(event)


def _frames(pieces: list[Message[Any]]) -> Generator[Event]:
    start = 0
    for end, piece in enumerate(pieces, 1):
        if piece.frame_finished:
            empty = "" if isinstance(piece.data, str) else b""
            yield replace(piece, data=empty.join(each.data for each in pieces[start:end]))
            start = end


class _WebsocketLayer(websocket.WebsocketLayer):
    @override
    def relay_messages(self, event: events.Event) -> Commands[None]:
        """Relays with no hook for each message. While one runs, mitmproxy reads on and queues all that it reads."""
        assert self.flow.websocket
        exchange = self.flow.metadata.get(EXCHANGE)
        pending = [event]
        while pending:
            for command in super().relay_messages(pending.pop()):
                if not isinstance(command, websocket.WebsocketMessageHook):
                    yield command
                    continue
                message = self.flow.websocket.messages.pop()
                if isinstance(exchange, ForwardedExchange):
                    exchange.tell(exchange.observer.message, message.from_client, message.is_text, message.content)
            for source, sink in ((self.client_ws, self.server_ws), (self.server_ws, self.client_ws)):
                if isinstance(source, _WebsocketPeer) and source.overflow:
                    if isinstance(exchange, ForwardedExchange):
                        exchange.tell(exchange.observer.lost, limits.passed("a WebSocket message", limits.MESSAGE))
                    pieces, source.overflow = source.overflow, []
                    yield from map(sink.send2, pieces)
                    pending.append(events.DataReceived(source.conn, b""))


class _ErrorHandler(logging.Handler):
    """mitmproxy reports its own exceptions only to the log."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        super().__init__(logging.ERROR)
        self._on_error = on_error

    @override
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        self._on_error(error or RuntimeError(record.getMessage()))


_MITMPROXY_LOG = logging.getLogger("mitmproxy")
_REPLACEMENTS: list[tuple[object, str, object]] = [
    (mitm, "Http1Client", _FromOrigin),
    (mitm, "Http1Server", _FromClient),
    (mitm, "Http2Client", _FromHttp2Origin),
    (mitm, "Http2Server", _FromHttp2Client),
    (_http1, "ChunkedReader", _ChunksWithoutTrailers),
    (websocket, "WebsocketConnection", _WebsocketPeer),
    (websocket, "WebsocketLayer", _WebsocketLayer),
    (_MITMPROXY_LOG, "propagate", False),  # Its messages may quote a request.
    *((ctx, name, None) for name in ("master", "options", "log")),  # Each new master sets these.
]
_lock, _undo = threading.Lock(), ExitStack()
_running: list[_ErrorHandler] = []


@contextmanager
def applied(on_error: Callable[[BaseException], None]) -> Iterator[None]:
    """A proxy runs inside this block. When the last one has left it, mitmproxy is as it was before the first."""
    with _lock:
        if not _running:
            for owner, name, value in _REPLACEMENTS:
                if hasattr(owner, name):
                    _undo.callback(setattr, owner, name, getattr(owner, name))
                else:
                    _undo.callback(delattr, owner, name)
                setattr(owner, name, value)
        _running.append(handler := _ErrorHandler(on_error))
        _MITMPROXY_LOG.addHandler(handler)
    try:
        yield
    finally:
        with _lock:
            _MITMPROXY_LOG.removeHandler(handler)
            _running.remove(handler)
            if not _running:
                _undo.close()
