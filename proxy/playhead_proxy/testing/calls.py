"""What a test does with the steps of its run: assert on one, or call today's function with its recorded arguments."""

import asyncio
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from playhead import boundary
from playhead._embedding import decode, definition_of, find_boundaries, running_asyncio
from playhead_proxy.engine.replay.cuts import selector
from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.views import error_view, input_view, meaning_view, output_view
from playhead_proxy.model import Call as Arguments
from playhead_proxy.model import Kind, Recording, Step, Value
from playhead_proxy.session.options import selector_of
from playhead_proxy.text import clip
from playhead_proxy.wire import tagged


@dataclass(frozen=True, slots=True)
class Call:
    """`input`, `output`, `error` and `llm` are plain values, as in a report. Secrets in them are redacted."""

    name: str
    kind: str
    outcome: str
    input: Any
    output: Any
    error: Any
    llm: Any = field(repr=False)
    _step: Step = field(repr=False, compare=False)

    @classmethod
    def of(cls, step: Step, outcome: str) -> "Call":
        output = output_view(step.outcome.result if step.outcome else None)
        llm = meaning_view(step).get("llm")
        return cls(step.name, step.kind.value, outcome, input_view(step.input), output, error_view(step), llm, step)

    @property
    def arguments(self) -> dict[str, Any]:
        """A boundary's input, with the types that it had."""
        return arguments_of(self._step)

    @property
    def value(self) -> Any:
        """A boundary's output, with the types that it had. A generator's is the list of its items."""
        result = self._step.outcome.result if self._step.outcome else None
        if not isinstance(result, Value):
            return self.output
        returned: Any = result.returned if result.items is None else [item.value for item in result.items]
        return decode(returned)


def arguments_of(step: Step) -> dict[str, Any]:
    if not isinstance(step.input, Arguments):
        raise TypeError(f"{step.name} is a request, and has no arguments. See its .input")
    given: Any = tagged.parameters(step.input.arguments)
    return {name: decode(value) for name, value in given.items()}


def selected(steps: Sequence[tuple[Step, str]], name: str) -> list[Call]:
    return [Call.of(*steps[position]) for position in selector(name).positions([step for step, _ in steps])]


def boundaries_in(recording: Recording) -> list[int]:
    steps = enumerate(recording.steps)
    return [position for position, step in steps if isinstance(step.input, Arguments) and step.kind is not Kind.STATE]


def position_of(recording: Recording, text: str) -> int:
    """Finds the one call of a boundary that the selector names."""
    calls = boundaries_in(recording)
    found = [position for position in selector(text).positions(recording.steps) if position in calls]
    if len(found) != 1:
        names = clip(", ".join(selector_of(recording, position) for position in (found or calls)[:20]), 600) or "none"
        problem = "more than one call. Choose among" if found else "no call of a boundary. The run has"
        raise PlayheadError(f"the step {text!r} selects {problem}: {names}")
    return found[0]


def name_of(function: Callable[..., Any] | str) -> str:
    if isinstance(function, str):
        return function.rpartition(":")[2]
    definition = definition_of(function)
    return definition.name if definition and "{" not in definition.name else function.__name__


def call_again(function: Callable[..., Any] | str | None, step: Step, changes: Mapping[str, Any]) -> Any:
    """A generator's items come as a list. Async code is run to its end, unless there is a loop to await it in."""
    target = function if callable(function) else _find(function or step.name)
    if definition_of(target) is None:
        kind: Any = step.kind.value
        target = boundary(target, kind=kind, name=step.name.replace("{", "{{").replace("}", "}}"))
    arguments, options = _spread(target, step.name, arguments_of(step) | dict(changes))
    result = target(*arguments, **options)
    if inspect.isasyncgen(result):
        result = _collected(result)
    if inspect.iscoroutine(result) and running_asyncio() is None:
        return asyncio.run(result)
    return list(result) if inspect.isgenerator(result) else result


async def _collected(items: Any) -> list[Any]:
    return [item async for item in items]


def _find(name: str) -> Any:
    module, _, path = name.rpartition(":")
    if not module:
        if found := find_boundaries(name):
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
