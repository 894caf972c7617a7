"""What is known of the recording and of the replay, as evidence for why a value differs between them.

A `RunContext` has a run's clock, its folders and its `GeneratedIds`. `StandIns` keeps which of today's credentials
stands for which recorded one. `Provenance` tells whether a value came from outside the agent.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, timedelta, timezone, tzinfo
from urllib.parse import unquote_to_bytes
from zoneinfo import ZoneInfo

from playhead_proxy.match.canonical import request_ids
from playhead_proxy.match.ids import Draws
from playhead_proxy.match.slots import UUID, SlotScanner
from playhead_proxy.model import Kind, Pins, Recording, Request, Step, Value
from playhead_proxy.redact import identities
from playhead_proxy.redact.placeholders import may_be_the_same
from playhead_proxy.redact.rewriting import listed_values
from playhead_proxy.wire import streams

type _Load = Callable[[int], Step]

ABSENT = "(none)"
"""This stands in the place of an identity, for a request that has no credential where the other has one."""
ANY = "(any)"
"""This stands in the place of an identity, for a bare placeholder."""

MADE = "made"
"""The kind of a note whose `values` the start-up hook saw the agent generate."""
CONSTANT = "constant"
"""The kind of a note whose `values` were sent as request ids, and which the hook did not see the agent generate."""
GIVEN = "given"
"""The kind of a note whose `values` were on the agent's command line or in its environment."""

_SHORTEST_PART = 6
_PART = re.compile(r"[0-9A-Za-z]{6,}")
_RANDOM_END = 8
_HEX = re.compile(r"[0-9a-fA-F-]{9,}")
_RECENT_NAMES = 256

_NEVER = float("inf")
_KEPT_REPLY = 1_000_000
# These say when a reply was made. An agent that reads its clock in the same second has not copied them.
_DATING_HEADERS = ("date", "expires", "x-amz-date")
_DATING_FIELDS = re.compile(rb'"(?:created|created_at|completed_at|createTime)": ?(?:[\d.]+|"[^"]*")')
_HEX_ID = re.compile(rf"{UUID}|(?=\d*[a-fA-F])[0-9a-fA-F]{{8,}}")
_DASH_IN_HEX = re.compile(rb"-(?<=[0-9a-f]{4}-)(?=[0-9a-f]{4})")


class GeneratedIds:
    """Ids and temporary names that a process generated. Agents often use only the start or end of one."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._by_part: dict[str, list[str]] = {}
        self.names: deque[str] = deque(maxlen=_RECENT_NAMES)
        """The latest that no pattern could find in a text, so that they must be looked for one by one."""
        self.draws = Draws()
        """All of those, and the randomness from which the process may have spelt other ids."""
        for value in values:
            self.add(value)

    @property
    def listeners(self) -> dict[str, Callable[[list[str]], None]]:
        """What to call for each kind of line in the hook's journal."""
        return {"made": lambda fields: self.add(fields[0]), "drawn": self.draws.add}

    def __bool__(self) -> bool:
        return bool(self._by_part)

    def add(self, value: str) -> None:
        plain = plain_id(value)
        self.draws.add(("text", value))
        if len(value) >= _SHORTEST_PART and not _HEX.fullmatch(value):
            self.names.append(value)
        for part in {plain[:_SHORTEST_PART], plain[-_SHORTEST_PART:]}:
            self._by_part.setdefault(part, []).append(plain)

    def add_hidden(self, values: Mapping[str, str]) -> None:
        """Takes the placeholder of a doubtful value for an id, if the process generated that value."""
        for placeholder, value in values.items():
            if value in self or value in self.draws:
                self.add(placeholder)

    def _wholes(self, value: str) -> list[str]:
        plain = plain_id(value)
        starts, ends = (self._by_part.get(part, ()) for part in (plain[:_SHORTEST_PART], plain[-_SHORTEST_PART:]))
        return [made for made in starts if made.startswith(plain)] + [made for made in ends if made.endswith(plain)]

    def __contains__(self, value: str) -> bool:
        return bool(self._wholes(value))

    def has_part_of(self, value: str) -> bool:
        parts = (value, value[-_RANDOM_END:], *_PART.findall(value)[:8])
        return any(part in self for part in parts) or any(part in self.draws for part in parts)

    def whole(self, value: str) -> str | None:
        """The id of which the value is the start or the end, if only one is."""
        wholes = self._wholes(value)
        longest = max(wholes, key=len, default="")
        return longest if wholes and all(each in longest for each in wholes) else None

    def inside(self, name: str) -> str | None:
        """The random part of a file's name: eight characters from Python, six from Node."""
        parts = (name[start : start + size] for size in (8, 6) for start in range(min(len(name), 255) - size + 1))
        return next((part for part in parts if plain_id(part) in self._by_part.get(plain_id(part)[:6], ())), None)


def constant_request_ids(request: Request, made: GeneratedIds) -> list[str]:
    """Its headers such as `X-Request-Id` of which the hook saw no part generated, as a `CONSTANT` note lists them."""
    ids = request_ids(request) if made.draws.is_watched else {}
    return [f"{name}: {value}" for name, value in ids.items() if not made.has_part_of(value)]


def plain_id(value: str) -> str:
    return value.replace("-", "").lower()


class StandIns:
    """Which of today's credentials may stand for which recorded one, over one whole replay.

    A credential that the recording knows is its own user's, and stands for no other. One that it does not know, such as
    a rotated key, may stand for one recorded credential. Credentials are named here by their identities.
    """

    def __init__(self) -> None:
        self.runs: list[Callable[[], Mapping[str, bool]]] = []
        """Each gives the credentials of one recorded run, and whether they came in a reply or the inbound request.

        It is called only if a credential differs, and must remember its answer.
        """
        self._recorded_variables: dict[str, set[str]] = defaultdict(set)
        self._live_variables: dict[str, set[str]] = defaultdict(set)
        self._live_dummies: set[str] = set()
        self._new_for: dict[str, str] = {}
        self._old_for: dict[str, str] = {}

    def add_variables(self, recorded: Mapping[str, str], live: Mapping[str, str], dummies: Collection[str]) -> None:
        """Takes each run's secret variables with their placeholders. `dummies` names those with no real value now."""
        for variables, names in ((recorded, self._recorded_variables), (live, self._live_variables)):
            for name, value in variables.items():
                for identity in identities(value):
                    names[identity].add(name)
        self._live_dummies.update(identity for name in dummies for identity in identities(live.get(name, "")))

    def is_certain(self, old: str, new: str) -> bool:
        """Whether one variable holds both, and nothing says that its value has changed."""
        return self.share_a_variable(old, new) and (may_be_the_same(old, new) or new in self._live_dummies)

    def is_bound(self, old: str, new: str) -> bool:
        return self._new_for.get(old) == new

    def is_in_a_variable(self, new: str) -> bool:
        return bool(self._live_variables.get(new))

    def objection(self, old: str, new: str, on_trial: Collection[tuple[str, str]], *, has_dummies: bool) -> str:
        """Why `new` cannot stand for `old`, if it cannot. `on_trial` are the pairs that this input needs besides."""
        if new == ABSENT:
            is_given = (has_dummies and self._recorded_variables.get(old)) or self._is_received(old)
            return "the agent was given this credential in replay too, and did not send it" if is_given else ""
        if new == ANY:
            return ""
        if self.is_recorded(new):
            return "the run knows the new credential, and did not send it here"
        if old == ABSENT or self.share_a_variable(old, new):
            return ""
        pairs = [(was, now) for was, now in on_trial if not {was, now} & {ABSENT, ANY}]
        if self._new_for.get(old, new) != new or any(was == old and now != new for was, now in pairs):
            return "in this replay, another credential already stands for the recorded one"
        # One made-up value in several variables, as in CI, does for several keys.
        is_shared = len(self._live_variables.get(new, ())) > 1 and not self._recorded_variables
        is_taken = self._old_for.get(new, old) != old or any(now == new and was != old for was, now in pairs)
        return "the new credential already stands for another recorded one" if is_taken and not is_shared else ""

    def bind(self, old: str, new: str) -> None:
        if not {old, new} & {ABSENT, ANY}:
            self._new_for.setdefault(old, new)
            self._old_for.setdefault(new, old)

    def share_a_variable(self, old: str, new: str) -> bool:
        return not self._recorded_variables.get(old, set()).isdisjoint(self._live_variables.get(new, ()))

    def is_recorded(self, identity: str) -> bool:
        return any(identity in held() for held in self.runs) or self.was_given(identity)

    def was_given(self, identity: str) -> bool:
        """Whether the recorded agent had it from a reply, the inbound request or a variable."""
        return self._is_received(identity) or bool(self._recorded_variables.get(identity))

    def _is_received(self, identity: str) -> bool:
        return any(held().get(identity) for held in self.runs)


@dataclass(slots=True)
class RunContext:
    """The surroundings of one run: the recording, or the replay."""

    started: float
    zone: tzinfo = UTC
    shift: float = 0.0
    """How far the agent's clock has been moved."""
    cwd: str = ""
    home: str = ""
    temp: str = ""
    made: GeneratedIds = field(default_factory=GeneratedIds)
    given: str = ""
    """The command line and the environment's values, or as much of them as the agent went on to send."""
    is_blind: bool = False
    """No start-up hook ran, as behind a sidecar, so that nothing was seen being generated."""
    constants: frozenset[str] = frozenset()
    """The values of its `CONSTANT` notes."""
    stand_ins: StandIns = field(default_factory=StandIns)
    """A replay has one of these for all the runs that answer it."""

    @classmethod
    def of(cls, recording: Recording) -> "RunContext":
        def noted(kind: str) -> list[str]:
            return [value for note in recording.notes if note.kind == kind for value in listed_values(note)]

        pins = recording.run.pins
        cwd, home, temp, zone = pins.cwd or "", pins.home or "", pins.temp or "", zone_of(pins)
        shift, started = pins.clock_shift or 0.0, pins.process_started or 0.0
        shift = shift if abs(shift) < recording.run.started else 0.0
        started = started if 0 < started < recording.run.started else recording.run.started
        is_blind = pins.sidecar or bool(pins.imported)
        made, given = GeneratedIds(noted(MADE)), "\n".join(noted(GIVEN))
        return cls(started, zone, shift, cwd, home, temp, made, given, is_blind, frozenset(noted(CONSTANT)))


def zone_of(pins: Pins) -> tzinfo:
    try:
        return ZoneInfo(pins.timezone or "")
    except (KeyError, ValueError, OSError):
        offset = pins.utc_offset
        return timezone(timedelta(seconds=offset)) if offset is not None and abs(offset) < 86400 else UTC


class Provenance:
    """Whether a value came from outside the agent: an earlier reply, the inbound request, or its own start."""

    def __init__(self, recorded: RunContext, live: RunContext, load: _Load, played: Iterable[int]) -> None:
        """`played` is read anew each time: the steps whose replies the replay has been given."""
        self._given = _Text(recorded.given.encode(errors="replace")), _Text(live.given.encode(errors="replace"))
        self._load, self._played = load, played
        self._parts = SlotScanner().scan
        self._starts: list[float] = []
        self._small: list[Step | None] = []
        self._texts: dict[int, _Text] = {}
        self._requests: dict[int, _Text] = {}
        self._first_sent: dict[str, float] = {}
        self._latest = -_NEVER
        self._sources: dict[str, str] = {}

    def append(self, step: Step) -> None:
        """Is called with each recorded step in turn, which need not have its input's body."""
        large = step.response and sum(len(chunk.data) for chunk in step.response.chunks) > _KEPT_REPLY
        if step.kind is Kind.INBOUND and isinstance(request := self._load(len(self._starts)).input, Request):
            self._requests[len(self._starts)] = _asked(request)
        self._starts.append(step.started)
        self._small.append(None if large else step)

    def sent(self, values: Iterable[str], at: float) -> None:
        """The slots of each recorded input, to tell a value that a reply echoed from one that it introduced."""
        # Inputs come in order of time, but for a WebSocket's messages. So most values need no second look.
        is_latest, self._latest = at >= self._latest, max(at, self._latest)
        for value in set(values).difference(self._first_sent if is_latest else ()):
            if at < self._first_sent.get(value, _NEVER):
                for each in {value, *self._parts(value).values}:
                    self._first_sent[each] = min(at, self._first_sent.get(each, at))

    def was_sent(self, value: str) -> bool:
        return value in self._first_sent

    def is_given(self, old: str, new: str) -> bool:
        return old in self._given[0] or new in self._given[1]

    def of_recorded(self, value: str) -> str:
        """Says where a recorded value came from. It is empty if the agent itself made the value."""
        if value not in self._sources:
            before = self._first_sent.get(value, _NEVER)
            self._sources[value] = self._source(value, self._given[0], range(len(self._starts)), before)
        return self._sources[value]

    def of_new(self, value: str) -> str:
        return self._source(value, self._given[1], self._played, _NEVER)

    def _source(self, value: str, given: "_Text", positions: Iterable[int], before: float) -> str:
        if value in given:
            return "the command line or the environment"
        for position in positions:
            if position in self._requests:
                # Its reply is the agent's own word.
                if self._starts[position] <= before and value in self._requests[position]:
                    return "the inbound request"
            elif self._starts[position] < before:
                if position not in self._texts:
                    self._texts[position] = _told(self.step(position), _NEVER)
                if value in self._texts[position] and value in _told(self.step(position), before):
                    return f"the reply to step {position + 1}"
        return ""

    def step(self, position: int) -> Step:
        """Returns the recorded step, perhaps without its request's body."""
        return self._small[position] or self._load(position)


class _Text:
    def __init__(self, text: bytes) -> None:
        self._text = text
        self._ids: bytes | None = None

    def __contains__(self, value: str) -> bool:
        if _HEX_ID.fullmatch(value):  # In whatever case, with or without dashes, whole or in part.
            if self._ids is None:
                self._ids = _DASH_IN_HEX.sub(b"", self._text.lower())
            return plain_id(value).encode() in self._ids
        # A date is not in a longer time, nor a number in a longer number.
        wanted = value.encode(errors="replace")
        apart = rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))(?<!\d[:T])%s(?![0-9A-Za-z]|[.:]\d| \d\d:\d\d)"
        is_there = wanted in self._text
        return is_there and (not value[0].isdigit() or bool(re.search(apart % re.escape(wanted), self._text)))


def _asked(request: Request) -> _Text:
    headers = [value for name, value in request.headers if name.lower() not in _DATING_HEADERS]
    text = b"\n".join(["\n".join([request.target, *headers]).encode(errors="replace"), request.body])
    return _Text(text.replace(b"\\/", b"/") + b"\n" + unquote_to_bytes(text.replace(b"+", b" ")))


def _told(step: Step, before: float) -> _Text:
    result = step.outcome.result if step.outcome else None
    if isinstance(result, Value):
        return _Text(repr(result).encode(errors="replace") if step.outcome and step.outcome.ended < before else b"")
    if result is None or step.started + result.at >= before:
        return _Text(b"")
    so_far = replace(
        result,
        chunks=tuple(chunk for chunk in result.chunks if step.started + chunk.at < before),
        messages=tuple(message for message in result.messages if step.started + message.at < before),
    )
    headers = [value.encode(errors="replace") for name, value in result.headers if name.lower() not in _DATING_HEADERS]
    text = b"\n".join([*headers, *streams.texts(so_far)]).replace(b"\\/", b"/")
    return _Text(_DATING_FIELDS.sub(b"", text) if step.kind is Kind.LLM else text)
