"""Notices, while recording, the TCP connections that go round the proxy.

It samples the kernel's tables, so it sees drivers written in C, and can miss a connection that lasts only a moment.
"""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address

import psutil

from playhead_proxy.server.address import Address

_FIRST_PAUSE, _LONGEST_PAUSE, _GROWTH = 0.02, 1.0, 1.2
_CPU_TO_START, _CPU_SHARE = 0.1, 0.02
"""Pauses grow so that sampling takes no more than these seconds and then this share of one core."""
_REFRESH = 20
"""A process whose sockets stay the same is read at every so many samples, in case it connects one of them late."""


@dataclass(frozen=True, slots=True)
class _Connection:
    local: Address
    remote: Address


class _Member:
    """One process's TCP sockets. On Linux reading them costs about 10 ms, so it is done only when they may differ."""

    def __init__(self, process: psutil.Process) -> None:
        self.connections: list[_Connection] = []
        self.listening: set[int] = set()
        self._process = process
        self._sockets: set[str] | None = None
        self._unchanged = 0

    def sample(self, *, thorough: bool) -> None:
        sockets = _socket_names(self._process.pid)
        self._unchanged = self._unchanged + 1 if sockets is not None and sockets == self._sockets else 0
        self._sockets = sockets
        # Twice after a change, since a new socket is not yet connected.
        if thorough or self._unchanged == 1 or self._unchanged % _REFRESH == 0:
            self.connections = []
            with suppress(psutil.Error, OSError):
                self._read()

    def _read(self) -> None:
        for entry in self._process.net_connections("tcp"):
            if entry.status == psutil.CONN_LISTEN and entry.laddr:
                self.listening.add(entry.laddr.port)
            elif entry.status == psutil.CONN_SYN_SENT:
                self._sockets = None
            # A standard stream that is a socket was opened by whoever started us.
            elif entry.status == psutil.CONN_ESTABLISHED and entry.laddr and entry.raddr and entry.fd > 2:
                self.connections.append(_Connection(_address(*entry.laddr), _address(*entry.raddr)))


class _Tree:
    """A process and its descendants, with those that have been orphaned since they were first seen."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._members: dict[psutil.Process, _Member] = {}
        self._listening: set[int] = set()
        self._ends: set[Address] = set()

    def sample(self, *, thorough: bool = False) -> list[_Connection]:
        processes = {process for process in (self._root, *self._members) if process.is_running()}
        with suppress(psutil.Error):
            processes.update(self._root.children(recursive=True))
        self._members = {process: self._members.get(process) or _Member(process) for process in processes}
        connections = []
        for member in self._members.values():
            member.sample(thorough=thorough)
            connections += member.connections
            self._listening |= member.listening
        self._ends = {connection.local for connection in connections}
        return connections

    def leaves(self, connection: _Connection) -> bool:
        """False if a server in the tree is at either end."""
        local, remote = connection.local, connection.remote
        if local.port in self._listening or remote in self._ends:
            return False
        return not (remote.port in self._listening and (remote.is_loopback or remote.host == local.host))


@asynccontextmanager
async def watching(pid: int, ours: Collection[Address], found: Callable[[str], None]) -> AsyncIterator[None]:
    """Calls `found`, on the event loop, once with each HOST:PORT that the process or a descendant is connected to."""
    loop, stop = asyncio.get_running_loop(), threading.Event()

    def watch() -> None:
        # Whatever goes wrong here costs a note, and must not cost the recording.
        with suppress(Exception):
            for address in _destinations(_Tree(pid), ours, stop):
                loop.call_soon_threadsafe(found, str(address))

    watcher = loop.run_in_executor(None, watch)
    try:
        yield
    finally:
        stop.set()
        await watcher


def _destinations(tree: _Tree, ours: Collection[Address], stop: threading.Event) -> Iterator[Address]:
    known, pause, overspent = set(ours), _FIRST_PAUSE, 0.0
    began, cpu_before = time.monotonic(), time.thread_time()
    while not stop.wait(max(pause, overspent)):
        if suspects := [each for each in tree.sample() if each.remote not in known and tree.leaves(each)]:
            # A sample is not instantaneous: the other end may be a server that the tree opened meanwhile.
            tree.sample(thorough=True)
            fresh = dict.fromkeys(each.remote for each in suspects if tree.leaves(each))
            known.update(fresh)
            yield from fresh
        pause = min(pause * _GROWTH, _LONGEST_PAUSE)
        overspent = (time.thread_time() - cpu_before - _CPU_TO_START) / _CPU_SHARE - (time.monotonic() - began)


def _socket_names(pid: int) -> set[str] | None:
    """None where there is no /proc, and if a descriptor closes meanwhile."""
    try:
        targets = [os.readlink(f"/proc/{pid}/fd/{number}") for number in os.listdir(f"/proc/{pid}/fd")]
    except OSError:
        return None
    return {target for target in targets if target.startswith("socket:")}


def _address(host: str, port: int) -> Address:
    ip = ip_address(host)
    return Address(str(getattr(ip, "ipv4_mapped", None) or ip), port)
