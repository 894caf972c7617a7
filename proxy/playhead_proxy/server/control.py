"""The routes that the SDK talks to. docs/protocol.md describes them.

The control port: the SDK's endpoint and, for a sidecar, its own routes.
"""

import asyncio
import hmac
import json
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web

from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.steps import run_name
from playhead_proxy.server.address import Address, split_address
from playhead_proxy.server.handlers import AnyHandler, ReplayHandler
from playhead_proxy.wire.bodies import BODY_LIMIT

_PATIENCE = 10.0
"""Seconds for which a batch's acknowledgement waits for the store."""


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

    async def _body(self, request: web.Request) -> object:
        if (request.content_length or 0) > BODY_LIMIT:
            cause = f"an SDK event was larger than the limit of {BODY_LIMIT >> 20} MiB"
            self._handler.turned_away(cause)
            await request.release()  # The SDK reads no answer until it has sent all.
            text = json.dumps({"error": cause})
            raise web.HTTPRequestEntityTooLarge(BODY_LIMIT, 0, text=text, content_type="application/json")
        return await json_body(request)

    async def _events(self, request: web.Request) -> web.Response:
        batch = await self._body(request)
        try:
            listed = batch.get("events") if isinstance(batch, dict) else None
            if not isinstance(batch, dict) or not isinstance(listed, list) or not isinstance(batch.get("process"), str):
                raise sdk_protocol.BadEvent("a batch has a `process` and a list of `events`")
            parsed = [sdk_protocol.parse(each, _run_of(request)) for each in listed]
            if not all(type(each.get("seq")) is int for each in listed):
                raise sdk_protocol.BadEvent("each event has a whole number as its `seq`")
        except sdk_protocol.BadEvent as error:
            self._handler.crashed(error)
            raise error_response(web.HTTPBadRequest, str(error)) from None
        numbered = [(each["seq"], event) for each, event in zip(listed, parsed, strict=True)]
        if pending := self._handler.receive(batch["process"], numbered):
            await asyncio.wait([asyncio.wrap_future(each) for each in pending], timeout=_PATIENCE)
        return web.json_response({})

    async def _ask(self, request: web.Request) -> web.Response:
        if not isinstance(self._handler, ReplayHandler):
            raise error_response(web.HTTPConflict, "this sidecar is recording, not replaying")
        data = await self._body(request)
        try:
            return web.json_response(await self._handler.call(sdk_protocol.began(data, _run_of(request))))
        except sdk_protocol.BadEvent as error:
            raise error_response(web.HTTPBadRequest, str(error)) from None
        except Exception as error:
            self._handler.crashed(error)
            raise error_response(web.HTTPInternalServerError, "Playhead failed. Its stderr has the cause.") from None


def _run_of(request: web.Request) -> str:
    return run_name(request.headers.get("X-Playhead-Run", ""))


async def json_body(request: web.Request) -> object:
    try:
        return json.loads(await request.read())
    except (ValueError, RecursionError) as error:
        raise error_response(web.HTTPBadRequest, f"the body is not JSON: {error}") from None


def error_response(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    return kind(text=json.dumps({"error": message}), content_type="application/json")


_PROBES = ("/healthz", "/readyz")
_A_YEAR = 365 * 24 * 3600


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
                raise error_response(
                    web.HTTPForbidden, "this port is not for browsers; without a token, call it as localhost"
                )
        return await route(request)

    app = web.Application(client_max_size=BODY_LIMIT)
    app.add_routes([*routes, *SdkEndpoint(handler).routes])
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=1, handler_cancellation=False, keepalive_timeout=_A_YEAR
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
