"""Sends HTTP clients that ignore the proxy variables through the proxy all the same.

Where a client would open a TCP connection to its origin, it is handed a CONNECT tunnel to that origin instead. All
that it does next (TLS, headers, pooling, retries) is its own. A client that has a proxy already is left alone.
"""

from __future__ import annotations

import os

from playhead._hook import addresses, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ANSWER_SIZE = 4096
# Any other backend of httpcore's is a mock, or has its own idea of where to connect.
_STOCK_BACKENDS = ("SyncBackend", "AutoBackend", "AnyIOBackend", "TrioBackend", "AsyncioBackend")
_OWN_DESTINATION = ("sock", "unix", "host", "port", "address")


def install() -> None:
    patching.after("ssl", _extend_trust)
    patching.after("http.client", _route_http_client)
    patching.after("urllib3.connection", _route_urllib3)
    patching.after("aiohttp.connector", _route_aiohttp)
    for package in ("httpcore", "httpcore2"):
        patching.after(f"{package}._sync.connection", _route_httpcore)
        patching.after(f"{package}._async.connection", _route_httpcore)
    patching.after("websockets.sync.client", _route_websockets)
    patching.after("websockets.asyncio.client", _route_websockets)


class Handshake:
    """Opens a tunnel through functions that write and read. An origin says nothing before its client does."""

    def __init__(self, host: str, port: int, failure: type[Exception] = ConnectionError) -> None:
        self._origin, self._failure = addresses.join(host.strip("[]"), port), failure
        authority = self._origin.encode() if host.isascii() else b"%s:%d" % (host.encode("idna"), port)
        self._request = b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n" % (authority, authority)
        self._answer = b""

    def run(self, write: Callable[[bytes], Any], read: Callable[[int], Any]) -> None:
        write(self._request)
        while self._needs_more_than(read(_ANSWER_SIZE)):
            pass

    async def run_async(self, write: Callable[[bytes], Any], read: Callable[[int], Any]) -> None:
        await write(self._request)
        while self._needs_more_than(await read(_ANSWER_SIZE)):
            pass

    def _needs_more_than(self, data: bytes) -> bool:
        self._answer += data
        if data and b"\r\n\r\n" not in self._answer:
            return True
        if self._answer.split()[1:2] != [b"200"]:
            said = self._answer.partition(b"\r\n")[0].decode("latin-1") or "it hung up"
            raise self._failure(f"Playhead's proxy opened no tunnel to {self._origin}: {said}")
        return False


def _needs_tunnel(host: str, port: int) -> bool:
    return addresses.has_proxy() and not addresses.is_playhead(host, port)


def _is_for_a_proxy(method: str, target: str) -> bool:
    """Whether a request line is of the kind that only a proxy is sent."""
    return method == "CONNECT" or target.startswith(("http://", "https://", "ws://", "wss://"))


def _tunnelled(sock: Any, host: str, port: int) -> Any:
    try:
        Handshake(host, port).run(sock.sendall, sock.recv)
    except BaseException:
        sock.close()
        raise
    return sock


def _extend_trust(ssl: Any) -> None:
    """Adds Playhead's authority to whatever bundle a client chooses, since the proxy answers in every origin's name."""
    load = ssl.SSLContext.load_verify_locations

    @patching.around(ssl.SSLContext, "load_verify_locations", "set_default_verify_paths")
    def extended(real: Any, self: Any, *arguments: object, **options: object) -> None:
        real(self, *arguments, **options)
        # A server's bundle says which clients it admits.
        if self.protocol != ssl.PROTOCOL_TLS_SERVER and os.path.exists(addresses.CERTIFICATE):
            load(self, addresses.CERTIFICATE)


def _route_http_client(client: Any) -> None:
    """This covers urllib."""

    @patching.around(client.HTTPConnection, "putrequest")
    def putrequest(real: Any, self: Any, method: str, url: str, *arguments: object, **options: object) -> None:
        real(self, method, url, *arguments, **options)
        self._playhead_has_proxy = _is_for_a_proxy(method, url or "")

    @patching.around(client.HTTPConnection, "connect")
    def connect(real: Any, self: Any) -> object:
        dial = getattr(self, "_create_connection", None)
        has_proxy = getattr(self, "_tunnel_host", None) or getattr(self, "_playhead_has_proxy", False)
        if has_proxy or dial is not client.socket.create_connection or not _needs_tunnel(self.host, self.port):
            return real(self)
        self._create_connection = lambda origin, timeout, *_: _tunnelled(dial(addresses.PROXY, timeout), *origin)
        try:
            return real(self)
        finally:
            self._create_connection = dial


def _route_urllib3(connection: Any) -> None:
    """This covers requests and botocore."""

    @patching.around(connection.HTTPConnection, "_new_conn")
    def new_conn(real: Any, self: Any) -> object:
        host = getattr(self, "_dns_host", None)
        has_proxy = getattr(self, "proxy", None) or getattr(self, "_tunnel_host", None)
        if has_proxy or not host or not _needs_tunnel(host, self.port):
            return real(self)
        # A twin dials, so that timeouts, socket options and exceptions stay urllib3's own.
        twin = object.__new__(connection.HTTPConnection)
        vars(twin).update(vars(self), source_address=None)
        twin._dns_host, twin.port = addresses.PROXY
        return _tunnelled(real(twin), host, self.port)


def _route_httpcore(module: Any) -> None:
    """This covers httpx with a transport of its own, or with `trust_env=False`."""
    is_async, failure = "._async." in module.__name__, module.ConnectError

    @patching.around(module.AsyncHTTPConnection if is_async else module.HTTPConnection, "_connect")
    def connect(real: Any, self: Any, request: Any, *arguments: object, **options: object) -> object:
        try:
            goes_direct = (
                type(self._network_backend).__name__ in _STOCK_BACKENDS
                and not _is_for_a_proxy(request.method.decode("latin-1"), request.url.target.decode("latin-1"))
                and _needs_tunnel(self._origin.host.decode("latin-1"), self._origin.port)
            )
        except AttributeError:
            goes_direct = False
        if goes_direct:
            self._network_backend = (_AsyncBackend if is_async else _Backend)(self._network_backend, failure)
        return real(self, request, *arguments, **options)


class _Backend:
    def __init__(self, real: Any, failure: type[Exception]) -> None:
        self._real, self._failure = real, failure

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def connect_tcp(self, host: str, port: int, timeout: Any = None, local_address: Any = None, **options: Any) -> Any:
        handshake = Handshake(host, port, self._failure)
        stream = self._real.connect_tcp(*addresses.PROXY, timeout=timeout, **options)
        try:
            handshake.run(lambda data: stream.write(data, timeout), lambda size: stream.read(size, timeout))
        except BaseException:
            stream.close()
            raise
        return stream


class _AsyncBackend(_Backend):
    async def connect_tcp(
        self, host: str, port: int, timeout: Any = None, local_address: Any = None, **options: Any
    ) -> Any:
        handshake = Handshake(host, port, self._failure)
        stream = await self._real.connect_tcp(*addresses.PROXY, timeout=timeout, **options)
        try:
            await handshake.run_async(lambda data: stream.write(data, timeout), lambda size: stream.read(size, timeout))
        except BaseException:
            await stream.aclose()
            raise
        return stream


def _route_aiohttp(module: Any) -> None:
    """Its sessions ignore the proxy variables by default."""
    # These are looked up now, so that a version without one of them is left alone.
    connector, socket, ceil_timeout = module.TCPConnector, module.socket, module.ceil_timeout
    resolve, adopt, failure = connector._resolve_host, connector._wrap_existing_connection, module.ClientConnectorError
    context_for, pin_for = connector._get_ssl_context, connector._get_fingerprint

    def goes_direct(self: Any, req: Any) -> bool:
        try:
            # A resolver of the agent's own may redirect or forbid hosts, and the proxy would do neither.
            stock = type(self._resolver).__module__ == "aiohttp.resolver" and type(self)._resolve_host is resolve
            return stock and not req.proxy and not pin_for(self, req) and _needs_tunnel(req.url.raw_host, req.port)
        except AttributeError:
            return False

    @patching.around(connector, "_create_connection")
    async def create_connection(real: Any, self: Any, req: Any, traces: object, timeout: Any) -> object:
        if not goes_direct(self, req):
            return await real(self, req, traces, timeout)
        host, context, loop = req.url.raw_host, context_for(self, req), self._loop
        sock = socket.socket(socket.AF_INET6 if ":" in addresses.PROXY[0] else socket.AF_INET)
        sock.setblocking(False)
        try:
            async with ceil_timeout(timeout.sock_connect):
                await loop.sock_connect(sock, addresses.PROXY)
                write, read = lambda data: loop.sock_sendall(sock, data), lambda size: loop.sock_recv(sock, size)
                await Handshake(host, req.port).run_async(write, read)
        except BaseException as error:
            sock.close()
            if isinstance(error, ConnectionError | PermissionError):
                raise failure(req.connection_key, error) from error
            raise
        tls = {"ssl": context, "server_hostname": (req.server_hostname or host).rstrip(".") if context else None}
        return (await adopt(self, self._factory, req=req, timeout=timeout, sock=sock, **tls))[1]


def _route_websockets(client: Any) -> None:
    """From version 15 it can open the tunnel itself, and only has to be told to."""
    get_proxy, entry = client.get_proxy, getattr(client, "reconnect", client.connect)

    def proxy_url() -> str | None:
        return "http://" + addresses.join(*addresses.PROXY) if addresses.has_proxy() else None

    patching.wrap(client, "get_proxy", lambda uri: get_proxy(uri) or proxy_url())

    @patching.around(*(entry, "__init__") if isinstance(entry, type) else (client, "connect"))
    def connect(real: Any, /, *arguments: object, **options: object) -> object:
        if options.get("proxy", True) is None and not any(options.get(key) for key in _OWN_DESTINATION):
            options["proxy"] = proxy_url()
        return real(*arguments, **options)
