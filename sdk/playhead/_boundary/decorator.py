"""`@boundary`, and the register of the boundaries that a process has declared."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar, overload
from weakref import WeakKeyDictionary

from playhead._boundary import wrappers
from playhead._boundary.definition import Definition
from playhead._client.link import connect_early

# Bound to the whole callable, which keeps overloads and generics as well as parameters.
F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, ..., Any]")

_MARK = "__playhead_boundary__"
_WRAPPERS = (
    (inspect.isasyncgenfunction, wrappers.around_async_generator),
    (inspect.iscoroutinefunction, wrappers.around_coroutine),
    (inspect.isgeneratorfunction, wrappers.around_generator),
)
_declared: WeakKeyDictionary[Callable[..., Any], None] = WeakKeyDictionary()


@overload
def boundary(
    function: F,
    /,
    *,
    kind: str = "tool",
    name: str | None = None,
    ignore: Collection[str] = (),
    mutates: bool = False,
) -> F: ...


@overload
def boundary(
    *, kind: str = "tool", name: str | None = None, ignore: Collection[str] = (), mutates: bool = False
) -> Callable[[F], F]: ...


def boundary(
    function: Any = None,
    /,
    *,
    kind: str = "tool",
    name: str | None = None,
    ignore: Collection[str] = (),
    mutates: bool = False,
) -> Any:
    """Makes each call of a function a step: recorded with its arguments and outcome, and served in a replay.

    `name` defaults to the function's, and may refer to its arguments: `"{self.collection}.search"`. `ignore` names
    what is not stored, matched or changed by a replay: parameters, attributes as `"self.name"`, and the variables
    around the function as `"$variables.name"`. A step that `mutates` may not change places with another.
    """

    def decorate(target: Any) -> Any:
        is_descriptor = isinstance(target, classmethod | staticmethod)
        body = target.__func__ if is_descriptor else target
        if not callable(body) or isinstance(body, type):
            hint = " Options go by keyword, as in boundary(name=...)." if isinstance(body, str) else ""
            what = "a class" if isinstance(body, type) else f"an object of type {type(body).__name__}"
            raise TypeError(f"a boundary is a function or a method, not {what}.{hint}")
        is_static = isinstance(target, staticmethod)
        definition = Definition(body, kind=kind, name=name, ignore=ignore, mutates=mutates, is_static=is_static)
        wrapper = wrapper_of(definition, definition.step)
        return type(target)(wrapper) if is_descriptor else wrapper

    return decorate if function is None else decorate(function)


def find_boundaries(name: str) -> list[Callable[..., Any]]:
    """The boundaries of this name, oldest first. Failing those, the ones whose name can be filled in to give it."""
    declared = [(wrapper, vars(wrapper)[_MARK]) for wrapper in list(_declared)]
    fitting = [(wrapper, one.name) for wrapper, one in declared if one.answers_to(name) and not one.is_superseded]
    return [wrapper for wrapper, own in fitting if own == name] or [wrapper for wrapper, _ in fitting]


def definition_of(target: object) -> Definition | None:
    """Also through methods, and decorators that use `functools.wraps`."""
    definition = getattr(getattr(target, "__func__", target), _MARK, None)
    return definition if isinstance(definition, Definition) else None


def wrapper_of(definition: Definition, new_step: wrappers.NewStep) -> Callable[..., Any]:
    """Registers a boundary, and returns what stands in its function's place."""
    function = definition.function
    if (inner := definition_of(function)) and inner.is_implied:
        inner.is_superseded = True
    forms = (function, type(function).__call__)
    around = next((around for fits, around in _WRAPPERS if any(map(fits, forms))), wrappers.around_function)
    wrapper = functools.wraps(function)(around(function, new_step))
    # What `functools.cache` offers belongs to its type, where `wraps` does not look.
    vars(wrapper).update(
        {name: getattr(function, name) for name in ("cache_info", "cache_clear") if hasattr(function, name)}
    )
    vars(wrapper)[_MARK] = definition
    _declared[wrapper] = None
    connect_early()
    return wrapper
