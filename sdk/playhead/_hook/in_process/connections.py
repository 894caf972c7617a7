"""Deals with what a client did before the block began: the proxy and authorities that it chose, and its connections.

A pooled connection is not reused across a switch: to an origin within a block, or to the block's proxy after it. Any
other connection that was open before a replay, such as a database's at import, is refused when something is sent on it.
"""

import gc
import posix  # Not `os`, which a test may replace with a fake file system.
import socket
import ssl
import stat
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from playhead._hook import addresses, network_guard, patching

# The first three say goodbye on a pooled connection that is being closed. The others are test tools and debuggers.
_EXEMPT_SENDERS = ("asyncio.", "httpcore", "ssl", "pytest_", "execnet.", "_pydev", "debugpy.")

former_proxies: set[tuple[str, int]] = set()
_replaced_proxies: set[tuple[str, int]] = set()
_earlier_sockets: set[int] = set()


@patching.once
def install() -> None:
    patching.after("http.client", _watch_http_client)
    patching.after("urllib3.connectionpool", _watch_urllib3)
    patching.after("aiohttp.connector", _watch_aiohttp)
    for package in ("httpcore", "httpcore2"):
        for module, name in (("http11", "HTTP11Connection"), ("http2", "HTTP2Connection")):
            patching.after(f"{package}._sync.{module}", partial(_watch_httpcore, name))
            patching.after(f"{package}._async.{module}", partial(_watch_httpcore, f"Async{name}"))
    load = ssl.SSLContext.load_verify_locations

    def trust_us(position_of_side: int, real: Any, self: Any, *arguments: Any, **options: Any) -> object:
        is_server = options.get("server_side") or any(arguments[position_of_side : position_of_side + 1])
        if addresses.has_proxy() and not is_server:
            load(self, addresses.CERTIFICATE)
        return real(self, *arguments, **options)

    patching.around(ssl.SSLContext, "wrap_socket")(partial(trust_us, 1))
    patching.around(ssl.SSLContext, "wrap_bio")(partial(trust_us, 2))
    patching.around(socket.socket, "connect", "connect_ex")(lambda real, self, address: real(self, _diverted(address)))

    @patching.around(socket, "getaddrinfo")
    def getaddrinfo(real: Any, host: Any, port: Any, *arguments: object, **options: object) -> object:
        return real(*_diverted((host, port)), *arguments, **options)


def replace_proxies_in(environ: Mapping[str, str], block: ExitStack) -> None:
    """A connection to one of these goes to Playhead's proxy, which chains to it for whatever is forwarded."""
    for name, url in environ.items():
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy") and url.rpartition("://")[0] in ("", "http"):
            _replaced_proxies.add(addresses.of_url(url))
    block.callback(_replaced_proxies.clear)


def _diverted(address: Any) -> Any:
    if _replaced_proxies and addresses.has_proxy() and isinstance(address, tuple) and len(address) == 2:
        host, port = address
        if port and (addresses.plain(host), port) in _replaced_proxies:
            return addresses.PROXY
    return address


def _is_stale(connection: Any, peer_of: Callable[[Any], Any] = lambda each: each.sock.getpeername()) -> bool:
    try:
        peer = peer_of(connection)
    except (OSError, AttributeError):
        return False  # Not connected, or a mock.
    if not isinstance(peer, tuple):
        return False
    return not addresses.is_playhead(*peer[:2]) if addresses.has_proxy() else peer[:2] in former_proxies


def _watch_http_client(client: Any) -> None:
    @patching.around(client.HTTPConnection, "putrequest")
    def putrequest(real: Any, self: Any, *arguments: object, **options: object) -> object:
        # One that urllib3 has only just opened leads to a proxy of the client's own, and must stay as it is.
        if getattr(self, "proxy", None) is None and _is_stale(self):
            self.sock.close()
            self.sock = None
        return real(self, *arguments, **options)


def _watch_urllib3(module: Any) -> None:
    @patching.around(module.HTTPConnectionPool, "_get_conn")
    def get_conn(real: Any, *arguments: object, **options: object) -> object:
        if _is_stale(connection := real(*arguments, **options)):
            connection.close()
        return connection


def _watch_aiohttp(module: Any) -> None:
    @patching.around(module.BaseConnector, "_get")
    def get(real: Any, self: Any, key: object, *arguments: object, **options: object) -> object:
        for protocol, _ in self._conns.get(key, ()):
            if _is_stale(protocol, lambda each: each.transport.get_extra_info("peername")):
                protocol.close()
        return real(self, key, *arguments, **options)


def _watch_httpcore(name: str, module: Any) -> None:
    connection = getattr(module, name)
    is_available, has_expired = connection.is_available, connection.has_expired

    def is_stale(self: Any) -> bool:
        return _is_stale(self, lambda each: each._network_stream.get_extra_info("server_addr"))

    patching.wrap(connection, "is_available", lambda self: is_available(self) and not is_stale(self))
    patching.wrap(connection, "has_expired", lambda self: has_expired(self) or (self.is_idle() and is_stale(self)))


def guard_earlier_sockets(block: ExitStack) -> None:
    _watch_sending()
    for name in posix.listdir("/dev/fd"):
        with suppress(OSError):  # One of them was the listing's own.
            if stat.S_ISSOCK((status := posix.fstat(int(name))).st_mode):
                _earlier_sockets.add(status.st_ino)
    block.callback(_earlier_sockets.clear)


@patching.once
def _watch_sending() -> None:
    def checked(real: Any, self: Any, *arguments: object, **options: object) -> object:
        if _earlier_sockets and self.fileno() >= 0 and (inode := posix.fstat(self.fileno()).st_ino) in _earlier_sockets:
            sender = sys._getframe(2).f_globals.get("__name__", "")
            if not sender.startswith(_EXEMPT_SENDERS):
                if not _was_accepted(self):
                    network_guard.check_connected(self)
                _earlier_sockets.discard(inode)
        return real(self, *arguments, **options)

    patching.around(socket.socket, "send", "sendall", "sendmsg")(checked)
    patching.around(ssl.SSLSocket, "send", "sendall", "write")(checked)


def _was_accepted(sock: Any) -> bool:
    """Whether it belongs to a server in this process, which is only answering."""
    for each in gc.get_referrers(socket.socket, ssl.SSLSocket):
        with suppress(OSError):
            is_at_port = issubclass(type(each), socket.socket) and each.getsockname()[1:2] == sock.getsockname()[1:2]
            if is_at_port and each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                return True
    return False
