"""Decides what a connection's bytes are: HTTP to hand over, a tunnel to ask about, or something to leave untouched."""

from collections.abc import Callable

from mitmproxy.addons.next_layer import NeedsMoreData, NextLayer
from mitmproxy.proxy import commands, context, events, layer, layers
from mitmproxy.proxy.layers import http as mitm

from playhead_addons._mitm.streams import Commands, Redirected, Streams, untouched


class Hangup(layer.Layer):
    def _handle_event(self, event: events.Event) -> Commands[None]:
        if isinstance(event, events.Start):
            yield commands.CloseConnection(self.context.client)


class Layers(NextLayer):
    """Puts `Streams` wherever HTTP is spoken, and asks `may_tunnel` about everything else."""

    name = "nextlayer"

    def __init__(
        self, may_tunnel: Callable[[context.Context], bool], passes: Callable[[context.Context, str], bool]
    ) -> None:
        self._may_tunnel = may_tunnel
        self._passes = passes

    def _next_layer(self, context: context.Context, data_client: bytes, data_server: bytes) -> layer.Layer | None:
        if isinstance(context.layers[-1], Redirected) and self._passes_redirected(context, data_client):
            return untouched(context)
        depth = len(context.layers)
        chosen = super()._next_layer(context, data_client, data_server)
        if isinstance(chosen, layers.ServerTLSLayer):
            return chosen
        del context.layers[depth:]
        cleartext_http2 = data_client.startswith(b"PRI * HTTP/2") and context.client.alpn != b"h2"
        if isinstance(chosen, mitm.HttpLayer) and not cleartext_http2:
            return Streams(context, chosen.mode)
        if context.server.address and self._may_tunnel(context):
            return layers.TCPLayer(context, ignore=True)
        return Hangup(context)

    def _passes_redirected(self, context: context.Context, data_client: bytes) -> bool:
        """By address before the client has said anything, since the server may speak first; then by TLS name."""
        assert context.server.address
        if not data_client:
            if self._passes(context, context.server.address[0]):
                return True
            raise NeedsMoreData
        hello = self._get_client_hello(context, data_client)
        return bool(hello and hello.sni and self._passes(context, hello.sni))
