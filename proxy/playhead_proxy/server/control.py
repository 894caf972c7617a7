"""The control port: the routes of the SDK's protocol and, for a sidecar, its own."""

import asyncio
import hmac
import json
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web

from playhead_proxy.engine.sdk_protocol import BadEvent, Batch, Began, parse
from playhead_proxy.engine.steps import run_name
from playhead_proxy.server.address import Address, split_address
from playhead_proxy.server.handlers import AnyHandler, ReplayHandler
from playhead_proxy.wire.bodies import BODY_LIMIT

_PROBES = ("/healthz", "/readyz")
_A_YEAR_S = 365 * 24 * 3600
_COMMIT_TIMEOUT_S = 10.0
"""How long a batch's acknowledgement waits for the store."""


@asynccontextmanager
async def controlling(
    listener: socket.socket, handler: AnyHandler, routes: Sequence[web.RouteDef] = (), token: str | None = None
) -> AsyncIterator[None]:
    async def guarded(request: web.BaseRequest) -> web.StreamResponse:
        if request.path not in _PROBES:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if token and not hmac.compare_digest(given, f"Bearer {token}".encode()):
                raise error_response(web.HTTPUnauthorized, "send the sidecar's token as `Authorization: Bearer TOKEN`")
            # A web page can reach a local port under a name of its own, or post to it with an Origin.
            is_local = Address(split_address(request.host)[0].strip("[]"), 0).is_loopback
            if "Origin" in request.headers or not (token or is_local):
                problem = "this port is not for browsers; without a token, call it as localhost"
                raise error_response(web.HTTPForbidden, problem)
        return await route(request)

    app = web.Application(client_max_size=BODY_LIMIT)
    app.add_routes([*routes, *SdkEndpoint(handler).routes])
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=1, handler_cancellation=False, keepalive_timeout=_A_YEAR_S
    )
    await runner.setup()
    assert runner.server
    # Not a middleware: aiohttp caches the last 1,024 routes that had one, each holding on to its whole replay.
    route, runner.server.request_handler = runner.server.request_handler, guarded
    try:
        await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        yield
    finally:
        await runner.cleanup()


class SdkEndpoint:
    def __init__(self, handler: AnyHandler) -> None:
        self._handler = handler
        self.routes = [
            web.get("/v1/mode", self._mode),
            web.post("/v1/events", self._events),
            web.post("/v1/ask", self._ask),
        ]

    async def _mode(self, _: web.Request) -> web.Response:
        return web.json_response({"mode": "replay" if isinstance(self._handler, ReplayHandler) else "record"})

    async def _events(self, request: web.Request) -> web.Response:
        try:
            batch = parse(await self._body(request), Batch)
        except BadEvent as error:
            self._handler.crashed(error)
            raise error_response(web.HTTPBadRequest, str(error)) from None
        if pending := self._handler.receive(batch, _run_of(request)):
            await asyncio.wait([asyncio.wrap_future(each) for each in pending], timeout=_COMMIT_TIMEOUT_S)
        return web.json_response({})

    async def _ask(self, request: web.Request) -> web.Response:
        if not isinstance(self._handler, ReplayHandler):
            raise error_response(web.HTTPConflict, "this sidecar is recording, not replaying")
        data = await self._body(request)
        try:
            return web.json_response(await self._handler.call(parse(data, Began), _run_of(request)))
        except BadEvent as error:
            raise error_response(web.HTTPBadRequest, str(error)) from None
        except Exception as error:
            self._handler.crashed(error)
            raise error_response(web.HTTPInternalServerError, "Playhead failed. Its stderr has the cause.") from None

    async def _body(self, request: web.Request) -> object:
        if (request.content_length or 0) > BODY_LIMIT:
            cause = f"an SDK event was larger than the limit of {BODY_LIMIT >> 20} MiB"
            self._handler.turned_away(cause)
            await request.release()  # The SDK reads no answer until it has sent all.
            text = json.dumps({"error": cause})
            raise web.HTTPRequestEntityTooLarge(BODY_LIMIT, 0, text=text, content_type="application/json")
        return await json_body(request)


def _run_of(request: web.Request) -> str:
    return run_name(request.headers.get("X-Playhead-Run", ""))


async def json_body(request: web.Request) -> object:
    try:
        return json.loads(await request.read())
    except (ValueError, RecursionError) as error:
        raise error_response(web.HTTPBadRequest, f"the body is not JSON: {error}") from None


def error_response(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    return kind(text=json.dumps({"error": message}), content_type="application/json")
