"""Whether a slot may differ. That takes evidence, and no value that came from outside ever may."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise

from playhead_proxy.match import clocks, paths
from playhead_proxy.match.evidence import Replies, Side, occurs, plain_id
from playhead_proxy.match.positions import introduces_client_id
from playhead_proxy.match.shape import Spot
from playhead_proxy.match.slots import TEMP_NAME, UUID, Scanner, Sort

_HEX_ID = re.compile(rf"{UUID}|[0-9a-fA-F]+")
_ID = re.compile(r"[\w-]{8,200}", re.ASCII)
_UNLIKE = 5
"""Two random ids differ in at least this many places. Counters and typing mistakes do not."""


class Reason(StrEnum):
    CLOCK = "clock"
    FRESH_ID = "fresh id"
    PLACE = "place"
    RULE = "rule"


@dataclass(frozen=True, slots=True)
class Adaptation:
    reason: Reason
    path: str
    recorded: str
    actual: str


class Unexplained(Exception):
    """Its message, if it has one, says why a difference that looks harmless was not accepted."""


@dataclass(slots=True)
class Attempt:
    """One input tried against one recorded step. Its renamings take effect only if all of it matches."""

    recorded_at: float
    now: float
    is_model_call: bool
    adaptations: list[Adaptation] = field(default_factory=list)
    renamings: dict[str, str] = field(default_factory=dict)


class Explainer:
    def __init__(self, recorded: Side, live: Side, replies: Replies, played: Iterable[int]) -> None:
        """`played` is read anew each time: the steps whose replies the replay has been given."""
        self._old, self._new = recorded, live
        self._replies = replies
        self._played = played
        self._parts = Scanner().scan
        self._first_sent: dict[str, tuple[float, int]] = {}
        self._kept: set[str] = set()
        self._sources: dict[str, str] = {}
        self._accepted: set[str] = set()
        self._new_for: dict[str, str] = {}
        self._old_for: dict[str, str] = {}
        self.renamings: dict[str, str] = {}
        """Recorded ids and temporary names, each with the one that the agent made this time."""

    def sent(self, values: Iterable[str], at: float, steps_begun: int) -> None:
        """Told of each recorded input, to tell a value that a reply echoed from one that it introduced."""
        for value in set(values):
            first = self._first_sent.get(value)
            if first is None or at < first[0]:
                for each in {value, *self._parts(value).values}:
                    self._first_sent[each] = min((at, steps_begun), self._first_sent.get(each, (at, steps_begun)))

    def commit(self, attempt: Attempt, unchanged: Iterable[str]) -> None:
        self._kept.update(unchanged)
        self._accepted.update(adaptation.actual for adaptation in attempt.adaptations)
        self.renamings |= attempt.renamings
        for old, new in attempt.renamings.items():
            self._new_for[plain_id(old)], self._old_for[plain_id(new)] = plain_id(new), plain_id(old)

    def explain(self, attempt: Attempt, spot: Spot, old: str, new: str) -> None:
        """Adds to the attempt, or raises `Unexplained`."""
        sort = spot.slot.sort
        if sort is Sort.RULE:
            found = [(Reason.RULE, old, new)]
        elif sort is Sort.FOLDER:
            found = [self._folder(old, new)]
        elif sort is Sort.VALUE:
            named = introduces_client_id(spot.within.text[max(0, spot.slot.start - 80) : spot.slot.start])
            found = [self._value(attempt, old, new, is_client_id=named)]
        else:
            found = self._compound(attempt, sort, old, new)
        attempt.adaptations += [Adaptation(reason, paths.written(spot.path), *pair) for reason, *pair in found]

    def _folder(self, old: str, new: str) -> tuple[Reason, str, str]:
        folders = [(side.cwd, side.home, side.temp) for side in (self._old, self._new)]
        if (old, new) not in zip(*folders, strict=True):
            raise Unexplained
        return Reason.PLACE, old, new

    def _compound(self, attempt: Attempt, sort: Sort, old: str, new: str) -> list[tuple[Reason, str, str]]:
        """A whole id or file name, of which only a part may be what varies."""
        if sort is Sort.TEMP:
            was, now = self._old.made.inside(old), self._new.made.inside(new)
            if was and now and old.replace(was, now) == new:
                return [self._renamed(attempt, Reason.PLACE, was, now)]
        was_in_parts, now_in_parts = self._parts(old), self._parts(new)
        if was_in_parts.rest == now_in_parts.rest:
            pairs = zip(was_in_parts.values, now_in_parts.values, strict=True)
            return [self._value(attempt, a, b, is_client_id=sort is Sort.CLIENT_ID) for a, b in pairs if a != b]
        if sort is Sort.CLIENT_ID and ((old in self._old.made and new in self._new.made) or _both_random(old, new)):
            self._require_own(old, new)
            return [self._renamed(attempt, Reason.FRESH_ID, old, new)]
        raise Unexplained

    def _value(self, attempt: Attempt, old: str, new: str, *, is_client_id: bool) -> tuple[Reason, str, str]:
        same_form = len(old) == len(new) and old.count("-") == new.count("-")
        if same_form and old in self._old.made and new in self._new.made:
            return self._renamed(attempt, Reason.FRESH_ID, old, new)
        then = clocks.readings(old, clocks.Window(self._old.started, attempt.recorded_at, self._old.zone))
        ways = then and then & self._readings_now(new, attempt.now)
        if ways:
            if not (attempt.is_model_call or any(way.has_time for way in ways)):
                raise Unexplained("both are the day of their run, but a bare date adapts only in a model call")
            self._require_own(old, new)
            return Reason.CLOCK, old, new
        if re.fullmatch(TEMP_NAME, old) or old.startswith("pytest-"):
            return self._temp_name(attempt, old, new)
        is_id = same_form and _HEX_ID.fullmatch(old) and _HEX_ID.fullmatch(new) and not (old + new).isdecimal()
        if is_id and is_client_id and len(old) >= 8 and _unlike(old, new):
            self._require_own(old, new)
            return self._renamed(attempt, Reason.FRESH_ID, old, new)
        if is_id or (clocks.looks_like_a_time(old) and clocks.looks_like_a_time(new)):
            self._require_own(old, new)
            if is_id:
                raise Unexplained("nothing shows that the agent made up both ids")
            raise Unexplained(f"the {'new' if then else 'recorded'} value is not the time of its own run")
        raise Unexplained

    def _readings_now(self, text: str, now: float) -> set[clocks.Way]:
        live = self._new
        # A child that the hook does not reach, such as `date`, still sees the real clock.
        windows = (clocks.Window(live.started + shift, now + shift, live.zone) for shift in {0.0, live.shift})
        return {way for window in windows for way in clocks.readings(text, window)}

    def _temp_name(self, attempt: Attempt, old: str, new: str) -> tuple[Reason, str, str]:
        if old.startswith("pytest-") and new.startswith("pytest-"):
            return Reason.PLACE, old, new
        witnessed = self._old.made.inside(old) and self._new.made.inside(new)
        # "tmp_invoice" has the form of a temporary name too.
        random = _unlike(old, new) and _changes_of_class(old[3:]) + _changes_of_class(new[3:]) >= 2
        if not (re.fullmatch(TEMP_NAME, new) and len(old) == len(new) and (witnessed or random)):
            raise Unexplained
        self._require_own(old, new)
        return self._renamed(attempt, Reason.PLACE, old, new)

    def _renamed(self, attempt: Attempt, reason: Reason, old: str, new: str) -> tuple[Reason, str, str]:
        was, now = plain_id(old), plain_id(new)
        here = {plain_id(a): plain_id(b) for a, b in attempt.renamings.items()}
        if (earlier := here.get(was) or self._new_for.get(was) or (was if old in self._kept else now)) != now:
            raise Unexplained(f"earlier in this replay, the recorded id was {earlier}")
        if _key_of(here, now) not in (None, was) or self._old_for.get(now, was) != was:
            raise Unexplained("the new id already stands for another recorded one")
        if new in self._first_sent:
            raise Unexplained("the new id is not fresh: the recording has it too")
        attempt.renamings[old] = new
        return reason, old, new

    def _require_own(self, old: str, new: str) -> None:
        if old not in self._sources:
            at, steps_begun = self._first_sent.get(old, (float("inf"), 0))
            self._sources[old] = self._source(old, self._old, range(steps_begun), at)
        if self._sources[old]:
            raise Unexplained(f"the recorded value came from {self._sources[old]}")
        if new not in self._accepted and (source := self._source(new, self._new, self._played, float("inf"))):
            raise Unexplained(f"the new value came from {source}")

    def _source(self, value: str, side: Side, positions: Iterable[int], before: float) -> str:
        if occurs(value, side.given.encode(errors="replace")):
            return "the command line or the environment"
        position = self._replies.first_with(value, positions, before)
        return "" if position is None else f"the reply to step {position + 1}"


def _key_of(mapping: Mapping[str, str], value: str) -> str | None:
    return next((key for key, each in mapping.items() if each == value), None)


def _unlike(old: str, new: str) -> bool:
    return sum(a != b for a, b in zip(old, new, strict=False)) >= _UNLIKE


def _changes_of_class(text: str) -> int:
    """How often digits, small letters and capitals alternate, leaving out a capital that starts a word."""
    classes = ["d" if c.isdigit() else "l" if c.islower() else "u" if c.isupper() else "" for c in text]
    return sum(bool(a and b) and a != b and (a, b) != ("u", "l") for a, b in pairwise(classes))


def _both_random(old: str, new: str) -> bool:
    if not (_ID.fullmatch(old) and _ID.fullmatch(new) and len(old) == len(new) and _unlike(old, new)):
        return False
    start = next(index for index, (a, b) in enumerate(zip(old, new, strict=True)) if a != b)
    was, now = old[start:], new[start:]
    return _changes_of_class(was) + _changes_of_class(now) >= max(4, len(was) // 4)
