"""Watches for connections that go round the proxy, to anything but a server of the agent's own.

A recording reports them, since the run will not hold what they carried. A replay that has no network namespace refuses
them, and look-ups too. The guard sees what goes through Python's socket module, so it stops accidents and not a library
with sockets of its own.
"""

from __future__ import annotations

import os
import sys

from playhead._hook import addresses, journal, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# A file beside the journal, shared by all the processes of a run, Node's too. A line is a transport and an address.
_SERVERS = ".servers"
_AF_UNIX = _SOCK_STREAM = _EPERM = 1
_MOST_NAMES = 4096

_is_reporting = _is_refusing = False
_allowed_paths: list[str] = []
_allowed_hosts: list[tuple[str, int]] = []
_reported: set[str] = set()
_internet: set[int] = set()
_names: dict[tuple[str, int], str] = {}


def install(*, refuses: bool) -> None:
    global _is_reporting, _is_refusing
    # A test that records, inside a launched replay, does not lift that replay's guard.
    _is_reporting, _is_refusing = not refuses, _is_refusing or refuses
    entries = [entry for entry in os.environ.get("PLAYHEAD_ALLOW", "").split("\n") if entry]
    _allowed_paths[:] = [each for each in entries if each[0] == "@"]
    _allowed_paths.extend(os.path.realpath(each) for each in entries if each[0] != "@" and "/" in each)
    _allowed_hosts[:] = [addresses.split(each) for each in entries if "/" not in each]
    _reported.clear()
    _watch()
    if _is_refusing:
        _watch_sending()


def turn_off(*, refuses: bool) -> None:
    """Undoes `install`."""
    global _is_reporting, _is_refusing
    _is_reporting, _is_refusing = False, _is_refusing and not refuses


def check_connected(sock: Any) -> None:
    """Checks a socket that has its peer already."""
    try:
        address = sock.getpeername() or None  # One end of a socket pair has no name.
    except OSError:
        return
    if _refuses():
        _check(sock, address)


class Peer:
    """A host and a port, or a Unix socket's path and no port."""

    def __init__(self, transport: str, host: str, port: int = 0) -> None:
        self.transport, self.host, self.port = transport, host, port

    @classmethod
    def of(cls, sock: Any, address: Any) -> Peer | None:
        """Returns None for the other families, such as netlink, and for an address that the socket will reject."""
        if sock.family == _AF_UNIX and isinstance(address, str | bytes):
            path = os.fsdecode(address)
            return cls("unix", "@" + path[1:] if path.startswith("\0") else os.path.realpath(path))
        if sock.family in _internet and isinstance(address, tuple) and len(address) >= 2:
            return cls("tcp" if sock.type == _SOCK_STREAM else "udp", addresses.plain(address[0]), address[1])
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
        try:
            with open(journal.PATH + _SERVERS, "rb") as file:
                servers = [line.partition("\t") for line in file.read().decode(errors="replace").splitlines()]
        except OSError:
            return True
        return not any(self._is(address) for transport, _, address in servers if transport == self.transport)

    def is_allowed(self) -> bool:
        if self.transport == "unix":
            return self.host in _allowed_paths
        hosts = [host for host, port in _allowed_hosts if port == self.port]
        return any(host == self.name or addresses.same_host(host, self.host) for host in hosts)

    def _is(self, server: str) -> bool:
        if self.transport == "unix":
            return server == self.host
        host, port = addresses.split(server)
        return port == self.port and addresses.same_host(host, self.host)


def _refuses() -> bool:
    return _is_refusing and not addresses.is_exempt()


@patching.once
def _watch() -> None:
    patching.after("_socket", lambda _: sys.addaudithook(_audit))
    patching.after("socket", _learn_from)


@patching.once
def _watch_sending() -> None:
    patching.after("socket", _cover_unaudited_calls)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect":
        # Connecting a datagram socket sends nothing. It is how programs learn their own address.
        if arguments[0].type == _SOCK_STREAM and (_is_reporting or _is_refusing) and not addresses.is_exempt():
            _check(*arguments)
    elif _is_refusing and event.startswith("socket.") and not addresses.is_exempt():
        if event in ("socket.sendto", "socket.sendmsg"):
            _check(*arguments)
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            _check_name(*arguments[:2])
        elif event == "socket.gethostbyaddr":
            _check_name(arguments[0], reverse=True)
        elif event == "socket.getnameinfo":
            _check_name(arguments[0][0], reverse=True)


def _learn_from(socket: Any) -> None:
    """Learns which names lead where, and what the agent binds."""
    _internet.update((socket.AF_INET, socket.AF_INET6))

    @patching.around(socket.socket, "bind")
    def bind(real: Any, self: Any, address: object, /) -> None:
        real(self, address)
        if journal.PATH and (own := Peer.of(self, self.getsockname())):
            where = own.host if own.transport == "unix" else addresses.join(own.host, own.port)
            journal.append(journal.PATH + _SERVERS, own.transport, where)

    @patching.around(socket, "getaddrinfo", "gethostbyname")
    def look_up(real: Any, /, host: Any, *arguments: object, **options: object) -> object:
        answer, name = real(host, *arguments, **options), addresses.plain(host)
        if len(_names) > _MOST_NAMES:
            _names.clear()
        for ip, port in [(answer, 0)] if isinstance(answer, str) else [entry[-1][:2] for entry in answer]:
            if name and not addresses.is_numeric(name) and isinstance(ip, str):
                _names[addresses.plain(ip), port] = name
        return answer


def _cover_unaudited_calls(socket: Any) -> None:
    @patching.around(socket.socket, "connect", "connect_ex", "sendto")
    def check_name_first(real: Any, self: Any, *arguments: Any) -> object:
        """These look a name up before they raise their event."""
        peer = Peer.of(self, arguments[-1]) if arguments and _refuses() else None
        if peer and peer.transport != "unix":
            _check_name(peer.host, peer.port)
        return real(self, *arguments)

    @patching.around(socket.socket, "send", "sendall", "sendmsg")
    def check_datagram(real: Any, self: Any, *arguments: object) -> object:
        if _is_refusing and self.type != _SOCK_STREAM and not arguments[3:]:  # A fourth argument is an address.
            check_connected(self)
        return real(self, *arguments)


def _check(sock: Any, address: object) -> None:
    if not (peer := Peer.of(sock, address)):
        return
    if _is_refusing and not peer.is_allowed() and peer.is_outside():
        _refuse(str(peer), f"a connection to {peer}", str(peer))
    if _is_reporting and peer.transport != "udp" and str(peer) not in _reported and peer.is_outside():
        _reported.add(str(peer))
        journal.write("direct", str(peer))


def _check_name(asked: Any, port: object = None, *, reverse: bool = False) -> None:
    name = addresses.plain(asked)
    if addresses.is_local(name) or (addresses.is_numeric(name) and not reverse):
        return
    if name == addresses.plain(os.uname().nodename) or any(host == name for host, _ in _allowed_hosts):
        return
    where = f"{name}:{port}" if port and str(port).isdecimal() else name
    _refuse(where, f"a look-up of {name}", f"{name}:PORT" if where == name else where)


def _refuse(where: str, what: str, remedy: str) -> NoReturn:
    if where not in _reported:
        _reported.add(where)
        journal.write("blocked", where)
    raise PermissionError(_EPERM, f"Playhead blocked {what} in this replay. To permit it, pass --allow {remedy}")
