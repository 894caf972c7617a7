"""One client's connection, and the command by which its layers, which are generators, wait for something.

mitmproxy applies no backpressure within a message. Here a large body is sent a slice at a time, each after the last has
left, and an upload is read from its client no faster than its origin takes it.
"""

import asyncio
import socket
import struct
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, override
from weakref import WeakKeyDictionary, WeakSet

from mitmproxy.connection import Client, Connection
from mitmproxy.platform import linux
from mitmproxy.proxy import commands, events, layer, layers, mode_servers, mode_specs

type Commands[T] = layer.CommandGenerator[T]

RESET = "the connection was reset"
"""The `error` of a connection that ended in a reset, or that is to end in one."""

# mitmproxy allows five, which would queue the sixth stream of an HTTP/2 client behind an HTTP/1.1 origin.
_CONNECTIONS_PER_ORIGIN = 1024
_UPLOAD_POLL_S = 0.002
_DRAIN_POLL_S = 0.05


@dataclass(eq=False)
class Await(commands.StartHook):  # type: ignore[no-untyped-call]
    """Completes when the coroutine has. It has no name, so mitmproxy does not register it."""

    name = ""
    function: Callable[["ClientConnection"], Awaitable[None]]


uploads: WeakKeyDictionary[Client, WeakSet[Any]] = WeakKeyDictionary()
"""The streams of each client that are passed on as they arrive. The client is not read while one of them `is_full`."""


def original_destination(accepted: socket.socket) -> tuple[str, int] | None:
    """Where the client connected to, or None if the kernel did not redirect it."""
    try:
        destination = linux.original_addr(accepted)
        host, port = accepted.getsockname()[:2]
    except OSError:
        return None
    return None if destination == (host.removeprefix("::ffff:"), port) else destination


class Redirected(layer.Layer):
    """The top of a transparent connection. Unlike mitmproxy's own, it asks what comes next before the client speaks."""

    @override
    def _handle_event(self, event: events.Event) -> Commands[None]:
        child = layer.NextLayer(self.context, ask_on_start=True)
        self._handle_event = child.handle_event  # type: ignore[method-assign]
        yield from child.handle_event(event)


class ClientConnection(mode_servers.ProxyConnectionHandler):
    """`chained` says that origins may lie behind another proxy."""

    def __init__(self, master: Any, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, chained: bool) -> None:
        # The address in the upstream mode is never used: the addon routes each request itself.
        mode = mode_specs.ProxyMode.parse("upstream:http://unrouted.invalid" if chained else "regular")
        super().__init__(master, reader, writer, master.options, mode)  # type: ignore[no-untyped-call]
        self.max_conns = defaultdict(lambda: asyncio.Semaphore(_CONNECTIONS_PER_ORIGIN))
        self.layer = (layers.modes.HttpUpstreamProxy if chained else layers.modes.HttpProxy)(self.layer.context)

    def redirect(self, destination: tuple[str, int]) -> None:
        """Takes the client for one that connected to `destination`, and knows of no proxy."""
        context = self.layer.context
        context.layers.remove(self.layer)
        context.server.address = destination
        self.layer = Redirected(context)

    @override
    async def handle_hook(self, hook: commands.StartHook) -> None:
        if isinstance(hook, Await):
            await hook.function(self)
        else:
            await super().handle_hook(hook)

    async def refuse_head(self) -> None:
        """Tells the addon that the head of a request was too large to read."""
        self.master.addons.get("playheadaddon").head_refused(self.client)  # type: ignore[no-untyped-call]

    async def drain(self, peer: Connection, unless: Callable[[], bool] = lambda: False) -> None:
        """Waits until the peer has taken what was sent to it and other connections have had a turn."""
        drained = asyncio.create_task(self._drain(peer))
        try:
            while not (drained.done() or unless()):
                await asyncio.wait([drained], timeout=_DRAIN_POLL_S)
        finally:
            drained.cancel()

    async def _drain(self, peer: Connection) -> None:
        if (io := self.transports.get(peer)) and io.writer:
            with suppress(OSError):  # Whoever reads from it hears of this too.
                await io.writer.drain()

    @override
    async def drain_writers(self) -> None:
        """Each connection's reader waits here before it reads more."""
        await super().drain_writers()  # type: ignore[no-untyped-call]
        while any(upload.is_full() for upload in uploads.get(self.client, ())) and self._is_reading_the_client():
            await asyncio.sleep(_UPLOAD_POLL_S)

    def _is_reading_the_client(self) -> bool:
        io = self.transports.get(self.client)
        return bool(io and io.handler is asyncio.current_task() and io.writer and not io.writer.is_closing())

    @override
    async def server_event(self, event: events.Event) -> None:
        if isinstance(event, events.ConnectionClosed) and (io := self.transports.get(event.connection)):
            reader = io.reader
            if isinstance(reader, asyncio.StreamReader) and isinstance(reader.exception(), ConnectionResetError):
                event.connection.error = RESET
        await super().server_event(event)

    @override
    def close_connection(self, connection: Connection, half_close: bool = False) -> None:
        writer = self.transports[connection].writer
        if connection is self.client and connection.error == RESET and isinstance(writer, asyncio.StreamWriter):
            with suppress(OSError):  # Closing a socket that may not linger resets it.
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        super().close_connection(connection, half_close)
