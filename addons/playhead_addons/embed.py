"""mitmproxy inside the caller's event loop, with only the addons that proxying needs."""

import asyncio
import logging
import socket
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import playhead_addons._mitm.lazy_addons  # noqa: F401

# isort: split
from mitmproxy import certs, master, options
from mitmproxy.addons import core, proxyserver, tlsconfig

from playhead_addons._mitm import patches
from playhead_addons._mitm.connection import ClientConnection
from playhead_addons._mitm.layers import Layers
from playhead_addons.addon import PlayheadAddon
from playhead_addons.egress import Egress
from playhead_addons.listeners import Explicit, ListenerMode, Reverse, Transparent
from playhead_addons.protocol import Handler, PassThrough, Route

# mitmproxy hangs up after ten silent minutes. Whether a silence is too long is for the client to decide.
_SILENCE_LIMIT = 365 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Trust:
    """The authorities that origins are verified against."""

    file: str | None
    directory: str | None = None


class Proxy:
    """An HTTP proxy. mitmproxy keeps global state, so a process can run one at a time."""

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
        self._crashes = _Crashes(handler)
        log = logging.getLogger("mitmproxy")
        log.addHandler(self._crashes)
        log.propagate = False

        patches.install()
        self._passage = passage = Egress(route)
        self._addon = addon = PlayheadAddon(handler, passage, token, pass_through)
        self._master = master.Master(options.Options())
        self._master.addons.add(  # type: ignore[no-untyped-call]
            core.Core(),
            proxyserver.Proxyserver(),  # type: ignore[no-untyped-call]
            Layers(addon.may_tunnel, addon.passes),
            _Tls(authority),
            addon,
            passage,
        )
        self._master.options.update(  # type: ignore[no-untyped-call]
            server=False,
            connection_strategy="lazy",
            tcp_timeout=_SILENCE_LIMIT,
            validate_inbound_headers=False,
            ssl_verify_upstream_trusted_ca=trust.file,
            ssl_verify_upstream_trusted_confdir=trust.directory,
        )

    async def accept(
        self, listener: socket.socket, *, reverse_to: str | None = None, transparent: bool = False
    ) -> None:
        """Serve a listening socket, which may belong to another network namespace.

        With `reverse_to` it stands in for that base URL. With `transparent` it takes what a REDIRECT rule sends it.
        Raises ValueError for both at once, or for a base URL that is none.
        """
        if reverse_to is not None and transparent:
            raise ValueError("a listener is either reverse or transparent")
        entrance = Explicit() if reverse_to is None else Reverse.to(reverse_to, listener)
        connected = self._redirected if transparent else partial(self._connected, entrance)
        self._servers.append(await asyncio.start_server(connected, sock=listener, backlog=socket.SOMAXCONN))

    async def _redirected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if entrance := Transparent.of(writer.get_extra_info("socket")):
            await self._connected(entrance, reader, writer)
        else:
            writer.close()

    async def _connected(
        self, entrance: ListenerMode, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        task = asyncio.current_task()
        assert task
        self._connections[task] = writer
        try:
            connection = ClientConnection(self._master, reader, writer, entrance, chained=self._chained)
            self._addon.entrances[connection.client] = entrance
            if isinstance(entrance, Transparent):
                self._passage.redirected.add(connection.client)
            await connection.handle_client()
        finally:
            del self._connections[task]

    async def drain(self, seconds: float) -> None:
        """Stop accepting, and give open connections this long to end by themselves."""
        for server in self._servers:
            server.close()
        if self._connections:
            await asyncio.wait(list(self._connections), timeout=seconds)

    async def close(self) -> None:
        for writer in self._connections.values():
            writer.transport.abort()
        await self.drain(1)
        await self._master.done()
        logging.getLogger("mitmproxy").removeHandler(self._crashes)


class _Tls(tlsconfig.TlsConfig):
    """Signs with the given authority. The stock addon would make its own in the home directory."""

    def __init__(self, authority: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self.certstore = certs.CertStore.from_files(authority, Path(scratch, "dhparam.pem"))

    def configure(self, updated: set[str]) -> None:
        pass


class _Crashes(logging.Handler):
    """mitmproxy reports its own exceptions only to the log."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(logging.ERROR)
        self._handler = handler

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        self._handler.crashed(error or RuntimeError(record.getMessage()))
