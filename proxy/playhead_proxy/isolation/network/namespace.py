"""One namespace's life: built, entered by the agent, watched, released."""

import asyncio
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation.helper import Helper, Unavailable, explain
from playhead_proxy.isolation.network import attempts as tap
from playhead_proxy.isolation.network import dns, loopback, unix_sockets
from playhead_proxy.isolation.network.attempts import Attempts, Blocked, LocalNetwork
from playhead_proxy.isolation.network.loopback import Ip, Relays
from playhead_proxy.server.address import Address, Dial, dial_with, endpoints

_LOCALHOST = ip_address("127.0.0.1")
_PACKETS_A_TURN = 50_000
"""More than the tap can hold, and still an end to reading if an orphan of the agent's never stops."""


class Namespace:
    listener: socket.socket
    """Listens on 127.0.0.1 inside. The proxy accepts on it directly."""
    control: socket.socket
    """The same for the SDK's endpoint."""

    @classmethod
    def create(cls, allowed: Sequence[Address | Path], scratch: Path) -> Self:
        if sys.platform != "linux":
            raise Unavailable("only Linux has network namespaces")
        with ExitStack() as resources:
            try:
                namespace = cls(resources, allowed, scratch)
            except OSError as error:
                raise explain(error) from None
            namespace._resources = resources.pop_all()
        return namespace

    def __init__(self, resources: ExitStack, allowed: Sequence[Address | Path], scratch: Path) -> None:
        self._resources = resources
        self.helper = helper = resources.enter_context(closing(Helper()))
        helper.unshare(network=True)
        own_addresses = loopback.machine_addresses()
        loopback.bring_up(helper, own_addresses)

        addresses = [entry for entry in allowed if isinstance(entry, Address)]
        resolved = {address.host: dns.resolve(address.host) for address in addresses}
        self._doors: dict[tuple[Ip, int], tuple[socket.socket, Sequence[Ip]]] = {}
        for address in addresses:
            self._open_doors(address, resolved[address.host])
        # After the allowed ports, so that it cannot take one of them.
        self.listener = resources.enter_context(loopback.bind(helper, _LOCALHOST, 0))
        self.control = resources.enter_context(loopback.bind(helper, _LOCALHOST, 0))
        self._tap = resources.enter_context(tap.open_tap(helper, Address.of(self.listener).port))

        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(dir=scratch))).absolute()
        hidden = unix_sockets.hide_sockets(helper, [entry for entry in allowed if isinstance(entry, Path)], folder)
        self._decoys = {resources.enter_context(decoy): path for decoy, path in hidden}

        named = {host.rstrip("."): ips for host, ips in resolved.items() if not _is_literal(host)}
        self._table: dns.Table = {socket.gethostname().lower(): [_LOCALHOST]} | named
        self._name_servers: list[socket.socket] = []
        self._dialled: set[int] = set()
        listed = dns.listed_hosts()
        self._serve_names({name: ips for name, ips in self._table.items() if name not in listed}, folder)
        self._surroundings = LocalNetwork(
            own_addresses=own_addresses,
            relayed=self._doors.keys(),
            names={ip: name for name, ips in named.items() for ip in ips},
            local_names={"localhost", *listed, *self._table},
            search_domains=dns.search_domains(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        """Like `process.start`, but inside, and only once."""
        return self.helper.become(command, environment)

    def dialer(self, address: Address) -> Dial:
        """For a server of the agent's. Must come before `start`, after which no socket can be made inside."""
        self._dialled.add(address.port)
        sockets = []
        for family, host in endpoints(address):
            with suppress(OSError):  # A kernel may have IPv6 switched off.
                sockets.append(
                    (self._resources.enter_context(self.helper.open_socket(family, socket.SOCK_STREAM)), host)
                )
        return partial(dial_with, sockets, address.port)

    @asynccontextmanager
    async def watching(self, blocked: Blocked) -> AsyncIterator[None]:
        """Relays what is allowed, and reports once each destination that the agent tried in vain.

        That is a host with its port, or with None a name that was looked up or the absolute path of a Unix socket.
        """
        loop, attempts, relays = asyncio.get_running_loop(), Attempts(self._surroundings, blocked), Relays()
        readers: dict[socket.socket, Callable[[], None]] = {self._tap: partial(self._read_tap, attempts)}
        readers |= {door: partial(relays.accept, door, ips, port) for (_, port), (door, ips) in self._doors.items()}
        readers |= {server: partial(dns.answer, server, self._table) for server in self._name_servers}
        readers |= {decoy: partial(self._check_decoy, decoy, attempts) for decoy in self._decoys}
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

    def _open_doors(self, address: Address, ips: Sequence[Ip]) -> None:
        """Listens inside at the very addresses that the agent will connect to."""
        failure = None
        for ip in ips:
            if (ip, address.port) not in self._doors:
                try:
                    door = self._resources.enter_context(loopback.bind(self.helper, ip, address.port))
                except OSError as error:
                    failure = error
                else:
                    self._doors[ip, address.port] = door, sorted(ips, key=ip.__ne__)
        if failure and not any((ip, address.port) in self._doors for ip in ips):
            raise PlayheadError(f"cannot allow {address}: {failure.strerror}")

    def _serve_names(self, unlisted: dns.Table, folder: Path) -> None:
        """By /etc/hosts and by DNS: some resolvers read only one of them, and either will do if the other fails."""
        if unlisted:
            with suppress(OSError):
                (folder / "hosts").write_bytes(dns.hosts_with(unlisted))
                (folder / "hosts").chmod(0o644)
                self.helper.bind(folder / "hosts", dns.HOSTS)
        for ip in dns.name_servers():
            with suppress(OSError):
                server = loopback.bind(self.helper, ip, 53, socket.SOCK_DGRAM)
                self._name_servers.append(self._resources.enter_context(server))

    def _read_tap(self, attempts: Attempts) -> None:
        for seen in tap.read(self._tap, _PACKETS_A_TURN):
            if isinstance(seen, tap.Handshake):
                is_ours = seen.ip.is_loopback and seen.port in self._dialled
                attempts.connected(seen.ip, seen.port, accepted=seen.accepted or is_ours)
            elif (question := dns.DnsQuestion.parse(seen.message)) and question.wants_address:
                attempts.looked_up(question.name)

    def _check_decoy(self, decoy: socket.socket, attempts: Attempts) -> None:
        if unix_sockets.was_tried(decoy):
            attempts.report(str(self._decoys[decoy]), None)


def _is_literal(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
