"""What a socket's address leads to: the proxy, a server of the agent's own, or the world outside."""

from __future__ import annotations

import os

from playhead._hook import addresses, imports, journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A file beside the journal, shared by all the processes of a run, Node's too. A line is a transport and an address.
_SERVERS = ".servers"
_AF_UNIX = _SOCK_STREAM = 1
_REMEMBERED = 4096

_watched: list[type] = []
_internet: set[int] = set()
_names: dict[tuple[str, int], str] = {}


class Peer:
    """A host and a port, or a Unix socket's path and no port."""

    def __init__(self, transport: str, host: str, port: int = 0) -> None:
        self.transport, self.host, self.port = transport, host, port

    @classmethod
    def of(cls, sock: Any, address: Any) -> Peer | None:
        """None for the other families, such as netlink, and for an address that the socket will reject."""
        if sock.family == _AF_UNIX and isinstance(address, str | bytes):
            path = os.fsdecode(address)
            return cls("unix", "@" + path[1:] if path.startswith("\0") else os.path.realpath(path))
        if sock.family in _internet and isinstance(address, tuple) and len(address) >= 2:
            return cls("tcp" if is_stream(sock) else "udp", addresses.plain(address[0]), address[1])
        return None

    @property
    def name(self) -> str:
        """The name whose look-up gave this host, if there was one."""
        return _names.get((self.host, self.port)) or _names.get((self.host, 0), self.host)

    def __str__(self) -> str:
        return self.host if self.transport == "unix" else addresses.join(self.name, self.port)

    def is_outside(self) -> bool:
        if self.transport == "tcp" and addresses.is_playhead(self.host, self.port):
            return False
        return not any(self._is(address) for transport, address in _servers() if transport == self.transport)

    def _is(self, server: str) -> bool:
        if self.transport == "unix":
            return server == self.host
        host, port = addresses.split(server)
        return port == self.port and addresses.same_host(host, self.host)


def is_stream(sock: Any) -> bool:
    return bool(sock.type == _SOCK_STREAM)


def _servers() -> list[tuple[str, str]]:
    try:
        with open(journal.PATH + _SERVERS, "rb") as file:
            lines = file.read().decode(errors="replace").splitlines()
    except OSError:
        return []
    return [line.partition("\t")[::2] for line in lines]


def watch(socket: Any) -> None:
    """Learns, from the socket module, which names lead where and what the agent binds."""
    if socket.socket in _watched:
        return
    _watched.append(socket.socket)
    _internet.update((socket.AF_INET, socket.AF_INET6))
    real_bind, real_getaddrinfo, real_gethostbyname = socket.socket.bind, socket.getaddrinfo, socket.gethostbyname

    def bind(self: Any, address: object, /) -> None:
        real_bind(self, address)
        if journal.PATH and (own := Peer.of(self, self.getsockname())):
            where = own.host if own.transport == "unix" else addresses.join(own.host, own.port)
            journal.append(journal.PATH + _SERVERS, own.transport, where)

    def getaddrinfo(host: Any, *arguments: object, **options: object) -> object:
        answers = real_getaddrinfo(host, *arguments, **options)
        for *_, address in answers:
            _remember(host, *address[:2])
        return answers

    def gethostbyname(host: Any, /) -> object:
        answer = real_gethostbyname(host)
        _remember(host, answer, 0)
        return answer

    imports.wrap(socket.socket, "bind", bind)
    imports.wrap(socket, "getaddrinfo", getaddrinfo)
    imports.wrap(socket, "gethostbyname", gethostbyname)


def _remember(asked: Any, host: Any, port: Any) -> None:
    name = addresses.plain(asked)
    if name and not addresses.is_numeric(name) and isinstance(host, str):
        if len(_names) > _REMEMBERED:
            _names.clear()
        _names[addresses.plain(host), port] = name
