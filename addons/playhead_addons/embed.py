"""Runs the proxy inside the caller's event loop, on the caller's sockets."""

import asyncio
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from playhead_addons._mitm import patches
from playhead_addons._mitm.connection import ClientConnection, original_destination
from playhead_addons._mitm.master import LayerChooser, create_master
from playhead_addons.addon import PlayheadAddon
from playhead_addons.egress import Egress
from playhead_addons.listeners import Explicit, ListenerMode, Reverse, Transparent
from playhead_addons.protocol import Handler, PassThrough, Route


@dataclass(frozen=True, slots=True)
class Trust:
    """The authorities that origins are verified against."""

    file: str | None
    directory: str | None = None


class Proxy:
    """An HTTP proxy, which must be closed. mitmproxy's options are global, so overlapping proxies share one `trust`."""

    def __init__(
        self,
        handler: Handler,
        *,
        authority: Path,
        trust: Trust,
        route: Route | None = None,
        token: str | None = None,
        pass_through: PassThrough | None = None,
    ) -> None:
        """`authority` is a PEM file with the key and certificate that sign what clients are shown.

        `token` is asked of every client, except on a transparent listener and on a reverse one on loopback.
        """
        self._chained = route is not None
        self._servers: list[asyncio.Server] = []
        self._connections: dict[asyncio.Task[object], asyncio.StreamWriter] = {}
        self._egress = Egress(route)
        self._addon = PlayheadAddon(handler, self._egress, token, pass_through)
        addons = LayerChooser(self._addon.may_tunnel, self._addon.passes), self._addon, self._egress
        with ExitStack() as stack:
            stack.enter_context(patches.applied(handler.crashed))
            self._master = create_master(authority, trust.file, trust.directory, *addons)
            self._patches = stack.pop_all()

    async def accept(
        self, listener: socket.socket, *, reverse_to: str | None = None, transparent: bool = False
    ) -> None:
        """Serves a listening socket, which may belong to another network namespace.

        With `reverse_to` it stands in for that base URL. With `transparent` it takes what a REDIRECT rule sends it.
        Raises ValueError for both at once, or for a base URL that is none.
        """
        if reverse_to is not None and transparent:
            raise ValueError("a listener is either reverse or transparent")
        mode = Explicit() if reverse_to is None else Reverse.to(reverse_to, listener)
        connected = self._redirected if transparent else partial(self._connected, mode)
        self._servers.append(await asyncio.start_server(connected, sock=listener, backlog=socket.SOMAXCONN))

    async def _redirected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if destination := original_destination(writer.get_extra_info("socket")):
            await self._connected(Transparent(destination), reader, writer)
        else:
            writer.close()

    async def _connected(self, mode: ListenerMode, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        self._connections[task] = writer
        try:
            connection = ClientConnection(self._master, reader, writer, self._chained)
            self._addon.modes[connection.client] = mode
            if isinstance(mode, Transparent):
                connection.redirect(mode.destination)
                self._egress.redirected.add(connection.client)
            await connection.handle_client()
        finally:
            del self._connections[task]

    async def drain(self, seconds: float) -> None:
        """Stops accepting, and gives open connections this long to end by themselves."""
        for server in self._servers:
            server.close()
        if self._connections:
            await asyncio.wait(list(self._connections), timeout=seconds)

    async def close(self) -> None:
        with self._patches:
            for writer in self._connections.values():
                writer.transport.abort()
            await self.drain(1)
            await self._master.done()
