"""Decoding a model call never raises, whatever its bytes, and whatever is decoded can be written as JSON."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from random import Random

import pytest

from playhead_proxy.model import Kind
from playhead_proxy.wire import decoding
from playhead_proxy.wire.aspects import ASPECTS, set_aside
from playhead_proxy.wire.decoding import answer_of, decode, kind_of
from tests.unit.wire.dialects.exchanges import converse_frames, sse, step, whole, with_reply, with_request
from tests.unit.wire.dialects.samples import SAMPLES, Sample
from tests.unit.wire.dialects.test_mcp import CALL, RESULT

SEEDS = SAMPLES | {
    "mcp": Sample("/mcp", CALL, [{"id": 7, "result": RESULT}], sse),
    "embeddings": Sample("/v1/embeddings", {"input": [[1, 2]]}, [{"data": [{"embedding": [0.5]}]}]),
    "cohere-v1": Sample("/v1/chat", {"model": "m", "message": "Hi"}, [{"event_type": "x", "response": {"text": "y"}}]),
    "titan": Sample("/model/m/invoke", {"inputText": "Hi"}, [{"results": [{"outputText": "y"}]}]),
}
# Every word that a decoder looks for, so that mutations reach the branches that no sample does.
SOURCE = "".join(path.read_text() for path in sorted(Path(decoding.__file__).parent.rglob("*.py")))
WORDS = sorted(set(re.findall(r'"([\w.$-]+)"', SOURCE)))
ODDITIES = [None, True, 0, -1, 1.5, 10**30, float("nan"), float("inf"), "", "{", "$.a[0]", "data:,", [], {}, [[]]]
STREAMS = {name: sample for name, sample in SAMPLES.items() if sample.framed is not whole}
ROUNDS = 200


def invented(random, depth=3):
    choice = random.randrange(5 if depth else 2)
    if choice < 2:
        return random.choice((ODDITIES, WORDS)[choice])
    if choice == 2:
        return [invented(random, depth - 1) for _ in range(2)]
    return {random.choice(WORDS): invented(random, depth - 1) for _ in range(4)}


def mutated(random, value):
    if random.random() < 0.05:
        return invented(random)
    if isinstance(value, list):
        return [mutated(random, each) for each in value if random.random() < 0.95]
    if isinstance(value, dict):
        extra = {random.choice(WORDS): invented(random, 2)} if random.random() < 0.3 else {}
        return {name: mutated(random, each) for name, each in value.items() if random.random() < 0.95} | extra
    return value


def damaged(random, data):
    start = random.randrange(len(data))
    return data[:start] + random.randbytes(random.randrange(3)) + data[start + random.randrange(20) :]


def check(given):
    assert kind_of(given.input) in (Kind.LLM, Kind.TOOL, Kind.HTTP)
    full, cheap = decode(given), answer_of(given)
    if given.kind is Kind.LLM:
        assert cheap.answer == full.answer
    if full:
        json.dumps(asdict(full), allow_nan=False)
    return full


@pytest.mark.parametrize("name", SEEDS)
def test_json_of_the_wrong_shape_decodes_to_something(name):
    random, sample = Random(name), SEEDS[name]
    original = sample.step
    framed = sample.framed if sample.framed is converse_frames else sse
    for _ in range(ROUNDS):
        body = mutated(random, sample.body)
        events = [event for each in sample.events if isinstance(event := mutated(random, each), dict)]
        check(with_reply(with_request(original, body), framed(events)))
        set_aside({"path": sample.url, "body": json.loads(json.dumps(body))}, ASPECTS)


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_bytes_decode_to_something(name):
    random, original = Random(name), SEEDS[name].step
    for _ in range(ROUNDS):
        reply = damaged(random, original.outcome.result.body)
        check(with_reply(with_request(original, damaged(random, original.input.body)), reply))


@pytest.mark.parametrize("sample", STREAMS.values(), ids=STREAMS)
def test_a_stream_cut_at_any_byte_gives_the_text_so_far(sample):
    original = sample.step
    body = original.outcome.result.body
    texts = [answer_of(with_reply(original, body[:end])).answer.text for end in range(len(body) + 1)]
    assert list(dict.fromkeys(texts)) == ["", "Två ", "Två till."]
    assert texts == sorted(texts)


@pytest.mark.parametrize(
    "body",
    [b"[" * 200_000, b'{"a":' * 50_000, b"data: {\n\n" * 20_000, b'"model":"' * 50_000, b'{"id":' + b"9" * 9000 + b"}"],
    ids=["brackets", "objects", "broken events", "models", "digits"],
)
@pytest.mark.parametrize("status", [200, 500])
def test_a_huge_or_endless_body_gives_an_empty_call(body, status):
    given = replace(step("/v1/chat/completions", body, body, status), kind=Kind.LLM)
    call = check(given)
    assert (call.prompt.messages, call.answer.text) == ((), "")


def test_arguments_are_cut_off_at_a_depth_that_their_readers_can_bear():
    call = {"function": {"name": "f", "arguments": "[" * 900 + "]" * 900}}
    answer = decode(with_reply(SAMPLES["chat"].step, {"choices": [{"message": {"tool_calls": [call]}}]})).answer
    assert json.dumps(answer.tool_calls[0].arguments, ensure_ascii=False) == "[" * 100 + '"…"' + "]" * 100
