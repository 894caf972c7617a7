"""Guesses which earlier body a new one continues, when many conversations share a run.

Each earlier body is known by a few short marks. Some are spread over it, to estimate how much of it recurs. The others
come from its newest text, which tells it from conversations with the same system prompt and tools.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from operator import itemgetter
from typing import NamedTuple

from playhead_proxy.store.bodies.delta import Copy
from playhead_proxy.store.bodies.pieces import Groups, Piece

_MARK = 48
_SPREAD_MARKS = 4
_NEW_MARKS = 3
_DRIFT = 256
_FAR_SEARCH_BYTES = 32 << 20


class Mark(NamedTuple):
    offset: int
    text: bytes


@dataclass(frozen=True, slots=True, eq=False)
class Base:
    """A body that is in the store, without its bytes. Its first mark is the newest."""

    length: int
    pieces: Sequence[Piece]
    groups: Groups
    marks: Sequence[Mark]

    @classmethod
    def of(cls, body: bytes, pieces: Sequence[Piece], groups: Groups) -> "Base":
        lengths = [end - start for _, start, end in pieces]
        newest = sorted(zip(map(itemgetter(0), pieces), lengths, accumulate(lengths), strict=True), reverse=True)
        middles = (end - (length + _MARK + 1) // 2 for _, length, end in newest if length >= 2 * _MARK)
        new = list(islice(middles, _NEW_MARKS))
        spread = [(len(body) - _MARK) * (2 * n + 1) // (2 * _SPREAD_MARKS) for n in range(_SPREAD_MARKS)]
        return cls(len(body), pieces, groups, [Mark(at, body[at : at + _MARK]) for at in new + spread])

    def is_superseded(self, copies: Sequence[Copy]) -> bool:
        """Tells whether a body with these copies from it will serve later bodies as well as it would."""
        return sum(copy.length for copy in copies) > 0.9 * self.length and any(
            0 <= self.marks[0].offset - copy.source < copy.length for copy in copies
        )


def choose(bases: Sequence[Base], body: bytes) -> Base | None:
    """Returns the most promising of `bases`, which are in order of age, newest first."""
    # The usual case, seen with one comparison for each: the body only adds a little to one of them.
    continued = (base for base in bases if body.startswith(base.marks[0].text, base.marks[0].offset))
    best = max(continued, key=lambda base: base.length, default=None)
    if best and best.length <= len(body) and _shared_in_place(best, body) >= 0.8 * len(body):
        return best
    best, most = None, 0.0
    for base in bases:
        if min(base.length, len(body)) > most and (shared := _shared_in_place(base, body)) > most:
            best, most = base, shared
    if best is None or most < 0.75 * len(body):
        # A history that is trimmed at the front moves, so marks have to be sought everywhere.
        for base in bases[: _FAR_SEARCH_BYTES // (_NEW_MARKS * len(body))]:
            if base.length > most and base.marks[0].text in body:
                shared = min(base.length, len(body)) * sum(mark.text in body for mark in base.marks) / len(base.marks)
                if shared > most:
                    best, most = base, shared
    return best or next(iter(bases), None)


def _shared_in_place(base: Base, body: bytes) -> float:
    """Estimates it from the marks that are about as far from the start of `body`, or from its end, as they were."""
    growth = len(body) - base.length
    found = 0
    for offset, text in base.marks:
        for place in (offset, offset + growth):
            if place >= 0 and body.find(text, max(0, place - _DRIFT), place + _DRIFT) >= 0:
                found += 1
                break
    return min(base.length, len(body)) * found / len(base.marks)
