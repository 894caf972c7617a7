"""The namespace's only interface, and the relays that carry allowed connections from it to the outside.

Every address is routed to loopback as if it were the machine's own. With no route, `connect` would fail without a
packet; this way the kernel refuses it just as fast, with a packet that can be seen.
"""

import asyncio
import os
import socket
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

import psutil

from playhead_proxy.isolation.helper import Helper

type Ip = IPv4Address | IPv6Address

_LO = 1
_IFF_UP = 1
_RTM_SETLINK, _RTM_NEWADDR, _RTM_NEWROUTE = 19, 20, 24
_REQUEST_ACK_CREATE = 0x1 | 0x4 | 0x400
_IFA_LOCAL, _IFA_F_NODAD = 2, 2
_RTA_OIF, _RTA_PREFSRC = 4, 7
_TABLE_MAIN, _PROTO_BOOT, _SCOPE_HOST, _RTN_LOCAL = 254, 3, 254, 2
_IP_FREEBIND = 15
_LINGER_S = 2
"""Seconds in which what the agent sent just before it exited is still delivered."""


def family_of(ip: Ip) -> socket.AddressFamily:
    return socket.AF_INET if ip.version == 4 else socket.AF_INET6


def machine_addresses() -> set[Ip]:
    """The addresses of this machine's interfaces, but for loopback and link-local ones."""
    try:
        entries = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
    except OSError:
        return set()
    found = {ip_address(entry.address) for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)}
    return {ip for ip in found if not ip.is_loopback and not ip.is_link_local}


def bring_up(helper: Helper, addresses: Iterable[Ip]) -> None:
    """With the machine's `addresses`, `getaddrinfo` offers the same families inside as outside."""
    with helper.open_socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        _ask(kernel, _RTM_SETLINK, struct.pack("BxHiII", socket.AF_UNSPEC, 0, _LO, _IFF_UP, _IFF_UP))
        _ask(kernel, _RTM_NEWROUTE, _local_default(IPv4Address("127.0.0.1")))
        # A kernel may have IPv6 switched off.
        with suppress(OSError):
            _ask(kernel, _RTM_NEWROUTE, _local_default(IPv6Address("::1")))
        for ip in addresses:
            head = struct.pack("BBBBI", family_of(ip), ip.max_prefixlen, _IFA_F_NODAD, 0, _LO)
            with suppress(OSError):
                _ask(kernel, _RTM_NEWADDR, head + _attribute(_IFA_LOCAL, ip.packed))


def bind(helper: Helper, ip: Ip, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
    """Returns a non-blocking socket inside, at any address whatever. A TCP one is listening."""
    is_tcp = kind == socket.SOCK_STREAM
    # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
    bound = helper.open_socket(family_of(ip), kind, socket.IPPROTO_TCP if is_tcp else socket.IPPROTO_UDP)
    bound.setblocking(False)
    bound.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
    bound.bind((str(ip), port))
    if is_tcp:
        bound.listen(socket.SOMAXCONN)
    return bound


def _local_default(source: Ip) -> bytes:
    head = struct.pack("8BI", family_of(source), 0, 0, 0, _TABLE_MAIN, _PROTO_BOOT, _SCOPE_HOST, _RTN_LOCAL, 0)
    # Left to itself, IPv4 would take the destination for the source, and `getsockname` would show it.
    preferred = _attribute(_RTA_PREFSRC, source.packed) if source.version == 4 else b""
    return head + _attribute(_RTA_OIF, struct.pack("I", _LO)) + preferred


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value


def _ask(kernel: socket.socket, kind: int, body: bytes) -> None:
    kernel.send(struct.pack("IHHII", 16 + len(body), kind, _REQUEST_ACK_CREATE, 0, 0) + body)
    (status,) = struct.unpack_from("i", kernel.recv(4096), 16)
    if status:
        raise OSError(-status, os.strerror(-status))


class Relays:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._sent: dict[asyncio.Task[None], asyncio.Event] = {}
        """For each connection, whether all that the agent will send has been passed on."""

    def accept(self, listener: socket.socket, ips: Sequence[Ip], port: int) -> None:
        """Takes every waiting connection, and joins each to the first of `ips` that answers."""
        with suppress(OSError):
            while True:
                inner, _ = listener.accept()
                inner.setblocking(False)
                sent = asyncio.Event()
                task = self._loop.create_task(self._carry(inner, ips, port, sent))
                self._sent[task] = sent
                task.add_done_callback(self._sent.pop)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_S):
                for sent in list(self._sent.values()):
                    await sent.wait()
        for task in self._sent:
            task.cancel()
        await asyncio.gather(*self._sent, return_exceptions=True)

    async def _carry(self, inner: socket.socket, ips: Sequence[Ip], port: int, sent: asyncio.Event) -> None:
        try:
            for ip in ips:
                with socket.socket(family_of(ip), socket.SOCK_STREAM) as outer:
                    outer.setblocking(False)
                    try:
                        await self._loop.sock_connect(outer, (str(ip), port))
                    except OSError:
                        continue
                    async with asyncio.TaskGroup() as directions:
                        directions.create_task(self._copy(outer, inner))
                        await self._copy(inner, outer)
                        sent.set()
                    return
            raise ConnectionRefusedError
        except* OSError:
            # A reset, so that the agent does not take a failure for the end of the reply.
            inner.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        finally:
            inner.close()
            sent.set()

    async def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := await self._loop.sock_recv(source, 1 << 16):
            try:
                await self._loop.sock_sendall(sink, data)
            except ConnectionError:
                # The other direction still delivers what that side said before it hung up, and then ends too.
                return
            # Neither call yields while its socket is ready, and the proxy shares this loop.
            await asyncio.sleep(0)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
