"""Aligns two runs and finds where they really differ.

The right run is matched against the left as if it were a replay of it, so clocks, fresh ids, places and rules
count no more here than there. What origins made up, such as tool-call ids, is translated before it is sent back.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from itertools import islice

from playhead_proxy.insight.pins import ChangedPin, changed_pins
from playhead_proxy.match.cursor import Cursor, Hit
from playhead_proxy.match.difference import Difference, Excerpt
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.outcomes import ONLY_AN_ID, OutcomeComparer
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Kind, Recording, Request, Step

_MOST_CHANGES = 20
_STEM = 7
_TOKEN = re.compile(rb"[\w-]{6,}+")


class Agreement(StrEnum):
    SAME = "same"
    CHANGED = "changed"
    ONLY_LEFT = "only-left"
    ONLY_RIGHT = "only-right"


@dataclass(frozen=True, slots=True)
class StepChange:
    side: str
    path: str
    left: Excerpt
    right: Excerpt
    is_minor: bool = False
    """Only an id in a reply differs."""


@dataclass(frozen=True, slots=True)
class Pair:
    left: int | None
    right: int | None
    """These are step numbers, from 1."""
    name: str
    status: Agreement
    changes: tuple[StepChange, ...] = ()


@dataclass(frozen=True, slots=True)
class Diff:
    pins: tuple[ChangedPin, ...]
    pairs: tuple[Pair, ...]
    first: int | None
    """This is the position in `pairs` of the first real difference, or None if the runs agree."""


def diff(a: Recording, b: Recording, rules: Rules) -> Diff:
    left_side, right_side = RunContext.of(a), RunContext.of(b)
    cursor = Cursor(a.steps, left_side, right_side, replace(rules, mutates=()), in_any_order=True)
    outputs = OutcomeComparer(cursor.shaper, left_side, right_side)

    @cache
    def reserved(kind: Kind) -> set[int]:
        """A step that changed must not be paired with one whose exact counterpart is still to come."""
        return {match.candidate.position for step in b.steps if step.kind is kind and (match := cursor.find(step))}

    translator = _Translator(outputs.counterparts)
    parents = {step.parent for step in b.steps} if b.run.source else set()
    pairs: list[Pair] = []
    for position, original in enumerate(b.steps):
        if rules.ignores(original):
            continue
        step = translator.step(original)
        in_input: tuple[Difference, ...] = ()
        if (match := cursor.find(step)) and isinstance(hit := cursor.play(match), Hit):
            left = hit.position
        elif paired := cursor.take_nearest(step, unless=reserved(step.kind)):
            left, in_input = paired
        else:
            pairs.append(Pair(None, position + 1, original.name, Agreement.ONLY_RIGHT))
            continue
        if b.run.source and original.id not in parents:  # A replay's served boundary has nothing inside it.
            for inner in cursor.index.descendants(left):
                cursor.consume(inner)
        changes = (*_changes("input", in_input), *_changes("output", outputs.differences(a.steps[left], original)))
        agreement = Agreement.CHANGED if changes else Agreement.SAME
        pairs.append(Pair(left + 1, position + 1, original.name, agreement, changes))
    unplayed = [Pair(each.position + 1, None, each.name, Agreement.ONLY_LEFT) for each in cursor.unplayed()]
    pairs = _interleaved(pairs, unplayed)
    differing = [at for at, pair in enumerate(pairs) if pair.status is not Agreement.SAME]
    real = [at for at in differing if not pairs[at].changes or not all(each.is_minor for each in pairs[at].changes)]
    return Diff(tuple(changed_pins(a.run.pins, b.run.pins)), tuple(pairs), next(iter(real or differing), None))


def _interleaved(pairs: list[Pair], unplayed: list[Pair]) -> list[Pair]:
    """Each unplayed step goes after the last pair that has an earlier step on its left."""
    backward, waiting = [], unplayed.copy()
    for pair in reversed(pairs):
        while waiting and pair.left and pair.left < (waiting[-1].left or 0):
            backward.append(waiting.pop())
        backward.append(pair)
    return waiting + backward[::-1]


def _changes(side: str, found: Iterable[Difference]) -> list[StepChange]:
    some = islice(found, _MOST_CHANGES)
    return [StepChange(side, each.path, each.recorded, each.actual, each.why == ONLY_AN_ID) for each in some]


class _Translator:
    """Puts back what origins made up for the left run, at a cost that does not grow with how much they have."""

    def __init__(self, counterparts: dict[str, str]) -> None:
        """`counterparts` goes on growing."""
        self._counterparts = counterparts
        self._sorted = 0
        self._times: dict[bytes, list[str]] = defaultdict(list)
        """Times are indexed by their first characters, because unlike ids they cannot be looked up as words."""

    def step(self, step: Step) -> Step:
        if not self._counterparts or not isinstance(step.input, Request):
            return step
        news = list(islice(reversed(self._counterparts), len(self._counterparts) - self._sorted))
        self._sorted += len(news)
        for new in reversed(news):
            if not _TOKEN.fullmatch(spelled := new.encode(errors="replace")):
                self._times[spelled[:_STEM]].append(new)
        target = self._translated(step.input.target.encode("latin-1", "replace")).decode("latin-1")
        return replace(step, input=replace(step.input, target=target, body=self._translated(step.input.body)))

    def _translated(self, data: bytes) -> bytes:
        times = [new for stem, alike in self._times.items() if stem in data for new in alike]
        data = self._replaced(data, times)
        words = set(_TOKEN.findall(data))
        return self._replaced(data, self._counterparts.keys() & set(map(bytes.decode, words)))

    def _replaced(self, data: bytes, values: Iterable[str]) -> bytes:
        for new in values:
            data = data.replace(new.encode(errors="replace"), self._counterparts[new].encode(errors="replace"))
        return data
