"""Where each HTTP library writes a request's headers. A CONNECT gets none: its tunnel will serve other runs too."""

from __future__ import annotations

from playhead import _context
from playhead._hook import imports
from playhead._stamps import proxy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any


def _stamps(ends: Callable[[], tuple[object, Any]], present: Iterable[str] = ()) -> list[tuple[str, str]]:
    """`ends` gives the connection's peer, and its TLS socket or None."""
    scope = _context.current()
    try:
        # A request that names its run itself is left to say so.
        if scope.is_empty or not proxy.reads(*ends()) or any(name.lower() == "x-playhead-run" for name in present):
            return []
    except Exception:
        return []  # A closed socket, a mock, or a version of the library with other internals.
    stamps = [("X-Playhead-Run", scope.run.quoted_name), ("X-Playhead-Run-Id", scope.run.id)] if scope.run else []
    return [*stamps, ("X-Playhead-Parent", scope.parent)] if scope.parent else stamps


def _of_socket(sock: Any) -> tuple[object, Any]:
    return sock.getpeername(), sock if hasattr(sock, "getpeercert") else None


def _of_transport(transport: Any, peer: str = "peername") -> tuple[object, Any]:
    return transport.get_extra_info(peer), transport.get_extra_info("ssl_object")


def stamp_http_client(client: Any) -> None:
    real = client.HTTPConnection.endheaders

    def endheaders(self: Any, *arguments: object, **options: object) -> object:
        lines = getattr(self, "_buffer", None)
        if lines and self._method != "CONNECT" and not _context.current().is_empty:
            if self.sock is None and self.auto_open:
                _connect(self)
            names = (line.partition(b":")[0].decode("latin-1") for line in lines)
            for name, value in _stamps(lambda: _of_socket(self.sock), names):
                self.putheader(name, value)
        return real(self, *arguments, **options)

    imports.wrap(client.HTTPConnection, "endheaders", endheaders)


def _connect(connection: Any) -> None:
    """A moment earlier than `send` would, and with the buffer as empty as it would be then."""
    lines = connection._buffer[:]
    connection._buffer.clear()
    connection.connect()
    connection._buffer[:] = lines


def stamp_httpcore(module: Any) -> None:
    is_async = "._async." in module.__name__
    version = "11" if module.__name__.endswith("11") else "2"
    connection = getattr(module, f"{'Async' if is_async else ''}HTTP{version}Connection")
    method = "handle_async_request" if is_async else "handle_request"
    real = getattr(connection, method)

    def handle(self: Any, request: Any) -> object:
        names = (name.decode("latin-1") for name, _ in request.headers)
        stamps = _stamps(lambda: _of_transport(self._network_stream, "server_addr"), names)
        # The proxy does not read HTTP/2 without TLS.
        if stamps and request.method != b"CONNECT" and (version == "11" or request.url.scheme == b"https"):
            request = _copy(request, [*request.headers, *((name.encode(), value.encode()) for name, value in stamps)])
        return real(self, request)

    imports.wrap(connection, method, handle)


def stamp_aiohttp(module: Any) -> None:
    real = module.StreamWriter.write_headers

    def write_headers(self: Any, status_line: str, headers: Any) -> object:
        if not status_line.startswith(("CONNECT ", "HTTP/")):
            headers = _extended(headers, _stamps(lambda: _of_transport(self.transport), headers))
        return real(self, status_line, headers)

    imports.wrap(module.StreamWriter, "write_headers", write_headers)


def stamp_websockets(module: Any) -> None:
    real = module.ClientConnection.handshake

    def handshake(self: Any, *arguments: object, **options: object) -> object:
        if stamps := _stamps(
            lambda: _of_socket(self.socket) if hasattr(self, "socket") else _of_transport(self.transport)
        ):
            protocol = self.protocol

            def send_request(request: Any) -> None:
                del protocol.send_request
                is_named = "X-Playhead-Run" in request.headers
                protocol.send_request(request if is_named else _copy(request, _extended(request.headers, stamps)))

            protocol.send_request = send_request
        return real(self, *arguments, **options)

    imports.wrap(module.ClientConnection, "handshake", handshake)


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
