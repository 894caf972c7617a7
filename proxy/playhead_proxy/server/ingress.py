"""A reverse proxy in front of an unchanged agent. Each request that it passes on starts a run."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from playhead_proxy.engine.shared import SharedRecordings
from playhead_proxy.errors import PlayheadError
from playhead_proxy.server.visit import Visit, as_headers, traced
from playhead_proxy.server.websocket_relay import relay

_HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "expect")
_ADDED_BY_CLIENT = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_ADDED_BY_SERVER = ("Content-Type", "Date", "Server")
_LONGEST_HEADER = 1 << 16
_TIME_TO_DRAIN = 5.0


class _Reply(web.StreamResponse):
    """Knows which headers the agent did not send, and aiohttp is about to make up."""

    absent: tuple[str, ...] = ()


@asynccontextmanager
async def ingress(
    listener: socket.socket, target: str, recordings: SharedRecordings, *, strict: bool = False
) -> AsyncIterator[None]:
    origin = _origin(target)
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        auto_decompress=False,
        skip_auto_headers=_ADDED_BY_CLIENT,
        max_field_size=_LONGEST_HEADER,
    )

    async def handle(request: web.Request) -> web.StreamResponse:
        url = URL(origin + request.rel_url.raw_path_qs, encoded=True)
        headers = _end_to_end(CIMultiDict(request.headers))
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await relay(request, session, url, headers)
        visit = Visit(recordings, request, traced(headers))
        try:
            if strict and not await visit.is_on_disk():
                visit.failed("unreachable", "refused, because it could not be recorded")
                return web.Response(status=503, text="playhead: the request could not be recorded\n")
            return await _forward(request, session, url, headers, visit)
        except (asyncio.CancelledError, ConnectionError):
            visit.failed("client", "")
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
        shutdown_timeout=_TIME_TO_DRAIN,
        handler_cancellation=True,
        auto_decompress=False,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )
    async with session:
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
            yield
        finally:
            await runner.cleanup()


async def _forward(
    request: web.Request, session: aiohttp.ClientSession, url: URL, headers: CIMultiDict[str], visit: Visit
) -> web.StreamResponse:
    body = visit.body() if request.body_exists else None
    if body is None:
        visit.begin()
    try:
        answer = await session.request(request.method, url, headers=headers, data=body, allow_redirects=False)
    except aiohttp.ClientError as error:
        is_unreachable = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        problem = f"the agent at {url.origin()} {'could not be reached' if is_unreachable else 'hung up'}"
        visit.failed("unreachable" if is_unreachable else "origin", problem)
        return web.Response(status=502, text=f"playhead: {problem}\n")
    async with answer:
        visit.head(answer.status, answer.reason or "", as_headers(answer.raw_headers))
        reply = _Reply(status=answer.status, reason=answer.reason, headers=_end_to_end(CIMultiDict(answer.headers)))
        reply.absent = tuple(name for name in _ADDED_BY_SERVER if name not in answer.headers)
        await reply.prepare(request)
        while True:
            try:
                data = await answer.content.readany()
            except aiohttp.ClientError:
                visit.failed("origin", "the agent hung up in the middle of its reply")
                # Ending the reply properly would make half of it look like all.
                if request.transport:
                    request.transport.close()
                return reply
            visit.data(data)
            # Before the last byte, after which the client may hang up at once.
            if is_over := answer.content.at_eof():
                await visit.end()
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
