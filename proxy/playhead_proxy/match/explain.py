"""Whether a difference between an input and a recorded step is explained. That takes evidence.

Most differences are in slots, and no clock or id that came from outside may differ. Credential headers, secret query
parameters and cookies are kept beside the key instead, because an agent that has no key in replay may leave the whole
header out. So are request ids.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, cached_property, partial
from typing import Any

from playhead_proxy.match import clocks, ids
from playhead_proxy.match.canonical import Path, format_path
from playhead_proxy.match.difference import Difference, Excerpt, differences, shown, whole_difference
from playhead_proxy.match.evidence import ABSENT, ANY, Provenance, RunContext, plain_id
from playhead_proxy.match.shape import Shape, Spot
from playhead_proxy.match.slots import HEX_ID, TEMP_NAME, MarkedText, SlotKind, SlotScanner, names_client_id
from playhead_proxy.model import Kind, Response, Step
from playhead_proxy.redact import PLACEHOLDER, Declared, identities, key_formats
from playhead_proxy.redact.names import among, is_signature, may_be_ordinary
from playhead_proxy.redact.placeholders import SIGNATURE, has_placeholder, is_made_up, may_be_the_same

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
_BARE = re.compile(rf"(?:[\w-]+ +)?{PLACEHOLDER}")
_SIGNATURE = re.compile(rf"{SIGNATURE.decode()}\w+")
_NAME_BEFORE = re.compile(r"""(?<![\w-])(?:(--[\w-]++) |-*+([\w-]++)\\*+["']?\s*+[:=]\s*+)\\*+["']?\Z""")
_ONE_USE_CLAIMS = ("jti", "nonce")
_NAMING_CLAIMS = ("sub", "htu")
_CLOCKS = ("iat", "nbf", "exp", "auth_time", "timestamp")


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
    def __init__(
        self,
        recorded: RunContext,
        live: RunContext,
        provenance: Provenance,
        shapes: Sequence[Shape],
        secrets: Declared,
        *,
        exact: bool,
        is_imported: bool,
    ) -> None:
        """Another recorder's file `is_imported`, and may have dropped a credential or put one word for all of them."""
        self._old, self._new, self._provenance = recorded, live, provenance
        self._parts = SlotScanner().scan
        self._new_for: dict[str, str] = {}
        self._old_for: dict[str, str] = {}
        self._kept: set[str] = set()
        self._accepted: set[str] = set()
        self.renamings: dict[str, str] = {}
        """Recorded ids and temporary names, each with the one that the agent made this time."""
        self._shapes, self._secrets, self._exact, self._is_imported = shapes, secrets, exact, is_imported
        self._stand_ins = live.stand_ins
        self._stand_ins.runs.append(cache(self._held))
        self.in_text = cache(lambda: any(PLACEHOLDER in value for shape in shapes for value in shape.values))
        """Whether any recorded input has a placeholder outside its credential headers and cookies."""
        # Format 1 has a bare placeholder for every credential, and no cookie in the clear.
        presented = {(str(path[-1]), each.text) for shape in shapes for path, each in shape.presented.items()}
        has_bare = any(_BARE.fullmatch(text) and not is_signature(name) for name, text in presented)
        has_identities = any(identities(text) or (text and PLACEHOLDER not in text) for _, text in presented)
        self._is_format_1 = has_bare and not has_identities
        # A header that had several values in the recording may be made for each request, by code that no hook sees.
        names = Counter(line.partition(": ")[0] for line in recorded.constants)
        self._constants = {line for line in recorded.constants if names[line.partition(": ")[0]] == 1}

    def commit(self, attempt: Attempt, unchanged: set[str]) -> None:
        """`unchanged` are the values of the slots that were equal."""
        self._kept.update(unchanged)
        self._accepted.update(adaptation.actual for adaptation in attempt.adaptations)
        self._new_for |= attempt.new_for
        self._old_for |= attempt.old_for
        self.renamings |= attempt.renamings
        if not self._is_imported:
            for pair in (*attempt.stand_ins, *((each, each) for each in _identities(unchanged))):
                self._stand_ins.bind(*pair)

    def objection(self, attempt: Attempt, spot: Spot, old: str, new: str) -> str | None:
        """Returns why the slot may not differ, or else None, and then adds the explanation to the attempt."""
        found: list[_Explained] = []
        try:
            match spot.slot.sort:
                case SlotKind.CREDENTIAL:
                    self._explain_credential(attempt, spot, old, new)
                case SlotKind.RULE:
                    found = [(Reason.RULE, old, new)]
                case SlotKind.FOLDER:
                    if (old, new) not in zip(*((s.cwd, s.home, s.temp) for s in (self._old, self._new)), strict=True):
                        return ""
                    found = [(Reason.PLACE, old, new)]
                case SlotKind.VALUE:
                    found = [self._value(attempt, spot, old, new)]
                case _:
                    found = self._compound(attempt, spot, old, new)
        except Unexplained as why:
            return str(why)
        attempt.adaptations += [Adaptation(reason, format_path(spot.path), *pair) for reason, *pair in found]
        return None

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

    def sent_in(self, position: int) -> frozenset[str]:
        return _identities(_texts(self._shapes[position]))

    @cached_property
    def _signatures(self) -> set[str]:
        return {text for shape in self._shapes for text in _texts(shape) if _SIGNATURE.fullmatch(text)}

    def _held(self) -> dict[str, bool]:
        sent: set[str] = set()
        received: set[str] = set()
        for position in range(len(self._shapes)):
            step = self._provenance.step(position)
            (received if step.kind is Kind.INBOUND else sent).update(self.sent_in(position))
            received |= _identities(_texts_of_reply(step))
        return {identity: identity in received for identity in sent | received}

    def _explain_credential(self, attempt: Attempt, spot: Spot, old: str, new: str) -> None:
        if _SIGNATURE.fullmatch(old) and new in self._signatures:
            raise Unexplained("the run has this signature on another request")
        was, now = (key_formats.jwt_claims(each.encode()) for each in (old, new))
        if was is not None and now is not None:
            self._explain_claims(attempt, spot, was, now)
            is_one_key = key_formats.jwt_key_id(old.encode()) == key_formats.jwt_key_id(new.encode())
            if is_one_key and self._say_whose(was, now, _identity(new)):
                return
        self._stand_in(attempt, spot.path, _name_of(spot), _identity(old), _identity(new))

    def _say_whose(self, old: dict[str, Any], new: dict[str, Any], identity: str) -> bool:
        """Whether claims that agree are enough to take the token with this identity for a renewal of the old one."""
        if old == new and self._stand_ins.is_recorded(identity):
            return False  # The run has both, so two keys have signed the same claims.
        if any(name in old for name in _NAMING_CLAIMS):
            return True
        return not (any(name in old for name in _ONE_USE_CLAIMS) or self._stand_ins.was_given(identity))

    def _explain_claims(self, attempt: Attempt, spot: Spot, old: dict[str, Any], new: dict[str, Any]) -> None:
        for name in old | new:
            if name in (*_CLOCKS, *_ONE_USE_CLAIMS) or (name in old and name in new and old[name] == new[name]):
                continue
            was, now = (self._parts(json.dumps(each.get(name), sort_keys=True)) for each in (old, new))
            if any(differences(was, now, partial(self.objection, attempt), (*spot.path, name))):
                raise Unexplained(f"the token's claim {name} was {shown(old.get(name))}, now {shown(new.get(name))}")

    def _stand_in(self, attempt: Attempt, path: Path, name: str, old: str, new: str) -> None:
        if old in (new, ANY):
            return
        # Another `pin` may be another account's, so only a variable shows that it has been rotated.
        is_declared_variable = path[-2:-1] == ("$environment",) and among(name, self._secrets.env)
        is_ordinary = may_be_ordinary(name, self._secrets) and not is_declared_variable
        is_doubted = is_ordinary and new != ANY and is_made_up(new if old == ABSENT else old)
        if is_doubted and not (may_be_the_same(old, new) or self._stand_ins.share_a_variable(old, new)):
            raise Unexplained(
                f"{name.lstrip('-')} may be no credential; if it is one, list it under `fields` in [secrets]"
            )
        on_trial = () if self._is_imported else attempt.stand_ins
        if why := self._stand_ins.objection(old, new, on_trial, has_dummies=not self._new.is_blind):
            raise Unexplained(why)
        attempt.stand_ins.append((old, new))
        if self._stand_ins.is_certain(old, new):
            return
        if not self._stand_ins.is_bound(old, new):
            attempt.guesses.append((old, new))
        # A dummy is no other credential, and nor is what another recorder left in the place of one.
        if new != ANY and not self._is_imported and not (self._exact and may_be_the_same(old, new)):
            spelt = (each if each == ABSENT else f"{PLACEHOLDER}Id{each}" for each in (old, new))
            attempt.adaptations.append(Adaptation(Reason.CREDENTIAL, format_path(path), *spelt))

    def differences(self, attempt: Attempt, old: Shape, new: Shape) -> Iterator[Difference]:
        """Compares the credentials and cookies beside the key. In a run in format 1, neither counts."""
        for path in () if self._is_format_1 else old.presented | new.presented:
            was, now = old.presented.get(path), new.presented.get(path)
            if was and now and was.text == now.text:
                attempt.stand_ins += [(each, each) for each in identities(was.text)]
            elif was and now and was.rest == now.rest:
                yield from differences(was, now, partial(self.objection, attempt), path)
            elif (why := self._unlike(attempt, path, was, now)) is not None:
                before, after = (Excerpt("", shown(each) if each else "(absent)") for each in (was, now))
                yield Difference(format_path(path), before, after, why)

    def _unlike(self, attempt: Attempt, path: Path, was: MarkedText | None, now: MarkedText | None) -> str | None:
        """Compares two values of which one is absent or has another form. Returns None if that is explained."""
        if (was and _BARE.fullmatch(was.text)) or (self._is_imported and not was):
            return None
        old, new = (_credential_in(each) if each else ABSENT for each in (was, now))
        if not (old and new):  # An ordinary cookie.
            return None if self._is_imported and not now else ""
        if was and now and not (_BARE.fullmatch(now.text) or self._is_imported):
            return ""
        try:
            self._stand_in(attempt, path, str(path[-1]), old, new)
        except Unexplained as why:
            return str(why)
        return None

    def changed_constants(self, attempt: Attempt, old: Shape, new: Shape) -> Iterator[Difference]:
        """The request id headers that differ, though each run had the hook and it saw neither value generated."""
        made, noted = self._new.made, self._new.constants
        for path, now in new.request_ids.items():
            was = old.request_ids.get(path, now)
            if was.text == now.text or f"{path[-1]}: {was.text}" not in self._constants:
                continue
            if f"{path[-1]}: {now.text}" in noted or (made.draws.is_watched and not made.has_part_of(now.text)):
                trial = partial(self.objection, Attempt(attempt.recorded_at, attempt.step))  # It renames no id.
                slots = zip(now.slots, was.values, now.values, strict=True)
                changed = ((slot, a, b) for slot, a, b in slots if a != b and slot.sort is not SlotKind.CREDENTIAL)
                if was.rest != now.rest or any(trial(Spot(path, now, s), a, b) is not None for s, a, b in changed):
                    yield whole_difference(path, shown(was), shown(now), NO_EVIDENCE)


def _was_drawn(side: RunContext, id: str, other: str) -> bool:
    """Whether that side drew the id, or all of it that the other side's id does not share."""
    return id in side.made.draws or ids.differing_part(other, id) in side.made.draws


def _texts(shape: Shape) -> list[str]:
    return [*shape.values, *(each.text for each in shape.presented.values())]


def _name_of(spot: Spot) -> str:
    """The name of the field that holds a slot. That may stand before it in a text, as in JSON inside a string."""
    if spot.slot.start == 0:
        return next(str(name) for name in reversed(spot.path) if name != "$value")
    found = _NAME_BEFORE.search(spot.within.text[max(0, spot.slot.start - 80) : spot.slot.start])
    return found[1] or found[2] if found else ""


def _credential_in(value: MarkedText) -> str:
    """The identity of the last credential in it; empty if it has none."""
    pairs = reversed(list(zip(value.slots, value.values, strict=True)))
    return next((_identity(text) for slot, text in pairs if slot.sort is SlotKind.CREDENTIAL), "")


def _identity(placeholder: str) -> str:
    return next(iter(identities(placeholder)), ANY)


def _identities(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(identity for text in texts if PLACEHOLDER in text for identity in identities(text))


def _texts_of_reply(step: Step) -> Sequence[str]:
    result = step.outcome.result if step.outcome else None
    if not isinstance(result, Response):
        return [repr(result)]
    contents = (result.body, *(message.data for message in result.messages if not message.from_client))
    return [*(value for _, value in result.headers), *(c.decode("latin-1") for c in contents if has_placeholder(c))]
