"""Personal data becomes stand-ins, the same one wherever and however a value is written.

A run is gone through twice. The first pass finds the values and numbers them in order of appearance, so a stand-in says
nothing of its original. The second replaces each of them, also where it would not have been recognised by itself.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playhead_proxy.formats.rewriting import edited, rewritten
from playhead_proxy.formats.scrub.editor import Scrubber
from playhead_proxy.formats.scrub.finding import Sort
from playhead_proxy.formats.scrub.register import Register
from playhead_proxy.model import Json, Recording
from playhead_proxy.text import count

_MOST_LISTED = 10
_TECHNICAL_PINS = ("commit", "credentials", "hash_seed", "packages", "random_seed")


@dataclass(frozen=True, slots=True)
class Scrubbed:
    recording: Recording
    counts: Counter[Sort]
    """How many different values of each sort were replaced."""
    supplied: Sequence[tuple[int, str]]
    """The stand-ins for what the agent sent before any reply had told it, each with its first step."""

    def summary(self) -> str:
        return "scrubbed " + ", ".join(count(self.counts[sort], *sort.value) for sort in self.counts)

    def advice(self) -> list[str]:
        if not self.supplied:
            return []
        listed = [f"  step {step}: {stand_in}" for step, stand_in in self.supplied[:_MOST_LISTED]]
        more = [f"  and {len(self.supplied) - _MOST_LISTED:,} more"] * (len(self.supplied) > _MOST_LISTED)
        return [
            f"the agent itself supplied {count(len(self.supplied), 'value')}. In replay, give it the stand-in in "
            "place of each, or declare that field [[volatile]]:",
            *listed,
            *more,
        ]


def scrubbed(recording: Recording, patterns: Sequence[re.Pattern[str]] = ()) -> Scrubbed:
    register = Register(patterns)
    surveyor = Scrubber(register.matches, register.survey)
    firsts: list[tuple[int, int]] = []
    for number, step in enumerate(recording.steps, 1):
        before = len(register)
        edited(replace(step, outcome=None), surveyor)
        firsts += [(number, position) for position in range(before, len(register))]
        edited(step, surveyor)
    _everywhere(recording, surveyor)
    stand_ins = register.assign()
    counts = Counter({sort: 0 for sort in Sort if patterns or sort is not Sort.PATTERN})
    counts.update(register.sorts())
    supplied = [(number, stand_ins[position]) for number, position in firsts]
    return Scrubbed(_everywhere(recording, Scrubber(register.matches, register.replacements)), counts, supplied)


def _everywhere(recording: Recording, scrubber: Scrubber) -> Recording:
    def pin(name: str, value: Json) -> Json:
        return value if name in _TECHNICAL_PINS else scrubber.value(value, name)

    return rewritten(recording, scrubber, pin)
