"""`MODULE:FUNCTION[=KIND]` for a block: in modules that are loaded already, or get loaded in it. It imports none."""

from __future__ import annotations

import gc
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import PathFinder
from typing import Any

from playhead._boundary.decorator import boundary, definition_of
from playhead._hook import journal, patching
from playhead._hook.boundaries import loading, specs

_watched: set[str] = set()
_listeners: list[Callable[[Any], None]] = []


@contextmanager
def as_boundaries(texts: Sequence[str], script: str) -> Iterator[None]:
    """Raises TypeError if a body could not be kept from running."""
    wanted = [(spec.partition(":")[0], spec) for spec in texts]
    wanted += [(script, spec) for module, spec in wanted if module == "__main__" and script]
    with ExitStack() as stack:

        def loaded(module: Any) -> None:
            for name, spec in wanted:
                if sys.modules.get(name) is module:
                    _apply(spec, module, stack)

        for name in {name for name, _ in wanted}:
            if name not in _watched:
                _watched.add(name)
                patching.after(name, _announce)
            if module := sys.modules.get(name):
                loaded(module)
        _listeners.append(loaded)
        stack.callback(_listeners.remove, loaded)
        if wanted:
            stack.callback(specs.ALL.__setitem__, slice(None), specs.ALL[:])
            specs.ALL.extend(_WhileImporting(name, spec, stack) for name, spec in wanted)
            sys.meta_path.insert(sys.meta_path.index(PathFinder), finder := loading._Finder())
            stack.callback(sys.meta_path.remove, finder)
        yield


class _WhileImporting(specs.Spec):
    """A module may call its function before its import is over. Unlike the launcher's spec, this one can be undone."""

    def __init__(self, module: str, text: str, stack: ExitStack) -> None:
        super().__init__(text)
        self.module, self._stack = module, stack

    def decorate(self, function: Any) -> Any:
        self._stack.callback(patching.redirect(function, _around(self._text)))
        return function

    def patch(self, namespace: dict[str, Any], is_final: bool = False) -> None:
        if inspect.isroutine(self._look_up(namespace)[1]):
            _apply(self._text, sys.modules[namespace["__name__"]], self._stack)


def _around(spec: str) -> Callable[[Any], Any]:
    name, _, kind = spec.partition(":")[2].partition("=")
    chosen: Any = kind or "tool"
    return lambda body: boundary(body, kind=chosen, name=name)


def _announce(module: Any) -> None:
    for listener in _listeners:
        listener(module)


def _apply(spec: str, module: Any, stack: ExitStack) -> None:
    name, around = spec.partition(":")[2].partition("=")[0], _around(spec)
    owner, target = None, module
    for part in name.split("."):
        owner, target = target, inspect.getattr_static(target, part, None)
    if target is None:
        journal.write("no-boundary", spec, f"{module.__name__} has no {name}")
        return
    if definition_of(target) is None:
        if function := _definition(target, module, name):
            if definition_of(function) is None:
                stack.callback(patching.redirect(function, around))
        elif hasattr(target, "__name__"):
            setattr(owner, part, around(target))
            stack.callback(setattr, owner, part, target)
        else:
            reason = f"it is an object of type {type(target).__name__}: name the method that does the work"
            journal.write("no-boundary", spec, reason)
            raise TypeError(f"the boundary {spec} cannot be applied: {reason}")
    journal.write("boundary", spec)


def _definition(target: Any, module: Any, name: str) -> Any:
    """The function under its decorators, even if one of them has made a tool object of it."""
    inner = inspect.unwrap(getattr(target, "__func__", target))
    if inspect.isfunction(inner) and inner.__name__ == name.rpartition(".")[2]:
        return inner
    own = (each for each in gc.get_referrers(vars(module)) if inspect.isfunction(each) and each.__qualname__ == name)
    return next(own, inner if inspect.isfunction(inner) else None)
