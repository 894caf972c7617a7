"""An origin whose answers, good and bad, a test spells out.

    origin.on("/orders", whole(status=429), whole({"id": 7}))
    origin.on("/events", stream(b"data: 1\\n\\n", origin.gate("seen"), b"data: 2\\n\\n", reset))

A path with no handler gets an answer that is never the same twice. Gates order events without a clock: a handler waits
at `origin.gate(NAME)` and a client at `GET /wait/NAME` until the test calls `origin.open(NAME)`, a client asks for
`GET /open/NAME`, or a handler reaches `origin.opens(NAME)`.
"""

import asyncio
import json
import secrets
import ssl
from collections import defaultdict
from collections.abc import Mapping

from tests.harness.listener import Listener
from tests.harness.protocols import Exchange, Handler, Headers, Http2Connection, Received, speak_http1

SSE = {"Content-Type": "text/event-stream"}


class Origin(Listener):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.requests: list[Received] = []
        self._routes: dict[str, list[Handler]] = {}
        self._gates: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        super().__init__(tls)

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.address}"

    @property
    def ws_url(self) -> str:
        return self.url.replace("http", "ws", 1)

    def on(self, path: str, *handlers: Handler) -> None:
        """Answer requests for this path with each handler in turn, and with the last one from then on."""
        self._routes[path] = list(handlers)

    def gate(self, name: str) -> Handler:
        async def wait(_: Exchange) -> None:
            await self._gates[name].wait()

        return wait

    def opens(self, name: str) -> Handler:
        async def open_gate(_: Exchange) -> None:
            self._gates[name].set()

        return open_gate

    def open(self, name: str) -> None:
        self.loop.call_soon_threadsafe(lambda: self._gates[name].set())

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tls = writer.get_extra_info("ssl_object")
        if tls and tls.selected_alpn_protocol() == "h2":
            await Http2Connection(reader, writer).speak(self._dispatch, self.spawn)
        else:
            await speak_http1(reader, writer, self._dispatch)

    async def _dispatch(self, exchange: Exchange) -> None:
        self.requests.append(exchange.request)
        await self._handler_for(exchange.request.path)(exchange)

    def _handler_for(self, path: str) -> Handler:
        if handlers := self._routes.get(path):
            return handlers.pop(0) if len(handlers) > 1 else handlers[0]
        match path.split("/"):
            case ["", "open", name]:
                return then(self.opens(name), whole("opened"))
            case ["", "wait", name]:
                return then(self.gate(name), whole("open"))
        return fresh


def whole(body: bytes | str | dict = b"", *, status: int = 200, headers: Mapping[str, str] | Headers = ()) -> Handler:
    """An answer with a Content-Length. A dict is sent as JSON."""
    fields = _pairs(headers)
    if isinstance(body, dict):
        body = json.dumps(body)
        fields.append(("Content-Type", "application/json"))
    data = body.encode() if isinstance(body, str) else body
    if status not in (204, 304):
        fields.append(("Content-Length", str(len(data))))

    async def answer(exchange: Exchange) -> None:
        await exchange.start(status, fields)
        if data and exchange.request.method != "HEAD":
            await exchange.write(data)
        await exchange.end()

    return answer


def stream(*parts: bytes | Handler, status: int = 200, headers: Mapping[str, str] | Headers = SSE) -> Handler:
    """An answer in chunks. Between them may stand a gate, a `pause`, `stall`, or a `reset` that cuts it short."""

    async def answer(exchange: Exchange) -> None:
        await exchange.start(status, _pairs(headers))
        for part in parts:
            await (exchange.write(part) if isinstance(part, bytes) else part(exchange))
            if part is reset:
                return
        await exchange.end()

    return answer


def then(*handlers: Handler) -> Handler:
    async def in_order(exchange: Exchange) -> None:
        for handler in handlers:
            await handler(exchange)

    return in_order


def pause(seconds: float) -> Handler:
    return lambda _: asyncio.sleep(seconds)


async def fresh(exchange: Exchange) -> None:
    await whole({"path": exchange.request.path, "serial": secrets.token_hex(6)})(exchange)


async def reset(exchange: Exchange) -> None:
    await exchange.drop()


async def stall(_: Exchange) -> None:
    await asyncio.Event().wait()


def _pairs(headers: Mapping[str, str] | Headers) -> list[tuple[str, str]]:
    return list(headers.items() if isinstance(headers, Mapping) else headers)
