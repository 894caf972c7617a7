"""One request and its reply, in place of mitmproxy's `HttpStream`.

An addon's `flow.response` cannot stream, stall, be cut or become a WebSocket, and no hook runs between a body's last
chunk and the client. `Stream` adds those. It also passes a very large request on as it arrives. mitmproxy's own
`stream_large_bodies` would connect before any addon was asked; here the `request` hook decides, only without the body.
"""

import re
from collections.abc import Mapping, Sized
from functools import partial
from typing import override
from weakref import WeakKeyDictionary, WeakSet

from mitmproxy import connection
from mitmproxy.proxy import commands, context, events, layer, layers, tunnel
from mitmproxy.proxy.layers import http as mitm
from mitmproxy.proxy.layers.http import _upstream_proxy

from playhead_addons import limits
from playhead_addons._mitm.connection import Await, Commands, uploads
from playhead_addons._mitm.exchange import EXCHANGE, SLICE, ForwardedExchange, ServedExchange, cut_noticeably

UNTOUCHED = "playhead-untouched"
"""Set in the metadata of a CONNECT whose bytes pass as they are."""
TURNED_AWAY = "playhead-turned-away"
"""Set in the metadata of a request that will be refused, so that a stranger's body is not kept in memory."""
TOO_LARGE = "playhead-too-large"
"""Set in the metadata of a request whose body is past the limit, and is not kept."""

_HTTP_1 = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r\n")
_IN_ONE_WRITE = 32 << 20
"""If an origin answers early and closes, a second write can fail before that answer is read, and asyncio drops it."""
_MOST_QUEUED = 256

unsent_frames: WeakKeyDictionary[connection.Connection, Mapping[int, Sized]] = WeakKeyDictionary()
"""For each HTTP/2 origin and stream, the frames for which the origin has no room yet."""


class Stream(mitm.HttpStream):
    _served: ServedExchange | None = None

    @override
    def _handle_event(self, event: events.Event) -> Commands[None]:
        if self._served is None:
            if not (isinstance(event, mitm.RequestData) and self.flow.metadata.get(TURNED_AWAY)):
                yield from super()._handle_event(event)
        elif isinstance(event, events.HookCompleted):
            yield from self._flush(self._served)
        elif isinstance(event, mitm.RequestData):
            self._served.client_sent(event.data)
        elif isinstance(event, mitm.RequestProtocolError | mitm.RequestEndOfMessage):
            self._served.client_left()

    # The request

    @override
    def state_consume_request_body(self, event: events.Event) -> Commands[None]:
        body = self.request_body_buf
        if isinstance(event, mitm.RequestEndOfMessage) and len(body) > _IN_ONE_WRITE:
            self.flow.request.data.content = content = bytes(body)
            body.clear()  # type: ignore[no-untyped-call]
            self.client_state = self.state_done
            if (yield from self._send_head()) and (yield from self._send_in_slices(content)):
                yield from self._send_end()
            return
        length = "" if body else self.flow.request.headers.get("content-length", "")
        yield from super().state_consume_request_body(event)
        size = max(len(body), int(length) if length.isdecimal() else 0)
        if isinstance(event, mitm.RequestData) and size > limits.BODY:
            uploads.setdefault(self.context.client, WeakSet()).add(self)
            self.flow.metadata[TOO_LARGE] = True
            self.request_body_buf = type(body)()
            if (yield from self._send_head()):
                self.client_state = self.state_stream_request_body
                while body._chunks and (yield from self._send_in_slices(body._chunks.pop(0))):
                    pass

    def _send_head(self) -> Commands[bool]:
        """Asks the addon about a large request. Returns whether its body is to follow to the origin."""
        is_whole = TOO_LARGE not in self.flow.metadata
        yield mitm.HttpRequestHook(self.flow)
        if (yield from self.check_killed(True)):
            return False
        if self.flow.response and is_whole:
            yield from self.send_response()
        elif self.flow.response:
            self.client_state = self._state_dropping
        elif (yield from self.make_server_connection()):
            if self._needs_framing():
                self.flow.request.headers["transfer-encoding"] = "chunked"
            yield self._to_origin(mitm.RequestHeaders(self.stream_id, self.flow.request, False))
            return True
        elif not is_whole:
            self.client_state = self.state_errored
        return False

    def _state_dropping(self, event: events.Event) -> Commands[None]:
        """Most clients read no answer until they have sent all."""
        if isinstance(event, mitm.RequestEndOfMessage):
            self.client_state = self.state_done
            yield from self.send_response()

    @override
    def state_stream_request_body(self, event: events.Event) -> Commands[None]:
        """Unlike mitmproxy's, this does not run the `request` hook again."""
        if isinstance(event, mitm.RequestData) and event.data:
            yield self._to_origin(event)
        elif isinstance(event, mitm.RequestTrailers):
            self.flow.request.trailers = event.trailers
        elif isinstance(event, mitm.RequestEndOfMessage):
            self.client_state = self.state_done
            yield from self._send_end()
            if self.server_state == self.state_done:
                yield from self.flow_done()

    def _send_in_slices(self, data: bytes) -> Commands[bool]:
        """Returns False if the origin has gone."""
        has_answered = partial(self._has_queued, mitm.ResponseHeaders, mitm.ResponseProtocolError)
        for start in range(0, len(data), SLICE):
            yield self._to_origin(mitm.RequestData(self.stream_id, data[start : start + SLICE]))
            # An origin that has answered, as with a 413, may never read the rest. Its answer waits behind this loop.
            yield Await(lambda connection: connection.drain(self.context.server, unless=has_answered))
            if self._has_queued(mitm.ResponseProtocolError):
                return False
        return True

    def _send_end(self) -> Commands[None]:
        if trailers := self.flow.request.trailers:
            yield self._to_origin(mitm.RequestTrailers(self.stream_id, trailers))
        yield self._to_origin(mitm.RequestEndOfMessage(self.stream_id))

    def is_full(self) -> bool:
        origin = self.context.server
        frames = sum(map(len, unsent_frames.get(origin, {}).values())) if origin.connected else 0
        return self.flow.live and len(self._paused_event_queue) + frames > _MOST_QUEUED

    @override
    def make_server_connection(self) -> Commands[bool]:
        connected = yield from super().make_server_connection()
        if connected and (body := self.flow.request.raw_content) and self._needs_framing():
            self.flow.request.headers["content-length"] = str(len(body))
        return connected

    def _needs_framing(self) -> bool:
        """Whether an HTTP/2 request of unstated length is going to an HTTP/1.1 origin."""
        request = self.flow.request
        return request.is_http2 and self.context.server.alpn != b"h2" and "content-length" not in request.headers

    # The reply

    @override
    def send_response(self, already_streamed: bool = False) -> Commands[None]:
        exchange, response = self.flow.metadata.get(EXCHANGE), self.flow.response
        assert response
        if isinstance(exchange, ServedExchange):
            self._served = exchange
            yield from self._flush(exchange)
            return
        is_websocket = response.status_code == 101 and response.headers.get("upgrade", "").lower() == "websocket"
        if isinstance(exchange, ForwardedExchange) and not is_websocket:
            yield Await(lambda _: exchange.end(response))
            if exchange.held:
                yield self._to_client(mitm.ResponseData(self.stream_id, exchange.held))
        yield from super().send_response(already_streamed)

    def _flush(self, served: ServedExchange) -> Commands[None]:
        for event in served.take():
            event.stream_id = self.stream_id
            yield self._to_client(event)
        if served.is_over and not served.outbox:
            self.flow.live = False
            yield mitm.DropStream(self.stream_id)
            return
        more = Await(lambda connection: connection.drain(self.context.client) if served.outbox else served.wait())
        # Marked as already handled, the hook does not pause this layer, which goes on hearing from the client.
        more.blocking = self  # type: ignore[assignment]
        yield more

    @override
    def handle_protocol_error(self, event: mitm.RequestProtocolError | mitm.ResponseProtocolError) -> Commands[None]:
        if isinstance(event, mitm.ResponseProtocolError):
            exchange = self.flow.metadata.get(EXCHANGE)
            unreachable = event.code is mitm.ErrorCode.CONNECT_FAILED
            client_left_first = unreachable and self._has_queued(mitm.RequestProtocolError)
            if isinstance(exchange, ForwardedExchange) and not client_left_first:
                exchange.culprit = "unreachable" if unreachable else "origin"
            if not unreachable and event.code.http_status_code():
                cut_noticeably(self.flow)
                # The origin hung up, so the client sees that, and not a 502 that no origin sent.
                event = mitm.ResponseProtocolError(event.stream_id, event.message, mitm.ErrorCode.KILL)
        yield from super().handle_protocol_error(event)

    # CONNECT

    @override
    def handle_connect_upstream(self) -> Commands[None]:
        if self.context.server.via:
            yield from super().handle_connect_upstream()  # type: ignore[no-untyped-call]
        else:
            yield from self.handle_connect_regular()  # type: ignore[no-untyped-call]

    @override
    def handle_connect_finish(self) -> Commands[None]:
        if self.flow.metadata.get(UNTOUCHED):
            self.child_layer = untouched(self.context)
        yield from super().handle_connect_finish()  # type: ignore[no-untyped-call]

    def _has_queued(self, *kinds: type) -> bool:
        return any(isinstance(queued, kinds) for queued in self._paused_event_queue)

    def _to_origin(self, event: mitm.HttpEvent) -> mitm.SendHttp:
        return mitm.SendHttp(event, self.context.server)

    def _to_client(self, event: mitm.HttpEvent) -> mitm.SendHttp:
        return mitm.SendHttp(event, self.context.client)


class Streams(mitm.HttpLayer):
    @override
    def make_stream(self, stream_id: int) -> Commands[None]:
        stream = self.streams[stream_id] = Stream(self.context.fork(), stream_id)
        yield from self.event_to_child(stream, events.Start())

    @override
    def get_connection(self, event: mitm.GetHttpConnection, *, reuse: bool = True) -> Commands[None]:
        # mitmproxy would answer an HTTP/2 client's retry with the first attempt's connection error.
        suits = type(event).connection_spec_matches
        event.connection_spec_matches = lambda connection: not connection.error and suits(event, connection)  # type: ignore[method-assign]
        yield from super().get_connection(event, reuse=reuse)


def untouched(context: context.Context) -> layer.Layer:
    """Returns a layer that connects at once and copies bytes both ways, unless the client speaks plain HTTP."""
    stack = _upstream_proxy.HttpUpstreamProxy.make(context, True) if context.server.via else tunnel.LayerStack()
    stack /= _PassThrough(context)
    return stack[0]


class _PassThrough(layer.Layer):
    """Waits for either side's first bytes. Plain HTTP is read, so that the SDK's stamps can be taken off."""

    @override
    def _handle_event(self, event: events.Event) -> Commands[None]:
        client, server = self.context.client, self.context.server
        if isinstance(event, events.Start):
            if not server.connected and (yield commands.OpenConnection(server)):
                yield commands.CloseConnection(client)
        elif not server.error:
            child: layer.Layer
            if isinstance(event, events.DataReceived) and event.connection is client and _HTTP_1.match(event.data):
                child = Streams(self.context, mitm.HTTPMode.transparent)
            else:
                child = layers.TCPLayer(self.context, ignore=True)
            self._handle_event = child.handle_event  # type: ignore[method-assign]
            yield from child.handle_event(events.Start())
            yield from child.handle_event(event)
