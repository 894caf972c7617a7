"""What became of each input in a replay."""

from dataclasses import dataclass, field
from enum import StrEnum

from playhead_proxy.match.explain import Adaptation
from playhead_proxy.match.miss import Miss


class Played(StrEnum):
    EXACT = "exact"
    ADAPTED = "adapted"
    LIVE = "live"
    MISS = "miss"


@dataclass(slots=True)
class Entry:
    name: str
    outcome: Played
    position: int | None = None
    """Of the recorded step that answered."""
    adaptations: list[Adaptation] = field(default_factory=list)
    miss: Miss | None = None


@dataclass(frozen=True, slots=True)
class Unplayed:
    position: int
    name: str


@dataclass(frozen=True, slots=True)
class Report:
    entries: tuple[Entry, ...]
    unplayed: tuple[Unplayed, ...]
    """Ignored traffic is not among them."""
    partial: bool = False
    ignored: int = 0

    def count(self, outcome: Played) -> int:
        return sum(entry.outcome is outcome for entry in self.entries)

    @property
    def diverged(self) -> bool:
        return bool(self.count(Played.MISS) or (self.unplayed and not self.partial))
