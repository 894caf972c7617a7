"""The control port: health, metrics and the SDK's endpoint."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from playhead_proxy.server.endpoint import Endpoint
from playhead_proxy.server.handlers import Mode
from playhead_proxy.wire.bodies import BODY_LIMIT


@asynccontextmanager
async def controlling(listener: socket.socket, handler: Mode) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        now = handler.vitals()
        return web.json_response({"status": "ok" if now.healthy else "degraded", "mode": now.mode, "run": now.run})

    async def metrics(_: web.Request) -> web.Response:
        now = handler.vitals()
        series = [
            ("playhead_steps_total", "counter", "Steps recorded or replayed.", now.steps),
            ("playhead_misses_total", "counter", "Inputs that no recorded step matched.", now.misses),
            ("playhead_healthy", "gauge", "0 once Playhead itself has failed at something.", int(now.healthy)),
        ]
        text = "".join(f"# HELP {name} {about}\n# TYPE {name} {kind}\n{name} {n}\n" for name, kind, about, n in series)
        return web.Response(text=text)

    app = web.Application(client_max_size=BODY_LIMIT)
    app.add_routes([web.get("/healthz", health), web.get("/metrics", metrics), *Endpoint(handler).routes])
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=1, handler_cancellation=False, keepalive_timeout=365 * 24 * 3600
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        yield
    finally:
        await runner.cleanup()
