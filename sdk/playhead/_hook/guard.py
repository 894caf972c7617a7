"""In a replay that has no network namespace, refuses connections and look-ups that would leave it.

It sees what goes through Python's socket module, so it stops accidents and not a library with sockets of its own.
"""

from __future__ import annotations

import os
import sys

from playhead._hook import addresses, imports, journal, peers

TYPE_CHECKING = False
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


@imports.once
def _patch() -> None:
    imports.after("_socket", lambda _: sys.addaudithook(_audit))
    imports.after("socket", _watch)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not (event.startswith("socket.") and _applies()):
        return
    if event == "socket.connect":
        # Connecting a datagram socket sends nothing. It is how programs learn their own address.
        if peers.is_stream(arguments[0]):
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
    peers.watch(socket)

    def check_name_first(method: str) -> None:
        real = getattr(socket.socket, method)

        # These look a name up before they raise their event.
        def checked(self: Any, *arguments: Any) -> object:
            peer = peers.Peer.of(self, arguments[-1]) if arguments and _applies() else None
            if peer and peer.transport != "unix":
                _check_name(peer.host, peer.port)
            return real(self, *arguments)

        imports.wrap(socket.socket, method, checked)

    def check_datagrams(method: str) -> None:
        real = getattr(socket.socket, method)

        def checked(self: Any, *arguments: object) -> object:
            if _applies() and not peers.is_stream(self) and not (method == "sendmsg" and arguments[3:]):
                _check(self, _connected_to(self))
            return real(self, *arguments)

        imports.wrap(socket.socket, method, checked)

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
    peer = peers.Peer.of(sock, address)
    if peer and not _is_allowed(peer) and peer.is_outside():
        _refuse(str(peer), f"a connection to {peer}", str(peer))


def _is_allowed(peer: peers.Peer) -> bool:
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
