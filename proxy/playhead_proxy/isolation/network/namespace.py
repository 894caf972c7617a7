"""One network namespace's life: it is built, entered by the agent, watched, and released."""

import asyncio
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from playhead._embedding import addresses
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation.helper import Helper, Unavailable, explain
from playhead_proxy.isolation.network import dns, loopback, unix_sockets
from playhead_proxy.isolation.network.attempts import Attempts, Blocked, open_tap
from playhead_proxy.isolation.network.loopback import Ip, Relays
from playhead_proxy.server.address import Address, Dial, dial_with, endpoints

_LOCALHOST = ip_address("127.0.0.1")


class Namespace:
    """`listener` and `control` listen on 127.0.0.1 inside, for the proxy and the SDK's endpoint to accept on."""

    @classmethod
    @contextmanager
    def create(cls, allowed: Sequence[Address | Path], scratch: Path) -> Iterator[Self]:
        if sys.platform != "linux":
            raise Unavailable("only Linux has network namespaces")
        with ExitStack() as resources:
            try:
                folder = Path(resources.enter_context(tempfile.TemporaryDirectory(dir=scratch))).absolute()
                namespace = cls(Helper(resources), allowed, folder)
            except OSError as error:
                raise explain(error) from None
            yield namespace

    def __init__(self, helper: Helper, allowed: Sequence[Address | Path], folder: Path) -> None:
        self.helper = helper
        helper.unshare(network=True)
        own_addresses = loopback.machine_addresses()
        loopback.bring_up(helper, own_addresses)

        hosts = [entry for entry in allowed if isinstance(entry, Address)]
        resolved = {address.host: dns.resolve(address.host) for address in hosts}
        self._relayed: dict[tuple[Ip, int], tuple[socket.socket, Sequence[Ip]]] = {}
        for address in hosts:
            self._listen_for(address, resolved[address.host])
        # After the allowed ports, so that neither can take one of them.
        self.listener, self.control = (loopback.bind(helper, _LOCALHOST, 0) for _ in range(2))
        self._tap = open_tap(helper, Address.of(self.listener).port)
        self._decoys = unix_sockets.hide(helper, [entry for entry in allowed if isinstance(entry, Path)], folder)

        named = {host.rstrip("."): ips for host, ips in resolved.items() if not addresses.is_numeric(host)}
        self._names: dns.Table = {socket.gethostname().lower(): [_LOCALHOST]} | named
        self._name_servers = dns.serve(helper, self._names, folder)
        self._dialled: set[int] = set()
        self._new_attempts = partial(
            Attempts,
            own_addresses=own_addresses,
            relayed=self._relayed.keys(),
            names={ip: name for name, ips in named.items() for ip in ips},
            local_names={*dns.listed_hosts(), *self._names},
            search_domains=dns.search_domains(),
            dialled=self._dialled,
        )

    def dialer(self, address: Address) -> Dial:
        """Call it before the agent starts, after which no socket can be made inside."""
        self._dialled.add(address.port)
        sockets = []
        for family, host in endpoints(address):
            with suppress(OSError):  # A kernel may have IPv6 switched off.
                sockets.append((self.helper.open_socket(family, socket.SOCK_STREAM), host))
        return partial(dial_with, sockets, address.port)

    @asynccontextmanager
    async def watching(self, blocked: Blocked) -> AsyncIterator[None]:
        """Relays what is allowed, and reports once each destination that the agent tried in vain."""
        loop, attempts, relays = asyncio.get_running_loop(), self._new_attempts(blocked), Relays()
        readers: dict[socket.socket, Callable[[], None]] = {self._tap: partial(attempts.read_tap, self._tap)}
        readers |= {each: partial(relays.accept, each, ips, port) for (_, port), (each, ips) in self._relayed.items()}
        readers |= {server: partial(dns.answer, server, self._names) for server in self._name_servers}
        readers |= {decoy: partial(attempts.read_decoy, decoy, path) for decoy, path in self._decoys.items()}
        for source, read in readers.items():
            loop.add_reader(source, read)
        try:
            yield
        finally:
            for source in readers:
                loop.remove_reader(source)
            try:
                # What the agent did last may still be queued.
                for read in readers.values():
                    read()
                attempts.finish()
            finally:
                await relays.close()

    def _listen_for(self, address: Address, ips: Sequence[Ip]) -> None:
        """Listens inside at the very addresses that the agent will connect to."""
        failure = None
        for ip in ips:
            if (ip, address.port) not in self._relayed:
                try:
                    listener = loopback.bind(self.helper, ip, address.port)
                    self._relayed[ip, address.port] = listener, sorted(ips, key=ip.__ne__)
                except OSError as error:
                    failure = error
        if failure and not any((ip, address.port) in self._relayed for ip in ips):
            raise PlayheadError(f"cannot allow {address}: {failure.strerror}")
