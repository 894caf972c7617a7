"""`run`, `pin` and `snapshot`: what an agent says about a run besides its calls."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast
from urllib.parse import quote

from playhead import _context, _runtime
from playhead._boundary.step import Step, encode_inputs
from playhead._client.link import Link, connect_early, current_link, run_field
from playhead._errors import warn_once
from playhead._state import run_ended, run_started
from playhead._values import encode

F = TypeVar("F", bound=Callable[..., Any])


class RunBlock:
    """What `playhead.run` returns. It keeps no state, so many threads and tasks can be inside one at a time."""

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

    def _open(self) -> Link | None:
        if link := current_link():
            labels = {key: str(value) for key, value in self._labels.items()}
            _context.held.set(RunScope(link, str(self._name), labels, opener=self))
        return link

    def _close(self) -> Link | None:
        for scope in _context.held.get().outwards():
            if isinstance(scope, RunScope) and scope.opener is self and scope.is_open:
                _context.held.set(scope.outer or _context.ROOT)
                scope.close()
                return scope.link
        return None


class RunScope(_context.Scope):
    """A run that is open from now until `close`. `parent` is the step that its calls are made in."""

    __slots__ = ("_process", "link", "opener")
    run: _context.Run

    def __init__(
        self, link: Link, name: str, labels: dict[str, str], *, parent: str | None = None, opener: object = None
    ) -> None:
        super().__init__(
            _context.Run(_context.new_id(), quote(name, safe="", errors="replace")), parent, _context.current()
        )
        self.link, self.opener, self._process = link, opener, link.process
        link.send({"event": "run", "run": run_field(self.run), "time": _runtime.now(), "labels": labels})
        run_started(self.run.id)

    def close(self) -> None:
        self.is_open = False
        run_ended(self.run.id)
        if self._process == self.link.process:  # A forked child may leave a block that is its parent's to end.
            self.link.send({"event": "run-end", "run": run_field(self.run), "time": _runtime.now()})


def run(name: str, /, **labels: object) -> RunBlock:
    """Makes what happens inside a run of its own. For `with` and `async with`, or as a decorator."""
    connect_early()
    return RunBlock(name, labels)


def pin(**pins: object) -> None:
    """Notes what the current run depends on, such as a prompt's version."""
    link = current_link()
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
    link = current_link()
    if link is None:
        return
    arguments, lost = encode_inputs({"value": value})
    step = Step(link, "state", name, arguments, lost=lost)
    if step.begin(may_miss=True) is None:
        step.returned(None)
        link.settle()
