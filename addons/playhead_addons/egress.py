"""Outgoing connections: which ones a verdict has allowed, and through which upstream proxy they go."""

import logging
from weakref import WeakKeyDictionary, WeakSet

from mitmproxy import connection, http
from mitmproxy.proxy import server_hooks

from playhead_addons.protocol import Route, Upstream

logger = logging.getLogger(__name__)

_OWN_HEADERS = (b"proxy-authorization", b"proxy-connection", b"x-playhead-")


class Egress:
    """An addon of its own, and the last guard: `server_connect` opens no connection that was not permitted."""

    def __init__(self, route: Route | None) -> None:
        self._route: Route = route or (lambda scheme, host, port: None)
        self._permitted: WeakKeyDictionary[connection.Client, set[tuple[str, int]]] = WeakKeyDictionary()
        self._open: set[tuple[object, object]] = set()
        """Both ends of each connection to an origin, by which one that is redirected back to us is known."""
        self.redirected: WeakSet[connection.Client] = WeakSet()
        """Only these can be our own. Any other is bound elsewhere, and may have the same source port by chance."""

    def forward(self, flow: http.HTTPFlow, host: str) -> None:
        """Lets a request out. `host` differs from the request's own where that is only an address."""
        request = flow.request
        upstream = self.direct(flow.server_conn, request.scheme, host, request.port)
        if upstream and host != request.host:
            request.data.host = host  # A company's proxy decides by name.
        self.permit(flow.client_conn, flow.server_conn, (request.host, request.port))
        kept = (field for field in request.headers.fields if not field[0].lower().startswith(_OWN_HEADERS))
        request.headers.fields = tuple(kept)
        if not request.is_http2 and request.authority:
            if upstream is None:
                request.authority = ""
            elif upstream.authorization and request.scheme == "http":
                request.headers["Proxy-Authorization"] = upstream.authorization

    def direct(self, server: connection.Server, scheme: str, host: str, port: int) -> Upstream | None:
        upstream = self._route(scheme, host, port)
        server.via = (upstream.scheme, (upstream.host, upstream.port)) if upstream else None
        return upstream

    def permit(self, client: connection.Client, server: connection.Server, origin: tuple[str, int]) -> None:
        self._permitted.setdefault(client, set()).add(server.via[1] if server.via else origin)

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        for scheme in ("https", "http"):
            upstream = self._route(scheme, flow.request.host, flow.request.port)
            if upstream and upstream.authorization and (upstream.host, upstream.port) == flow.server_conn.address:
                flow.request.headers["Proxy-Authorization"] = upstream.authorization
                return

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        address = data.server.address
        own_host, own_port = data.client.sockname[:2]
        if address not in self._permitted.get(data.client, ()):
            data.server.error = "Playhead did not allow this connection."
        elif address in ((own_host, own_port), ("localhost", own_port)):
            data.server.error = "This is Playhead's proxy port. Name it in HTTPS_PROXY, not in the request's URL."
        elif data.client in self.redirected and (data.client.peername, address) in self._open:
            data.server.error = "Playhead's own connections are redirected to it. Exempt its user from the rule."
        if data.server.error:
            logger.debug("refused to connect to %s: %s", address, data.server.error)

    def server_connected(self, data: server_hooks.ServerConnectionHookData) -> None:
        self._open.add((data.server.sockname, data.server.address))

    def server_disconnected(self, data: server_hooks.ServerConnectionHookData) -> None:
        self._open.discard((data.server.sockname, data.server.address))
