"""Keeps clients from reusing a pooled connection across a switch: to an origin within a block, to its proxy after."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playhead._hook import addresses, imports

former_proxies: set[tuple[str, int]] = set()


@imports.once
def install() -> None:
    imports.after("http.client", _watch_http_client)
    imports.after("urllib3.connectionpool", _watch_urllib3)
    imports.after("aiohttp.connector", _watch_aiohttp)
    for package in ("httpcore", "httpcore2"):
        for flavour in ("_sync", "_async"):
            for protocol in ("http11", "http2"):
                imports.after(f"{package}.{flavour}.{protocol}", _watch_httpcore)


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

    imports.wrap(client.HTTPConnection, "putrequest", putrequest)


def _watch_urllib3(module: Any) -> None:
    real = module.HTTPConnectionPool._get_conn

    def get_conn(self: Any, *arguments: object, **options: object) -> object:
        connection = real(self, *arguments, **options)
        if _is_stale(lambda: connection.sock.getpeername()):
            connection.close()
        return connection

    imports.wrap(module.HTTPConnectionPool, "_get_conn", get_conn)


def _watch_aiohttp(module: Any) -> None:
    real = module.BaseConnector._get

    def is_stale(protocol: Any) -> bool:
        return _is_stale(lambda: protocol.transport.get_extra_info("peername"))

    def get(self: Any, key: object, *arguments: object, **options: object) -> object:
        for protocol, _ in self._conns.get(key, ()):
            if is_stale(protocol):
                protocol.close()
        return real(self, key, *arguments, **options)

    imports.wrap(module.BaseConnector, "_get", get)


def _watch_httpcore(module: Any) -> None:
    name = f"{'Async' * ('._async.' in module.__name__)}HTTP{'11' if module.__name__.endswith('11') else '2'}Connection"
    connection = getattr(module, name)
    is_available, has_expired = connection.is_available, connection.has_expired

    def is_stale(self: Any) -> bool:
        return _is_stale(lambda: self._network_stream.get_extra_info("server_addr"))

    imports.wrap(connection, "is_available", lambda self: is_available(self) and not is_stale(self))
    imports.wrap(connection, "has_expired", lambda self: has_expired(self) or (self.is_idle() and is_stale(self)))
