"""One client connection, driven by mitmproxy's private connection handler."""

import asyncio
import socket
import struct
from collections import defaultdict
from contextlib import suppress

from mitmproxy import master
from mitmproxy.connection import Connection as MitmConnection
from mitmproxy.proxy import commands, events, layers, mode_servers, mode_specs

from playhead_addons._mitm import backpressure
from playhead_addons._mitm.patches import RESET
from playhead_addons._mitm.streams import PlayheadAwaitHook, Redirected
from playhead_addons.listeners import ListenerMode, Transparent

# mitmproxy allows five, which would queue the sixth stream of an HTTP/2 client behind an HTTP/1.1 origin.
_CONNECTIONS_PER_ORIGIN = 1024
_SECONDS_BETWEEN_LOOKS = 0.002
_SECONDS_BETWEEN_REASONS = 0.05


class ClientConnection(mode_servers.ProxyConnectionHandler):
    """One client connection, accepted by us on a socket of the caller's choosing."""

    def __init__(
        self,
        mitmproxy: master.Master,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        entrance: ListenerMode,
        *,
        chained: bool,
    ) -> None:
        # The address in the upstream mode is never used: the addon routes each request itself.
        mode = mode_specs.ProxyMode.parse("upstream:http://unrouted.invalid" if chained else "regular")
        super().__init__(mitmproxy, reader, writer, mitmproxy.options, mode)  # type: ignore[no-untyped-call]
        self.max_conns = defaultdict(lambda: asyncio.Semaphore(_CONNECTIONS_PER_ORIGIN))
        context = self.layer.context
        if isinstance(entrance, Transparent):
            context.server.address = entrance.destination
            self.layer = Redirected(context)
        else:
            self.layer = (layers.modes.HttpUpstreamProxy if chained else layers.modes.HttpProxy)(context)

    async def handle_hook(self, hook: commands.StartHook) -> None:
        if isinstance(hook, PlayheadAwaitHook):
            await hook.function()
        elif isinstance(hook, backpressure.PlayheadDrainHook):
            drained = asyncio.create_task(self._drain(hook.peer))
            try:
                while not (drained.done() or hook.is_needless()):
                    await asyncio.wait([drained], timeout=_SECONDS_BETWEEN_REASONS)
            finally:
                drained.cancel()
        else:
            await super().handle_hook(hook)

    async def _drain(self, peer: MitmConnection) -> None:
        if (io := self.transports.get(peer)) and io.writer:
            with suppress(OSError):  # Whoever reads from it hears of this too.
                await io.writer.drain()

    async def drain_writers(self) -> None:
        """Each connection's reader waits here before it reads more."""
        await super().drain_writers()  # type: ignore[no-untyped-call]
        while backpressure.must_wait(self.client) and self._is_reading_the_client():
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    def _is_reading_the_client(self) -> bool:
        io = self.transports.get(self.client)
        return bool(io and io.handler is asyncio.current_task() and io.writer and not io.writer.is_closing())

    async def server_event(self, event: events.Event) -> None:
        if isinstance(event, events.ConnectionClosed) and (io := self.transports.get(event.connection)):
            reader = io.reader
            if isinstance(reader, asyncio.StreamReader) and isinstance(reader.exception(), ConnectionResetError):
                event.connection.error = RESET
        await super().server_event(event)

    def close_connection(self, connection: MitmConnection, half_close: bool = False) -> None:
        writer = self.transports[connection].writer
        if connection is self.client and connection.error == RESET and isinstance(writer, asyncio.StreamWriter):
            with suppress(OSError):  # Closing a socket that may not linger resets it.
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        super().close_connection(connection, half_close)
