"""The server's side of HTTP/1.1, HTTP/2 and WebSocket, at a level low enough to break the rules on purpose."""

import asyncio
import json
import socket
import struct
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import h2.config
import h2.connection
import h2.errors
import h2.events
import h2.exceptions
import h11
import wsproto
import wsproto.connection
import wsproto.events

type Headers = Iterable[tuple[str, str]]
type Handler = Callable[["Exchange"], Awaitable[None]]

READ_SIZE = 1 << 16


@dataclass(frozen=True)
class Received:
    """A request as it arrived: headers in their order and case, the body still compressed."""

    method: str
    target: str
    headers: tuple[tuple[str, str], ...]
    body: bytes
    http_version: str

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    def header(self, name: str) -> str:
        return ", ".join(value for key, value in self.headers if key.lower() == name)

    def json(self):
        return json.loads(self.body)


class Exchange:
    """One request, and the means to answer it."""

    request: Received

    async def start(self, status: int, headers: Headers) -> None:
        raise NotImplementedError

    async def write(self, data: bytes) -> None:
        raise NotImplementedError

    async def end(self) -> None:
        raise NotImplementedError

    async def drop(self) -> None:
        """Hang up abruptly: a TCP reset in HTTP/1.1, RST_STREAM in HTTP/2."""
        raise NotImplementedError


def _text(headers: Iterable[tuple[bytes, bytes]]) -> tuple[tuple[str, str], ...]:
    return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in headers)


class Http1Exchange(Exchange):
    def __init__(self, connection: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connection, self._reader, self._writer = connection, reader, writer

    async def read_request(self) -> bool:
        head = await self._next_event()
        if not isinstance(head, h11.Request):
            return False
        if self._connection.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            body += event.data
        headers = _text(head.headers.raw_items())
        self.request = Received(head.method.decode(), head.target.decode("latin-1"), headers, bytes(body), "HTTP/1.1")
        return True

    async def start(self, status: int, headers: Headers) -> None:
        fields = [(name, value.encode("latin-1")) for name, value in headers]
        await self._send(h11.Response(status_code=status, headers=fields, reason=HTTPStatus(status).phrase))

    async def write(self, data: bytes) -> None:
        await self._send(h11.Data(data))

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def drop(self) -> None:
        self._writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._writer.transport.abort()

    async def accept_websocket(self) -> "WebSocket":
        connection = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        headers = [(name.encode(), value.encode("latin-1")) for name, value in self.request.headers]
        connection.initiate_upgrade_connection(headers, self.request.target)
        offered = next(connection.events()).subprotocols
        self._writer.write(connection.send(wsproto.events.AcceptConnection(offered[0] if offered else None)))
        return WebSocket(connection, self._reader, self._writer)

    async def _next_event(self):
        while (event := self._connection.next_event()) is h11.NEED_DATA:
            self._connection.receive_data(await self._reader.read(READ_SIZE))
        return event

    async def _send(self, event) -> None:
        self._writer.write(self._connection.send(event))
        await self._writer.drain()


async def speak_http1(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handler: Handler) -> None:
    connection = h11.Connection(h11.SERVER)
    with suppress(h11.RemoteProtocolError):
        while await (exchange := Http1Exchange(connection, reader, writer)).read_request():
            await handler(exchange)
            if (connection.our_state, connection.their_state) != (h11.DONE, h11.DONE):
                return
            connection.start_next_cycle()


class WebSocket:
    """Iterating gives the client's messages. `closed` is then the client's close code and reason, if it sent them."""

    def __init__(self, connection: wsproto.WSConnection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter):
        self._connection, self._reader, self._writer = connection, reader, writer
        self.closed: tuple[int, str] | None = None

    async def send(self, message: str | bytes) -> None:
        self._send(wsproto.events.Message(message))
        await self._writer.drain()

    async def close(self, code: int, reason: str = "") -> None:
        self._send(wsproto.events.CloseConnection(code, reason))
        async for _ in self:
            pass

    async def __aiter__(self):
        parts = []
        while data := await self._reader.read(READ_SIZE):
            self._connection.receive_data(data)
            for event in self._connection.events():
                match event:
                    case wsproto.events.Message():
                        parts.append(event.data)
                        if event.message_finished:
                            yield "".join(parts) if isinstance(event.data, str) else b"".join(parts)
                            parts = []
                    case wsproto.events.Ping():
                        self._send(event.response())
                    case wsproto.events.CloseConnection():
                        self.closed = (event.code, event.reason)
                        if self._connection.state is wsproto.connection.ConnectionState.REMOTE_CLOSING:
                            self._send(event.response())
                        return

    def _send(self, event: wsproto.events.Event) -> None:
        self._writer.write(self._connection.send(event))


class Http2Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.heard = asyncio.Event()

    async def flush(self) -> None:
        self._writer.write(self.state.data_to_send())
        await self._writer.drain()

    async def speak(self, handler: Handler, spawn: Callable[[Coroutine], None]) -> None:
        arriving: dict[int, tuple[tuple[tuple[str, str], ...], bytearray]] = {}
        self.state.initiate_connection()
        await self.flush()
        while data := await self._reader.read(READ_SIZE):
            for event in self.state.receive_data(data):
                match event:
                    case h2.events.RequestReceived():
                        arriving[event.stream_id] = (_text(event.headers), bytearray())
                    case h2.events.DataReceived():
                        arriving[event.stream_id][1].extend(event.data)
                        self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                    case h2.events.StreamEnded():
                        spawn(self._answer(handler, event.stream_id, *arriving.pop(event.stream_id)))
            self.heard.set()
            await self.flush()

    async def _answer(self, handler: Handler, stream: int, headers: tuple[tuple[str, str], ...], body: bytearray):
        request = Received(dict(headers)[":method"], dict(headers)[":path"], headers, bytes(body), "HTTP/2")
        with suppress(h2.exceptions.StreamClosedError):
            await handler(Http2Exchange(self, stream, request))


class Http2Exchange(Exchange):
    def __init__(self, connection: Http2Connection, stream: int, request: Received) -> None:
        self._connection, self._state, self._stream = connection, connection.state, stream
        self.request = request

    async def start(self, status: int, headers: Headers) -> None:
        fields = [(name, value.encode("latin-1")) for name, value in headers]
        self._state.send_headers(self._stream, [(":status", str(status)), *fields])
        await self._connection.flush()

    async def write(self, data: bytes) -> None:
        while data:
            room = min(self._state.local_flow_control_window(self._stream), self._state.max_outbound_frame_size)
            if room:
                self._state.send_data(self._stream, data[:room])
                data = data[room:]
                await self._connection.flush()
            else:
                self._connection.heard.clear()
                await self._connection.heard.wait()

    async def end(self) -> None:
        self._state.end_stream(self._stream)
        await self._connection.flush()

    async def drop(self) -> None:
        self._state.reset_stream(self._stream, h2.errors.ErrorCodes.INTERNAL_ERROR)
        await self._connection.flush()
