"""The addon: asks the handler about each request, and sees to it that nothing else reaches an origin.

mitmproxy logs an addon's exception and then forwards the request. So a request is refused before the handler is even
asked, and only a `Forward` lifts that. As a last guard, `server_connect` opens no connection that no verdict allowed.
"""

import json
from weakref import WeakKeyDictionary

from mitmproxy import connection, http, tls
from mitmproxy.proxy import context, server_hooks

from playhead_addons.fields import to_request, to_response
from playhead_addons.internals import EXCHANGE
from playhead_addons.protocol import Forward, Handler, Refuse, Route, Serve, Upstream
from playhead_addons.relay import Relay
from playhead_addons.served import Served

_CRASH_MESSAGE = "Playhead failed while handling this request, and did not forward it. Its stderr has the cause."
_CRASHED = Refuse(
    500,
    "Playhead failed",
    (("content-type", "application/json"), ("x-should-retry", "false"), ("x-playhead-outcome", "error")),
    json.dumps({"error": {"message": _CRASH_MESSAGE}, "message": _CRASH_MESSAGE}).encode(),
)
_OURS = (b"proxy-authorization", b"proxy-connection", b"x-playhead-")
_DISTRUST_ALERTS = ("unknown ca", "bad certificate", "certificate unknown")


class Playhead:
    def __init__(self, handler: Handler, route: Route | None) -> None:
        self._handler = handler
        self._route = route
        self._permitted: WeakKeyDictionary[connection.Client, set[tuple[str, int]]] = WeakKeyDictionary()
        self._tunnels: WeakKeyDictionary[connection.Client, str] = WeakKeyDictionary()
        """The Proxy-Authorization of each CONNECT, which the requests inside it do not repeat."""

    async def request(self, flow: http.HTTPFlow) -> None:
        _refuse(flow, _CRASHED)
        authorization = flow.request.headers.get("proxy-authorization") or self._tunnels.get(flow.client_conn, "")
        try:
            match await self._handler.exchange(to_request(flow.request, authorization)):
                case Refuse() as refusal:
                    _refuse(flow, refusal)
                case Serve() as verdict:
                    flow.metadata[EXCHANGE] = Served(flow.request, verdict, self._handler)
                case Forward(observer):
                    self._direct(flow)
                    if observer:
                        flow.metadata[EXCHANGE] = Relay(observer, self._handler)
                    flow.response = None
        except Exception as error:
            self._handler.crashed(error)

    def _direct(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        upstream = self._upstream(request.scheme, request.host, request.port)
        _set_via(flow.server_conn, upstream)
        self._permit(flow.client_conn, flow.server_conn, (request.host, request.port))
        request.headers.fields = tuple(each for each in request.headers.fields if not each[0].lower().startswith(_OURS))
        if not request.is_http2 and request.authority:
            if upstream is None:
                request.authority = ""
            elif upstream.authorization and request.scheme == "http":
                request.headers["Proxy-Authorization"] = upstream.authorization

    def _upstream(self, scheme: str, host: str, port: int) -> Upstream | None:
        return self._route(scheme, host, port) if self._route else None

    def _permit(self, client: connection.Client, server: connection.Server, origin: tuple[str, int]) -> None:
        self._permitted.setdefault(client, set()).add(server.via[1] if server.via else origin)

    def may_tunnel(self, tunnel: context.Context) -> bool:
        assert tunnel.server.address
        try:
            allowed = self._handler.tunnel(*tunnel.server.address)
        except Exception as error:
            self._handler.crashed(error)
            return False
        if allowed:
            self._permit(tunnel.client, tunnel.server, tunnel.server.address)
        return allowed

    def http_connect(self, flow: http.HTTPFlow) -> None:
        self._tunnels[flow.client_conn] = flow.request.headers.get("proxy-authorization", "")
        _set_via(flow.server_conn, self._upstream("https", flow.request.host, flow.request.port))

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        for scheme in ("https", "http"):
            upstream = self._upstream(scheme, flow.request.host, flow.request.port)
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

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        # Origins prefer HTTP/2; mitmproxy would follow the client's order, in which httpx lists it last.
        if b"h2" in data.client_hello.alpn_protocols:
            data.context.client.alpn = b"h2"

    def tls_failed_client(self, data: tls.TlsData) -> None:
        address = data.context.server.address
        if address and any(alert in (data.conn.error or "") for alert in _DISTRUST_ALERTS):
            self._handler.distrusted(address[0])

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        if isinstance(relay := flow.metadata.get(EXCHANGE), Relay):
            relay.head(flow.response)
        else:
            flow.response.stream = True

    def error(self, flow: http.HTTPFlow) -> None:
        match flow.metadata.get(EXCHANGE):
            case Relay() as relay:
                relay.failed(flow.error.msg if flow.error else "")
            case Served() as served:
                served.client_left()

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        assert flow.websocket
        message = flow.websocket.messages.pop()
        if isinstance(relay := flow.metadata.get(EXCHANGE), Relay):
            relay.message(message.from_client, message.is_text, message.content)

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        socket = flow.websocket
        if socket and isinstance(relay := flow.metadata.get(EXCHANGE), Relay):
            relay.closed(bool(socket.closed_by_client), int(socket.close_code or 1006), socket.close_reason or "")


def _refuse(flow: http.HTTPFlow, refusal: Refuse) -> None:
    headers = (*refusal.headers, ("content-length", str(len(refusal.body))))
    body = b"" if flow.request.method == "HEAD" else refusal.body
    flow.response = to_response(refusal.status, refusal.reason, headers, body=body)


def _set_via(server: connection.Server, upstream: Upstream | None) -> None:
    server.via = (upstream.scheme, (upstream.host, upstream.port)) if upstream else None
