"""ASGI middleware that makes each HTTP request a run of its own, with the request as its first step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any, TypeVar
from urllib.parse import unquote

from playhead import _context
from playhead._boundary.runs import RunScope
from playhead._client.link import connect_early, current_link
from playhead._errors import warn_once
from playhead._integrations import inbound
from playhead._integrations.inbound import App, InboundRequest, Receive, Scope, Send, header

__all__ = ["SKIPPED", "PlayheadMiddleware"]

T = TypeVar("T")

SKIPPED = (
    *("/health", "/health/*", "/healthz", "/healthcheck", "/live", "/livez", "/ready", "/readyz", "/ping"),
    *("/metrics", "/favicon.ico", "/robots.txt", "OPTIONS *"),
)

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
        self._skip = skip if callable(skip) else _matcher([skip] if isinstance(skip, str) else list(skip))
        self._linger = linger
        connect_early()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        link = current_link() if scope["type"] == "http" else None
        # A mounted application may have this middleware too. Its scope is a copy with the same list of headers.
        if link is None or _recording.get() is scope["headers"] or _asked("skip", self._skip, scope, False):
            await self.app(scope, receive, send)
            return

        is_replay = link.is_replay  # If that cannot be learnt, the request fails before the application runs.
        run = RunScope(link, self._name_of(scope), self._labels_of(scope), parent=_context.new_id())
        inbound.watch_tasks()
        held, recording = _context.held.set(run), _recording.set(scope["headers"])
        try:
            await InboundRequest(run, scope, receive, send, is_replay=is_replay).through(self.app)
        finally:
            _context.held.reset(held)
            _recording.reset(recording)
            inbound.when_done(run, self._linger, run.close)
        await link.settle_async()

    def _name_of(self, scope: Scope) -> str:
        chosen = _asked("name", self._name, scope, None) if callable(self._name) else self._name
        return str(chosen or unquote(header(scope, b"x-playhead-run")) or f"{scope['method']} {scope['path']}")[:200]

    def _labels_of(self, scope: Scope) -> dict[str, str]:
        def spelt(scope: Scope) -> dict[str, str]:
            labels = self._labels(scope) if callable(self._labels) else self._labels
            return {str(key): str(value) for key, value in (labels or {}).items()}

        return _asked("labels", spelt, scope, {})


def _matcher(patterns: list[str]) -> Callable[[Scope], bool]:
    def matches(scope: Scope) -> bool:
        spellings = scope["path"], f"{scope['method']} {scope['path']}"
        return any(fnmatchcase(each, pattern) for pattern in patterns for each in spellings)

    return matches


def _asked(option: str, function: Callable[[Any], T], scope: Scope, default: T) -> T:
    """A mistake in one of the user's functions must not fail the request."""
    try:
        return function(scope)
    except Exception as error:
        warn_once(f"asgi {option}", f"PlayheadMiddleware's `{option}` raised {type(error).__name__}, and was ignored")
        return default
