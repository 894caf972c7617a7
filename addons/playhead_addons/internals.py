"""The subclasses that reach into mitmproxy's private parts to serve replies. Only this file and `mends` do.

An addon's `flow.response` cannot stream, stall, be cut or become a WebSocket, and no hook runs between a body's last
chunk and the client. `Stream` adds those. pyproject.toml caps mitmproxy's version because of this.
"""

import asyncio
import socket
import struct
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from mitmproxy import http, master
from mitmproxy.addons.next_layer import NextLayer
from mitmproxy.connection import Connection as MitmConnection
from mitmproxy.proxy import commands, context, events, layer, layers, mode_servers, mode_specs
from mitmproxy.proxy.layers import http as mitm

from playhead_addons.mends import RESET
from playhead_addons.relay import Relay
from playhead_addons.served import Drop, End, Output, Served

type Commands[T] = layer.CommandGenerator[T]

EXCHANGE = "playhead"
"""The key in `flow.metadata` under which the addon leaves a flow's `Relay` or `Served`."""

# mitmproxy allows five, which would queue the sixth stream of an HTTP/2 client behind an HTTP/1.1 origin.
_CONNECTIONS_PER_ORIGIN = 1024


@dataclass
class PlayheadAwaitHook(commands.StartHook):  # type: ignore[no-untyped-call]
    """Lets a layer, which is a generator, wait for a coroutine."""

    function: Callable[[], Awaitable[None]]


class Stream(mitm.HttpStream):
    _served: Served | None = None

    def _handle_event(self, event: events.Event) -> Commands[None]:
        if self._served is None:
            yield from super()._handle_event(event)
        elif isinstance(event, events.HookCompleted):
            yield from self._flush(self._served)
        elif isinstance(event, mitm.RequestData):
            self._served.client_sent(event.data)
        elif isinstance(event, mitm.RequestProtocolError | mitm.RequestEndOfMessage):
            self._served.client_left()

    def send_response(self, already_streamed: bool = False) -> Commands[None]:
        exchange = self.flow.metadata.get(EXCHANGE)
        response = self.flow.response
        assert response
        if isinstance(exchange, Served):
            self._served = exchange
            yield from self._flush(exchange)
            return
        is_websocket = response.status_code == 101 and response.headers.get("upgrade", "").lower() == "websocket"
        if isinstance(exchange, Relay) and not is_websocket:
            yield PlayheadAwaitHook(partial(exchange.end, response))
            if exchange.held:
                yield self._to_client(mitm.ResponseData(self.stream_id, exchange.held))
        yield from super().send_response(already_streamed)

    def _flush(self, served: Served) -> Commands[None]:
        for output in served.take():
            for event in self._events_for(output):
                yield self._to_client(event)
            if isinstance(output, End | Drop):
                self.flow.live = False
                yield mitm.DropStream(self.stream_id)
                return
        more = PlayheadAwaitHook(served.wait)
        # Marked as already handled, the hook does not pause this layer, which goes on hearing from the client.
        more.blocking = self  # type: ignore[assignment]
        yield more

    def _events_for(self, output: Output) -> list[mitm.HttpEvent]:
        stream = self.stream_id
        match output:
            case http.Response(status_code=HTTPStatus.SWITCHING_PROTOCOLS):
                return [mitm.ResponseHeaders(stream, output), mitm.ResponseEndOfMessage(stream)]
            case http.Response():
                self.flow.response = output
                return [mitm.ResponseHeaders(stream, output)]
            case bytes():
                return [mitm.ResponseData(stream, output)]
            case End(trailers) if trailers:
                return [mitm.ResponseTrailers(stream, trailers), mitm.ResponseEndOfMessage(stream)]
            case End():
                return [mitm.ResponseEndOfMessage(stream)]
            case Drop(unreachable):
                self._cut_noticeably()
                code = mitm.ErrorCode.KILL if unreachable is None else mitm.ErrorCode.CONNECT_FAILED
                return [mitm.ResponseProtocolError(stream, unreachable or "dropped", code)]

    def _to_client(self, event: mitm.HttpEvent) -> mitm.SendHttp:
        return mitm.SendHttp(event, self.context.client)

    def handle_protocol_error(self, event: mitm.RequestProtocolError | mitm.ResponseProtocolError) -> Commands[None]:
        client_left = any(isinstance(queued, mitm.RequestProtocolError) for queued in self._paused_event_queue)
        if isinstance(event, mitm.ResponseProtocolError):
            unreachable = event.code is mitm.ErrorCode.CONNECT_FAILED
            if isinstance(relay := self.flow.metadata.get(EXCHANGE), Relay) and not (client_left and unreachable):
                relay.culprit = "unreachable" if unreachable else "origin"
            if not unreachable and event.code.http_status_code():
                self._cut_noticeably()
                # The origin hung up, so the client sees that, and not a 502 that no origin sent.
                event = mitm.ResponseProtocolError(event.stream_id, event.message, mitm.ErrorCode.KILL)
        yield from super().handle_protocol_error(event)

    def _cut_noticeably(self) -> None:
        """A body with no length and no chunks ends with its connection, so only a reset shows that it was cut."""
        response = self.flow.response
        if response and response.status_code != HTTPStatus.SWITCHING_PROTOCOLS and not self.flow.request.is_http2:
            framed = "content-length" in response.headers or "transfer-encoding" in response.headers
            self.context.client.error = self.context.client.error if framed else RESET

    def make_server_connection(self) -> Commands[bool]:
        connected = yield from super().make_server_connection()
        request = self.flow.request
        downgraded = connected and request.is_http2 and self.context.server.alpn != b"h2"
        if downgraded and request.raw_content and "content-length" not in request.headers:
            request.headers["content-length"] = str(len(request.raw_content))
        return connected

    def handle_connect_upstream(self) -> Commands[None]:
        if self.context.server.via:
            yield from super().handle_connect_upstream()  # type: ignore[no-untyped-call]
        else:
            yield from self.handle_connect_regular()  # type: ignore[no-untyped-call]


class Streams(mitm.HttpLayer):
    def make_stream(self, stream_id: int) -> Commands[None]:
        stream = self.streams[stream_id] = Stream(self.context.fork(), stream_id)
        yield from self.event_to_child(stream, events.Start())

    def get_connection(self, event: mitm.GetHttpConnection, *, reuse: bool = True) -> Commands[None]:
        # mitmproxy would answer an HTTP/2 client's retry with the first attempt's connection error.
        suits = type(event).connection_spec_matches
        event.connection_spec_matches = lambda connection: not connection.error and suits(event, connection)  # type: ignore[method-assign]
        yield from super().get_connection(event, reuse=reuse)


class Hangup(layer.Layer):
    def _handle_event(self, event: events.Event) -> Commands[None]:
        if isinstance(event, events.Start):
            yield commands.CloseConnection(self.context.client)


class Layers(NextLayer):
    """Puts `Streams` wherever HTTP is spoken, and asks `may_tunnel` about everything else."""

    name = "nextlayer"

    def __init__(self, may_tunnel: Callable[[context.Context], bool]) -> None:
        self._may_tunnel = may_tunnel

    def _next_layer(self, context: context.Context, data_client: bytes, data_server: bytes) -> layer.Layer | None:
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


class Connection(mode_servers.ProxyConnectionHandler):
    """One client connection, accepted by us on a socket of the caller's choosing."""

    def __init__(
        self,
        mitmproxy: master.Master,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        *,
        chained: bool,
    ) -> None:
        # The address in the upstream mode is never used: the addon routes each request itself.
        mode = mode_specs.ProxyMode.parse("upstream:http://unrouted.invalid" if chained else "regular")
        super().__init__(mitmproxy, reader, writer, mitmproxy.options, mode)  # type: ignore[no-untyped-call]
        self.max_conns = defaultdict(lambda: asyncio.Semaphore(_CONNECTIONS_PER_ORIGIN))
        top = layers.modes.HttpUpstreamProxy if chained else layers.modes.HttpProxy
        self.layer = top(self.layer.context)

    async def handle_hook(self, hook: commands.StartHook) -> None:
        if isinstance(hook, PlayheadAwaitHook):
            await hook.function()
        else:
            await super().handle_hook(hook)

    async def server_event(self, event: events.Event) -> None:
        if isinstance(event, events.ConnectionClosed) and (io := self.transports.get(event.connection)):
            reader = io.reader
            if isinstance(reader, asyncio.StreamReader) and isinstance(reader.exception(), ConnectionResetError):
                event.connection.error = RESET
        await super().server_event(event)

    def close_connection(self, connection: MitmConnection, half_close: bool = False) -> None:
        writer = self.transports[connection].writer
        if connection is self.client and connection.error == RESET and isinstance(writer, asyncio.StreamWriter):
            with suppress(OSError):  # Closing a socket that may not linger resets it.
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        super().close_connection(connection, half_close)
