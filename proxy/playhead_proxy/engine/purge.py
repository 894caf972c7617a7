"""Takes values out of every run of a store, and tells where they were."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from playhead_proxy.model import LazySteps, Recording, Run, Step
from playhead_proxy.redact.placeholders import PRIVATE_KEY
from playhead_proxy.redact.purge import Purger
from playhead_proxy.redact.rewriting import without_parts
from playhead_proxy.remote.shipped import carry_over
from playhead_proxy.store import Store, rebuild
from playhead_proxy.text import clip, count


@dataclass(slots=True)
class PurgedRun:
    """What held a value in one run, if anything did."""

    old: Run
    new: Run
    in_notes: bool = False
    steps: set[int] = field(default_factory=set)
    in_inputs: bool = False

    @property
    def places(self) -> list[str]:
        old, new, numbers = self.old, self.new, ", ".join(map(str, sorted(self.steps)))
        found = {
            "its id": (new.id, new.source) != (old.id, old.source),
            "its name": new.name != old.name,
            "labels": new.labels is not old.labels,
            "pins": new.pins is not old.pins,
            "notes": self.in_notes,
            f"{count(len(self.steps), 'step')} ({clip(numbers, 60)})": bool(self.steps),
        }
        return [place for place, held in found.items() if held]


def purge(path: Path, values: Iterable[str], *, dry_run: bool = False) -> list[PurgedRun]:
    """Returns an entry for each run. The whole store is read and written, so the time grows with its size.

    Raises `PlayheadError`, with nothing changed, for a value that is too short or a store that any process has open.
    """
    # One value may hold another, so the longest goes first.
    purgers, changes = [Purger(value) for value in sorted(values, key=len, reverse=True)], list[PurgedRun]()
    if dry_run:
        with Store.open(path) as store:
            for run in reversed(list(store.runs())):
                for _ in _purged(store.load(run.id), purgers, changes).steps:
                    pass
        return changes
    PRIVATE_KEY.keep()  # A replay must make the same placeholder of the value.
    rebuild(path, lambda recording: _purged(recording, purgers, changes))
    for change in changes:
        if change.new is not change.old:
            carry_over(path, change.old, change.new)
    return changes


def _purged(recording: Recording, purgers: Sequence[Purger], changes: list[PurgedRun]) -> Recording:
    """Adds this run's entry to `changes`, which fills in as its steps are read."""

    def purged[T](part: T) -> T:
        for purger in purgers:
            part = purger.purged(part)
        return part

    changes.append(change := PurgedRun(recording.run, purged(recording.run)))

    def step_at(position: int) -> Step:
        new = purged(old := recording.steps[position])
        if new is not old:
            change.steps.add(position + 1)
            change.in_inputs |= new.input is not old.input
        return new

    new = Recording(change.new, LazySteps(step_at, range(len(recording.steps))), purged(recording.notes))
    new = without_parts(new, (purger.value for purger in purgers))
    change.in_notes = new.notes is not recording.notes
    return new
