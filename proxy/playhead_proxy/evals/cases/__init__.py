"""The kinds of case. Each is a `Subject`, which makes one trial and returns what it observed, ungraded.

`step` sends one recorded model call again. `command` runs the whole agent in a `trial_process`, and sends its
`agent_files` along to a cluster. A new kind of case implements `Subject`, and `runner` chooses it.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from typing import Protocol

from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.results import Result, Spent
from playhead_proxy.evals.variant import Variant
from playhead_proxy.model import Json, Recording, Step
from playhead_proxy.wire.decoding import answer_of

_LONGEST_MOVE = 200


@dataclass(frozen=True, slots=True)
class Observation:
    recording: Recording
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

    def prepare(self, variant: Variant) -> Iterator[str]:
        """Raises `PlayheadError` if no trial could work. Yields warnings."""

    def observe(self, variant: Variant, budget: Budget) -> Observation:
        """Raises `Stopped`."""


def move(step: Step) -> str:
    """Names what was decided or called at a step. A model's wording does not count, or no two would be alike."""
    text = step.name
    if call := answer_of(step):
        spelt = partial(json.dumps, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        calls = ", ".join(f"{each.name}({spelt(each.arguments)})" for each in call.answer.tool_calls)
        text = f"model → {calls or 'text'}"
    if len(text) <= _LONGEST_MOVE:
        return text
    # With the digest, two texts that differ past the cut still differ.
    return f"{text[:_LONGEST_MOVE]}… #{blake2b(text.encode(errors='surrogatepass'), digest_size=4).hexdigest()}"
