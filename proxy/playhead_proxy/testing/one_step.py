"""A test of one step: today's function, called with the recorded arguments, and only its inner calls expected."""

import asyncio
import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from playhead import _runtime
from playhead._boundary import decorator
from playhead_proxy.engine.replay.cuts import Cut, selector
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Call, Kind, LazySteps, Recording, Step
from playhead_proxy.related import prelude
from playhead_proxy.testing.calls import arguments_of
from playhead_proxy.text import clip


def boundaries_in(recording: Recording) -> list[int]:
    steps = enumerate(recording.steps)
    return [position for position, step in steps if isinstance(step.input, Call) and step.kind is not Kind.STATE]


def position_of(recording: Recording, text: str) -> int:
    """Of the one call of a boundary that the selector names."""
    calls = boundaries_in(recording)
    found = [position for position in selector(text).positions(recording.steps) if position in calls]
    if len(found) != 1:
        names = clip(", ".join(numbered(recording, position) for position in (found or calls)[:20]), 600) or "none"
        problem = "more than one call. Choose among" if found else "no call of a boundary. The run has"
        raise PlayheadError(f"the step {text!r} selects {problem}: {names}")
    return found[0]


def numbered(recording: Recording, position: int) -> str:
    """The selector for this step alone."""
    name = recording.steps[position].name
    namesakes = map(selector(f"{name}#1").selects, recording.steps[: position + 1])
    return f"{name}#{sum(namesakes)}"


def narrowed(recording: Recording, options: ResolvedOptions, position: int) -> tuple[Recording, ResolvedOptions]:
    """The step runs live and has no parent. Steps keep their numbers, for messages."""
    steps = recording.steps
    inside, carried, only = {steps[position].id}, prelude.ids_in(recording), {position}
    for other, step in enumerate(steps):
        if step.parent in inside:
            inside.add(step.id)
        if step.id in inside or step.id in carried:
            only.add(other)
    freed = LazySteps(lambda at: replace(steps[at], parent=None) if at == position else steps[at], range(len(steps)))
    cuts = replace(options.cuts, cuts=(Cut("--live", selector(numbered(recording, position))), *options.cuts.cuts))
    return replace(recording, steps=freed), replace(options, only=frozenset(only), cuts=cuts)


def name_of(function: Callable[..., Any] | str) -> str:
    if isinstance(function, str):
        return function.rpartition(":")[2]
    definition = decorator.definition_of(function)
    return definition.name if definition and "{" not in definition.name else function.__name__


def call(function: Callable[..., Any] | str | None, step: Step, changes: Mapping[str, Any]) -> Any:
    """A generator's items come as a list. Async code is run to its end, unless there is a loop to await it in."""
    target = function if callable(function) else _find(function or step.name)
    if decorator.definition_of(target) is None:
        kind: Any = step.kind.value
        target = decorator.boundary(target, kind=kind, name=step.name.replace("{", "{{").replace("}", "}}"))
    arguments, options = _spread(target, step.name, arguments_of(step) | dict(changes))
    result = target(*arguments, **options)
    if inspect.isasyncgen(result):
        result = _collected(result)
    if inspect.iscoroutine(result) and _runtime.running_asyncio() is None:
        return asyncio.run(result)
    return list(result) if inspect.isgenerator(result) else result


async def _collected(items: Any) -> list[Any]:
    return [item async for item in items]


def _find(name: str) -> Any:
    module, _, path = name.rpartition(":")
    if not module:
        if found := decorator.find(name):
            return found[-1]
        raise PlayheadError(f"no boundary called {name} is imported. Pass the function, or 'MODULE:FUNCTION'")
    target: Any = importlib.import_module(module)
    for part in path.split("."):
        if isinstance(target, type) and inspect.isfunction(inspect.getattr_static(target, part, None)):
            try:
                target = target()
            except TypeError as error:
                raise PlayheadError(f"{name} needs an instance ({error}). Make one, and pass its method") from None
        target = getattr(target, part)
    return target


def _spread(target: Any, name: str, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """A step has its arguments by parameter name, `*args` and `**kwargs` too."""
    signature = inspect.signature(target)
    bound = signature.bind_partial()
    bound.arguments.update({each: values.pop(each) for each in signature.parameters if each in values})
    if values:
        raise PlayheadError(f"{name} has no parameter {', '.join(values)} now. Call it yourself, with `step=` set")
    bound.apply_defaults()
    if missing := [each for each in signature.parameters if each not in bound.arguments]:
        remedy = (
            "Pass the method of an instance" if missing[0] == "self" else f"Pass it, as in call(..., {missing[0]}=...)"
        )
        raise PlayheadError(f"the step has no argument {missing[0]} for {name}. {remedy}")
    return list(bound.args), bound.kwargs
