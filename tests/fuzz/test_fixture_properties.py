"""Generated runs as fixtures and traces: they come back whole and stay small, and a mutated file does no harm."""

import json
import random
import re
import tracemalloc
from base64 import b64encode
from dataclasses import replace

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)

from playhead_proxy.formats import fixture, har, otlp, safe
from playhead_proxy.formats.fixture import reader
from playhead_proxy.model import Response
from playhead_proxy.redact import Redactor
from playhead_proxy.redact.scrub import scrubbed
from playhead_proxy.store import Store, Writer
from playhead_proxy.wire.bodies import on_the_wire
from tests.harness.origin import whole
from tests.unit.formats.fixture_samples import (
    AWKWARD,
    SAVINGS,
    Chance,
    conversations,
    everything,
    settled,
    with_bodies,
)

TEXT = fixture.dump(everything())
VALUES = ["null", "true", "-1", "0", "1e999", "NaN", "1.5", "9" * 30, '""', '"\\ud800"', '"é你"', "[]", "{}", '"s1"']


def test_copies_that_add_up_to_too_much_are_refused():
    copies = ["= lines 1-1 of the 1 in step 1"] * (reader.MOST_BYTES >> 20)
    with pytest.raises(ValueError, match="expand to more than the limit of 8 GiB"):
        fixture.load(with_bodies(["| " + "x" * 2**20, *copies]))


def mutated(chance):
    lines = TEXT.splitlines()
    for _ in range(chance.randint(1, 2)):
        at = chance.randrange(len(lines))
        match chance.randrange(6):
            case 0:
                del lines[at]
            case 1:
                lines.insert(at, chance.choice(lines))
            case 2:
                cut = chance.randrange(len(lines[at]) + 1)
                lines[at] = lines[at][:cut] + chance.choice(AWKWARD) + lines[at][cut + chance.randrange(3) :]
            case _ if found := list(re.finditer(r'"[^"]*"|[\d.]+', lines[at])):
                start, end = chance.choice(found).span()
                lines[at] = lines[at][:start] + chance.choice(VALUES) + lines[at][end:]
    return "\n".join(lines)


def test_a_mutated_file_is_refused_or_can_be_stored_served_and_exported(tmp_path):
    loaded = []
    for seed in range(1000):
        try:
            loaded.append(fixture.load(mutated(random.Random(seed))))
        except ValueError as error:
            assert re.match(r"line \d+: ", str(error)), seed
    assert 100 < len(loaded) < 900
    with Store.open(tmp_path, create=True) as store, Writer(store) as writer:
        for number, each in enumerate(loaded[:100]):
            each = safe.cleaned(each, Redactor({}))
            writer.put_recording(replace(each, run=replace(each.run, id=str(number)))).result()
            assert har.dump(each) and "".join(otlp.dump(each, {})) and fixture.dump(scrubbed(each).recording)
            for step in each.steps:
                if step.outcome and isinstance(step.outcome.result, Response):
                    on_the_wire(step.input, step.outcome.result, whole=True)


@pytest.mark.parametrize("saving", SAVINGS)
def test_any_run_comes_back_whole_however_its_file_was_saved(saving):
    for seed in range(60):
        original = Chance(f"{saving} {seed}").recording()
        text = fixture.dump(original)
        saved = SAVINGS[saving](text.encode().decode())
        assert fixture.recognises(saved)
        loaded = fixture.load(saved)
        # Unlike ==, repr tells 1 from 1.0 and True.
        assert repr(settled(loaded)) == repr(original), seed
        assert fixture.dump(loaded) == text, seed


def test_a_fixture_holds_no_control_character():
    text = "".join(fixture.dump(Chance(seed).recording()) for seed in range(40))
    assert not set(text) & {*"\x00\t\r\x1b\x85\u2028\u202e\ufeff"}


@pytest.mark.parametrize(
    "shape",
    [{"count": 1}, {"count": 40}, {"count": 1, "clock": True}, {"count": 40, "clock": True}],
    ids=str,
)
def test_each_message_of_a_conversation_is_written_once(shape):
    original = conversations(turns=240 // shape["count"], **shape)
    text = fixture.dump(original)
    assert text.count('"role": "user"') <= 240
    assert len(text) < 240 * 1900
    assert settled(fixture.load(text)) == original


@pytest.mark.parametrize("shape", [{}, {"clock": True}, {"vocabulary": 1}, {"vocabulary": 3}], ids=str)
def test_four_times_the_turns_take_about_four_times_the_room(shape):
    short, long = (len(fixture.dump(conversations(8, turns, **shape))) for turns in (12, 48))
    assert long < 4.4 * short


def test_loading_does_not_expand_the_requests():
    original = conversations(1, 200, size=2000)
    text = fixture.dump(original)
    tracemalloc.start()
    loaded = fixture.load(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(len(step.input.body) for step in original.steps) / 6
    assert [loaded.steps[-1], *loaded.steps[3:5]] == [original.steps[-1], *original.steps[3:5]]


def test_the_file_and_the_endpoint_get_the_same_spans(plain_origin):
    plain_origin.on("/v1/traces", whole())
    for run in (everything(), *(Chance(seed).recording() for seed in range(15))):
        otlp.send(run, plain_origin.url, {})
        document = json.loads("".join(otlp.dump(run, {})).encode())
        for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            span |= {name: b64encode(bytes.fromhex(span[name])).decode() for name in span if name.endswith("Id")}
        sent = ExportTraceServiceRequest.FromString(plain_origin.requests[-1].body)
        assert ParseDict(document, ExportTraceServiceRequest()) == sent
