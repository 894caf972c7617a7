"""Stores that hold a secret, and ways to look for it in them."""

import base64
import json
from dataclasses import replace

import lmdb

from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Item,
    Kind,
    Message,
    Note,
    Outcome,
    Pins,
    Recording,
    Request,
    Response,
    Step,
    Value,
)
from playhead_proxy.store import Store, Writer, table
from playhead_proxy.wire import streams
from tests.unit.store.samples import DONE, step

SECRET = "plum-harbour-4471"


def replied(number, **response):
    return replace(step(number), outcome=Outcome(1.0, Response(200, **response)))


def everywhere(text):
    """A run that has `text` in every place that can hold it whole."""
    data = text.encode()
    request = Request("GET", "https", f"{text}.test", 443, f"/{text}?q={text}", ((text, text),), data)
    socket = {
        "messages": (Message(0, True, True, data), Message(0, False, False, data)),
        "close": Close(0, True, 1, text),
    }
    frame = streams.build_aws_frame({"note": text}, json.dumps({"bytes": base64.b64encode(data).decode()}).encode())
    failure = Failure(FailureKind.EXCEPTION, text, {"args": [text]})
    result = Value([text], (Item(0, {"a": text}),), {"changes": [text]})
    steps = [
        Step(text, Kind.HTTP, text, 1.0, request),
        Step(
            "call",
            Kind.TOOL,
            text,
            2.0,
            Call({text: {"password": "left as it is", "b": text}}),
            Outcome(3, result, failure),
            text,
        ),
        replied(3, headers=(("a", text),), trailers=(("b", text),), reason=text, **socket),
        replied(4, chunks=(Chunk(0, frame),)),
    ]
    run = replace(
        DONE,
        name=text,
        labels={text: text, "keep": "true"},
        pins=Pins.from_stored({"command": ["agent", text]}),
        step_count=4,
    )
    return Recording(run, steps, (Note("rules", {"pattern": text}), Note(text, {})))


def put(path, *recordings):
    with Store.open(path, create=True) as store, Writer(store) as writer:
        for each in recordings:
            writer.put_recording(each).result()


def loaded(path, reference):
    with Store.open(path) as store:
        recording = store.load(store.find(reference).id)
        return replace(recording, steps=list(recording.steps))


def remains(path):
    """Every file, and every record decompressed, whether or not a run names it."""
    with lmdb.open(str(path), readonly=True, lock=False) as environment, environment.begin() as transaction:
        records = [table.encode(table.unseal(key, record)) for key, record in transaction.cursor()]
    return b"".join([*records, *(file.read_bytes() for file in path.rglob("*") if file.is_file())])
