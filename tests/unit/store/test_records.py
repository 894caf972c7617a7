import datetime
import math
from dataclasses import replace

import cbor2
import pytest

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
    Run,
    Status,
    Step,
    Value,
)
from playhead_proxy.store import table
from playhead_proxy.store.errors import StoreDamage
from tests.unit.store.samples import DONE, RUN, Prose, same, step

LONG = Prose()(200_000)
SOCKET = Response(
    101,
    (("Set-Cookie", "a"), ("set-cookie", "\xff")),
    (Chunk(0.1, b""), Chunk(0.2, b"\x00\xff")),
    "Switching Protocols",
    0.05,
    "gzip",
    b"",
    (("grpc-status", "0"),),
    (Message(0.3, True, True, b"hi"), Message(0.4, False, False, LONG.encode())),
    Close(0.5, False, 1001, "going away"),
)
EVERY_SHAPE = [
    step(0, reply=None),
    Step(
        "ws", Kind.HTTP, "GET", 101.0, Request("GET", "http", "::1", 81, "/?a", (), b"", "HTTP/2"), Outcome(2, SOCKET)
    ),
    Step("gen", Kind.TOOL, "f", 102.0, Call({"a": [1, {}]}), Outcome(3, Value(1, (Item(0.1, "x"),))), "ws", True),
    Step("empty", Kind.STATE, "f", 103.0, Call({}), Outcome(3, Value(None, ()))),
    Step("long", Kind.MEMORY, "f", 104.0, Call({"text": LONG}), Outcome(3, Value(LONG))),
    Step("raised", Kind.TOOL, "f", 105.0, Call({}), Outcome(3, None, Failure(FailureKind.EXCEPTION, "no", {"a": 1}))),
    replace(step(6), outcome=Outcome(3, Response(200, verbatim=LONG.encode()), Failure(FailureKind.CUT))),
]


def test_every_field_of_every_kind_of_step_comes_back(store, writer):
    run = Run("r", "n", 1.5, Status.COMPLETE, 2.5, {"team": "a"}, Pins.from_stored({"python": [3, 12]}), -9, "origin")
    notes = (Note("gap", {"lost": 2}), Note("gap", {"lost": 2}))
    writer.put_recording(Recording(run, EVERY_SHAPE, notes)).result()

    loaded = store.load("r")

    assert loaded.run == replace(run, step_count=len(EVERY_SHAPE))
    assert same(loaded.steps, EVERY_SHAPE)
    assert loaded.notes == notes


def test_lone_surrogates_huge_integers_and_nan_survive(store, writer):
    odd = {"\ud800": "\ud83d\ude00 is not \U0001f600", "numbers": [10**400, -(10**40), 2**64, -0.0, math.inf, math.nan]}
    call = Step("\udc80", Kind.TOOL, "\udc80", 1.0, Call(odd), Outcome(2.0, Value(odd)))
    writer.put_recording(Recording(replace(DONE, name="\udcff", pins=Pins.from_stored(odd)), [call])).result()

    assert repr(store.find("\udcff").pins.to_stored()) == repr(odd)
    assert repr(store.load(RUN.id).steps[0]) == repr(call)


def test_the_deepest_value_that_can_be_written_can_be_read():
    value = [10**40, "\ud800"]
    for _ in range(table.MAX_DEPTH - 1):
        value = [value]
    assert table.decode(table.encode(value)) == value


@pytest.mark.parametrize("tagged", [datetime.date(2020, 1, 1), {1}, cbor2.CBORTag(35, "a+"), cbor2.CBORTag(999, 1)])
def test_no_object_is_built_from_a_cbor_tag(tagged):
    with pytest.raises(StoreDamage):
        table.decode(cbor2.dumps([tagged]))


def test_a_record_does_not_pass_under_another_key():
    record = table.seal(b"here", "value")
    assert table.unseal(b"here", record) == "value"
    with pytest.raises(StoreDamage, match="checksum"):
        table.unseal(b"there", record)
