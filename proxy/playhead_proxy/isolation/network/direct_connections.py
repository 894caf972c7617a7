"""Notices, while recording, the TCP connections that go round the proxy.

It samples the kernel's tables, so it sees drivers written in C, and can miss a connection that lasts only a moment.
"""

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

import psutil

from playhead_proxy.server.address import Address

logger = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE, _GROWTH = 0.02, 1.0, 1.2
_CPU_TO_START, _CPU_SHARE = 0.1, 0.02
"""Pauses grow so that sampling takes no more than these seconds and then this share of one core."""
_REFRESH = 20
"""Sockets that stay the same are read at every so many samples, in case one of them is connected late."""


class _Tree:
    """The TCP sockets of a process and its descendants, with those that were orphaned after they were first seen."""

    def __init__(self, pid: int) -> None:
        self.connections: list[tuple[Address, Address]] = []
        """The local and the remote end of each."""
        self._root = psutil.Process(pid)
        self._members = {self._root}
        self._listening: set[int] = set()
        self._sockets: dict[int, set[str] | None] = {}
        self._unchanged = 0

    def sample(self, *, thorough: bool = False) -> None:
        """On Linux reading a process's sockets costs about 10 ms, so it is done only when they may differ."""
        self._members = {process for process in self._members if process.is_running()}
        with suppress(psutil.Error):
            self._members.update(self._root.children(recursive=True))
        sockets = {each.pid: names for each in self._members if (names := _socket_names(each.pid)) != set()}
        self._unchanged = self._unchanged + 1 if sockets == self._sockets and None not in sockets.values() else 0
        self._sockets = sockets
        # Twice after a change, since a new socket is not yet connected.
        if thorough or self._unchanged == 1 or self._unchanged % _REFRESH == 0:
            self.connections = []
            for process in (process for process in self._members if process.pid in sockets):
                with suppress(psutil.Error, OSError):
                    self._read(process)

    def _read(self, process: psutil.Process) -> None:
        for entry in process.net_connections("tcp"):
            if entry.status == psutil.CONN_LISTEN and entry.laddr:
                self._listening.add(entry.laddr.port)
            elif entry.status == psutil.CONN_SYN_SENT:
                self._sockets = {}
            # A standard stream that is a socket was opened by whoever started us.
            elif entry.status == psutil.CONN_ESTABLISHED and entry.laddr and entry.raddr and entry.fd > 2:
                self.connections.append((_address(*entry.laddr), _address(*entry.raddr)))

    def leaves(self, local: Address, remote: Address) -> bool:
        """Returns False if a server in the tree is at either end."""
        if local.port in self._listening or any(remote == end for end, _ in self.connections):
            return False
        return not (remote.port in self._listening and (remote.is_loopback or remote.host == local.host))


@asynccontextmanager
async def watching(pid: int, ours: Collection[Address], found: Callable[[str], None]) -> AsyncIterator[None]:
    """Calls `found`, on the event loop, once with each HOST:PORT that the process or a descendant is connected to."""
    loop, stop = asyncio.get_running_loop(), threading.Event()

    def watch() -> None:
        tree, known, pause, overspent = _Tree(pid), set(ours), _FIRST_PAUSE, 0.0
        began, cpu_before = time.monotonic(), time.thread_time()
        while not stop.wait(max(pause, overspent)):
            tree.sample()
            if suspects := [each for each in tree.connections if each[1] not in known and tree.leaves(*each)]:
                # A sample is not instantaneous: the other end may be a server that the tree opened meanwhile.
                tree.sample(thorough=True)
                for remote in dict.fromkeys(remote for local, remote in suspects if tree.leaves(local, remote)):
                    known.add(remote)
                    loop.call_soon_threadsafe(found, str(remote))
            pause = min(pause * _GROWTH, _LONGEST_PAUSE)
            overspent = (time.thread_time() - cpu_before - _CPU_TO_START) / _CPU_SHARE - (time.monotonic() - began)

    watcher = loop.run_in_executor(None, watch)
    try:
        yield
    finally:
        stop.set()
        try:
            await watcher
        except Exception:
            # Whatever goes wrong there costs a note, and must not cost the recording.
            logger.debug("stopped sampling the agent's connections", exc_info=True)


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
