"""The asyncio tasks that were started inside a scope, so that it can stay open until they are done."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from playhead import _context

# Before Python 3.12 a task does not show its context, so a task factory notes the scope that each was started in.
_started_in: WeakKeyDictionary[asyncio.Future[Any], _context.Scope] = WeakKeyDictionary()
_watched: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


def watch() -> None:
    """To be called before the scope starts any task."""
    loop = _running_loop()
    if sys.version_info >= (3, 12) or loop is None or loop in _watched:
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
    loop = _running_loop()
    if loop is None or not (waiting := _tasks_in(scope)):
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

    limit = loop.call_later(seconds, finish)
    follow()


def _tasks_in(scope: _context.Scope) -> set[asyncio.Task[Any]]:
    def is_inside(task: Any) -> bool:
        held = task.get_context().get(_context.held) if hasattr(task, "get_context") else _started_in.get(task)
        while held is not None and held is not scope:
            held = held.outer
        return held is not None

    return {task for task in asyncio.all_tasks() if is_inside(task)}


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:  # Trio, whose tasks cannot outlive the request's.
        return None
