"""A purged value goes in every spelling, and all else stays as it was written."""

import base64
import gzip
import html
import json
import random
import textwrap
from dataclasses import replace
from urllib.parse import quote, quote_plus

import pytest

from playhead_proxy.model import (
    Chunk,
    Item,
    Message,
    Outcome,
    Response,
    Value,
)
from playhead_proxy.redact import PLACEHOLDER
from playhead_proxy.redact.purge import Purger
from playhead_proxy.wire import streams
from tests.unit.store.samples import step

SECRET = "plum-harbour-4471"
AWKWARD = 'pä"ss/w\\ord +&<100%?>\U0001f511~~~ok'
SPELLINGS = {
    "plain": str.encode,
    "JSON": lambda text: json.dumps(text).encode(),
    "JSON in JSON": lambda text: json.dumps(json.dumps(json.dumps(text, ensure_ascii=False))).encode(),
    "PHP's JSON": lambda text: json.dumps(text).replace("/", "\\/").encode(),
    "percent": lambda text: quote(quote(text), "").encode(),
    "form": lambda text: quote_plus(text).encode(),
    "HTML": lambda text: html.escape(text).encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 big-endian": lambda text: text.encode("utf-16-be"),
    "hex": lambda text: text.encode().hex().encode(),
    "base64": lambda text: b"Basic " + base64.b64encode(text.encode()) + b"\nNext line",
}


def purged_body(purger, body):
    return purger.purged(step(1, body)).input.body


@pytest.mark.parametrize("value", [SECRET, AWKWARD])
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_becomes_the_same_spelling_of_the_placeholder(name, value):
    purger, spell = Purger(value), SPELLINGS[name]
    for before in ("", "a", "ab"):
        assert purged_body(purger, spell(f"{before}{value}, {value}.")) == spell(
            f"{before}{purger.stand_in}, {purger.stand_in}."
        )
        similar = step(1, spell(f"{before}{value[:-1]}0"))
        assert purger.purged(similar) is similar


@pytest.mark.parametrize("width", [4, 20, 64, 76])
@pytest.mark.parametrize("fold", ["\n", "\r\n", "\\n", "\n  ", " ", "&#10;"])
def test_folded_base64_still_decodes_to_all_the_rest(width, fold):
    def folded(content):
        return f"file:{fold}{fold.join(textwrap.wrap(base64.b64encode(content).decode(), width))}{fold}.".encode()

    value = SECRET * 2
    purger = Purger(value)
    for size in range(60):
        before, after = random.Random(size).randbytes(size), random.Random(-size).randbytes(100)
        expected = folded(before + purger.stand_in.encode() + after)
        assert purged_body(purger, folded(before + value.encode() + after)) == expected


def test_base64_for_a_url_keeps_its_alphabet():
    def claims(text):
        return base64.urlsafe_b64encode(json.dumps({"a": text, "b": "???>>>~~~"}).encode()).rstrip(b"=")

    purger = Purger(AWKWARD)
    assert purged_body(purger, b"x.%s.y" % claims(AWKWARD)) == b"x.%s.y" % claims(purger.stand_in)


def test_copies_that_run_into_each_other_are_all_found():
    purger, encoded = Purger(SECRET + "x"), base64.b64encode(f"{SECRET}x".encode())
    once = purged_body(purger, b"%s/%s%sx" % (encoded, encoded, SECRET.encode()))
    assert SECRET.encode() not in once and encoded not in once
    assert purged_body(purger, once) == once


def replied(number, **response):
    return replace(step(number), outcome=Outcome(1.0, Response(200, **response)))


def test_it_is_found_across_pieces_and_inside_compression():
    purger, text = Purger(SECRET), f"it is {SECRET}!"
    data, expected = text.encode(), text.replace(SECRET, purger.stand_in).encode()
    pieces = [text[at : at + 3] for at in range(0, len(text), 3)]
    events = [b"data: %s\n\n" % json.dumps({"delta": {"content": piece}}).encode() for piece in pieces]

    def after(**response):
        return purger.purged(replied(1, **response)).response

    assert after(chunks=tuple(Chunk(0, piece.encode()) for piece in pieces)).body == expected
    assert list(streams.texts(after(chunks=tuple(Chunk(0, each) for each in events))))[-1] == expected
    messages = after(messages=tuple(Message(0, False, True, piece.encode()) for piece in pieces)).messages
    assert b"".join(each.data for each in messages) == expected
    kept = after(chunks=(Chunk(0, data),), coding="gzip", verbatim=gzip.compress(data))
    assert (kept.body, kept.verbatim) == (expected, None)
    assert gzip.decompress(after(chunks=(Chunk(0, gzip.compress(data * 9)),)).body) == expected * 9
    items = purger.purged(Value(None, tuple(Item(0, {"text": piece}) for piece in pieces))).items
    assert "".join(each.value["text"] for each in items).encode() == expected


@pytest.mark.parametrize(
    "value", ["Sunshine", "password", "two plain words", "https://u:pw@db.test/x", "sk-proj-" + "aB3" * 20]
)
def test_a_value_of_any_look_gets_a_placeholder_of_its_own(value):
    stand_in = Purger(value).stand_in
    assert PLACEHOLDER in stand_in and value not in stand_in
    assert stand_in != Purger(SECRET).stand_in


def test_a_number_stays_a_number():
    purger = Purger("4111111111111111")
    assert purger.purged(Value([4111111111111111, 7])) == Value([int(purger.stand_in), 7])
