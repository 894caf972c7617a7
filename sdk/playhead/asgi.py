"""ASGI middleware that makes each HTTP request a run of its own, with the request as its first step.

The request and its reply are watched in passing. The run stays open until the asyncio tasks started inside it are done.
"""

from __future__ import annotations

import asyncio
import sys
from base64 import b64encode
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any, TypeVar
from urllib.parse import quote, unquote
from weakref import WeakKeyDictionary, WeakSet

from playhead import _context, _runtime
from playhead._boundary.runs import RunScope
from playhead._client.link import connect_early, current_link, run_field
from playhead._errors import warn_once
from playhead._values.exceptions import text_of

__all__ = ["SKIPPED", "PlayheadMiddleware"]

T = TypeVar("T")
Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

SKIPPED = (
    *("/health", "/health/*", "/healthz", "/healthcheck", "/live", "/livez", "/ready", "/readyz", "/ping"),
    *("/metrics", "/favicon.ico", "/robots.txt", "OPTIONS *"),
)
_MAX_BYTES = 8 << 20
_MAX_CHUNKS = 20_000

_recording: ContextVar[object] = ContextVar("playhead.asgi", default=None)


class PlayheadMiddleware:
    """Does nothing without `PLAYHEAD_URL`.

    `name` and `labels` may be functions of the ASGI scope. So may `skip`, which is otherwise patterns for `/path` or
    `METHOD /path`. `linger` is how many seconds a run stays open for tasks that outlive their request.
    """

    def __init__(
        self,
        app: App,
        *,
        name: str | Callable[[Scope], str | None] | None = None,
        labels: Mapping[str, object] | Callable[[Scope], Mapping[str, object]] | None = None,
        skip: Iterable[str] | Callable[[Scope], bool] = SKIPPED,
        linger: float = 60.0,
    ) -> None:
        self.app = app
        self._name = name
        self._labels = labels
        self._skip = [skip] if isinstance(skip, str) else skip if callable(skip) else list(skip)
        self._linger = linger
        connect_early()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        link = current_link() if scope["type"] == "http" else None
        # A mounted application may have this middleware too. Its scope is a copy with the same list of headers.
        if link is None or _recording.get() is scope["headers"] or self._skips(scope):
            await self.app(scope, receive, send)
            return

        is_replay = link.is_replay  # If that cannot be learnt, the request fails before the application runs.
        run = RunScope(link, self._name_of(scope), self._labels_of(scope), parent=_context.new_id())
        _watch_tasks()
        held, recording = _context.held.set(run), _recording.set(scope["headers"])
        try:
            await _InboundRequest(run, scope, receive, send, is_replay=is_replay).through(self.app)
        finally:
            _context.held.reset(held)
            _recording.reset(recording)
            _close_when_done(run, self._linger)
        await link.settle_async()

    def _skips(self, scope: Scope) -> bool:
        if callable(self._skip):
            return _asked("skip", self._skip, scope, False)
        spellings = scope["path"], f"{scope['method']} {scope['path']}"
        return any(fnmatchcase(each, pattern) for pattern in self._skip for each in spellings)

    def _name_of(self, scope: Scope) -> str:
        chosen = _asked("name", self._name, scope, None) if callable(self._name) else self._name
        return str(chosen or unquote(_header(scope, b"x-playhead-run")) or f"{scope['method']} {scope['path']}")[:200]

    def _labels_of(self, scope: Scope) -> dict[str, str]:
        def spelt(scope: Scope) -> dict[str, str]:
            labels = self._labels(scope) if callable(self._labels) else self._labels
            return {str(key): str(value) for key, value in (labels or {}).items()}

        return _asked("labels", spelt, scope, {})


def _asked(option: str, function: Callable[[Any], T], scope: Scope, default: T) -> T:
    """A mistake in one of the user's functions must not fail the request."""
    try:
        return function(scope)
    except Exception as error:
        warn_once(f"asgi {option}", f"PlayheadMiddleware's `{option}` raised {type(error).__name__}, and was ignored")
        return default


def _header(scope: Scope, name: bytes) -> str:
    return next((bytes(value).decode("latin-1") for key, value in scope["headers"] if key.lower() == name), "")


class _InboundRequest:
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
        is_framed = _header(scope, b"content-length") not in ("", "0") or _header(scope, b"transfer-encoding")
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
            self._is_too_large = len(self._body) + len(data) > _MAX_BYTES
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
        if self._size > _MAX_BYTES:
            self._chunks.clear()
            self._failure = "lost", f"its reply was larger than {_MAX_BYTES >> 20} MiB"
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
            event["lost"] = f"its body was larger than {_MAX_BYTES >> 20} MiB"
        if not self._is_replay:
            self._link.send(event)
        elif (await self._link.ask_async(event)).get("verdict") == "stop":
            self._link.stop()

    def _end(self) -> None:
        items = [[at, b64encode(data).decode()] for at, data in self._chunks]
        outcome: dict[str, Any] = {"returned": self._reply, "items": items}
        if self._failure:
            outcome["error"] = {"kind": self._failure[0], "message": self._failure[1]}
        self._chunks = []
        self._link.send({"event": "end", "id": self._run.parent, "time": _runtime.now(), **outcome})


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


def _watch_tasks() -> None:
    """It must be called before the scope starts any task."""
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


def _close_when_done(run: RunScope, seconds: float) -> None:
    """Closes the run when its tasks and theirs have ended, or after `seconds`. It waits for nothing."""
    # Trio's tasks cannot outlive the request's.
    if not _runtime.running_asyncio() or not (first := _task_in(run)):
        run.close()
        return
    limit = asyncio.get_running_loop().call_later(seconds, run.close)

    def follow_another(_: object) -> None:
        if run.is_open and (task := _task_in(run)):
            task.add_done_callback(follow_another)
        elif run.is_open:
            limit.cancel()
            run.close()

    first.add_done_callback(follow_another)


def _task_in(scope: _context.Scope) -> asyncio.Task[Any] | None:
    """Returns any unfinished task that was started inside the scope."""
    for task in asyncio.all_tasks():
        held = task.get_context().get(_context.held) if hasattr(task, "get_context") else _started_in.get(task)
        if held is not None and scope in held.outwards():
            return task
    return None
