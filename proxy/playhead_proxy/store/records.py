"""A run's steps and notes as records. The names here are the format: they do not follow a renaming in the model.

A step is a small entry, which is replaced when the step ends, and the blobs that it names, which never change. So a
list of entries is a snapshot of the run that needs no transaction held open.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Headers,
    Item,
    Kind,
    LazySteps,
    Message,
    Note,
    Outcome,
    Recording,
    Request,
    Response,
    Step,
    Value,
)
from playhead_proxy.store import catalog, keys
from playhead_proxy.store.bodies import BlobCache, BodyReader, BodyWriter, OpenStep, WriteCache
from playhead_proxy.store.catalog import Tally
from playhead_proxy.store.errors import StoreDamage, StoreRefusal
from playhead_proxy.store.lmdb_file.tree import WriteTable
from playhead_proxy.store.table import Table, decode, encode

type ReadLater = Callable[[Callable[[Table], Step]], Step]
type Record = Mapping[str, Any]


class StepEntry(NamedTuple):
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


def put_step(table: WriteTable, serial: int, step: Step, cache: WriteCache) -> None:
    tally, before = Tally.read(table, serial), table.written
    bodies = BodyWriter(table, serial, tally, cache)
    key = keys.step(serial, step.id)
    if earlier := table.get(key):
        arrival = StepEntry(*earlier).arrival
    else:
        arrival = tally.steps
        tally.steps += 1

    begun = cache.open_steps.get((serial, step.id))
    # A request compares quickly and exactly. Arguments do not: in Python, 1 == 1.0 == True.
    if not begun or not (begun.input is step.input or (isinstance(step.input, Request) and begun.input == step.input)):
        begun = OpenStep(step.input, bodies.add_blob(_dump_input(step.input, bodies)))
    if step.outcome is None:
        outcome = None
        if begun.weight() <= cache.open_steps.maxsize:
            cache.open_steps[serial, step.id] = begun
    else:
        outcome = bodies.add_blob(_dump_outcome(step.outcome, bodies))
        cache.open_steps.pop((serial, step.id), None)

    entry = float(step.started), arrival, step.id, Kind(step.kind), step.name, step.parent, step.mutates
    table.put(key, StepEntry(*entry, begun.blob, outcome))
    tally.size += table.written - before
    tally.write(table, serial)


def put_note(table: WriteTable, serial: int, note: Note) -> None:
    tally, before = Tally.read(table, serial), table.written
    table.put(keys.note(serial, tally.notes), [note.kind, note.data])
    replace(tally, notes=tally.notes + 1, size=tally.size + table.written - before).write(table, serial)


def put_recording(table: WriteTable, recording: Recording, writer: str, cache: WriteCache) -> None:
    serial = catalog.put(table, recording.run, writer)
    for step in recording.steps:
        put_step(table, serial, step, cache)
    for note in recording.notes:
        put_note(table, serial, note)
    cache.forget(serial)


def rewrite(
    table: WriteTable, listing: catalog.Listing, edit: Callable[[Recording], Recording], cache: WriteCache
) -> bool:
    """Replaces all that the run holds by its edited copy, and returns whether that differs.

    The new blobs get new numbers and share nothing with the old ones, which are deleted.
    """
    serial, old = listing.serial, load(table, listing.run.id)
    new = edit(old)
    is_same = new.run == old.run and tuple(new.notes) == old.notes
    if is_same and all(before == after for before, after in zip(old.steps, new.steps, strict=True)):
        return False
    tally = Tally.read(table, serial)
    replace(tally, notes=0, size=0).write(table, serial)
    cache.forget(serial)
    put_recording(table, new, listing.writer, cache)
    for number in range(tally.blobs):
        table.delete(keys.blob(serial, number))
    return True


class StoredSteps(LazySteps):
    def __init__(self, get: Callable[[int], Step], entries: list[StepEntry]) -> None:
        super().__init__(get, range(len(entries)))
        self.entries = entries


def load(table: Table, run_id: str, later: ReadLater | None = None, *, with_bodies: bool = True) -> Recording:
    """Lists the run's steps. Each is read when it is asked for, from `table` or the one that `later` gives then."""
    listing, cache = catalog.need(table, run_id), BlobCache()
    serial, tally = listing.serial, Tally.read(table, listing.serial)
    entries = in_order(table.scan_exactly(keys.steps(serial), tally.steps))
    notes = tuple(Note(kind, data) for kind, data in table.scan_exactly(keys.notes(serial), tally.notes))

    def step(entry: StepEntry, now: Table) -> Step:
        bodies = BodyReader(now, serial, cache)
        try:
            return get_step(entry, bodies, with_body=with_bodies)
        except StoreDamage:  # Blobs also go when their run is removed or rewritten.
            if catalog.need(now, run_id).serial != serial:
                raise StoreRefusal(f"got another copy of run {run_id} while it was being read. Try again.") from None
            return get_step(StepEntry(*now.need(keys.step(serial, entry.id))), bodies, with_body=with_bodies)

    def step_at(position: int) -> Step:
        return later(partial(step, entries[position])) if later else step(entries[position], table)

    return Recording(listing.run, StoredSteps(step_at, entries), notes)


def in_order(found: Iterable[Any]) -> list[StepEntry]:
    """Sorts entries by start, and by arrival among steps that started together."""
    return sorted(map(StepEntry._make, found), key=lambda entry: (keys.moment(entry.started), entry.arrival))


def get_step(entry: StepEntry, bodies: BodyReader, *, with_body: bool = True) -> Step:
    return Step(
        id=entry.id,
        kind=Kind(entry.kind),
        name=entry.name,
        started=entry.started,
        input=_load_input(bodies.blob(entry.input), bodies, with_body=with_body),
        outcome=None if entry.outcome is None else _load_outcome(bodies.blob(entry.outcome), bodies),
        parent=entry.parent,
        mutates=entry.mutates,
    )


def _dump_input(given: Request | Call, bodies: BodyWriter) -> Record:
    if isinstance(given, Call):  # a call's arguments carry a growing history just as a request does
        return {"arguments": bodies.shared(encode(given.arguments))}
    return {
        "to": [given.method, given.scheme, given.host, given.port, given.target, given.http_version],
        "headers": _flat(given.headers),
        "body": bodies.shared(bytes(given.body)),
    }


def _load_input(record: Record, bodies: BodyReader, *, with_body: bool) -> Request | Call:
    if "arguments" in record:
        return Call(decode(bodies.body(record["arguments"])))
    method, scheme, host, port, target, http_version = record["to"]
    body = bodies.body(record["body"]) if with_body else b""
    return Request(method, scheme, host, port, target, _paired(record["headers"]), body, http_version)


def _dump_outcome(outcome: Outcome, bodies: BodyWriter) -> Record:
    record: dict[str, object] = {"ended": outcome.ended}
    if isinstance(result := outcome.result, Response):
        record["response"] = _dump_response(result, bodies)
    elif result is not None:
        items = None if result.items is None else [[item.at, item.value] for item in result.items]
        changed = [] if result.changed is None else [result.changed]
        record["value"] = bodies.whole(encode([result.returned, items, *changed]))
    if failure := outcome.failure:
        record["failure"] = [FailureKind(failure.kind), failure.message, failure.detail]
    return record


def _load_outcome(record: Record, bodies: BodyReader) -> Outcome:
    result: Response | Value | None = None
    failure = None
    if "response" in record:
        result = _load_response(record["response"], bodies)
    elif "value" in record:
        returned, items, *changed = decode(bodies.body(record["value"]))
        result = Value(returned, None if items is None else tuple(Item(at, value) for at, value in items), *changed)
    if "failure" in record:
        kind, message, detail = record["failure"]
        failure = Failure(FailureKind(kind), message, detail)
    return Outcome(record["ended"], result, failure)


def _dump_response(response: Response, bodies: BodyWriter) -> Record:
    """The bytes of all chunks and messages are kept end to end, where they compress best, and their sizes apart."""
    chunks, messages, close = response.chunks, response.messages, response.close
    record: dict[str, object] = {
        "head": [response.status, response.reason, response.at, response.coding, response.http_version],
        "headers": _flat(response.headers),
        "times": [chunk.at for chunk in chunks],
        "sizes": [len(chunk.data) for chunk in chunks],
        "data": bodies.whole(b"".join([each.data for each in chunks] + [each.data for each in messages])),
    }
    if response.verbatim is not None:
        record["verbatim"] = bodies.whole(response.verbatim)
    if response.trailers:
        record["trailers"] = _flat(response.trailers)
    if messages:
        record["messages"] = [[each.at, each.from_client, each.is_text, len(each.data)] for each in messages]
    if close:
        record["close"] = [close.at, close.from_client, close.code, close.reason]
    return record


def _load_response(record: Record, bodies: BodyReader) -> Response:
    status, reason, at, coding, http_version = record["head"]
    data = BytesIO(bodies.body(record["data"]))
    chunks = tuple(Chunk(at, data.read(size)) for at, size in zip(record["times"], record["sizes"], strict=True))
    messages = tuple(
        Message(at, from_client, is_text, data.read(size))
        for at, from_client, is_text, size in record.get("messages", ())
    )
    return Response(
        status=status,
        headers=_paired(record["headers"]),
        chunks=chunks,
        reason=reason,
        at=at,
        coding=coding,
        http_version=http_version,
        verbatim=bodies.body(record["verbatim"]) if "verbatim" in record else None,
        trailers=_paired(record.get("trailers", ())),
        messages=messages,
        close=Close(*record["close"]) if "close" in record else None,
    )


def _flat(headers: Headers) -> list[str]:
    return [text for name, value in headers for text in (name, value)]


def _paired(flat: list[str]) -> Headers:
    return tuple(zip(flat[::2], flat[1::2], strict=True))
