"""Whether a slot may differ. That takes evidence, and no value that came from outside ever may."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

from playhead_proxy.match import clocks, ids
from playhead_proxy.match.canonical import Path, format_path
from playhead_proxy.match.evidence import Provenance, RunContext, plain_id
from playhead_proxy.match.shape import Spot
from playhead_proxy.match.slots import HEX_ID, TEMP_NAME, SlotKind, SlotScanner, names_client_id
from playhead_proxy.model import Kind, Step

type _Explained = tuple["Reason", str, str]

NO_EVIDENCE = "nothing shows that the agent made up both ids"

_SHORTEST_ID = 6
_ALWAYS_NOTED = re.compile(rf"{HEX_ID}|[0-9a-fA-F]{{6,64}}")
_SEPARATOR = re.compile(r"[-_:./]")
_HEX_ID = re.compile(rf"{HEX_ID}|[0-9a-fA-F]+")
# The words must introduce the value. "Now book it for" and "it is due on" do not.
_SAYS_NOW = re.compile(
    r"(?i)\b(?:today|current[ _](?:date|day|time)|it is|now)"
    r"(?:['\u2019]s|[\W_]*(?:date|day|time|stamp|and|is|now|currently|the|utc|local|\([^()\n]*\)))*[^\w.\n]*$"
)
# How a text ends before a field's value, in JSON that is itself inside a string.
_NAMED_IN_TEXT = re.compile(r"([A-Za-z_-]+)\\*[\"']\s*:\s*\\*[\"'][\w-]{0,20}$")
_PYTEST_FOLDER = re.compile(r"pytest-of-[^/]+/$")
_SORTABLE_TIME = re.compile(r"\d{4}-\d\d-\d\d.*|\d{10}[\d.]*")


class Reason(StrEnum):
    CLOCK = "clock"
    FRESH_ID = "fresh id"
    PLACE = "place"
    RULE = "rule"
    CREDENTIAL = "credential"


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
    step: Step
    adaptations: list[Adaptation] = field(default_factory=list)
    renamings: dict[str, str] = field(default_factory=dict)
    new_for: dict[str, str] = field(default_factory=dict)
    """The renamings again, but of whole ids, and without case and dashes."""
    old_for: dict[str, str] = field(default_factory=dict)
    times: dict[Path, list[tuple[str, str]]] = field(default_factory=dict)
    """The clocks that are whole fields, by the object that holds them."""
    stand_ins: list[tuple[str, str]] = field(default_factory=list)
    """Recorded credentials, each with the one that is in its place."""
    guesses: list[tuple[str, str]] = field(default_factory=list)
    """The pairs of credentials that nothing has tied together yet."""


class Explainer:
    def __init__(self, recorded: RunContext, live: RunContext, provenance: Provenance) -> None:
        self._old, self._new, self._provenance = recorded, live, provenance
        self._parts = SlotScanner().scan
        self._new_for: dict[str, str] = {}
        self._old_for: dict[str, str] = {}
        self._kept: set[str] = set()
        self._accepted: set[str] = set()
        self.renamings: dict[str, str] = {}
        """Recorded ids and temporary names, each with the one that the agent made this time."""

    def commit(self, attempt: Attempt, unchanged: set[str]) -> None:
        """`unchanged` are the values of the slots that were equal."""
        self._kept.update(unchanged)
        self._accepted.update(adaptation.actual for adaptation in attempt.adaptations)
        self._new_for |= attempt.new_for
        self._old_for |= attempt.old_for
        self.renamings |= attempt.renamings

    def explain(self, attempt: Attempt, spot: Spot, old: str, new: str) -> None:
        """Adds to the attempt, or raises `Unexplained`."""
        match spot.slot.sort:
            case SlotKind.RULE:
                found = [(Reason.RULE, old, new)]
            case SlotKind.FOLDER:
                if (old, new) not in zip(*((s.cwd, s.home, s.temp) for s in (self._old, self._new)), strict=True):
                    raise Unexplained
                found = [(Reason.PLACE, old, new)]
            case SlotKind.VALUE:
                found = [self._value(attempt, spot, old, new)]
            case _:
                found = self._compound(attempt, spot, old, new)
        attempt.adaptations += [Adaptation(reason, format_path(spot.path), *pair) for reason, *pair in found]

    def _compound(self, attempt: Attempt, spot: Spot, old: str, new: str) -> list[_Explained]:
        """A whole id or file name, of which only a part may be what varies."""
        if spot.slot.sort is SlotKind.TEMP:
            if old.startswith("pytest-of-") and new.startswith("pytest-of-"):
                return [(Reason.PLACE, old, new)]
            if witnessed := self._temp_name(attempt, old, new):
                return [witnessed]
        was_in_parts, now_in_parts = self._parts(old), self._parts(new)
        if was_in_parts.rest == now_in_parts.rest:
            pairs = zip(was_in_parts.values, now_in_parts.values, strict=True)
            return [self._value(attempt, spot, a, b) for a, b in pairs if a != b]
        if spot.slot.sort is not SlotKind.CLIENT_ID:
            raise Unexplained
        self._require_own(old, new)
        if self._is_fresh(attempt, old, new, is_client_id=True):
            return [self._renamed(attempt, Reason.FRESH_ID, old, new)]
        # An id may be put together from a name, a clock and something random.
        was, now = _SEPARATOR.split(old), _SEPARATOR.split(new)
        if len(was) == len(now) > 1 and _SEPARATOR.findall(old) == _SEPARATOR.findall(new):
            with suppress(Unexplained):
                return [self._value(attempt, spot, a, b) for a, b in zip(was, now, strict=True) if a != b]
        raise Unexplained(NO_EVIDENCE)

    def _is_fresh(self, attempt: Attempt, old: str, new: str, *, is_client_id: bool) -> bool:
        """Whether there is evidence that each id was made in its own run.

        Code that is seen to make an id in one run made one in the other too, if nothing there could have seen it.
        """
        recorded, live = self._old, self._new
        if self._are_made(old, new) or self._are_minted(attempt, old, new):
            return True
        if len(old) < _SHORTEST_ID or abs(len(old) - len(new)) > 2 or not ids.unlike(old, new):
            return False
        if live.is_blind:
            return is_client_id and _was_drawn(recorded, old, new)
        if not _was_drawn(live, new, old):
            return False
        if recorded.is_blind or _was_drawn(recorded, old, new):
            return True
        # A recording notes each hexadecimal id that a known function made, but not all that was spelt from a draw.
        is_constant = (new in live.made and _ALWAYS_NOTED.fullmatch(new)) or any(c in old for c in recorded.constants)
        return is_client_id and not is_constant

    def _are_minted(self, attempt: Attempt, old: str, new: str) -> bool:
        """Whether each holds a time of its own run, as a ULID does. That takes no hook."""
        then = clocks.Window(self._old.started, attempt.recorded_at)
        was, now = ids.minted(old), ids.minted(new)
        return any(
            then.holds(*was[form]) and any(window.holds(*now[form]) for window in self._windows_now(attempt))
            for form in was.keys() & now.keys()
        )

    def _are_made(self, old: str, new: str) -> bool:
        return len(old) == len(new) and old in self._old.made and new in self._new.made

    def _value(self, attempt: Attempt, spot: Spot, old: str, new: str) -> _Explained:
        before = spot.within.text[max(0, spot.slot.start - 80) : spot.slot.start]
        is_id = len(old) == len(new) and bool(_HEX_ID.fullmatch(old) and _HEX_ID.fullmatch(new))
        if self._are_made(old, new):
            return self._renamed(attempt, Reason.FRESH_ID if is_id or len(old) > 8 else Reason.PLACE, old, new)
        if is_id and old[8:9] == "-" and old[8:] == new[8:]:  # A short id, and a number that happens to follow it.
            return self._value(attempt, spot, old[:8], new[:8])
        then = clocks.readings(old, clocks.Window(self._old.started, attempt.recorded_at, self._old.zone))
        if then and (ways := then & self._readings_now(new, attempt)):
            return self._clock(attempt, spot, old, new, has_time=any(way.has_time for way in ways), before=before)
        if re.fullmatch(TEMP_NAME, old) and re.fullmatch(TEMP_NAME, new):
            if old.startswith("pytest-") and new.startswith("pytest-") and _PYTEST_FOLDER.search(before):
                return Reason.PLACE, old, new
            if witnessed := self._temp_name(attempt, old, new):
                return witnessed
            raise Unexplained(NO_EVIDENCE)
        is_id = is_id and not (old + new).replace("-", "").isdecimal()
        named = _NAMED_IN_TEXT.search(before)
        is_client_id = spot.slot.sort is SlotKind.CLIENT_ID or bool(named and names_client_id(named[1]))
        are_times = clocks.looks_like_a_time(old) and clocks.looks_like_a_time(new)
        if not (is_id or is_client_id or are_times):
            raise Unexplained
        self._require_own(old, new)
        if is_id or not are_times:
            if self._is_fresh(attempt, old, new, is_client_id=is_client_id):
                return self._renamed(attempt, Reason.FRESH_ID, old, new)
            raise Unexplained(NO_EVIDENCE)
        if then and self._readings_now(new, attempt):
            raise Unexplained("both are the time of their run, but in another spelling or zone")
        raise Unexplained(f"the {'new' if then else 'recorded'} value is not the time of its own run")

    def _windows_now(self, attempt: Attempt) -> list[clocks.Window]:
        live, now = self._new, attempt.step.started
        # A child that the hook does not reach, such as `date`, still sees the real clock.
        return [clocks.Window(live.started + shift, now + shift, live.zone) for shift in {0.0, live.shift}]

    def _readings_now(self, text: str, attempt: Attempt) -> set[clocks.Way]:
        ways = {way for window in self._windows_now(attempt) for way in clocks.readings(text, window)}
        other_day = abs(attempt.step.started - attempt.recorded_at) > 3600
        return ways | clocks.in_the_other_season(ways) if other_day else ways

    def _clock(self, attempt: Attempt, spot: Spot, old: str, new: str, *, has_time: bool, before: str) -> _Explained:
        is_model_call = attempt.step.kind is Kind.LLM
        if not (has_time or is_model_call):
            raise Unexplained("both are the day of their run, but a bare date adapts only in a model call")
        # "Today is ..." is the agent's own clock, even if a search result happened to bear the same date.
        if not (is_model_call and _SAYS_NOW.search(before)) or self._provenance.is_given(old, new):
            self._require_own(old, new)
        if spot.within.text == new and _SORTABLE_TIME.fullmatch(new) and isinstance(spot.path[-1], str):
            siblings = attempt.times.setdefault(spot.path[:-1], [])
            if any(len(a) == len(old) and ((a < old and b > new) or (a > old and b < new)) for a, b in siblings[-20:]):
                raise Unexplained("it has changed places with another time beside it")
            siblings.append((old, new))
        return Reason.CLOCK, old, new

    def _temp_name(self, attempt: Attempt, old: str, new: str) -> _Explained | None:
        was, now = self._old.made.inside(old), self._new.made.inside(new)
        # Where one run had no hook, the random part is what stands in the place of the other's.
        if now and self._old.is_blind:
            was = old[new.index(now) :][: len(now)]
        elif was and self._new.is_blind:
            now = new[old.index(was) :][: len(was)]
        if not (was and now and len(was) == len(now) and old.replace(was, now) == new):
            return None
        if self._old.is_blind or self._new.is_blind:
            self._require_own(old, new)
        return self._renamed(attempt, Reason.PLACE, was, now)

    def _renamed(self, attempt: Attempt, reason: Reason, old: str, new: str) -> _Explained:
        # An id's first eight characters are that id, and cannot stand for another's.
        was, now = self._old.made.whole(old) or plain_id(old), self._new.made.whole(new) or plain_id(new)
        if (earlier := attempt.new_for.get(was) or self._new_for.get(was, now)) != now:
            raise Unexplained(f"earlier in this replay, the recorded id was {earlier}")
        if (attempt.old_for.get(now) or self._old_for.get(now, was)) != was:
            raise Unexplained("the new id already stands for another recorded one")
        if old in self._kept:
            raise Unexplained("earlier in this replay, the recorded id was sent unchanged")
        if self._provenance.was_sent(new):
            raise Unexplained("the new id is not fresh: the recording has it too")
        attempt.new_for[was], attempt.old_for[now] = now, was
        attempt.renamings[old] = new
        return reason, old, new

    def _require_own(self, old: str, new: str) -> None:
        if source := self._provenance.of_recorded(old):
            raise Unexplained(f"the recorded value came from {source}")
        if new not in self._accepted and (source := self._provenance.of_new(new)):
            raise Unexplained(f"the new value came from {source}")


def _was_drawn(side: RunContext, id: str, other: str) -> bool:
    """Whether that side drew the id, or all of it that the other side's id does not share."""
    return id in side.made.draws or ids.differing_part(other, id) in side.made.draws
