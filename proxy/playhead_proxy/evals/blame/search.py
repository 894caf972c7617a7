"""Searches for the parts that a decision depends on. It knows parts only by their positions and standings.

A cause is a smallest set of parts whose removal stops the bad decision, or *cures* it. Two passages that each suffice
are one cause of two parts. Two that are needed together are two causes: once one is found it stays in, and the rest is
searched again.

The search finds a group whose removal cures, and `_narrowed` reduces that to a suspect in as few calls as the model's
noise allows. That is no proof, since the samples that point to a suspect are biased in its favour. So `_confirmed`
tests it on fresh ones.
"""

import math
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from itertools import accumulate, islice

from playhead_proxy.evals.blame.context import Standing
from playhead_proxy.evals.budget import Stopped
from playhead_proxy.evals.statistics import fisher

type Removal = frozenset[int]

NOTHING: Removal = frozenset()
_MOST_ERRORS_IN_A_ROW = 5
_MOST_PARTS = 5
"""A cause has at most this many parts. If more than that each bring the decision about, none is to blame."""

# The sequential test in `_cures`.
_CURED_SHARE = 1 / 6
_HIGHEST_RATE = 0.9
_ODDS_TO_ACCEPT = 50
_ODDS_TO_DISMISS = 30
_ODDS_AT_A_GLANCE = 5

# The bisection in `_turning_point`.
_ENOUGH_CERTAINTY = 0.9
# The smaller figure of a Beta prior that expects a rate near 0 or 1, and is soon talked out of it.
_NOISE_PRIOR = 0.3

_TEST_SIZES = (1, 2, 4, 8)
"""A suspect's samples are tested at these sizes, in multiples of the repeats."""
LEVEL = 0.05 / len(_TEST_SIZES)
"""Each of those tests has this level, so that together they confirm an innocent part at most 5% of the time."""
# With this many samples, a suspect is dropped if removing it leaves this share of the bad decisions.
_HOPELESS_FROM = 10
_HOPELESS_SHARE = 0.7

_REPRODUCED = 4
"""The search starts once the bad decision has come back this often."""
_MIN_SAMPLE_LIMIT = 30
_MOST_CAUSES = 4
_MOST_SETBACKS = 3
_MOST_SUBGROUPS = 64


class Sample(StrEnum):
    BAD = auto()
    OPPOSITE = auto()
    NEITHER = auto()
    """The check gave no boolean, as when it reads the argument of a tool that was not called."""


@dataclass(frozen=True, slots=True)
class Failed:
    """The provider gave no answer, which says nothing about the decision."""

    error: str


type Model = Callable[[Sequence[Removal]], Iterable[tuple[Removal, Sample | Failed]]]
"""A model is asked once for each removal, all at once if it can, and answers in any order."""


@dataclass(frozen=True, slots=True)
class SampleCounts:
    bad: int = 0
    opposite: int = 0
    neither: int = 0

    @property
    def total(self) -> int:
        return self.bad + self.opposite + self.neither

    @property
    def flips(self) -> bool:
        """The model mostly decided the other way, and did not just do something that the check is silent on."""
        return self.opposite >= self.neither

    def plus(self, seen: Sample) -> "SampleCounts":
        return replace(self, **{seen: getattr(self, seen) + 1})


@dataclass(frozen=True, slots=True)
class Cause:
    parts: tuple[int, ...]
    """If there are several, any one of them brings the decision about."""
    present: SampleCounts
    absent: SampleCounts
    alone: tuple[SampleCounts, ...]
    """These count the answers with each part and without the others."""
    p: float
    """This is the largest p among the comparisons with `absent`."""


class Doubt(StrEnum):
    NOT_REPRODUCED = "not-reproduced"
    NO_PART_MATTERS = "no-part-matters"
    UNCONFIRMED = "unconfirmed"
    SPREAD = "spread"
    CAP = "cap"
    PROVIDER_ERRORS = "provider-errors"
    HISTORY_AT_PROVIDER = "history-at-provider"


class _GivingUp(Exception):
    """The search cannot go on. Its arguments are the `Doubt` and the detail."""


class Search:
    def __init__(self, standings: Sequence[Standing], model: Model, repeat: int) -> None:
        self.causes: list[Cause] = []
        self.doubt: Doubt | None = None
        """This says why there is no cause or, if there is one, why there may be more."""
        self.detail = ""
        self.errors = self._errors_in_a_row = 0
        self._standings, self._model, self._repeat = standings, model, repeat
        self._tallies: dict[Removal, SampleCounts] = defaultdict(SampleCounts)
        self._max_samples = max(_MIN_SAMPLE_LIMIT, 6 * repeat)
        self._kept: set[int] = set()

    @property
    def unchanged(self) -> SampleCounts:
        return self._tallies[NOTHING]

    def run(self) -> None:
        try:
            self.doubt = self._find_causes()
        except _GivingUp as why:
            self.doubt, self.detail = why.args
        except Stopped as why:
            self.doubt, self.detail = Doubt.CAP, str(why)
        self.causes.sort(key=lambda cause: (not cause.absent.flips, self._standing(cause.parts)))

    def _standing(self, parts: Iterable[int]) -> Standing:
        return min(self._standings[part] for part in parts)

    def _find_causes(self) -> Doubt | None:
        while (seen := self.unchanged).bad < _REPRODUCED:
            if seen.total >= self._max_samples:
                return Doubt.NOT_REPRODUCED
            self._draw([NOTHING] * min(_REPRODUCED - seen.bad, self._max_samples - seen.total))
        setbacks = 0
        while group := self._curing_group():
            if len(self.causes) == _MOST_CAUSES:
                return Doubt.SPREAD
            suspect = self._narrowed(group)
            # That the model does something else entirely when it is not asked is no finding, and not worth a test.
            if suspect and self._standing(suspect) is Standing.MAYBE_REQUEST and not self._tallies[suspect].flips:
                self._kept |= suspect
            elif suspect and (cause := self._confirmed(suspect)):
                self.causes.append(cause)
                self._kept |= suspect
            elif (setbacks := setbacks + 1) == _MOST_SETBACKS:
                return Doubt.UNCONFIRMED
            else:
                # Either of these may have misled by chance, and would again with no more to go on.
                self._draw([NOTHING, frozenset(group)] * _REPRODUCED)
        return None if self.causes else Doubt.NO_PART_MATTERS

    def _draw(self, removals: Sequence[Removal]) -> list[tuple[Removal, Sample]]:
        """Returns one answer for each removal, and asks again where the provider failed."""
        drawn = []
        while removals:
            again = []
            for removal, seen in self._model(removals):
                if isinstance(seen, Failed):
                    again.append(removal)
                    error = seen.error
                    self.errors += 1
                    self._errors_in_a_row += 1
                else:
                    drawn.append((removal, seen))
                    self._tallies[removal] = self._tallies[removal].plus(seen)
                    self._errors_in_a_row = 0
            if self._errors_in_a_row >= _MOST_ERRORS_IN_A_ROW:
                raise _GivingUp(Doubt.PROVIDER_ERRORS, error)
            removals = again
        return drawn

    def _cures(self, parts: Iterable[int], odds_to_dismiss: int = _ODDS_TO_DISMISS) -> bool:
        """Wald's sequential test: is the bad decision as common as with nothing removed, or a small share of that?"""
        high, removal = min((self.unchanged.bad + 0.5) / (self.unchanged.total + 1), _HIGHEST_RATE), frozenset(parts)
        for_other, for_bad = math.log((1 - high * _CURED_SHARE) / (1 - high)), math.log(_CURED_SHARE)
        while removal:
            tally = self._tallies[removal]
            odds = tally.bad * for_bad + (tally.total - tally.bad) * for_other
            if not -math.log(odds_to_dismiss) < odds < math.log(_ODDS_TO_ACCEPT) or tally.total >= self._max_samples:
                return odds > 0
            self._draw([removal])
        return False

    def _curing_group(self) -> list[int]:
        left = [at for at in range(len(self._standings)) if at not in self._kept]
        if self._cures(context := [at for at in left if self._standings[at] < Standing.MAYBE_REQUEST]):
            return context
        told = [cause for cause in self.causes if self._standing(cause.parts) < Standing.MAYBE_REQUEST]
        if any(cause.absent.flips for cause in told):
            return []
        if self._cures(wider := [at for at in left if self._standings[at] is Standing.MAYBE_REQUEST] + context):
            return wider
        # Of two parts that might each be the request, one is not.
        if told or (self.causes and len(self._kept) > 1):
            return []
        # The right answer may need one passage while another spoils it. Then it is lost with all of them, too.
        subgroups = islice(_subgroups(context), _MOST_SUBGROUPS)
        return next((group for group in subgroups if self._cures(group, _ODDS_AT_A_GLANCE)), [])

    def _narrowed(self, group: Sequence[int]) -> Removal | None:
        """Reduces a group that cures to a subset that cures with no part to spare. Returns None if noise misled it."""
        found = NOTHING
        while not self._cures(found):
            if not group or not self._cures(found.union(group)):
                return None
            if len(found) == _MOST_PARTS:
                raise _GivingUp(Doubt.SPREAD, "")
            at = self._turning_point(found, group)
            # Whatever else must go stands before it: the decision had outlived the removal of those alone.
            found, group = found | {group[at]}, group[:at]
        for part in sorted(found):
            if self._cures(found - {part}):
                found -= {part}
        return found

    def _turning_point(self, found: Removal, group: Sequence[int]) -> int:
        """Returns the position of the part at which the decision changes, if the parts are removed in order.

        This bisection keeps a probability for every position and asks at the median, so a wrong answer costs a few
        more calls and not the result.
        """
        tallies = {
            size: tally
            for removal, tally in self._tallies.items()
            if (size := len(removal) - len(found)) >= 0 and removal == found.union(group[:size])
        }
        chances = _chances(tallies, len(group))
        for _ in range(2 * self._max_samples):
            if max(chances) >= _ENOUGH_CERTAINTY:
                break
            below = list(accumulate(chances))
            median = bisect_left(below, 0.5)
            sizes = (size for size in (median, median + 1) if 0 < size < len(group))
            size = min(sizes, key=lambda size: abs(below[size - 1] - 0.5))
            self._draw([removal := found.union(group[:size])])
            tallies[size] = self._tallies[removal]
            chances = _chances(tallies, len(group))
        return chances.index(max(chances))

    def _confirmed(self, suspect: Removal) -> Cause | None:
        parts = tuple(sorted(suspect))
        alone = [suspect - {part} for part in parts]
        fresh = dict.fromkeys([NOTHING, *alone, suspect], SampleCounts())
        for size in (self._repeat * look for look in _TEST_SIZES):
            # In turns, so that a provider that changes meanwhile changes on all sides alike.
            for removal, seen in self._draw(list(fresh) * (size - fresh[suspect].total)):
                fresh[removal] = fresh[removal].plus(seen)
            absent = fresh[suspect]
            fewest = min(tally.bad for removal, tally in fresh.items() if removal != suspect)
            p = fisher(fewest, size, absent.bad, size)
            if p <= LEVEL and fewest > absent.bad:
                return Cause(parts, fresh[NOTHING], absent, tuple(fresh[each] for each in alone), p)
            if size >= _HOPELESS_FROM and absent.bad >= fewest * _HOPELESS_SHARE:
                break
        return None


def _chances(tallies: dict[int, SampleCounts], positions: int) -> list[float]:
    """`tallies` is by how many were removed. The rates on both sides of the turning point are integrated out."""
    all_bad, all_total = sum(each.bad for each in tallies.values()), sum(each.total for each in tallies.values())
    logs, bad, other = [], 0, 0
    for at in range(positions):
        if tally := tallies.get(at):
            bad, other = bad + tally.bad, other + tally.total - tally.bad
        logs.append(_evidence(bad, other) + _evidence(all_total - all_bad - other, all_bad - bad))
    highest = max(logs)
    weights = [math.exp(each - highest) for each in logs]
    total = sum(weights)
    return [weight / total for weight in weights]


def _evidence(expected: int, surprising: int) -> float:
    """Returns the logarithm of the Beta function for these counts."""
    a, b = expected + 1, surprising + _NOISE_PRIOR
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _subgroups(group: list[int]) -> Iterator[list[int]]:
    """Yields the group's halves, then its quarters, and so on."""
    waiting = deque([group])
    while waiting:
        if middle := len(whole := waiting.popleft()) // 2:
            yield from (halves := (whole[:middle], whole[middle:]))
            waiting += halves
