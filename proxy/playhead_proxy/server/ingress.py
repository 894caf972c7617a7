"""A reverse proxy in front of an unchanged agent. Each request that it passes on starts a run.

A failure to record does not fail the request, unless the sidecar is strict. A WebSocket passes through, message by
message, and is one request that lasts until it is closed. So its calls are not taken for those of another request.
"""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import unquote

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from multidict import CIMultiDict
from yarl import URL

from playhead.asgi import SKIPPED
from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.record.recorder import Recorder
from playhead_proxy.engine.record.sidecar_router import SidecarRouter
from playhead_proxy.engine.steps import host_and_port, trace_of
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Headers, Request, header
from playhead_proxy.wire.bodies import BODY_LIMIT, UNREAD

_HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "expect")
_ADDED_BY_CLIENT = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_ADDED_BY_SERVER = ("Content-Type", "Date", "Server")
_MAX_HEADER_BYTES = 1 << 16
_DRAIN_S = 5.0
_HANDSHAKE = ("Key", "Version", "Extensions", "Protocol")
_NEVER_SENT = (0, 1005, WSCloseCode.ABNORMAL_CLOSURE)

type _End = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class _Reply(web.StreamResponse):
    """Knows which headers the agent did not send, and aiohttp is about to make up."""

    absent: tuple[str, ...] = ()


@asynccontextmanager
async def ingress(
    listener: socket.socket, target: str, router: SidecarRouter, *, strict: bool = False
) -> AsyncIterator[None]:
    origin = _origin(target)
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        auto_decompress=False,
        skip_auto_headers=_ADDED_BY_CLIENT,
        max_field_size=_MAX_HEADER_BYTES,
    )

    async def handle(request: web.Request) -> web.StreamResponse:
        url = URL(origin + request.rel_url.raw_path_qs, encoded=True)
        headers = _end_to_end(CIMultiDict(request.headers))
        traceparent = headers.setdefault("traceparent", f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01")
        visit = _Visit(router, request, traceparent)
        try:
            if strict and not await visit.is_on_disk():
                visit.capture().failed("unreachable", "refused, because it could not be recorded")
                return web.Response(status=503, text="playhead: the request could not be recorded\n")
            if request.headers.get("Upgrade", "").lower() == "websocket":
                return await _relay_websocket(request, session, url, headers, visit.capture())
            return await _forward(request, session, url, headers, visit)
        except (asyncio.CancelledError, ConnectionError):
            visit.capture().failed("client", "")
            raise
        finally:
            visit.close()

    async def as_sent(_: web.Request, reply: web.StreamResponse) -> None:
        for name in reply.absent if isinstance(reply, _Reply) else ():
            reply.headers.popall(name, None)

    app = web.Application()
    app.router.add_route("*", r"/{path:[\s\S]*}", handle)
    app.on_response_prepare.append(as_sent)
    runner = web.AppRunner(
        app,
        access_log=None,
        shutdown_timeout=_DRAIN_S,
        handler_cancellation=True,
        auto_decompress=False,
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
    )
    async with session:
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
            yield
        finally:
            await runner.cleanup()


async def _forward(
    request: web.Request, session: aiohttp.ClientSession, url: URL, headers: CIMultiDict[str], visit: "_Visit"
) -> web.StreamResponse:
    body = visit.body() if request.body_exists else None
    if body is None:
        visit.capture()
    try:
        answer = await session.request(request.method, url, headers=headers, data=body, allow_redirects=False)
    except aiohttp.ClientError as error:
        is_unreachable = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        problem = f"the agent at {url.origin()} {'could not be reached' if is_unreachable else 'hung up'}"
        visit.capture().failed("unreachable" if is_unreachable else "origin", problem)
        return web.Response(status=502, text=f"playhead: {problem}\n")
    async with answer:
        capture = visit.capture()
        capture.head(answer.status, answer.reason or "", as_headers(answer.raw_headers), "HTTP/1.1")
        reply = _Reply(status=answer.status, reason=answer.reason, headers=_end_to_end(CIMultiDict(answer.headers)))
        reply.absent = tuple(name for name in _ADDED_BY_SERVER if name not in answer.headers)
        await reply.prepare(request)
        while True:
            try:
                data = await answer.content.readany()
            except aiohttp.ClientError:
                capture.failed("origin", "the agent hung up in the middle of its reply")
                # Ending the reply properly would make half of it look like all.
                if request.transport:
                    request.transport.close()
                return reply
            if data:
                capture.data(data)
            # Before the last byte, after which the client may hang up at once.
            if is_over := answer.content.at_eof():
                await capture.end(())
            await reply.write(data)
            if is_over:
                await reply.write_eof()
                return reply


def _end_to_end(headers: CIMultiDict[str]) -> CIMultiDict[str]:
    for name in _HOP_BY_HOP:
        headers.popall(name, None)
    return headers


def _origin(target: str) -> str:
    try:
        url = URL(target)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.path != "/" or url.query_string or url.user:
        raise PlayheadError("--ingress takes HOST:PORT=URL, with a URL that has no path, as in http://127.0.0.1:8000")
    return str(url.origin())


def as_headers(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in raw)


class _Visit:
    """Records one request as a run. Its step begins when the agent is about to have the whole body, or has answered."""

    def __init__(self, router: SidecarRouter, request: web.Request, traceparent: str) -> None:
        self._router, self._content = router, request.content
        headers = as_headers(request.raw_headers)
        headers += () if header(headers, "traceparent") else (("traceparent", traceparent),)
        target = request.rel_url.raw_path_qs.encode(errors="surrogateescape").decode("latin-1")
        version = f"HTTP/{request.version.major}.{request.version.minor}"
        self._request = Request(request.method, "http", *host_and_port("http", headers), target, headers, b"", version)
        self._body = bytearray()
        self._read_ahead: list[bytes] = []
        self._recorder: Recorder | None = None
        self._capture: Capture | None = None
        name = f"{request.method} {request.path}"
        self._is_skipped = any(fnmatchcase(each, pattern) for pattern in SKIPPED for each in (name, request.path))
        if not self._is_skipped:
            with self._noting_errors():
                name = unquote(header(headers, "x-playhead-run")) or name
                self._recorder = router.open_inbound(name[:200], trace_of(self._request) or secrets.token_hex(16))

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            (self._recorder or self._router.outside).crashed(error)

    def capture(self) -> Capture:
        """Begins the step, if it has not begun. The capture of a request that is not recorded keeps nothing."""
        if self._recorder and not self._capture:
            body, self._body = UNREAD if len(self._body) > BODY_LIMIT else bytes(self._body), bytearray()
            with self._noting_errors():
                self._capture = self._router.begin_inbound(self._recorder, replace(self._request, body=body))
        if not self._capture:
            self._capture = Capture(lambda *_: None)
            self._capture.stop()
        return self._capture

    async def is_on_disk(self) -> bool:
        """Reads the body, which `body` gives again, and waits for the store. True for a skipped request."""
        if not self._recorder:
            return self._is_skipped
        while not self._capture and (data := await self._read()):
            self._read_ahead.append(data)
        return await self._recorder.confirm(self.capture())

    async def body(self) -> AsyncIterator[bytes]:
        while data := self._read_ahead.pop(0) if self._read_ahead else await self._read():
            yield data

    async def _read(self) -> bytes:
        data = await self._content.readany()
        if self._recorder and not self._capture:
            self._body += data
            if not data or self._content.at_eof() or len(self._body) > BODY_LIMIT:
                self.capture()
        elif self._recorder and data:
            self._recorder.gap("the request's body went on after the reply had begun, or past the size limit")
        return data

    def close(self) -> None:
        if self._recorder:
            with self._noting_errors():
                self._router.close_inbound(self._recorder)


async def _relay_websocket(
    request: web.Request, session: aiohttp.ClientSession, url: URL, headers: CIMultiDict[str], capture: Capture
) -> web.StreamResponse:
    offered = [each.strip() for each in ",".join(headers.getall("Sec-WebSocket-Protocol", ())).split(",") if each]
    for name in _HANDSHAKE:
        headers.popall(f"Sec-WebSocket-{name}", None)
    try:
        agent = await session.ws_connect(url, headers=headers, protocols=offered, autoping=False, max_msg_size=0)
    except aiohttp.WSServerHandshakeError as refusal:
        capture.head(status := refusal.status if refusal.status >= 300 else 502, "", (), "HTTP/1.1")
        await capture.end(())
        return web.Response(status=status)
    except aiohttp.ClientError:
        capture.failed("unreachable", problem := f"the agent at {url.origin()} could not be reached")
        return web.Response(status=502, text=f"playhead: {problem}\n")
    async with agent:
        capture.head(101, "Switching Protocols", (), "HTTP/1.1")
        client = web.WebSocketResponse(
            protocols=[agent.protocol] if agent.protocol else (), autoping=False, max_msg_size=0, compress=False
        )
        await client.prepare(request)
        await asyncio.gather(_pump(client, agent, capture), _pump(agent, client, capture))
    return client


async def _pump(source: _End, sink: _End, capture: Capture) -> None:
    from_client = isinstance(source, web.WebSocketResponse)
    code, reason = int(WSCloseCode.GOING_AWAY), b""
    with suppress(ConnectionError):
        while True:
            message = await source.receive()
            match message.type:
                case WSMsgType.TEXT:
                    capture.message(from_client, True, message.data.encode())
                    await sink.send_str(message.data)
                case WSMsgType.BINARY:
                    capture.message(from_client, False, message.data)
                    await sink.send_bytes(message.data)
                case WSMsgType.PING:
                    await sink.ping(message.data)
                case WSMsgType.PONG:
                    await sink.pong(message.data)
                case WSMsgType.CLOSE:
                    code = WSCloseCode.OK if message.data in _NEVER_SENT else message.data
                    reason = (message.extra or "").encode()
                    break
                case WSMsgType.CLOSING:  # The other pump is closing it.
                    return
                case _:
                    break
    capture.closed(from_client, code, reason.decode())
    await sink.close(code=code, message=reason)
