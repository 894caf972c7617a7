"""Runs the proxy, from listening to its last step."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from playhead_addons.embed import Proxy, Trust
from playhead_proxy.server import upstream
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.handlers import AnyHandler

_LINGER_S = 0.25
"""How long the proxy goes on reading from clients that have just exited."""


@asynccontextmanager
async def proxying(
    handler: AnyHandler,
    listener: socket.socket,
    control: socket.socket | None,
    authority: Authority,
    linger: float = _LINGER_S,
    *,
    token: str | None = None,
    pass_through: Callable[[str, int], bool] | None = None,
) -> AsyncIterator[Proxy]:
    """With no `control`, the caller serves the control port itself."""
    # Wrong trust or proxy settings cannot stop a replay that has no use for them.
    trust = Trust(*upstream.trusted(os.environ)) if handler.forwards else Trust(None)
    route = upstream.route(os.environ) if handler.forwards else None
    proxy = Proxy(
        handler, authority=authority.key_file, trust=trust, route=route, token=token, pass_through=pass_through
    )
    controlled = asyncio.create_task(_control(control, handler))
    try:
        await proxy.accept(listener)
        yield proxy
    finally:
        await proxy.drain(linger)
        controlled.cancel()
        with suppress(asyncio.CancelledError):
            await controlled
        handler.stop()
        await proxy.close()


async def _control(listener: socket.socket | None, handler: AnyHandler) -> None:
    """Most agents never use the control port, so aiohttp is not imported until someone connects."""
    if listener is None:
        return
    loop, has_client = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, has_client.set)
    try:
        await has_client.wait()
    finally:
        loop.remove_reader(listener)
    from playhead_proxy.server.control import controlling

    async with controlling(listener, handler):
        await asyncio.Event().wait()
