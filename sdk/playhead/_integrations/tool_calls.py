"""One call of a framework's tool as a step, for adapters that meet a tool only when the framework calls it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from importlib import import_module
from typing import Any

from playhead._boundary import wrappers
from playhead._boundary.definition import Definition, instance_of, offered
from playhead._boundary.step import Step
from playhead._client import link as _link
from playhead._errors import ReplayMiss, warn_once
from playhead._state import Holder, watch
from playhead._values import Unencodable, encode


class _Call(Definition):
    def __init__(
        self, name: str, arguments: Mapping[str, object], holders: dict[str, Holder], body: Callable[[], Awaitable[Any]]
    ) -> None:
        self.name, self.function, self._arguments, self._holders = name, body, arguments, holders

    def step(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Step | None:
        if (link := _link.current()) is None:
            return None
        encoded, lost = {}, None
        for name, value in self._arguments.items():
            try:
                encoded[name] = encode(encodable(value))
            except Exception as error:
                lost = lost or f"its argument {name} could not be recorded: {error}"
        return Step(
            link, "tool", self.name, encoded, mutates=False, lost=lost, watch=watch(self._arguments, self._holders)
        )


async def call(
    name: str,
    arguments: Mapping[str, object],
    function: object,
    holders: dict[str, Holder],
    body: Callable[[], Awaitable[Any]],
) -> Any:
    """Awaits the body, which calls `function`, as a `tool` step. A replay serves the step instead."""
    return await wrappers.around_coroutine(_Call(name, arguments, holders | instance_of(function), body))()


async def call_boundary(definition: Definition, holders: dict[str, Holder], body: Callable[[], Awaitable[Any]]) -> Any:
    """For a tool that is a boundary already, and has to ignore the framework's wrapper around its context."""
    token = offered.set((definition, holders))
    try:
        return await body()
    finally:
        offered.reset(token)


def unrecognised(package: str, error: Exception) -> None:
    """For a release whose internals have moved. A recording goes on; a replay must not run the tools for real."""
    if _link.current() is None:
        return
    message = f"Playhead cannot find the tools of this release of {package} ({error!r}). Put @playhead.boundary on each"
    if _link.replaying():
        raise ReplayMiss(f"{message}, in place of instrument()")
    warn_once(package, message)


def is_from(function: object, *packages: str) -> bool:
    """Whether it is those packages' own code, and not a wrapper that has copied its `__module__`."""
    claimed = getattr(function, "__module__", None) or ""
    defined_in = getattr(function, "__globals__", {}).get("__name__") or type(function).__module__
    return claimed.startswith(packages) and defined_in.startswith(packages)


def encodable(value: object) -> object:
    """Pydantic makes arguments out of the model's JSON, and an input is only compared, so that JSON will do for one."""
    try:
        encode(value)
    except Unencodable:
        if isinstance(value, Iterator):  # Reading it would leave nothing for the tool.
            raise
        return import_module("pydantic_core").to_jsonable_python(value)
    return value
