"""What a socket's address leads to: the proxy, a server of the agent's own, or the world outside.

In a replay that has no network namespace, refuses connections and look-ups that would leave it.

It sees what goes through Python's socket module, so it stops accidents and not a library with sockets of its own.

While recording, reports each connection that goes round the proxy, since the run will not hold what it carried.
"""

from __future__ import annotations

import os
import sys

from playhead._hook import addresses, journal, patching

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

    patching.wrap(socket.socket, "bind", bind)
    patching.wrap(socket, "getaddrinfo", getaddrinfo)
    patching.wrap(socket, "gethostbyname", gethostbyname)


def _remember(asked: Any, host: Any, port: Any) -> None:
    name = addresses.plain(asked)
    if name and not addresses.is_numeric(name) and isinstance(host, str):
        if len(_names) > _REMEMBERED:
            _names.clear()
        _names[addresses.plain(host), port] = name


if TYPE_CHECKING:
    from typing import Any, NoReturn

_EPERM = 1

_is_on = False
_paths: list[str] = []
_hosts: list[tuple[str, int]] = []
_reported: set[str] = set()


def install() -> None:
    switch([entry for entry in os.environ.get("PLAYHEAD_ALLOW", "").split("\n") if entry])
    _patch()


def switch(allowed: list[str] | None) -> None:
    """None turns the guard off."""
    global _is_on
    _is_on, entries = allowed is not None, allowed or []
    _paths[:] = [
        each if each[0] == "@" else os.path.realpath(each) for each in entries if each[0] == "@" or "/" in each
    ]
    _hosts[:] = [addresses.split(each) for each in entries if "/" not in each]
    _reported.clear()


def _applies() -> bool:
    return _is_on and not addresses.is_exempt()


@patching.once
def _patch() -> None:
    patching.after("_socket", lambda _: sys.addaudithook(_audit))
    patching.after("socket", _watch)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not (event.startswith("socket.") and _applies()):
        return
    if event == "socket.connect":
        # Connecting a datagram socket sends nothing. It is how programs learn their own address.
        if is_stream(arguments[0]):
            _check(*arguments)
    elif event in ("socket.sendto", "socket.sendmsg"):
        _check(*arguments)
    elif event == "socket.getaddrinfo":
        _check_name(*arguments[:2])
    elif event == "socket.gethostbyname":
        _check_name(arguments[0])
    elif event == "socket.gethostbyaddr":
        _check_name(arguments[0], reverse=True)
    elif event == "socket.getnameinfo":
        _check_name(arguments[0][0], reverse=True)


def _watch(socket: Any) -> None:
    """Covers what the audit events miss."""
    watch(socket)

    def check_name_first(method: str) -> None:
        real = getattr(socket.socket, method)

        # These look a name up before they raise their event.
        def checked(self: Any, *arguments: Any) -> object:
            peer = Peer.of(self, arguments[-1]) if arguments and _applies() else None
            if peer and peer.transport != "unix":
                _check_name(peer.host, peer.port)
            return real(self, *arguments)

        patching.wrap(socket.socket, method, checked)

    def check_datagrams(method: str) -> None:
        real = getattr(socket.socket, method)

        def checked(self: Any, *arguments: object) -> object:
            if _applies() and not is_stream(self) and not (method == "sendmsg" and arguments[3:]):
                _check(self, _connected_to(self))
            return real(self, *arguments)

        patching.wrap(socket.socket, method, checked)

    for method in ("connect", "connect_ex", "sendto"):
        check_name_first(method)
    for method in ("send", "sendall", "sendmsg"):
        check_datagrams(method)


def check_connected(sock: Any) -> None:
    """For a connection that was made before the guard came on."""
    if _applies():
        _check(sock, _connected_to(sock))


def _connected_to(sock: Any) -> object:
    try:
        return sock.getpeername() or None  # One end of a socket pair has no name.
    except OSError:
        return None


def _check(sock: Any, address: object) -> None:
    peer = Peer.of(sock, address)
    if peer and not _is_allowed(peer) and peer.is_outside():
        _refuse(str(peer), f"a connection to {peer}", str(peer))


def _is_allowed(peer: Peer) -> bool:
    if peer.transport == "unix":
        return peer.host in _paths
    return any(
        port == peer.port and (host == peer.name or addresses.same_host(host, peer.host)) for host, port in _hosts
    )


def _check_name(asked: Any, port: object = None, *, reverse: bool = False) -> None:
    name = addresses.plain(asked)
    if addresses.is_local(name) or (addresses.is_numeric(name) and not reverse):
        return
    if name == addresses.plain(os.uname().nodename) or any(host == name for host, _ in _hosts):
        return
    where = f"{name}:{port}" if port and str(port).isdecimal() else name
    _refuse(where, f"a look-up of {name}", f"{name}:PORT" if where == name else where)


def _refuse(where: str, what: str, remedy: str) -> NoReturn:
    if where not in _reported:
        _reported.add(where)
        journal.write("blocked", where)
    raise PermissionError(_EPERM, f"Playhead blocked {what} in this replay. To permit it, pass --allow {remedy}")


if TYPE_CHECKING:
    from typing import Any

_reported_direct: set[str] = set()
_is_reporting = False


def install_reporter() -> None:
    switch_reporter(True)
    _patch_reporter()


def switch_reporter(is_on: bool) -> None:
    global _is_reporting
    _is_reporting = is_on
    _reported_direct.clear()


@patching.once
def _patch_reporter() -> None:
    patching.after("socket", _watch_reporter)


def _watch_reporter(socket: Any) -> None:
    watch(socket)
    sys.addaudithook(_audit_reporter)


def _audit_reporter(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "socket.connect" or not _is_reporting or addresses.is_exempt() or not is_stream(arguments[0]):
        return
    peer = Peer.of(*arguments)
    if peer and str(peer) not in _reported_direct and peer.is_outside():
        _reported_direct.add(str(peer))
        journal.write("direct", str(peer))
