"""What is known about where one run's values came from: the clock, the agent's own making, or outside."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from playhead_proxy.model import Json, Kind, Recording, Response, Step, Value
from playhead_proxy.wire import deltas

MADE = "made"
"""The kind of a note whose `values` the start-up hook saw the agent generate."""
GIVEN = "given"
"""The kind of a note whose `values` were on the agent's command line or in its environment."""

_SHORTEST_PART = 6
_KEPT_REPLY = 1_000_000
# These say when a reply was made. An agent that reads its clock in the same second has not copied them.
_DATING_HEADERS = ("date", "expires", "x-amz-date")
_DATING_FIELDS = re.compile(rb'"(?:created|created_at|completed_at|createTime)": ?(?:[\d.]+|"[^"]*")')


class Made:
    """Ids and temporary names that a process generated. Agents often use only the start or end of one."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._by_part: dict[str, list[str]] = {}
        for value in values:
            self.add(value)

    def __bool__(self) -> bool:
        return bool(self._by_part)

    def add(self, value: str) -> None:
        plain = plain_id(value)
        for part in {plain[:_SHORTEST_PART], plain[-_SHORTEST_PART:]}:
            self._by_part.setdefault(part, []).append(plain)

    def __contains__(self, value: str) -> bool:
        plain = plain_id(value)
        starts, ends = (self._by_part.get(part, ()) for part in (plain[:_SHORTEST_PART], plain[-_SHORTEST_PART:]))
        return any(made.startswith(plain) for made in starts) or any(made.endswith(plain) for made in ends)

    def inside(self, name: str) -> str | None:
        """The random part of a file's name: eight characters from Python, six from Node."""
        parts = (name[start : start + size] for size in (8, 6) for start in range(min(len(name), 255) - size + 1))
        return next((part for part in parts if plain_id(part) in self._by_part.get(plain_id(part)[:6], ())), None)


def plain_id(value: str) -> str:
    return value.replace("-", "").lower()


@dataclass(slots=True)
class Side:
    """The recording, or the replay."""

    started: float
    zone: tzinfo = UTC
    shift: float = 0.0
    """How far the agent's clock has been moved."""
    cwd: str = ""
    home: str = ""
    temp: str = ""
    made: Made = field(default_factory=Made)
    given: str = ""
    """The command line and the environment's values, or as much of them as the agent went on to send."""

    @classmethod
    def of(cls, recording: Recording) -> "Side":
        def noted(kind: str) -> list[str]:
            lists = (note.data.get("values") for note in recording.notes if note.kind == kind)
            return [str(value) for values in lists if isinstance(values, list) for value in values]

        pins = recording.run.pins
        cwd, home, temp = (
            value if isinstance(value := pins.get(name), str) else "" for name in ("cwd", "home", "temp")
        )
        zone = zone_of(pins.get("timezone"), pins.get("utc_offset"))
        shift = pins.get("clock_shift")
        shift = shift if isinstance(shift, float) and abs(shift) < recording.run.started else 0.0
        return cls(recording.run.started, zone, shift, cwd, home, temp, Made(noted(MADE)), "\n".join(noted(GIVEN)))


def zone_of(name: Json, offset: Json) -> tzinfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        return timezone(timedelta(seconds=offset)) if isinstance(offset, int) and abs(offset) < 86400 else UTC


def occurs(value: str, text: bytes) -> bool:
    """As a value of its own: a date is not in a longer time, nor a number in a longer number."""
    wanted = value.encode(errors="replace")
    if wanted not in text:
        return False
    apart = rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))(?<!\d[:T])%s(?![0-9A-Za-z]|[.:]\d| \d\d:\d\d)"
    return re.search(apart % re.escape(wanted), text) is not None


class Replies:
    """What the recorded run was told, searched for a value that the agent later sent."""

    def __init__(self, load: Callable[[int], Step]) -> None:
        self._load = load
        self._starts: list[float] = []
        self._small: list[Step | None] = []
        self._texts: dict[int, bytes] = {}

    def append(self, step: Step) -> None:
        """`step` need not have its input's body."""
        result = step.outcome.result if step.outcome else None
        large = isinstance(result, Response) and sum(len(chunk.data) for chunk in result.chunks) > _KEPT_REPLY
        self._starts.append(step.started)
        self._small.append(None if large else step)

    def first_with(self, value: str, positions: Iterable[int], before: float = float("inf")) -> int | None:
        """The first of these steps whose reply had the value by a given time."""
        for position in positions:
            if self._starts[position] >= before:
                continue
            if position not in self._texts:
                self._texts[position] = _told(self._step(position), float("inf"))
            if occurs(value, self._texts[position]) and occurs(value, _told(self._step(position), before)):
                return position
        return None

    def _step(self, position: int) -> Step:
        return self._small[position] or self._load(position)


def _told(step: Step, before: float) -> bytes:
    result = step.outcome.result if step.outcome else None
    if isinstance(result, Value):
        return repr(result).encode(errors="replace") if step.outcome and step.outcome.ended < before else b""
    if result is None or step.started + result.at >= before:
        return b""
    so_far = replace(
        result,
        chunks=tuple(chunk for chunk in result.chunks if step.started + chunk.at < before),
        messages=tuple(message for message in result.messages if step.started + message.at < before),
    )
    headers = [value.encode(errors="replace") for name, value in result.headers if name.lower() not in _DATING_HEADERS]
    text = b"\n".join([*headers, *deltas.texts(so_far)]).replace(b"\\/", b"/")
    return _DATING_FIELDS.sub(b"", text) if step.kind is Kind.LLM else text
