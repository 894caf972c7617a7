"""Sends HTTP clients that ignore the proxy variables through the proxy all the same.

Where a client would open a TCP connection to its origin, it is handed a CONNECT tunnel to that origin instead. All
that it does next (TLS, headers, pooling, retries) is its own. A client that has a proxy already is left alone.
"""

from playhead._hook import patching

# The library's module, and the module and function here that patch it. Each is loaded only if the agent needs it.
_PATCHES = {
    "ssl": ("trust", "extend"),
    "http.client": ("blocking", "route_http_client"),
    "urllib3.connection": ("blocking", "route_urllib3"),
    "httpcore._sync.connection": ("httpcore", "route_sync"),
    "httpcore._async.connection": ("httpcore", "route_async"),
    "httpcore2._sync.connection": ("httpcore", "route_sync"),
    "httpcore2._async.connection": ("httpcore", "route_async"),
    "aiohttp.connector": ("aiohttp", "route"),
    "websockets.sync.client": ("websockets", "route"),
    "websockets.asyncio.client": ("websockets", "route"),
}


@patching.once
def install() -> None:
    for library in _PATCHES:
        patching.after(library, _patch)


def _patch(library: object) -> None:
    module, function = _PATCHES[vars(library)["__name__"]]
    getattr(__import__(f"{__name__}.{module}", fromlist=[function]), function)(library)
