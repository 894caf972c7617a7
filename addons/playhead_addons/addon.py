"""The addon: it asks the handler about each request, which stays refused until a verdict says otherwise."""

import base64
import hmac
import json
from weakref import WeakKeyDictionary

from mitmproxy import connection, http, tls
from mitmproxy.proxy import context
from wsproto.frame_protocol import CloseReason

from playhead_addons._mitm.exchange import EXCHANGE, ForwardedExchange, ServedExchange, to_pairs, to_response
from playhead_addons._mitm.patches import HEAD_TOO_LARGE
from playhead_addons._mitm.streams import TOO_LARGE, TURNED_AWAY, UNTOUCHED
from playhead_addons.egress import Egress
from playhead_addons.listeners import Explicit, ListenerMode, Reverse, Transparent
from playhead_addons.protocol import Forward, Handler, PassThrough, Play, RawRequest, Respond


def _refusal(status: int, reason: str, message: str, *headers: tuple[str, str]) -> Respond:
    body = json.dumps({"error": {"message": message}, "message": message}).encode()
    return Respond(status, reason, (("content-type", "application/json"), *headers), body)


_CRASHED = _refusal(
    500,
    "Playhead failed",
    "Playhead failed while handling this request, and did not forward it. Its stderr has the cause.",
    ("x-should-retry", "false"),
    ("x-playhead-outcome", "error"),
)
_NO_TOKEN = _refusal(
    407,
    "Proxy Authentication Required",
    "This Playhead proxy needs its token: as the password in the proxy URL (http://NAME:TOKEN@HOST:PORT), "
    "or on a reverse listener in the header X-Playhead-Token.",
    ("proxy-authenticate", 'Basic realm="Playhead"'),
)
_NOT_A_PROXY = Respond(405, "This port of Playhead takes no CONNECT", (), b"")
_TOKEN_HEADER = "x-playhead-token"
_TOKEN_CARRIERS = ("proxy-authorization", _TOKEN_HEADER)
_DISTRUST_ALERTS = ("unknown ca", "bad certificate", "certificate unknown")


class PlayheadAddon:
    def __init__(self, handler: Handler, egress: Egress, token: str | None, pass_through: PassThrough | None) -> None:
        self._handler = handler
        self._egress = egress
        self._token = token
        self._pass_through = pass_through or (lambda host, port: False)
        self.modes: WeakKeyDictionary[connection.Client, ListenerMode] = WeakKeyDictionary()
        self._tunnels: WeakKeyDictionary[connection.Client, str] = WeakKeyDictionary()
        """The Proxy-Authorization of each CONNECT, which the requests inside it do not repeat."""

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if self._token and self._admit(flow) is None:
            flow.metadata[TURNED_AWAY] = True

    async def request(self, flow: http.HTTPFlow) -> None:
        _refuse(flow, _CRASHED)
        try:
            credentials = self._admit(flow)
            if credentials is None or flow.metadata.get(TURNED_AWAY):
                _refuse(flow, _NO_TOKEN)
                return
            host = self._address(flow)
            headers = to_pairs(flow.request.headers)
            passes = self._pass_through(host.lower(), flow.request.port)
            request = RawRequest(
                method=flow.request.data.method.decode("latin-1"),
                scheme=flow.request.scheme,
                host=host.lower(),
                port=flow.request.port,
                target=flow.request.data.path.decode("latin-1"),
                headers=tuple(pair for pair in headers if pair[0].lower() not in _TOKEN_CARRIERS),
                body=flow.request.raw_content or b"",
                http_version=flow.request.http_version,
                proxy_credentials=credentials,
                is_too_large=TOO_LARGE in flow.metadata,
            )
            match Forward() if passes else await self._handler.exchange(request):
                case Respond() as refusal:
                    _refuse(flow, refusal)
                case Play() as verdict:
                    flow.metadata[EXCHANGE] = ServedExchange(flow, verdict, self._handler)
                case Forward(observer):
                    self._egress.forward(flow, host)
                    if observer:
                        flow.metadata[EXCHANGE] = ForwardedExchange(observer, self._handler)
                    flow.response = None
        except Exception as error:
            self._handler.crashed(error)

    def _admit(self, flow: http.HTTPFlow) -> tuple[str, str] | None:
        """Returns the user and password of the proxy URL, less the token, or None if the client is not admitted."""
        token, mode, headers = self._token, self.modes[flow.client_conn], flow.request.headers
        user, password = _basic(self._tunnels.get(flow.client_conn) or headers.get("proxy-authorization", ""))
        if not token:
            return user, password.rpartition("~")[2]
        if isinstance(mode, Explicit):
            # One comparison covers TOKEN and TOKEN~REST, also for a token that has a tilde of its own.
            end = len(token) + 1
            return (user, password[end:]) if _same((password + "~")[:end], token + "~") else None
        # A redirected client knows of no proxy, so it has no way to send a token.
        if isinstance(mode, Reverse) and mode.exposed and not _same(headers.get(_TOKEN_HEADER, ""), token):
            return None
        return "", ""

    def _address(self, flow: http.HTTPFlow) -> str:
        """Addresses the request to its origin, and returns that origin's name as a proxy would have been told it."""
        match self.modes[flow.client_conn]:
            case Reverse() as reverse:
                reverse.readdress(flow.request)
            case Transparent(destination):
                if not flow.request.is_http2:
                    flow.request.authority = ""
                return flow.client_conn.sni or flow.request.pretty_host or destination[0]
        return flow.request.host

    def http_connect(self, flow: http.HTTPFlow) -> None:
        _refuse(flow, _CRASHED)
        client, host, port = flow.client_conn, flow.request.host, flow.request.port
        if self._admit(flow) is None:
            _refuse(flow, _NO_TOKEN)
        elif not isinstance(self.modes[client], Explicit):
            _refuse(flow, _NOT_A_PROXY)
        else:
            self._tunnels[client] = flow.request.headers.get("proxy-authorization", "")
            self._egress.direct(flow.server_conn, "https", host, port)
            if self._pass_through(host.lower(), port):
                self._egress.permit(client, flow.server_conn, (host, port))
                flow.metadata[UNTOUCHED] = True
            flow.response = None

    def passes(self, redirected: context.Context, host: str) -> bool:
        """Whether a redirected connection that goes by this name or address passes untouched."""
        server = redirected.server
        assert server.address
        port = server.address[1]
        if not self._pass_through(host.lower(), port):
            return False
        if self._egress.direct(server, "https", host, port):
            server.address = (host, port)
        self._egress.permit(redirected.client, server, server.address)
        return True

    def may_tunnel(self, tunnel: context.Context) -> bool:
        assert tunnel.server.address
        try:
            allowed = self._handler.tunnel(self._name(tunnel), tunnel.server.address[1])
        except Exception as error:
            self._handler.crashed(error)
            return False
        if allowed:
            self._egress.permit(tunnel.client, tunnel.server, tunnel.server.address)
        return allowed

    def _name(self, tunnel: context.Context) -> str:
        assert tunnel.server.address
        redirected = isinstance(self.modes[tunnel.client], Transparent)
        return tunnel.client.sni if redirected and tunnel.client.sni else tunnel.server.address[0]

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        # Origins prefer HTTP/2; mitmproxy would follow the client's order, in which httpx lists it last.
        if b"h2" in data.client_hello.alpn_protocols:
            data.context.client.alpn = b"h2"

    def tls_failed_client(self, data: tls.TlsData) -> None:
        address = data.context.server.address
        if address and any(alert in (data.conn.error or "") for alert in _DISTRUST_ALERTS):
            self._handler.distrusted(self._name(data.context))

    def head_refused(self, client: connection.Client) -> None:
        if not self._token or client in self._tunnels:  # A stranger leaves no mark on a run.
            self._handler.turned_away(HEAD_TOO_LARGE)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        if isinstance(exchange := flow.metadata.get(EXCHANGE), ForwardedExchange):
            exchange.head(flow.response)
        else:
            flow.response.stream = True

    def error(self, flow: http.HTTPFlow) -> None:
        match flow.metadata.get(EXCHANGE):
            case ForwardedExchange() as exchange:
                exchange.tell(exchange.observer.failed, exchange.culprit, flow.error.msg if flow.error else "")
            case ServedExchange() as served:
                served.client_left()

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        socket = flow.websocket
        if socket and isinstance(exchange := flow.metadata.get(EXCHANGE), ForwardedExchange):
            code = int(socket.close_code or CloseReason.ABNORMAL_CLOSURE)
            exchange.tell(exchange.observer.closed, bool(socket.closed_by_client), code, socket.close_reason or "")


def _refuse(flow: http.HTTPFlow, refusal: Respond) -> None:
    headers = (*refusal.headers, ("content-length", str(len(refusal.body))))
    body = b"" if flow.request.method == "HEAD" else refusal.body
    flow.response = to_response(refusal.status, refusal.reason, headers, body=body)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="surrogateescape"), expected.encode(errors="surrogateescape"))


def _basic(authorization: str) -> tuple[str, str]:
    scheme, _, encoded = authorization.partition(" ")
    try:
        user, _, password = base64.b64decode(encoded).decode(errors="replace").partition(":")
    except ValueError:
        return "", ""
    return (user, password) if scheme.lower() == "basic" else ("", "")
