"""What became of each input in a replay."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from playhead_proxy.insight.views import error_view, input_view, meaning_view, output_view
from playhead_proxy.match.explain import Adaptation
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Json, Step


class Played(StrEnum):
    EXACT = "exact"
    ADAPTED = "adapted"
    LIVE = "live"
    CHANGED = "changed"
    INJECTED = "injected"
    STALE = "stale"
    MISS = "miss"


@dataclass(slots=True)
class ReportEntry:
    name: str
    outcome: Played
    position: int | None = None
    """The position of the recorded step that answered."""
    adaptations: list[Adaptation] = field(default_factory=list)
    miss: Miss | None = None
    run: str | None = None
    """The name of the run that answered."""
    is_aside: bool = False
    """It belongs to another `playhead.run` block than the one that is being replayed."""
    is_inbound: bool = False
    """It is a request to the agent, which the agent always answers for real."""


@dataclass(frozen=True, slots=True)
class Unplayed:
    position: int
    name: str
    is_excused: bool
    """It follows or is inside a changed or injected step, follows `--until`, or the replay is partial."""


class ChangeKind(StrEnum):
    CREATED = "created"
    CHANGED = "changed"
    DELETED = "deleted"
    RENAMED = "renamed"
    """This is only for the source of a refused rename. One that was discarded is a deletion and a creation."""


@dataclass(frozen=True, slots=True)
class FileChange:
    """What the agent did to a file, or tried to do, that did not reach the disk."""

    path: str
    """The path is absolute."""
    change: str
    """This is one of `ChangeKind`."""
    is_refused: bool = False
    """The write could not be contained, so it failed. That is a divergence."""


@dataclass(frozen=True, slots=True)
class Report:
    entries: tuple[ReportEntry, ...]
    unplayed: tuple[Unplayed, ...]
    """Ignored traffic is not among them."""
    ignored: tuple[str, ...] = ()
    """The name of each request that a rule kept out of the account."""
    failed_checks: tuple[str, ...] = ()
    files: tuple[FileChange, ...] = ()

    def count(self, outcome: Played) -> int:
        return sum(entry.outcome is outcome for entry in self.entries)

    @property
    def diverged(self) -> bool:
        if self.count(Played.MISS) or self.failed_checks or self.refused:
            return True
        return not all(step.is_excused for step in self.unplayed)

    @property
    def refused(self) -> list[FileChange]:
        return [file for file in self.files if file.is_refused]

    @property
    def overdue(self) -> list[Unplayed]:
        """The unplayed steps that are findings of their own: not excused, nor named by a miss as its nearest."""
        return [step for step in self._unnamed() if not step.is_excused]

    @property
    def skipped(self) -> list[Unplayed]:
        return [step for step in self._unnamed() if step.is_excused]

    def _unnamed(self) -> list[Unplayed]:
        named = {entry.miss.nearest for entry in self.entries if entry.miss}
        return [step for step in self.unplayed if step.position not in named]


def report_view(report: Report, isolation: str, step_of: Callable[[int], Step | None]) -> dict[str, Json]:
    steps: list[Json] = []
    for number, entry in enumerate(report.entries):
        if entry.is_aside and not entry.miss:
            continue
        step = step_of(number)
        view: dict[str, Json] = {
            "name": entry.name,
            "kind": step.kind.value if step else None,
            "outcome": entry.outcome.value,
            "run": entry.run,
            "index": None if entry.position is None else entry.position + 1,
            "input": input_view(step.input) if step else None,
            "output": output_view(step.outcome.result) if step and step.outcome else None,
            "error": error_view(step) if step else None,
            "adaptations": [asdict(each) for each in entry.adaptations],
        }
        view |= meaning_view(step) if step else {}
        if miss := entry.miss:
            view["miss"] = {
                "message": "\n".join(miss.lines()),
                "nearest": None if miss.nearest is None else miss.nearest + 1,
                "differences": [
                    {"path": each.path, "recorded": str(each.recorded), "actual": str(each.actual)}
                    for each in miss.differences
                ],
                "rules": miss.rules,
            }
        steps.append(view)
    unplayed = [step.position + 1 for step in report.unplayed]
    excused = [step.position + 1 for step in report.unplayed if step.is_excused]
    return {
        "diverged": report.diverged,
        "isolation": isolation,
        "steps": steps,
        "unplayed": unplayed,
        "excused": excused,
        "files": [file_view(file) for file in report.files],
    }


def file_view(file: FileChange) -> dict[str, Json]:
    view: dict[str, Json] = {"path": file.path, "change": str(file.change)}
    return view | {"refused": True} if file.is_refused else view
