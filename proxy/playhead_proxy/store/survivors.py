"""A run as far as it can be put together from a file's remains, and what it has lost."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from playhead_proxy.model import Call, Failure, FailureKind, Kind, Note, Outcome, Run, Status, Step
from playhead_proxy.store import catalog, contents, keys
from playhead_proxy.store.bodies import BodyReader
from playhead_proxy.store.errors import Damage
from playhead_proxy.store.recent import Recent
from playhead_proxy.store.remains import Remains
from playhead_proxy.store.table import Table

_CACHE_BYTES = 32 << 20
_LOST = Failure(FailureKind.LOST, "it was lost to damage in the store")


@dataclass(frozen=True, slots=True)
class Loss:
    problem: str
    step: int | None = None
    """Counted from 1, as `show` does in the salvaged store."""
    name: str | None = None

    def __str__(self) -> str:
        return self.problem if self.step is None else f"step {self.step} ({self.name}): {self.problem}"


class Survivor:
    """`losses` is complete once `steps` has been gone through."""

    def __init__(self, remains: Remains, serial: int, own_keys: list[bytes]) -> None:
        self.losses: list[Loss] = []
        self._serial = serial
        self._table = table = Table(remains)
        self._entries = contents.in_order(table.scan(keys.steps(serial)))
        self.notes = [Note(kind, data) for kind, data in table.scan(keys.notes(serial))]
        indexed = {key for key in own_keys if key.startswith(keys.INDEXES)}
        if record := next((table.get(key) for key in own_keys if key.startswith(keys.RUNS)), None):
            self.run = catalog.run_of(record, len(self._entries))
            self.is_indexed = indexed - remains.doubtful == catalog.index_keys(self.run, serial)
        else:
            run_id = next((table.get(key) for key in indexed), f"salvaged-{serial}")
            started = self._entries[0].started if self._entries else 0.0
            self.run = Run(run_id, "salvaged", started, Status.INTERRUPTED, step_count=len(self._entries))
            self.is_indexed = True
            self.losses.append(Loss("its name, status, labels and pins are lost"))
        self._count()
        if any(key in remains.doubtful and key not in indexed for key in own_keys):
            self.losses.append(Loss("part of it was found only on pages that may be out of date"))

    def steps(self) -> Iterator[Step]:
        """One that is damaged keeps its place, so that its children keep their parent, and refuses to replay."""
        bodies = BodyReader(self._table, self._serial, Recent[int, Any](_CACHE_BYTES))
        for index, entry in enumerate(self._entries, 1):
            try:
                yield contents.get_step(entry, bodies, with_body=True)
            except Damage:
                step, problem = _what_is_left(entry, bodies)
                self.losses.append(Loss(problem, index, entry.name))
                yield replace(step, outcome=Outcome(entry.started, failure=_LOST))

    def _count(self) -> None:
        try:
            tally = catalog.Tally.read(self._table, self._serial)
        except Damage:
            self.losses.append(Loss("the count of its steps is lost, so some may be missing"))
            return
        for noun, found, written in (("steps", self._entries, tally.steps), ("notes", self.notes, tally.notes)):
            if len(found) < written:
                self.losses.append(Loss(f"it has lost {written - len(found):,} of its {written:,} {noun}"))


def survivors(remains: Remains) -> Iterator[Survivor]:
    """In order of arrival."""
    by_serial: dict[int, list[bytes]] = {}
    for key in remains.keys:
        if (serial := remains.serial_of(key)) is not None:
            by_serial.setdefault(serial, []).append(key)
    return (Survivor(remains, serial, by_serial[serial]) for serial in sorted(by_serial))


def _what_is_left(entry: contents.Entry, bodies: BodyReader) -> tuple[Step, str]:
    try:
        return contents.get_step(entry._replace(outcome=None), bodies, with_body=True), "its outcome is lost"
    except Damage:
        bare = Step(entry.id, Kind(entry.kind), entry.name, entry.started, Call({}), None, entry.parent, entry.mutates)
        return bare, "its input is lost"
