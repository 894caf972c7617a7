"""aiohttp, whose sessions ignore the proxy variables by default."""

from __future__ import annotations

from playhead._hook import addresses, patching
from playhead._hook.routes import tunnel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def route(module: Any) -> None:
    connector = module.TCPConnector
    real, resolve = connector._create_connection, connector._resolve_host
    # Looked up now, so that a version without one of them is left alone.
    adopt, context_for, pin_for = (
        connector._wrap_existing_connection,
        connector._get_ssl_context,
        connector._get_fingerprint,
    )
    socket, ceil_timeout, failure = module.socket, module.ceil_timeout, module.ClientConnectorError

    def goes_direct(self: Any, req: Any) -> bool:
        try:
            # A resolver of the agent's own may redirect or forbid hosts, and the proxy would do neither.
            stock = type(self._resolver).__module__ == "aiohttp.resolver" and type(self)._resolve_host is resolve
            return stock and not req.proxy and not pin_for(self, req) and tunnel.is_needed(req.url.raw_host, req.port)
        except AttributeError:
            return False

    async def create_connection(self: Any, req: Any, traces: object, timeout: Any) -> object:
        if not goes_direct(self, req):
            return await real(self, req, traces, timeout)
        host, context = req.url.raw_host, context_for(self, req)
        name = (req.server_hostname or host).rstrip(".") if context else None
        sock = socket.socket(socket.AF_INET6 if ":" in addresses.PROXY[0] else socket.AF_INET)
        try:
            try:
                async with ceil_timeout(timeout.sock_connect):
                    await _open(self._loop, sock, tunnel.Handshake(host, req.port))
            except (ConnectionError, PermissionError) as error:
                raise failure(req.connection_key, error) from error
        except BaseException:
            sock.close()
            raise
        tls = {"ssl": context, "server_hostname": name}
        return (await adopt(self, self._factory, req=req, timeout=timeout, sock=sock, **tls))[1]

    patching.wrap(connector, "_create_connection", create_connection)


async def _open(loop: Any, sock: Any, handshake: tunnel.Handshake) -> None:
    sock.setblocking(False)
    await loop.sock_connect(sock, addresses.PROXY)
    await loop.sock_sendall(sock, handshake.request)
    while not handshake.done:
        handshake.receive(await loop.sock_recv(sock, tunnel.ANSWER_SIZE))
