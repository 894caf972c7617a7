import json
import random
import re
from dataclasses import replace
from urllib.parse import parse_qs, quote, urlencode

import pytest

from playhead_proxy.formats import fixture
from playhead_proxy.model import Chunk, Message, Note, Outcome, Pins, Response
from playhead_proxy.redact import Redactor
from playhead_proxy.redact.scrub import scrubbed
from playhead_proxy.redact.scrub.finding import luhn
from playhead_proxy.wire import streams
from playhead_proxy.wire.decoding import decode
from tests.unit.engine.test_credentials import claims_in, jwt
from tests.unit.formats.fixture_samples import (
    SSE,
    Chance,
    asking,
    call,
    everything,
    exchange,
    recording,
    settled,
    streaming,
)
from tests.unit.redact.samples import base64

EMAIL, PHONE, CARD = "buyer+one@shop.test", "+1 (415) 555-2671", "4539 1488 0343 6467"
NEW_EMAIL, NEW_PHONE, NEW_CARD = "person1@scrubbed.example.com", "+1 (202) 555-0101", "4000 0000 0000 0010"
SENTENCE = f"Write to\n{EMAIL}, ring {PHONE} or charge {CARD}."
NEW_SENTENCE = f"Write to\n{NEW_EMAIL}, ring {NEW_PHONE} or charge {NEW_CARD}."


def scrub(*steps, patterns=(), **about):
    return scrubbed(recording(*steps, **about), [re.compile(pattern) for pattern in patterns]).recording


def body_of(body, *patterns):
    return scrub(exchange(body), patterns=patterns).steps[0].input.body


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SENTENCE, NEW_SENTENCE),
        ("<a@b.test>, A@B.TEST; 'c@b.test'", f"<{NEW_EMAIL}>, {NEW_EMAIL}; 'person2@scrubbed.example.com'"),
        ("请写信给a@b.test谢谢 or käufer@bücher.test", f"请写信给{NEW_EMAIL}谢谢 or person2@scrubbed.example.com"),
        (
            "415-555-2671, 415.555.2671, +14155552671, 4155552671",
            "202-555-0101, 202.555.0101, +12025550101, 2025550101",
        ),
        ("+44 20 7946 0958 or 020 7946 0958", "+44 20 2555 0101 or 020 2555 0101"),
        ("+44 (0)20 7946 0958", "+44 (0)20 2555 0101"),
        ("01 99 00 12 34", "00 25 55 01 01"),
        ("my phone number is 4155552671.", "my phone number is 2025550101."),
        ("tel: 555-2671", "tel: 555-0101"),
        ("order 12 415-555-2671 415-555-2672", "order 12 202-555-0101 202-555-0102"),
        ("202-555-0101", "202-555-0102"),
        ("4539148803436467 is 4539-1488-0343-6467", "4000000000000010 is 4000-0000-0000-0010"),
        ("3782 822463 10005", "3700 000000 00010"),
    ],
)
def test_a_value_gets_one_stand_in_however_it_is_written(text, expected):
    assert json.loads(body_of({"text": text})) == {"text": expected}
    assert body_of(text.encode()).decode() == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"created": 1760000000, "ms": 1760000000126, "us": 1760000000123453, "total_tokens": 4155552671}',
        '{"order_id": "4539148803436467", "amount": 4539148803436467, "userId": "415-555-2671"}',
        '{"vector": [0.4539148803436467, -4539148803436467.5, 1e+10, 4539148803436468]}',
        '{"phone_number_id": "106540352242922", "hotel": 41555526}',
        "2026-03-14T09:26:53+05:30, 2026-03-14 09:26:53.589 +0000, 14.03.2026, 03-14-2026, 01-02-2026 1030",
        "550e8400-4539-1488-0343-646700000000 call_4155552671 ORD-415-555-2671 192.168.100.2001 10.200.100.25",
        "up +1234567.89 or +1000000 or +12 500 000, at 1 234 567 890 and $4,155,552,671.00",
        "react@18.2.0 logo@2x.png git@code.test:team/repo claude-3@20240620 postgres://app:pw@db.internal.test/x",
    ],
)
def test_ids_times_amounts_and_counts_are_left_alone(text):
    assert body_of(text.encode()).decode() == text


def test_a_run_with_nothing_personal_stays_as_it_is():
    assert settled(scrubbed(everything()).recording) == everything()


def test_stand_ins_depend_on_the_order_alone():
    other = "Write to\nseller@mall.test, ring +1 (646) 555-9034 or charge 4111 1111 1111 1111."
    assert body_of(other.encode()) == body_of(SENTENCE.encode())


def test_many_values_get_as_many_well_formed_stand_ins():
    cards = [card for n in range(3000) if luhn(card := f"55001234{n:08}")]
    phones = [f"+1415555{n:04}" for n in range(300)]
    new_cards, new_phones = json.loads(body_of([cards, phones]))
    assert len(set(new_cards) - set(cards)) == len(set(new_phones) - set(phones)) == 300
    assert all(map(luhn, new_cards)) and all(re.fullmatch(r"\+12\d\d55501\d\d", phone) for phone in new_phones)


def test_escapes_stay_valid_in_urls_forms_and_nested_json():
    form = urlencode({"text": SENTENCE})
    nested = json.dumps({"arguments": json.dumps({"text": SENTENCE})}).replace("@", "\\u0040").replace("+", "\\u002B")
    first, second = scrub(
        exchange(form.encode(), target=f"/users/{quote(EMAIL)}?{form}"), exchange(nested.encode())
    ).steps
    assert parse_qs(first.input.query) == parse_qs(first.input.body.decode()) == {"text": [NEW_SENTENCE]}
    assert first.name == f"POST api.example.test/users/{quote(NEW_EMAIL)}"
    assert json.loads(json.loads(second.input.body)["arguments"]) == {"text": NEW_SENTENCE}


def test_a_value_is_replaced_wherever_a_stream_was_split():
    for seed in range(150):
        chance = random.Random(seed)
        cuts = [0, *sorted(chance.sample(range(1, len(SENTENCE)), chance.choice([1, 2, 8, 40]))), None]
        stream = b"".join(streaming(*(SENTENCE[cuts[n] : cuts[n + 1]] for n in range(len(cuts) - 1))))
        chunks = tuple(stream[at : at + 37] for at in range(0, len(stream), 37))
        result = scrubbed(recording(exchange(asking("go"), chunks, reply_headers=SSE)))
        assert decode(result.recording.steps[0]).answer.text == NEW_SENTENCE, seed
        assert result.counts.total() == 3, seed


def test_event_frames_and_websocket_messages_are_scrubbed():
    frames = tuple(streams.build_aws_frame(b"", json.dumps({"text": part}).encode()) for part in (EMAIL[:8], EMAIL[8:]))
    messages = tuple(Message(0, side, True, SENTENCE.encode()) for side in (True, False))
    socket = replace(exchange(), outcome=Outcome(1, Response(101, messages=messages)))
    framed, socket = (step.outcome.result for step in scrub(exchange(reply=frames), socket).steps)
    assert "".join(json.loads(frame.payload)["text"] for frame in streams.aws_frames(framed.body)) == NEW_EMAIL
    assert [message.data.decode() for message in socket.messages] == [NEW_SENTENCE] * 2


def test_the_compressed_copy_and_the_checksum_of_a_changed_reply_are_dropped():
    response = Response(200, (("Content-MD5", "x"),), (Chunk(0, CARD.encode()),), coding="gzip", verbatim=b"packed")
    new = scrub(replace(exchange(), outcome=Outcome(1, response))).steps[0].outcome.result
    assert (new.body, new.verbatim, new.headers) == (NEW_CARD.encode(), None, ())


def test_headers_values_names_labels_pins_and_notes_are_scrubbed():
    result = scrub(
        exchange(headers=(("From", EMAIL),), reply_headers=(("X-Phone", "4155552671"),)),
        call(f"mail {EMAIL}", {"to": EMAIL, "mobile": 4155552671, "total": 6465559034}, {EMAIL: [CARD]}),
        name=EMAIL,
        labels={"customer": PHONE},
        pins=Pins.from_stored({"command": ["agent", EMAIL], "random_seed": 4155552671}),
        notes=[Note("given", {"values": [EMAIL]})],
    )
    assert result.steps[1].input.arguments == {"to": NEW_EMAIL, "mobile": 2025550101, "total": 6465559034}
    assert re.findall(r"buyer|shop|6467|.*2671", fixture.dump(result)) == ['  pin "random_seed", 4155552671']


@pytest.mark.parametrize(
    ("pattern", "body", "expected"),
    [
        (r"CUST-\d+", ["CUST-48213", "CUST-7", "CUST-48213"], ["CUST-90001", "Scrubbed2", "CUST-90001"]),
        (r"[A-Z]{2}\d{4}", ["line\nKX4821"], ["line\nXX9001"]),
        (r'"account": (\d+)', [{"account": 48213}, "see 48213"], [{"account": 90001}, "see 90001"]),
        (r"Street: (.*)", ["Street: Rue d'Été", "at Rue d'Été"], ["Street: Scrubbed1", "at Scrubbed1"]),
        (r"key-\S+", {"a": "key-one", "b": "key-two"}, {"a": "Scrubbed1", "b": "Scrubbed2"}),
        (r"z*", ["a"], ["a"]),
    ],
)
def test_a_users_pattern_is_replaced_and_json_stays_json(pattern, body, expected):
    assert json.loads(body_of(body, pattern)) == expected
    assert json.loads(body_of(json.dumps(body, separators=(",", ": ")).encode(), pattern)) == expected


def test_the_report_counts_values_and_names_those_that_the_agent_supplied():
    result = scrubbed(recording(exchange(asking(EMAIL), {"text": SENTENCE}), exchange(asking(SENTENCE))))
    assert result.summary() == "scrubbed 1 e-mail address, 1 phone number, 1 card number"
    assert result.supplied == [(1, NEW_EMAIL)]
    assert "[[volatile]]" in result.advice()[0]


def test_any_bytes_can_be_scrubbed():
    patterns = [re.compile(r"é\S*"), re.compile(r"(%)?\d+.")]
    for seed in range(60):
        original = Chance(seed).recording()
        assert len(fixture.load(fixture.dump(scrubbed(original, patterns).recording)).steps) == len(original.steps)


def test_an_address_in_a_tokens_claims_or_in_basic_credentials_is_scrubbed():
    token = Redactor({}).text(jwt(email=EMAIL))
    assert claims_in(body_of(f"{EMAIL} has {token}".encode()).decode().split()[-1]) == {"email": NEW_EMAIL}
    basic = f"Basic {base64(f'{EMAIL}:PlayheadRedacted')}".encode()
    assert body_of(basic).decode() == f"Basic {base64(f'{NEW_EMAIL}:PlayheadRedacted')}"
