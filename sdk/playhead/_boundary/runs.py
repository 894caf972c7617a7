"""`run`, `pin` and `snapshot`: what an agent says about a run besides its calls."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast
from urllib.parse import quote

from playhead import _context, _runtime
from playhead._boundary.step import Step
from playhead._client import link as _link
from playhead._client.link import run_field
from playhead._errors import warn_once
from playhead._values import encode

F = TypeVar("F", bound=Callable[..., Any])


class RunBlock:
    """Keeps no state of its own, so any number of threads and tasks can be inside one at a time."""

    def __init__(self, name: str, labels: dict[str, object]) -> None:
        self._name = name
        self._labels = labels

    def __enter__(self) -> None:
        if link := self._open():
            try:
                link.settle()
            except BaseException:
                self._close()
                raise

    def __exit__(self, *_: object) -> None:
        if link := self._close():
            link.settle()

    async def __aenter__(self) -> None:
        if link := self._open():
            try:
                await link.settle_async()
            except BaseException:
                self._close()
                raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        link = self._close()
        if link and (kind is None or issubclass(kind, Exception)):
            await link.settle_async()

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "playhead.run cannot decorate a generator: put a `with` block around the code that reads it"
            )

        def call(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        async def call_async(*arguments: Any, **options: Any) -> Any:
            async with self:
                return await function(*arguments, **options)

        return cast(F, functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call))

    def _open(self) -> _link.Link | None:
        if link := _link.current():
            run = _context.Run(_context.new_id(), quote(str(self._name), safe="", errors="replace"))
            labels = {key: str(value) for key, value in self._labels.items()}
            link.send({"event": "run", "run": run_field(run), "time": _runtime.now(), "labels": labels})
            _context.held.set(_RunScope(self, link, run, _context.current()))
        return link

    def _close(self) -> _link.Link | None:
        scope: _context.Scope | None = _context.held.get()
        while scope is not None:
            if isinstance(scope, _RunScope) and scope.block is self and scope.is_open:
                scope.is_open = False
                _context.held.set(scope.outer or _context.ROOT)
                if scope.process == scope.link.process:
                    scope.link.send({"event": "run-end", "run": run_field(scope.run), "time": _runtime.now()})
                return scope.link
            scope = scope.outer
        return None


class _RunScope(_context.Scope):
    __slots__ = ("block", "link", "process")

    def __init__(self, block: RunBlock, link: _link.Link, run: _context.Run, outer: _context.Scope) -> None:
        super().__init__(run, None, outer)
        self.block = block
        self.link = link
        self.process = link.process


def run(name: str, /, **labels: object) -> RunBlock:
    """Makes what happens inside a run of its own. For `with` and `async with`, or as a decorator."""
    _link.prepare()
    return RunBlock(name, labels)


def pin(**pins: object) -> None:
    """Notes what the current run depends on, such as a prompt's version."""
    link = _link.current()
    if link is None:
        return
    encoded = {}
    for name, value in pins.items():
        try:
            encoded[name] = encode(value)
        except Exception as error:
            warn_once(f"pin {name}", f"the pin {name} could not be recorded: {error}")
    link.send({"event": "pin", "run": run_field(_context.current().run), "pins": encoded})
    link.settle()


def snapshot(name: str, value: object) -> None:
    """Records a state. A replay that reaches another state here has diverged, and goes on."""
    link = _link.current()
    if link is None:
        return
    try:
        arguments, lost = {"value": encode(value)}, None
    except Exception as error:
        arguments, lost = {}, f"its value could not be recorded: {error}"
    step = Step(link, "state", name, arguments, mutates=False, lost=lost)
    if step.begin(may_miss=True) is None:
        step.returned(None)
        link.settle()
