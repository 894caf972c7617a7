"""The viewer's HTTP server."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Json
from playhead_proxy.server.viewer import guard
from playhead_proxy.server.viewer.api import Api, Query
from playhead_proxy.server.viewer.shelf import Shelf
from playhead_proxy.store import StoreError

_STATIC = Path(__file__).parent / "static"
# Not from `mimetypes`, whose answers depend on the machine, and a module with the wrong type does not load.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_THREADS = 6


@asynccontextmanager
async def viewing(listener: socket.socket, shelf: Shelf, rules: Rules, token: str) -> AsyncIterator[None]:
    threads = ThreadPoolExecutor(_THREADS, "playhead-viewer")
    app = web.Application(middlewares=[guard.only_the_viewer, guard.only_with(token)])
    app.on_response_prepare.append(guard.add_headers)
    for file in _STATIC.rglob("*"):
        if file.suffix in _TYPES:
            app.router.add_get(f"/{file.relative_to(_STATIC).as_posix()}".removesuffix("index.html"), _sending(file))
    for name, endpoint in Api(shelf, rules).endpoints().items():
        app.router.add_get(f"/api/{name}", _answering(endpoint, threads))
    # With cancellation, work that is still queued is dropped when the page has moved on.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
        threads.shutdown(wait=False, cancel_futures=True)


def _sending(file: Path) -> Handler:
    content = file.read_bytes()

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=_TYPES[file.suffix], charset="utf-8")

    return send


def _answering(endpoint: Callable[[Query], Json], threads: ThreadPoolExecutor) -> Handler:
    def work(query: Query) -> tuple[int, str]:
        try:
            return 200, json.dumps(endpoint(query), separators=(",", ":"))
        except PlayheadError as error:
            # A store that raised may be damaged, or merely lack the run. Its message says which.
            return 409 if isinstance(error, StoreError) else 400, json.dumps({"error": str(error)})

    async def answer(request: web.Request) -> web.Response:
        status, text = await asyncio.get_running_loop().run_in_executor(threads, work, Query(request.query))
        return web.json_response(text=text, status=status)

    return answer
