"""http.client and urllib3, and so urllib, requests and botocore."""

from __future__ import annotations

from playhead._hook import addresses, patching
from playhead._hook.routes import tunnel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def route_http_client(client: Any) -> None:
    real_putrequest, real_connect = client.HTTPConnection.putrequest, client.HTTPConnection.connect

    def putrequest(self: Any, method: str, url: str, *arguments: object, **options: object) -> None:
        real_putrequest(self, method, url, *arguments, **options)
        self._playhead_has_proxy = tunnel.is_for_a_proxy(method, url or "")

    def connect(self: Any) -> None:
        dial = getattr(self, "_create_connection", None)
        has_proxy = getattr(self, "_tunnel_host", None) or getattr(self, "_playhead_has_proxy", False)
        if has_proxy or dial is not client.socket.create_connection or not tunnel.is_needed(self.host, self.port):
            real_connect(self)
            return
        self._create_connection = lambda origin, timeout, *_: _open(dial(addresses.PROXY, timeout), *origin)
        try:
            real_connect(self)
        finally:
            self._create_connection = dial

    patching.wrap(client.HTTPConnection, "putrequest", putrequest)
    patching.wrap(client.HTTPConnection, "connect", connect)


def route_urllib3(connection: Any) -> None:
    real = connection.HTTPConnection._new_conn

    def new_conn(self: Any) -> object:
        host = getattr(self, "_dns_host", None)
        has_proxy = getattr(self, "proxy", None) or getattr(self, "_tunnel_host", None)
        if has_proxy or not host or not tunnel.is_needed(host, self.port):
            return real(self)
        # A twin dials, so that timeouts, socket options and exceptions stay urllib3's own.
        twin = object.__new__(connection.HTTPConnection)
        vars(twin).update(vars(self), source_address=None)
        twin._dns_host, twin.port = addresses.PROXY
        return _open(real(twin), host, self.port)

    patching.wrap(connection.HTTPConnection, "_new_conn", new_conn)


def _open(sock: Any, host: str, port: int) -> Any:
    try:
        handshake = tunnel.Handshake(host, port)
        sock.sendall(handshake.request)
        while not handshake.done:
            handshake.receive(sock.recv(tunnel.ANSWER_SIZE))
    except BaseException:
        sock.close()
        raise
    return sock
