"""Adds the current run and parent, as headers, to each request that Playhead's proxy will read.

They are added where each HTTP library writes a request: at the last moment, after any signing, and to a copy. By then
the client has its connection, so the test is where that really leads, however the client came to choose it. A CONNECT
gets none, because its tunnel will serve other runs too.
"""

from __future__ import annotations

import os

from playhead import _context
from playhead._hook import addresses, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_ISSUER = b"Playhead private CA"
_VARIABLES = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
_resolved: dict[str, set[str]] = {}


@patching.once
def install() -> None:
    patching.after("http.client", _stamp_http_client)
    for package in ("httpcore", "httpcore2"):
        for module in ("_sync.http11", "_sync.http2", "_async.http11", "_async.http2"):
            patching.after(f"{package}.{module}", _stamp_httpcore)
    patching.after("aiohttp.http_writer", _stamp_aiohttp)
    patching.after("websockets.sync.client", _stamp_websockets)
    patching.after("websockets.asyncio.client", _stamp_websockets)


def proxy_address() -> tuple[str, int]:
    """The port is 0 if there is no proxy."""
    if addresses.PROXY[1]:
        return addresses.PROXY
    if named := os.environ.get("PLAYHEAD_PROXY"):
        return addresses.split(named)
    # A sidecar has both of its ports on one host. A proxy anywhere else is someone else's.
    sidecar, _ = addresses.of_url(os.environ.get("PLAYHEAD_URL", ""))
    for name in _VARIABLES:
        host, port = addresses.of_url(os.environ.get(name, ""))
        if sidecar and port and addresses.same_host(host, sidecar):
            return host, port
    return "", 0


def proxy_user() -> str:
    """Returns the user in the proxy's URL, as it is written there. In a sidecar it names the run."""
    for url in filter(None, map(os.environ.get, _VARIABLES)):
        if "@" in url and addresses.of_url(url) == proxy_address():
            name = url.rpartition("://")[2].rpartition("@")[0].partition(":")[0]
            return name if name.isascii() and name.isprintable() else ""
    return ""


def _proxy_reads(peer: object, tls: Any) -> bool:
    """Tells whether the proxy reads a connection, and so takes the stamps off. `peer` is from `getpeername`.

    A tunnel to a host that is passed through leads to the proxy too, but its certificate is that host's own.
    """
    return _is_at(peer) and (tls is None or _ISSUER in (tls.getpeercert(True) or b""))


def _is_at(peer: object) -> bool:
    host, port = proxy_address()
    if not isinstance(peer, tuple) or not port or peer[1] != port:
        return False
    return addresses.same_host(addresses.plain(peer[0]), host) or addresses.plain(peer[0]) in _numbers_of(host)


def _numbers_of(host: str) -> set[str]:
    if host not in _resolved:
        import socket

        try:
            _resolved[host] = {addresses.plain(str(answer[4][0])) for answer in socket.getaddrinfo(host, None)}
        except OSError:
            return set()
    return _resolved[host]


def _stamps(ends: Callable[[], tuple[object, Any]], present: Iterable[str] = ()) -> list[tuple[str, str]]:
    """`ends` gives the connection's peer, and its TLS socket or None."""
    scope = _context.current()
    try:
        # A request that names its run itself is left to say so.
        if scope.is_empty or not _proxy_reads(*ends()) or any(name.lower() == "x-playhead-run" for name in present):
            return []
    except Exception:
        return []  # A closed socket, a mock, or a version of the library with other internals.
    stamps = [("X-Playhead-Run", scope.run.quoted_name), ("X-Playhead-Run-Id", scope.run.id)] if scope.run else []
    return [*stamps, ("X-Playhead-Parent", scope.parent)] if scope.parent else stamps


def _of_socket(sock: Any) -> tuple[object, Any]:
    return sock.getpeername(), sock if hasattr(sock, "getpeercert") else None


def _of_transport(transport: Any, peer: str = "peername") -> tuple[object, Any]:
    return transport.get_extra_info(peer), transport.get_extra_info("ssl_object")


def _stamp_http_client(client: Any) -> None:
    @patching.around(client.HTTPConnection, "endheaders")
    def endheaders(real: Any, self: Any, *arguments: object, **options: object) -> object:
        lines = getattr(self, "_buffer", None)
        if lines and self._method != "CONNECT" and not _context.current().is_empty:
            if self.sock is None and self.auto_open:
                _connect(self)
            names = (line.partition(b":")[0].decode("latin-1") for line in lines)
            for name, value in _stamps(lambda: _of_socket(self.sock), names):
                self.putheader(name, value)
        return real(self, *arguments, **options)


def _connect(connection: Any) -> None:
    """Connects a moment earlier than `send` would, with the buffer as empty as it would be then."""
    lines = connection._buffer[:]
    connection._buffer.clear()
    connection.connect()
    connection._buffer[:] = lines


def _stamp_httpcore(module: Any) -> None:
    is_async = "._async." in module.__name__
    version = "11" if module.__name__.endswith("11") else "2"
    connection = getattr(module, f"{'Async' if is_async else ''}HTTP{version}Connection")

    @patching.around(connection, "handle_async_request" if is_async else "handle_request")
    def handle(real: Any, self: Any, request: Any) -> object:
        names = (name.decode("latin-1") for name, _ in request.headers)
        stamps = _stamps(lambda: _of_transport(self._network_stream, "server_addr"), names)
        # The proxy does not read HTTP/2 without TLS.
        if stamps and request.method != b"CONNECT" and (version == "11" or request.url.scheme == b"https"):
            request = _copy(request, [*request.headers, *((name.encode(), value.encode()) for name, value in stamps)])
        return real(self, request)


def _stamp_aiohttp(module: Any) -> None:
    @patching.around(module.StreamWriter, "write_headers")
    def write_headers(real: Any, self: Any, status_line: str, headers: Any) -> object:
        if not status_line.startswith(("CONNECT ", "HTTP/")):
            headers = _extended(headers, _stamps(lambda: _of_transport(self.transport), headers))
        return real(self, status_line, headers)


def _stamp_websockets(module: Any) -> None:
    @patching.around(module.ClientConnection, "handshake")
    def handshake(real: Any, self: Any, *arguments: object, **options: object) -> object:
        stamps = _stamps(lambda: _of_socket(self.socket) if hasattr(self, "socket") else _of_transport(self.transport))
        if stamps:
            protocol = self.protocol

            def send_request(request: Any) -> None:
                del protocol.send_request
                is_named = "X-Playhead-Run" in request.headers
                protocol.send_request(request if is_named else _copy(request, _extended(request.headers, stamps)))

            protocol.send_request = send_request
        return real(self, *arguments, **options)


def _extended(headers: Any, stamps: list[tuple[str, str]]) -> Any:
    if stamps:
        headers = headers.copy()
        for name, value in stamps:
            headers[name] = value
    return headers


def _copy(request: Any, headers: object) -> Any:
    twin = object.__new__(type(request))
    vars(twin).update(vars(request), headers=headers)
    return twin
