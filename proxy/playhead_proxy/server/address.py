"""HOST:PORT as users write it, listening on one, and connecting to the agent's own server."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from playhead_proxy.errors import PlayheadError


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 65536) or "/" in host:
            raise PlayheadError(f"{text!r} is not HOST:PORT, as in 127.0.0.1:8080")
        return cls(host.strip("[]").lower() or "127.0.0.1", int(port))

    @classmethod
    def of(cls, listener: socket.socket) -> "Address":
        return cls(*listener.getsockname()[:2])

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


ANY_PORT = Address("127.0.0.1", 0)


def split_address(text: str) -> tuple[str, int | None]:
    """A bare name, or the path of a Unix socket, comes back with no port."""
    host, _, port = text.rpartition(":")
    return (host.strip("[]"), int(port)) if host and port.isdecimal() and "/" not in text else (text, None)


def listen(address: Address, *, is_guarded: bool = False) -> socket.socket:
    if not (address.is_loopback or is_guarded):
        raise PlayheadError(
            f"{address} is not a loopback address. Only `serve` listens on others, and only with --token"
        )
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address.host, address.port))
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        listener.close()
        raise PlayheadError(f"cannot listen on {address}: {error.strerror}") from None
    return listener


type Dial = Callable[[], socket.socket | None]
"""It makes one attempt to connect. On loopback it takes no time."""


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
