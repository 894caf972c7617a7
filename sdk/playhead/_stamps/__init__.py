"""Adds the current run and parent to each request that Playhead's proxy will read.

The headers are added at the last moment, after any signing, and to a copy. By then the client has its connection, so
the test is where that really leads, however the client came to choose it. The start-up hook may import this package.
"""

from playhead._hook import imports
from playhead._stamps import clients

_PATCHES = {
    "http.client": clients.stamp_http_client,
    **{
        f"{package}.{flavour}.{protocol}": clients.stamp_httpcore
        for package in ("httpcore", "httpcore2")
        for flavour in ("_sync", "_async")
        for protocol in ("http11", "http2")
    },
    "aiohttp.http_writer": clients.stamp_aiohttp,
    "websockets.sync.client": clients.stamp_websockets,
    "websockets.asyncio.client": clients.stamp_websockets,
}


def install() -> None:
    while _PATCHES:
        imports.after(*_PATCHES.popitem())
