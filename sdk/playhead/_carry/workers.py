"""Threads, multiprocessing and pools. A pool's workers belong to nobody: each task brings its own scope."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playhead import _context
from playhead._hook import imports


class _Task:
    def __init__(self, scope: _context.Scope, function: Callable[..., Any]) -> None:
        self._scope = scope
        self._function = function

    def __call__(self, /, *arguments: object, **options: object) -> Any:
        token = _context.held.set(self._scope)
        try:
            return self._function(*arguments, **options)
        finally:
            _context.held.reset(token)

    def __reduce__(self) -> tuple[object, ...]:
        return _arrive_with, (self._scope, self._function)


class _Inheritance:
    """Unpickled with its Process, in the main thread of a child that was not forked."""

    def __init__(self, scope: _context.Scope) -> None:
        self._scope = scope

    def __reduce__(self) -> tuple[object, ...]:
        return _arrive_in, (self._scope,)


def _connect() -> None:
    """A child needs its requests stamped even if none of its code uses the SDK."""
    from playhead import _link

    _link.current()


def _arrive_with(scope: _context.Scope, function: Callable[..., Any]) -> _Task:
    _connect()
    return _Task(scope, function)


def _arrive_in(scope: _context.Scope) -> None:
    _connect()
    _context.held.set(scope)


def carry_into_threads(threading: Any) -> None:
    real = threading.Thread.start

    def start(self: Any) -> None:
        scope = _context.current()
        if scope is not _context.ROOT and self.ident is None:
            task, own = _Task(scope, self.run), vars(self).get("run")

            def run() -> None:
                del self.run
                if own is not None:
                    self.run = own
                task()

            self.run = run
        real(self)

    imports.wrap(threading.Thread, "start", start)


def carry_into_processes(module: Any) -> None:
    real = module.BaseProcess.start

    def start(self: Any) -> None:
        scope = _context.current()
        if not scope.is_empty:
            self._playhead_scope = _Inheritance(scope)
        try:
            real(self)
        finally:
            vars(self).pop("_playhead_scope", None)

    imports.wrap(module.BaseProcess, "start", start)


def carry_into_executor(executor: Any) -> None:
    _carry_per_task(executor, "submit")


def carry_into_pools(module: Any) -> None:
    start = _Task(_context.ROOT, module.Pool.__init__)
    imports.wrap(module.Pool, "__init__", lambda *arguments, **options: start(*arguments, **options))
    for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
        _carry_per_task(module.Pool, method, keyword="func")


def _carry_per_task(pool: Any, method: str, keyword: str | None = None) -> None:
    real = getattr(pool, method)
    # Handing a task over may start a worker.
    outside = _Task(_context.ROOT, real)

    def hand_over(self: object, /, *arguments: Any, **options: Any) -> object:
        scope = _context.current()
        if scope is not _context.ROOT:
            if arguments:
                arguments = (_Task(scope, arguments[0]), *arguments[1:])
            elif keyword in options:
                options[keyword] = _Task(scope, options[keyword])
        return outside(self, *arguments, **options)

    imports.wrap(pool, method, hand_over)
