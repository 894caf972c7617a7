"""Where mitmproxy would change an exchange that it passes on, these stand in for its private classes.

Like `internals`, this is why pyproject.toml caps mitmproxy's version. Each mend has a test in tests/addons.
"""

import re
from typing import Any
from urllib.parse import quote_from_bytes

import h2.errors
import h2.events
import h11
import wsproto.events
from h11._readers import ChunkedReader, Http10Reader
from h11._receivebuffer import ReceiveBuffer
from hyperframe.frame import GoAwayFrame
from mitmproxy.proxy import commands, context, events, layer
from mitmproxy.proxy.layers import http as mitm
from mitmproxy.proxy.layers import websocket
from mitmproxy.proxy.layers.http import _http1

from playhead_addons.served import NO_CLOSING_FRAME

RESET = "the connection was reset"
"""The `error` of a connection that ended in a reset, or is to."""

_INTERIM = re.compile(rb"HTTP/1\.\d 1(?!01)\d\d")


def _with_head(lines: list[bytes], rest: ReceiveBuffer) -> ReceiveBuffer:
    buffer = ReceiveBuffer()
    buffer += b"\r\n".join([*lines, b"", bytes(rest)])
    return buffer


class _FromOrigin(_http1.Http1Client):
    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        while isinstance(event, events.DataReceived) and (lines := self.buf.maybe_extract_lines()):
            # mitmproxy would take "103 Early Hints" for the answer, and refuse a Content-Length that is said twice.
            if not _INTERIM.match(lines[0]):
                head = [bytes(line) for line in lines]
                lengths = [line for line in head if line.lower().startswith(b"content-length:")]
                for repeat in lengths[1:] if len({line.lower() for line in lengths}) == 1 else ():
                    head.remove(repeat)
                self.buf = _with_head(head, self.buf)
                break
        yield from super().read_headers(event)

    def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        # A body that ends with its connection is whole only if that was closed in good order.
        closed = isinstance(event, events.ConnectionClosed)
        if closed and self.conn.error == RESET and isinstance(self.body_reader, Http10Reader) and self.stream_id:
            yield commands.CloseConnection(self.conn)
            yield mitm.ReceiveHttp(
                mitm.ResponseProtocolError(self.stream_id, RESET, mitm.ErrorCode.GENERIC_SERVER_ERROR)
            )
        else:
            yield from super().read_body(event)


class _FromClient(_http1.Http1Server):
    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        waiting = bytes(self.buf)
        first, line_end, rest = waiting.partition(b"\n")
        # curl sends "café" as it was typed, and mitmproxy refuses that in a whole URL.
        if line_end and b" http://" in first and not first.isascii():
            self.buf = ReceiveBuffer()
            self.buf += quote_from_bytes(first, bytes(range(128))).encode() + line_end + rest
        yield from super().read_headers(event)


class _ChunksWithoutTrailers(ChunkedReader):
    """mitmproxy raises on HTTP/1.1 trailers and leaves the client hanging, so they are dropped before it sees them."""

    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


class _FromHttp2Origin(mitm.Http2Client):
    """A load balancer that recycles a connection says GOAWAY and finishes its replies. mitmproxy would cut them."""

    def __init__(self, context: context.Context) -> None:
        super().__init__(context)
        self._end_at_once = self.h2_conn._frame_dispatch_table[GoAwayFrame]
        self.h2_conn._frame_dispatch_table[GoAwayFrame] = self._going_away

    def _going_away(self, frame: GoAwayFrame) -> Any:
        if frame.error_code or not any(stream <= frame.last_stream_id for stream in self.streams):
            return self._end_at_once(frame)
        self.conn.error = "the origin is closing this connection"  # So that no new request takes it.
        refused = h2.errors.ErrorCodes.REFUSED_STREAM
        unheard = [stream for stream in self.streams if stream > frame.last_stream_id]
        return [], [h2.events.StreamReset(stream_id=stream, error_code=refused) for stream in unheard]


class _WebsocketThatCanDrop(websocket.WebsocketConnection):
    """mitmproxy would tell one side that the other had closed properly, when it had simply gone."""

    def send2(self, event: wsproto.events.Event) -> commands.SendData:
        if isinstance(event, wsproto.events.CloseConnection) and event.code == NO_CLOSING_FRAME:
            return commands.SendData(self.conn, b"")
        return super().send2(event)


def install() -> None:
    for module, name, mended in (
        (mitm, "Http1Client", _FromOrigin),
        (mitm, "Http1Server", _FromClient),
        (mitm, "Http2Client", _FromHttp2Origin),
        (_http1, "ChunkedReader", _ChunksWithoutTrailers),
        (websocket, "WebsocketConnection", _WebsocketThatCanDrop),
    ):
        setattr(module, name, mended)
