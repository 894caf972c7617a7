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
_allowed: list[str] = []
_reported: set[str] = set()
_internet: set[int] = set()
_names: dict[tuple[str, int], str] = {}
"""For an address and port, the name whose look-up gave it."""


def install(*, refuses: bool) -> None:
    global _is_reporting, _is_refusing
    # A test that records, inside a launched replay, does not lift that replay's guard.
    _is_reporting, _is_refusing = not refuses, _is_refusing or refuses
    entries = filter(None, os.environ.get("PLAYHEAD_ALLOW", "").split("\n"))
    _allowed[:] = [os.path.realpath(each) if "/" in each and each[0] != "@" else each for each in entries]
    _reported.clear()
    patching.after("_socket", _listen_to_events)
    patching.after("socket", _learn_from)
    if _is_refusing:
        patching.after("socket", _cover_unaudited_calls)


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


def _refuses() -> bool:
    return _is_refusing and not addresses.is_exempt()


def _peer(sock: Any, address: Any) -> tuple[str, str, int] | None:
    """Returns the transport, the host or a Unix socket's path, and the port.

    Returns None for the other families, such as netlink, and for an address that the socket will reject.
    """
    if sock.family == _AF_UNIX and isinstance(address, str | bytes):
        path = os.fsdecode(address)
        return "unix", "@" + path[1:] if path.startswith("\0") else os.path.realpath(path), 0
    if sock.family in _internet and isinstance(address, tuple) and len(address) >= 2:
        return "tcp" if sock.type == _SOCK_STREAM else "udp", addresses.plain(address[0]), address[1]
    return None


def _own_servers(transport: str) -> list[str]:
    try:
        with open(journal.PATH + _SERVERS, "rb") as file:
            lines = [line.partition("\t") for line in file.read().decode(errors="replace").splitlines()]
    except OSError:
        return []
    return [address for kind, _, address in lines if kind == transport]


def _listen_to_events(_: object) -> None:
    sys.addaudithook(_audit)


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
        if journal.PATH and (own := _peer(self, self.getsockname())):
            transport, host, port = own
            journal.append(journal.PATH + _SERVERS, transport, addresses.join(host, port) if port else host)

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
        if arguments and _refuses() and (peer := _peer(self, arguments[-1])) and peer[0] != "unix":
            _check_name(*peer[1:])
        return real(self, *arguments)

    @patching.around(socket.socket, "send", "sendall", "sendmsg")
    def check_datagram(real: Any, self: Any, *arguments: object) -> object:
        if _is_refusing and self.type != _SOCK_STREAM and not arguments[3:]:  # A fourth argument is an address.
            check_connected(self)
        return real(self, *arguments)


def _check(sock: Any, address: object) -> None:
    if not (peer := _peer(sock, address)):
        return
    transport, host, port = peer
    if transport == "tcp" and addresses.is_playhead(host, port):
        return
    name = _names.get((host, port)) or _names.get((host, 0), host)
    where = host if transport == "unix" else addresses.join(name, port)

    def is_among(entries: list[str]) -> bool:
        if transport == "unix":
            return host in entries
        hosts = [each for each, at in map(addresses.split, entries) if at == port]
        return any(each == name or addresses.same_host(each, host) for each in hosts)

    if is_among(_own_servers(transport)):
        return
    if _is_refusing and not is_among(_allowed):
        _refuse(where, f"a connection to {where}", where)
    if _is_reporting and transport != "udp" and where not in _reported:
        _reported.add(where)
        journal.write("direct", where)


def _check_name(asked: Any, port: object = None, *, reverse: bool = False) -> None:
    name = addresses.plain(asked)
    if addresses.is_local(name) or (addresses.is_numeric(name) and not reverse):
        return
    if name == addresses.plain(os.uname().nodename) or any(addresses.split(each)[0] == name for each in _allowed):
        return
    where = f"{name}:{port}" if port and str(port).isdecimal() else name
    _refuse(where, f"a look-up of {name}", f"{name}:PORT" if where == name else where)


def _refuse(where: str, what: str, remedy: str) -> NoReturn:
    if where not in _reported:
        _reported.add(where)
        journal.write("blocked", where)
    raise PermissionError(_EPERM, f"Playhead blocked {what} in this replay. To permit it, pass --allow {remedy}")
