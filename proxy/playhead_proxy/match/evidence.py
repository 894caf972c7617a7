"""What is known of one run's surroundings: its clock, its folders, and the ids that it made up."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from playhead_proxy.match.randomness import Draws
from playhead_proxy.match.stand_ins import StandIns
from playhead_proxy.model import Pins, Recording

MADE = "made"
"""The kind of a note whose `values` the start-up hook saw the agent generate."""
CONSTANT = "constant"
"""The kind of a note whose `values` were sent as request ids, and which the hook did not see the agent generate."""
GIVEN = "given"
"""The kind of a note whose `values` were on the agent's command line or in its environment."""

_SHORTEST_PART = 6
_HEX = re.compile(r"[0-9a-fA-F-]{9,}")
_RECENT_NAMES = 256


class Made:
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
        """For the lines of the hook's journal."""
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

    def whole(self, value: str) -> str | None:
        """The id of which the value is the start or the end, if only one is."""
        wholes = self._wholes(value)
        longest = max(wholes, key=len, default="")
        return longest if wholes and all(each in longest for each in wholes) else None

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
    is_blind: bool = False
    """No start-up hook ran, as behind a sidecar, so that nothing was seen being generated."""
    constants: frozenset[str] = frozenset()
    """The values of its `CONSTANT` notes."""
    stand_ins: StandIns = field(default_factory=StandIns)
    """For a replay, whose credentials are the same in all the runs that answer it."""

    @classmethod
    def of(cls, recording: Recording) -> "Side":
        def noted(kind: str) -> list[str]:
            lists = (note.data.get("values") for note in recording.notes if note.kind == kind)
            return [str(value) for values in lists if isinstance(values, list) for value in values]

        pins = recording.run.pins
        cwd, home, temp, zone = pins.cwd or "", pins.home or "", pins.temp or "", zone_of(pins)
        shift, started = pins.clock_shift or 0.0, pins.process_started or 0.0
        shift = shift if abs(shift) < recording.run.started else 0.0
        started = started if 0 < started < recording.run.started else recording.run.started
        is_blind = pins.sidecar or bool(pins.imported)
        made, given = Made(noted(MADE)), "\n".join(noted(GIVEN))
        return cls(started, zone, shift, cwd, home, temp, made, given, is_blind, frozenset(noted(CONSTANT)))


def zone_of(pins: Pins) -> tzinfo:
    try:
        return ZoneInfo(pins.timezone or "")
    except (KeyError, ValueError, OSError):
        offset = pins.utc_offset
        return timezone(timedelta(seconds=offset)) if offset is not None and abs(offset) < 86400 else UTC
