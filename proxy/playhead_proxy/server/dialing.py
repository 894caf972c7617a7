"""Reaching the agent's own server, from this process, wherever the agent is confined."""

import socket
from collections.abc import Callable, Sequence

from playhead_proxy.server.address import Address

type Dial = Callable[[], socket.socket | None]
"""One attempt to connect. On loopback it takes no time."""


def endpoints(address: Address) -> Sequence[tuple[socket.AddressFamily, str]]:
    hosts = ("127.0.0.1", "::1") if address.host == "localhost" else (address.host,)
    return [(socket.AF_INET6 if ":" in host else socket.AF_INET, host) for host in hosts]


def dial_directly(address: Address) -> socket.socket | None:
    for _, host in endpoints(address):
        try:
            return socket.create_connection((host, address.port), timeout=1)
        except OSError:
            continue
    return None


def dial_with(sockets: Sequence[tuple[socket.socket, str]], port: int) -> socket.socket | None:
    """Linux lets a socket whose connection was refused try again."""
    return next((each for each, host in sockets if each.connect_ex((host, port)) == 0), None)
