"""The kinds of case. Each is a `Subject`, which makes one trial and returns what it observed, ungraded.

`step` sends one recorded model call again. `command` runs the whole agent, with the model live and all else served.
A new kind of case implements `Subject`, and `runner` chooses it.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Protocol

from playhead_proxy.evals.client import ModelClient
from playhead_proxy.evals.executors import Executor
from playhead_proxy.evals.results import Result, Spent
from playhead_proxy.evals.variant import Variant
from playhead_proxy.model import Json, Kind, Recording, Step
from playhead_proxy.wire.decoding import answer_of

_LONGEST_MOVE = 200


@dataclass(frozen=True, slots=True)
class Observation:
    recording: Recording
    """This is kept as the trial's run."""
    steps: Sequence[Step]
    """These steps happened in the trial. The recording's others are copies that lead up to it."""
    view: Json
    """The checks are given this."""
    spent: Spent
    settled: tuple[Result, str] | None = None
    """This is the result and its reason, if no check can change it."""


class Subject(Protocol):
    first_step: int
    identity: str
    """This changes when trials made before would no longer be trials of the same thing."""

    def prepare(self, variant: Variant, executor: Executor) -> Iterator[str]:
        """Raises `PlayheadError` if no trial could work. Yields warnings."""

    def observe(self, variant: Variant, executor: Executor, client: ModelClient) -> Observation:
        """Raises `Stopped`."""


def trajectory(steps: Iterable[Step]) -> tuple[str, ...]:
    """Names what was decided and called at each step. A model's wording does not count, or no two would be alike."""
    return tuple(map(_move, steps))


def _move(step: Step) -> str:
    if step.kind is not Kind.LLM or not (call := answer_of(step)):
        return _short(step.name)
    calls = [
        f"{each.name}({json.dumps(each.arguments, sort_keys=True, separators=(',', ':'), ensure_ascii=False)})"
        for each in call.answer.tool_calls
    ]
    return _short(f"model → {', '.join(calls) or 'text'}")


def _short(text: str) -> str:
    """Cuts a long text and adds its digest, so that two which differ past the cut still differ."""
    if len(text) <= _LONGEST_MOVE:
        return text
    return f"{text[:_LONGEST_MOVE]}… #{blake2b(text.encode(errors='surrogatepass'), digest_size=4).hexdigest()}"
