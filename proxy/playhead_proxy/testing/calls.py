"""One step of a replay or a recording, as a test asserts on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from playhead._embedding import decode
from playhead_proxy.engine.replay.cuts import selector
from playhead_proxy.insight.views import error_view, input_view, meaning_view, output_view
from playhead_proxy.model import Call as Arguments
from playhead_proxy.model import Step, Value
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
