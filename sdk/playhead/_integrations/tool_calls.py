"""One call of a framework's tool as a step, for adapters that meet a tool only when the framework calls it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from importlib import import_module
from typing import Any

from playhead._boundary import wrappers
from playhead._boundary.decorator import definition_of
from playhead._boundary.definition import holders_of, offered
from playhead._boundary.step import Step, encode_inputs
from playhead._client.link import Link, current_link, replaying
from playhead._errors import ReplayMiss, warn_once
from playhead._state import Holder, watch
from playhead._values import Unencodable, encode


async def call(
    name: str,
    function: object,
    holders: dict[str, Holder],
    arguments: Callable[[], Mapping[str, object]],
    body: Callable[[], Awaitable[Any]],
) -> Any:
    """Awaits the body, which calls `function` with the `arguments`, as a `tool` step. A replay serves the step."""
    if definition := definition_of(function):
        # It is a boundary already, and has had to ignore the framework's wrapper around its context.
        token = offered.set((definition, holders))
        try:
            return await body()
        finally:
            offered.reset(token)
    given = arguments()

    def new_step(link: Link, *_: object) -> Step:
        encoded, lost = encode_inputs(given, encodable)
        return Step(link, "tool", name, encoded, lost=lost, watch=watch(given, holders | holders_of(function)))

    return await wrappers.around_coroutine(body, new_step)()


def unrecognised(package: str, error: Exception) -> None:
    """Reports a release whose internals have moved. A recording goes on; a replay must not run the tools for real."""
    if current_link() is None:
        return
    message = f"Playhead cannot find the tools of this release of {package} ({error!r}). Put @playhead.boundary on each"
    if replaying():
        raise ReplayMiss(f"{message}, in place of instrument()")
    warn_once(package, message)


def is_from(function: object, *packages: str) -> bool:
    """Tells whether it is those packages' own code, and not a wrapper that has copied its `__module__`."""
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
