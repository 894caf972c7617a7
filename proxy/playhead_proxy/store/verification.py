"""Reads all of a store to find its damage, and copies what is whole into a new one."""

import fcntl
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path

from playhead_proxy.model import Note, Run, Status
from playhead_proxy.store import directory, keys, version
from playhead_proxy.store.environment import Environment
from playhead_proxy.store.errors import DAMAGE, Refusal, explaining
from playhead_proxy.store.headers import DATA_FILE, Header
from playhead_proxy.store.locks import locked
from playhead_proxy.store.reader import Store
from playhead_proxy.store.remains import Remains
from playhead_proxy.store.survivors import Loss, Survivor, survivors
from playhead_proxy.store.table import Table
from playhead_proxy.store.writer import Writer
from playhead_proxy.text import count

_STEPS_PER_COMMIT = 32


@dataclass(slots=True)
class Verdict:
    runs: int = 0
    steps: int = 0
    faults: list[str] = field(default_factory=list)
    """What is wrong with the file."""
    damaged: list[tuple[Run, list[Loss]]] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        return not self.faults and not self.damaged


def verify(path: Path, *, salvage: Path | None = None) -> Verdict:
    """Other processes may go on writing. The verdict is on the last commit before it began."""
    with explaining(path, "read"):
        if not directory.has_store(path):
            raise Refusal("does not exist. Name one with --store.")
    if salvage is None:
        return _examine(path, _read_through)
    with explaining(salvage, "created"):
        if directory.has_store(salvage):
            raise Refusal("exists already. Salvage into a new directory.")
    with Store.open(salvage, create=True) as store, Writer(store) as writer:
        return _examine(path, _Copier(writer).copy)


def _examine(path: Path, visit: Callable[[Survivor], None]) -> Verdict:
    verdict = Verdict()

    def judge(file: int, header: Header | None) -> None:
        _judge(Remains(file, header), verdict, visit)

    with explaining(path, "read"), ExitStack() as held:
        try:
            environment = Environment.acquire(path)
        except DAMAGE as error:
            verdict.faults.append(str(error))
            judge(held.enter_context(locked(path / DATA_FILE, fcntl.LOCK_SH)), None)
        else:
            held.callback(environment.release)
            environment.inspect(judge)
    verdict.faults = list(dict.fromkeys(verdict.faults))
    return verdict


def _judge(remains: Remains, verdict: Verdict, visit: Callable[[Survivor], None]) -> None:
    table = Table(remains)
    if table.get(keys.FORMAT) is not None:
        version.check(table)
    verdict.faults += remains.faults
    for survivor in survivors(remains):
        visit(survivor)
        verdict.runs += 1
        verdict.steps += survivor.run.step_count
        if survivor.losses:
            verdict.damaged.append((survivor.run, survivor.losses))
        if not survivor.is_indexed:
            verdict.faults.append("its indexes do not match its runs")
    census = table.get(keys.CENSUS)
    if census is None:
        verdict.faults.append("the count of its runs is lost, so some may be missing")
    elif census["runs"] != verdict.runs:
        verdict.faults.append(f"it counts {count(census['runs'], 'run')}, but has traces of {verdict.runs:,}")


def _read_through(survivor: Survivor) -> None:
    for _ in survivor.steps():
        pass


class _Copier:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._ids: set[str] = set()

    def copy(self, survivor: Survivor) -> None:
        run, writer = survivor.run, self._writer
        while run.id in self._ids:  # what is left of a removed run, and one that was given its id afterwards
            run = replace(run, id=f"{run.id}-2")
        self._ids.add(run.id)
        writer.put_run(replace(run, status=Status.RECORDING)).result()
        for steps in batched(survivor.steps(), _STEPS_PER_COMMIT):
            for written in [writer.put_step(run.id, step) for step in steps]:
                written.result()
        gaps = [Note("gap", {"cause": f"salvaged from a damaged store: {loss}"}) for loss in survivor.losses]
        for written in [writer.put_note(run.id, note) for note in survivor.notes + gaps]:
            written.result()
        writer.put_run(replace(run, status=Status.INTERRUPTED) if run.status is Status.RECORDING else run).result()
