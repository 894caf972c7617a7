"""One ASGI request and its reply, watched in passing and sent as a step.

The request's run stays open until the asyncio tasks that were started inside it are done.
"""

from __future__ import annotations

import asyncio
import sys
from base64 import b64encode
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any, TypeVar
from urllib.parse import quote
from weakref import WeakKeyDictionary, WeakSet

from playhead import _context, _runtime
from playhead._boundary.runs import RunScope
from playhead._client.link import run_field
from playhead._values.exceptions import text_of

T = TypeVar("T")
Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

MOST_BYTES = 8 << 20
_MAX_CHUNKS = 20_000


def header(scope: Scope, name: bytes) -> str:
    return next((bytes(value).decode("latin-1") for key, value in scope["headers"] if key.lower() == name), "")


class InboundRequest:
    """It never reads ahead of the application, so the step begins once that has read the body, or has returned."""

    def __init__(self, run: RunScope, scope: Scope, receive: Receive, send: Send, *, is_replay: bool) -> None:
        """The step's id is the parent of the run's scope."""
        self._run, self._link, self._is_replay = run, run.link, is_replay
        self._scope, self._receive, self._send = scope, receive, send
        self._started = _runtime.now()
        # Now, because routers rewrite the scope.
        self._name = f"{scope['method']} {_path(scope)}"
        self._request: dict[str, Any] | None = _head(scope)
        self._body = bytearray()
        self._is_too_large = False
        self._reply: dict[str, Any] | None = None
        self._chunks: list[tuple[float, bytearray]] = []
        self._size = 0
        self._has_replied = False
        self._failure: tuple[str, str] | None = None

    async def through(self, app: App) -> None:
        scope = self._scope
        is_framed = header(scope, b"content-length") not in ("", "0") or header(scope, b"transfer-encoding")
        try:
            if not is_framed and scope["method"] in ("GET", "HEAD"):
                await self._begin()
            await app(scope, self._received, self._sent)
        except BaseException as error:
            if isinstance(error, Exception):
                self._fail("exception", f"{type(error).__name__}: {text_of(error)}")
            else:
                self._fail("abandoned", "the request was cancelled")
            # One that is cancelled or closed may not wait for a verdict.
            if isinstance(error, Exception) or not self._is_replay:
                await self._begin()
            raise
        else:
            await self._begin()
        finally:
            self._end()

    async def _received(self) -> Message:
        message = await self._by_the_server(self._receive)
        if message["type"] == "http.disconnect":
            self._left()
        elif message["type"] == "http.request" and self._request is not None:
            data = message.get("body", b"")
            self._is_too_large = len(self._body) + len(data) > MOST_BYTES
            if self._is_too_large:
                self._body.clear()
            else:
                self._body.extend(data)
            if self._is_too_large or not message.get("more_body"):
                await self._begin()
        return message

    async def _sent(self, message: Message) -> None:
        at = _runtime.now() - self._started
        if message["type"] == "http.response.start":
            headers = message.get("headers", ())
            if not isinstance(headers, (list, tuple)):  # An iterator can be read only once.
                message = {**message, "headers": (headers := list(headers))}
            self._reply = {"status": int(message["status"]), "headers": _pairs(headers), "at": at}
        elif message["type"] == "http.response.body":
            self._keep(at, message.get("body", b""))
            self._has_replied = not message.get("more_body")
        elif message["type"] in ("http.response.pathsend", "http.response.zerocopysend"):
            self._fail("lost", "its reply was a file that the server sent by itself")
        try:
            await self._by_the_server(self._send, message)
        except OSError:
            self._has_replied = False
            self._left()
            raise

    async def _by_the_server(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Outside the run: a server may start the connection's next request from here, in a copy of this context."""
        held = _context.held.get()
        _context.held.set(self._run.outer or _context.ROOT)
        try:
            return await function(*arguments)
        finally:
            _context.held.set(held)

    def _keep(self, at: float, data: bytes) -> None:
        self._size += len(data)
        if self._size > MOST_BYTES:
            self._chunks.clear()
            self._failure = "lost", f"its reply was larger than {MOST_BYTES >> 20} MiB"
        elif len(self._chunks) >= _MAX_CHUNKS:
            self._chunks[-1][1].extend(data)
        elif data and not self._failure:
            self._chunks.append((at, bytearray(data)))

    def _left(self) -> None:
        if not self._has_replied:
            self._fail("abandoned", "the client stopped listening")

    def _fail(self, kind: str, message: str) -> None:
        self._failure = self._failure or (kind, message)

    async def _begin(self) -> None:
        request, self._request = self._request, None
        if request is None:
            return
        event = {
            "event": "begin",
            "id": self._run.parent,
            "run": run_field(self._run.run),
            "kind": "inbound",
            "name": self._name,
            "time": self._started,
            "arguments": {"$http": {**request, "body": b64encode(self._body).decode()}},
        }
        self._body = bytearray()
        if self._is_too_large:
            event["lost"] = f"its body was larger than {MOST_BYTES >> 20} MiB"
        if not self._is_replay:
            self._link.send(event)
        elif (await self._link.ask_async(event)).get("verdict") == "stop":
            self._link.stop()

    def _end(self) -> None:
        items = [[at, b64encode(data).decode()] for at, data in self._chunks]
        event = {
            "event": "end",
            "id": self._run.parent,
            "time": _runtime.now(),
            "returned": self._reply,
            "items": items,
        }
        if self._failure:
            event["error"] = {"kind": self._failure[0], "message": self._failure[1]}
        self._chunks = []
        self._link.send(event)


def _head(scope: Scope) -> dict[str, Any]:
    query = bytes(scope.get("query_string", b"")).decode("latin-1")
    return {
        "method": scope["method"],
        "scheme": scope.get("scheme", "http"),
        "target": _path(scope) + (f"?{query}" if query else ""),
        "headers": _pairs(scope["headers"]),
        "version": f"HTTP/{scope.get('http_version', '1.1')}",
    }


def _path(scope: Scope) -> str:
    raw = scope.get("raw_path")
    return bytes(raw).decode("latin-1").partition("?")[0] if raw else quote(scope["path"], errors="replace")


def _pairs(headers: Iterable[Any]) -> list[list[str]]:
    return [[each if isinstance(each, str) else bytes(each).decode("latin-1") for each in pair] for pair in headers]


# Before Python 3.12 a task does not show its context, so a task factory notes the scope that each was started in.
_started_in: WeakKeyDictionary[asyncio.Future[Any], _context.Scope] = WeakKeyDictionary()
_watched: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


def watch_tasks() -> None:
    """To be called before the scope starts any task."""
    if sys.version_info >= (3, 12) or not _runtime.running_asyncio():
        return
    if (loop := asyncio.get_running_loop()) in _watched:
        return
    _watched.add(loop)
    others = loop.get_task_factory()

    def create(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        task = others(loop, coroutine, **options) if others else asyncio.Task(coroutine, loop=loop, **options)
        _started_in[task] = _context.held.get()
        return task

    loop.set_task_factory(create)


def when_done(scope: _context.Scope, seconds: float, then: Callable[[], None]) -> None:
    """Calls `then` once: when the scope's tasks and theirs have ended, or after `seconds`. It waits for nothing."""
    # Trio's tasks cannot outlive the request's.
    if not _runtime.running_asyncio() or not (waiting := _tasks_in(scope)):
        then()
        return

    def finish() -> None:
        limit.cancel()
        for task in waiting:
            task.remove_done_callback(ended)
        waiting.clear()
        then()

    def ended(task: asyncio.Task[Any]) -> None:
        if task in waiting:
            waiting.remove(task)
            if not waiting:
                waiting.update(_tasks_in(scope))
                follow()

    def follow() -> None:
        for task in waiting:
            task.add_done_callback(ended)
        if not waiting:
            finish()

    limit = asyncio.get_running_loop().call_later(seconds, finish)
    follow()


def _tasks_in(scope: _context.Scope) -> set[asyncio.Task[Any]]:
    def is_inside(task: Any) -> bool:
        held = task.get_context().get(_context.held) if hasattr(task, "get_context") else _started_in.get(task)
        return held is not None and scope in held.outwards()

    return {task for task in asyncio.all_tasks() if is_inside(task)}
