"""Notices, while recording, the TCP connections that go round the proxy.

It samples the kernel's tables, so it sees drivers written in C, and can miss a connection that lasts only a moment.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address

import psutil

from playhead_proxy.server.address import Address

_FIRST_PAUSE, _LONGEST_PAUSE, _GROWTH = 0.02, 1.0, 1.2
_CPU_SHARE = 0.02
"""Where a sample is costly, as on a machine with very many processes or sockets, pauses grow to keep within this."""


@dataclass(frozen=True, slots=True)
class _Connection:
    local: Address
    remote: Address


class _Tree:
    """A process and its descendants, with those that have been orphaned since they were first seen."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._members = {self._root}
        self._listening: set[int] = set()
        self._ends: set[Address] = set()

    def sample(self) -> list[_Connection]:
        self._members = {member for member in self._members if member.is_running()}
        with suppress(psutil.Error):
            self._members.update(self._root.children(recursive=True))
        connections = [connection for member in self._members for connection in self._connections_of(member)]
        self._ends = {connection.local for connection in connections}
        return connections

    def leaves(self, connection: _Connection) -> bool:
        """False if a server in the tree is at either end."""
        local, remote = connection.local, connection.remote
        if local.port in self._listening or remote in self._ends:
            return False
        return not (remote.port in self._listening and (remote.is_loopback or remote.host == local.host))

    def _connections_of(self, member: psutil.Process) -> Iterator[_Connection]:
        with suppress(psutil.Error, OSError):
            for entry in member.net_connections("tcp"):
                if entry.status == psutil.CONN_LISTEN and entry.laddr:
                    self._listening.add(entry.laddr.port)
                # A standard stream that is a socket was opened by whoever started us.
                elif entry.status == psutil.CONN_ESTABLISHED and entry.laddr and entry.raddr and entry.fd > 2:
                    yield _Connection(_address(*entry.laddr), _address(*entry.raddr))


@asynccontextmanager
async def watching(pid: int, proxy: Address, found: Callable[[str], None]) -> AsyncIterator[None]:
    """Calls `found`, on the event loop, once with each HOST:PORT that the process or a descendant is connected to."""
    loop, stop = asyncio.get_running_loop(), threading.Event()

    def watch() -> None:
        # Whatever goes wrong here costs a note, and must not cost the recording.
        with suppress(Exception):
            for address in _destinations(_Tree(pid), proxy, stop):
                loop.call_soon_threadsafe(found, str(address))

    watcher = loop.run_in_executor(None, watch)
    try:
        yield
    finally:
        stop.set()
        await watcher


def _destinations(tree: _Tree, proxy: Address, stop: threading.Event) -> Iterator[Address]:
    known, pause, cost = {proxy}, _FIRST_PAUSE, 0.0
    while not stop.wait(max(pause, cost / _CPU_SHARE)):
        began = time.thread_time()
        suspects = [each for each in tree.sample() if each.remote not in known and tree.leaves(each)]
        cost = time.thread_time() - began
        if suspects:
            # A sample is not instantaneous: the other end may be a server that the tree opened meanwhile.
            tree.sample()
            fresh = dict.fromkeys(each.remote for each in suspects if tree.leaves(each))
            known.update(fresh)
            yield from fresh
        pause = min(pause * _GROWTH, _LONGEST_PAUSE)


def _address(host: str, port: int) -> Address:
    ip = ip_address(host)
    return Address(str(getattr(ip, "ipv4_mapped", None) or ip), port)
