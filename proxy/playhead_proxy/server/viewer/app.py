"""The viewer's HTTP server, which keeps other sites and other users of the machine away from the recordings.

Any page in the user's browser can send requests to loopback, and by DNS rebinding it can do so as its own origin. So
a request must name a loopback host, and whatever it says of where it came from must be the viewer itself.

Any local user can connect to loopback, so a request for data must also carry the token. No cookie holds it: a browser
sends a cookie to every port of its host, and so to servers that other users run.
"""

import asyncio
import json
import re
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Json
from playhead_proxy.server.address import Address
from playhead_proxy.server.viewer.api import Api, Parameters
from playhead_proxy.server.viewer.run_source import RunSource
from playhead_proxy.store import StoreError

# The port is not compared: a tunnel such as `ssh -L` may change it.
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:]+)\]|(?P<name>[a-z0-9.]+))(?::\d{1,5})?", re.ASCII)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_NO_TOKEN = "The viewer needs its token. Open the address that `playhead ui` printed; it is new at each start."
_STATIC = Path(__file__).parent / "static"
# Not from `mimetypes`, whose answers depend on the machine, and a module with the wrong type does not load.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_THREADS = 6


@asynccontextmanager
async def viewing(listener: socket.socket, source: RunSource, rules: Rules, token: str) -> AsyncIterator[None]:
    threads = ThreadPoolExecutor(_THREADS, "playhead-viewer")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        _refuse_other_sites(request)
        # The token may come as `?token=`, or in `Authorization` after any scheme.
        given = request.query.get("token") or request.headers.get("Authorization", "").partition(" ")[2]
        has_token = given.isascii() and secrets.compare_digest(given, token)
        if request.path.startswith("/api/") and not has_token:
            return web.json_response({"error": _NO_TOKEN}, status=403)
        # The page's files hold no data. It is sent with the refusal, since it may remember the token from another tab.
        response = await handler(request)
        if request.path == "/" and not has_token:
            response.set_status(403)
        return response

    async def answer(endpoint: Callable[[Parameters], Json], request: web.Request) -> web.Response:
        def work() -> str:
            return json.dumps(endpoint(Parameters(request.query)), separators=(",", ":"))

        try:
            return web.json_response(text=await asyncio.wrap_future(threads.submit(work)))
        except PlayheadError as error:
            # A store that raised may be damaged, or merely lack the run. Its message says which.
            return web.json_response({"error": str(error)}, status=409 if isinstance(error, StoreError) else 400)

    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(_add_headers)
    for file in _STATIC.rglob("*"):
        if file.suffix in _TYPES:
            path = f"/{file.relative_to(_STATIC).as_posix()}".removesuffix("index.html")
            app.router.add_get(path, partial(_send, file.read_bytes(), _TYPES[file.suffix]))
    for name, endpoint in Api(source, rules).endpoints().items():
        app.router.add_get(f"/api/{name}", partial(answer, endpoint))
    # With cancellation, work that is still queued is dropped when the page has moved on.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
        threads.shutdown(wait=False, cancel_futures=True)


async def _send(content: bytes, media_type: str, _: web.Request) -> web.Response:
    return web.Response(body=content, content_type=media_type, charset="utf-8")


def _refuse_other_sites(request: web.Request) -> None:
    host = request.headers.get("Host", "").lower()
    named = _HOST.fullmatch(host)
    if not named or not Address(named["ipv6"] or named["name"], 0).is_loopback:
        raise web.HTTPForbidden(text="The viewer answers only to localhost and loopback addresses.")
    is_own = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    # A link from elsewhere may open the page, which holds no data and cannot be read by the site that linked to it.
    is_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}" or not (is_own or is_link):
        raise web.HTTPForbidden(text="The viewer does not answer other sites.")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
