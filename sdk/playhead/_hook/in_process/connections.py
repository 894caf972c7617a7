"""What a client took from the environment before the block began: whom it trusts, and which proxy it uses.

Keeps clients from reusing a pooled connection across a switch: to an origin within a block, to its proxy after.

Refuses to send on a connection that was opened before the replay began, such as a database's at import.
"""

from __future__ import annotations

import gc
import posix  # Not `os`, which a test may replace with a fake file system.
import socket
import ssl
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from playhead._hook import addresses, network_guard, patching

_replaced: set[tuple[str, int]] = set()


@patching.once
def install() -> None:
    for method, position in (("wrap_socket", 1), ("wrap_bio", 2)):
        _trust_in(method, position)
    for method in ("connect", "connect_ex"):
        _divert_in(method)
    real: Any = socket.getaddrinfo

    def getaddrinfo(host: Any, port: Any, *arguments: object, **options: object) -> object:
        return real(*_diverted((host, port)), *arguments, **options)

    patching.wrap(socket, "getaddrinfo", getaddrinfo)


@contextmanager
def replacing_proxies_in(environ: Mapping[str, str]) -> Iterator[None]:
    """A connection to one of these goes to Playhead's proxy, which chains to it for whatever is forwarded."""
    for name, url in environ.items():
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy") and url.rpartition("://")[0] in ("", "http"):
            _replaced.add(addresses.of_url(url))
    try:
        yield
    finally:
        _replaced.clear()


def _diverted(address: Any) -> Any:
    if _replaced and addresses.has_proxy() and isinstance(address, tuple) and len(address) == 2:
        host, port = address
        if port and (addresses.plain(host), port) in _replaced:
            return addresses.PROXY
    return address


def _divert_in(method: str) -> None:
    real = getattr(socket.socket, method)
    patching.wrap(socket.socket, method, lambda self, address, /: real(self, _diverted(address)))


def _trust_in(method: str, position_of_side: int) -> None:
    real = getattr(ssl.SSLContext, method)
    load = ssl.SSLContext.load_verify_locations

    def wrap(self: Any, *arguments: Any, **options: Any) -> object:
        is_server = options.get("server_side") or any(arguments[position_of_side : position_of_side + 1])
        if addresses.has_proxy() and not is_server:
            load(self, addresses.CERTIFICATE)
        return real(self, *arguments, **options)

    patching.wrap(ssl.SSLContext, method, wrap)


former_proxies: set[tuple[str, int]] = set()


@patching.once
def watch_pools() -> None:
    patching.after("http.client", _watch_http_client)
    patching.after("urllib3.connectionpool", _watch_urllib3)
    patching.after("aiohttp.connector", _watch_aiohttp)
    for package in ("httpcore", "httpcore2"):
        for flavour in ("_sync", "_async"):
            for protocol in ("http11", "http2"):
                patching.after(f"{package}.{flavour}.{protocol}", _watch_httpcore)


def _is_stale(peer_of: Callable[[], Any]) -> bool:
    try:
        peer = peer_of()
    except (OSError, AttributeError):
        return False  # Not connected, or a mock.
    if not isinstance(peer, tuple):
        return False
    if addresses.has_proxy():
        return not addresses.is_playhead(*peer[:2])
    return peer[:2] in former_proxies


def _watch_http_client(client: Any) -> None:
    real = client.HTTPConnection.putrequest

    def putrequest(self: Any, *arguments: object, **options: object) -> object:
        # One that urllib3 has only just opened leads to a proxy of the client's own, and must stay as it is.
        if getattr(self, "proxy", None) is None and _is_stale(lambda: self.sock.getpeername()):
            self.sock.close()
            self.sock = None
        return real(self, *arguments, **options)

    patching.wrap(client.HTTPConnection, "putrequest", putrequest)


def _watch_urllib3(module: Any) -> None:
    real = module.HTTPConnectionPool._get_conn

    def get_conn(self: Any, *arguments: object, **options: object) -> object:
        connection = real(self, *arguments, **options)
        if _is_stale(lambda: connection.sock.getpeername()):
            connection.close()
        return connection

    patching.wrap(module.HTTPConnectionPool, "_get_conn", get_conn)


def _watch_aiohttp(module: Any) -> None:
    real = module.BaseConnector._get

    def is_stale(protocol: Any) -> bool:
        return _is_stale(lambda: protocol.transport.get_extra_info("peername"))

    def get(self: Any, key: object, *arguments: object, **options: object) -> object:
        for protocol, _ in self._conns.get(key, ()):
            if is_stale(protocol):
                protocol.close()
        return real(self, key, *arguments, **options)

    patching.wrap(module.BaseConnector, "_get", get)


def _watch_httpcore(module: Any) -> None:
    name = f"{'Async' * ('._async.' in module.__name__)}HTTP{'11' if module.__name__.endswith('11') else '2'}Connection"
    connection = getattr(module, name)
    is_available, has_expired = connection.is_available, connection.has_expired

    def is_stale(self: Any) -> bool:
        return _is_stale(lambda: self._network_stream.get_extra_info("server_addr"))

    patching.wrap(connection, "is_available", lambda self: is_available(self) and not is_stale(self))
    patching.wrap(connection, "has_expired", lambda self: has_expired(self) or (self.is_idle() and is_stale(self)))


# The first three say goodbye on a pooled connection that `pools` is closing. The others are test tools and debuggers.
_EXEMPT_SENDERS = ("asyncio.", "httpcore", "ssl", "pytest_", "execnet.", "_pydev", "debugpy.")

_inodes: set[int] = set()


@contextmanager
def guarded() -> Iterator[None]:
    _patch()
    for name in posix.listdir("/dev/fd"):
        with suppress(OSError):  # One of them was the listing's own.
            if stat.S_ISSOCK((status := posix.fstat(int(name))).st_mode):
                _inodes.add(status.st_ino)
    try:
        yield
    finally:
        _inodes.clear()


@patching.once
def _patch() -> None:
    for owner, methods in ((socket.socket, ("sendmsg",)), (ssl.SSLSocket, ("write",))):
        for method in ("send", "sendall", *methods):
            _check_before(owner, method)


def _check_before(owner: type, method: str) -> None:
    real = getattr(owner, method)

    def checked(self: Any, *arguments: object, **options: object) -> object:
        if _inodes and self.fileno() >= 0 and (inode := posix.fstat(self.fileno()).st_ino) in _inodes:
            sender = sys._getframe(1).f_globals.get("__name__", "")
            if not sender.startswith(_EXEMPT_SENDERS):
                if not _was_accepted(self):
                    network_guard.check_connected(self)
                _inodes.discard(inode)
        return real(self, *arguments, **options)

    patching.wrap(owner, method, checked)


def _was_accepted(sock: Any) -> bool:
    """Whether it belongs to a server in this process, which is only answering."""
    for each in gc.get_referrers(socket.socket, ssl.SSLSocket):
        with suppress(OSError):
            is_at_port = issubclass(type(each), socket.socket) and each.getsockname()[1:2] == sock.getsockname()[1:2]
            if is_at_port and each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                return True
    return False
