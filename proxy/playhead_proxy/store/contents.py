"""What a run holds: its steps and its notes.

A step is a small entry, which is replaced when the step ends, and the blobs that it names, which never change. So a
list of entries is a snapshot of the run that needs no transaction held open.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from playhead_proxy.lazy import LazySteps
from playhead_proxy.model import Kind, Note, Recording, Request, Run, Step
from playhead_proxy.store import keys, records, staging
from playhead_proxy.store.bodies import BodyReader, BodyWriter
from playhead_proxy.store.catalog import Tally
from playhead_proxy.store.memory import Begun, Memory
from playhead_proxy.store.recent import Recent
from playhead_proxy.store.table import Table

_BEGUN_WEIGHT = 16 << 10
_REWRITE_CACHE_BYTES = 32 << 20


class Entry(NamedTuple):
    """Stored as an array, in this order."""

    started: float
    arrival: int
    id: str
    kind: str
    name: str
    parent: str | None
    mutates: bool
    input: int
    outcome: int | None


def put_step(table: Table, serial: int, step: Step, memory: Memory) -> None:
    tally = Tally.read(table, serial)
    before = table.written
    bodies = BodyWriter(table, serial, tally, memory)
    key = keys.step(serial, step.id)
    if earlier := table.get(key):
        arrival = Entry(*earlier).arrival
    else:
        arrival = tally.steps
        tally.steps += 1

    begun = memory.begun.get((serial, step.id))
    # A request compares quickly and exactly. Arguments do not: in Python, 1 == 1.0 == True.
    if not begun or not (begun.input is step.input or (isinstance(step.input, Request) and begun.input == step.input)):
        staged = staging.take(memory, serial, step.id, step.input, bodies)
        begun = Begun(step.input, bodies.add_blob(records.dump_input(step.input, bodies, staged)))
    if step.outcome is None:
        outcome = None
        size = len(step.input.body) if isinstance(step.input, Request) else 0
        memory.begun.put((serial, step.id), begun, _BEGUN_WEIGHT + size)
    else:
        staged = staging.take(memory, serial, step.id, step.outcome.result, bodies)
        outcome = bodies.add_blob(records.dump_outcome(step.outcome, bodies, staged))
        memory.begun.drop((serial, step.id))

    started, kind = float(step.started), Kind(step.kind)
    table.put(key, Entry(started, arrival, step.id, kind, step.name, step.parent, step.mutates, begun.blob, outcome))
    tally.size += table.written - before
    tally.write(table, serial)


def rewrite(table: Table, serial: int, run: Run, edit: Callable[[Recording], Recording], memory: Memory) -> Run | None:
    """Replaces all that the run holds by its edited copy, and returns the edited run. None if nothing would change.

    The new blobs get new numbers and share nothing with the old ones, which are deleted.
    """
    found, bodies = entries(table, serial), BodyReader(table, serial, Recent(_REWRITE_CACHE_BYTES))
    steps = LazySteps(lambda position: get_step(found[position], bodies, with_body=True), range(len(found)))
    old = Recording(run, steps, notes(table, serial))
    new = edit(old)
    is_same = new.run == old.run and tuple(new.notes) == old.notes
    if is_same and all(before == after for before, after in zip(old.steps, new.steps, strict=True)):
        return None
    tally = Tally.read(table, serial)
    replace(tally, notes=0, size=0).write(table, serial)
    memory.forget(serial)
    for step in new.steps:
        put_step(table, serial, step, memory)
    for note in new.notes:
        put_note(table, serial, note)
    for number in range(tally.blobs):
        table.delete(keys.blob(serial, number))
    memory.forget(serial)
    return new.run


def entries(table: Table, serial: int) -> list[Entry]:
    return in_order(table.scan_exactly(keys.steps(serial), Tally.read(table, serial).steps))


def in_order(found: Iterable[Any]) -> list[Entry]:
    """In order of start, and of arrival among steps that started together."""
    return sorted(map(Entry._make, found), key=lambda entry: (keys.moment(entry.started), entry.arrival))


def get_step(entry: Entry, bodies: BodyReader, *, with_body: bool) -> Step:
    return Step(
        id=entry.id,
        kind=Kind(entry.kind),
        name=entry.name,
        started=entry.started,
        input=records.load_input(bodies.blob(entry.input), bodies, with_body=with_body),
        outcome=None if entry.outcome is None else records.load_outcome(bodies.blob(entry.outcome), bodies),
        parent=entry.parent,
        mutates=entry.mutates,
    )


def put_note(table: Table, serial: int, note: Note) -> None:
    tally = Tally.read(table, serial)
    before = table.written
    table.put(keys.note(serial, tally.notes), [note.kind, note.data])
    tally.notes += 1
    tally.size += table.written - before
    tally.write(table, serial)


def notes(table: Table, serial: int) -> tuple[Note, ...]:
    found = table.scan_exactly(keys.notes(serial), Tally.read(table, serial).notes)
    return tuple(Note(kind, data) for kind, data in found)
