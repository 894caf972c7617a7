"""What a run holds: its steps and its notes.

A step is a small entry, which is replaced when the step ends, and the blobs that it names, which never change. So a
list of entries is a snapshot of the run that needs no transaction held open.

A step's input and outcome as records. The names here are the format: they do not follow a renaming in the model.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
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
    Run,
    Step,
    Value,
)
from playhead_proxy.store import keys, staging
from playhead_proxy.store.bodies import BodyReader, BodyWriter, OpenStep, Recent, Stored, WriteCache
from playhead_proxy.store.catalog import Tally
from playhead_proxy.store.table import Table, decode, encode

_BEGUN_WEIGHT = 16 << 10
_REWRITE_CACHE_BYTES = 32 << 20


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


def put_step(table: Table, serial: int, step: Step, memory: WriteCache) -> None:
    tally = Tally.read(table, serial)
    before = table.written
    bodies = BodyWriter(table, serial, tally, memory)
    key = keys.step(serial, step.id)
    if earlier := table.get(key):
        arrival = StepEntry(*earlier).arrival
    else:
        arrival = tally.steps
        tally.steps += 1

    begun = memory.begun.get((serial, step.id))
    # A request compares quickly and exactly. Arguments do not: in Python, 1 == 1.0 == True.
    if not begun or not (begun.input is step.input or (isinstance(step.input, Request) and begun.input == step.input)):
        staged = staging.take(memory, serial, step.id, step.input, bodies)
        begun = OpenStep(step.input, bodies.add_blob(dump_input(step.input, bodies, staged)))
    if step.outcome is None:
        outcome = None
        size = len(step.input.body) if isinstance(step.input, Request) else 0
        memory.begun.put((serial, step.id), begun, _BEGUN_WEIGHT + size)
    else:
        staged = staging.take(memory, serial, step.id, step.outcome.result, bodies)
        outcome = bodies.add_blob(dump_outcome(step.outcome, bodies, staged))
        memory.begun.drop((serial, step.id))

    started, kind = float(step.started), Kind(step.kind)
    table.put(
        key, StepEntry(started, arrival, step.id, kind, step.name, step.parent, step.mutates, begun.blob, outcome)
    )
    tally.size += table.written - before
    tally.write(table, serial)


def rewrite(
    table: Table, serial: int, run: Run, edit: Callable[[Recording], Recording], memory: WriteCache
) -> Run | None:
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


def entries(table: Table, serial: int) -> list[StepEntry]:
    return in_order(table.scan_exactly(keys.steps(serial), Tally.read(table, serial).steps))


def in_order(found: Iterable[Any]) -> list[StepEntry]:
    """In order of start, and of arrival among steps that started together."""
    return sorted(map(StepEntry._make, found), key=lambda entry: (keys.moment(entry.started), entry.arrival))


def get_step(entry: StepEntry, bodies: BodyReader, *, with_body: bool) -> Step:
    return Step(
        id=entry.id,
        kind=Kind(entry.kind),
        name=entry.name,
        started=entry.started,
        input=load_input(bodies.blob(entry.input), bodies, with_body=with_body),
        outcome=None if entry.outcome is None else load_outcome(bodies.blob(entry.outcome), bodies),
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


type Record = Mapping[str, Any]


def dump_input(given: Request | Call, bodies: BodyWriter, staged: Stored | None = None) -> Record:
    if isinstance(given, Call):  # a call's arguments carry a growing history just as a request does
        return {"arguments": bodies.shared(encode(given.arguments))}
    return {
        "to": [given.method, given.scheme, given.host, given.port, given.target, given.http_version],
        "headers": _flat(given.headers),
        "body": staged or bodies.shared(bytes(given.body)),
    }


def load_input(record: Record, bodies: BodyReader, *, with_body: bool) -> Request | Call:
    if "arguments" in record:
        return Call(decode(bodies.body(record["arguments"])))
    method, scheme, host, port, target, http_version = record["to"]
    body = bodies.body(record["body"]) if with_body else b""
    return Request(method, scheme, host, port, target, _paired(record["headers"]), body, http_version)


def dump_outcome(outcome: Outcome, bodies: BodyWriter, staged: Stored | None = None) -> Record:
    record: dict[str, object] = {"ended": outcome.ended}
    if isinstance(result := outcome.result, Response):
        record["response"] = _dump_response(result, bodies, staged)
    elif result is not None:
        items = None if result.items is None else [[item.at, item.value] for item in result.items]
        changed = [] if result.changed is None else [result.changed]
        record["value"] = bodies.whole(encode([result.returned, items, *changed]))
    if failure := outcome.failure:
        record["failure"] = [FailureKind(failure.kind), failure.message, failure.detail]
    return record


def load_outcome(record: Record, bodies: BodyReader) -> Outcome:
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


def _dump_response(response: Response, bodies: BodyWriter, staged: Stored | None) -> Record:
    """The bytes of all chunks and messages are kept end to end, where they compress best, and their sizes apart."""
    chunks, messages, close = response.chunks, response.messages, response.close
    record: dict[str, object] = {
        "head": [response.status, response.reason, response.at, response.coding, response.http_version],
        "headers": _flat(response.headers),
        "times": [chunk.at for chunk in chunks],
        "sizes": [len(chunk.data) for chunk in chunks],
        "data": staged or bodies.whole(b"".join([each.data for each in chunks] + [each.data for each in messages])),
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
