"""Remembering the items of a list changes nothing: a shape is the same as one that is made from scratch."""

import json
from random import Random

import pytest

from playhead_proxy.config import rules as rulebook
from playhead_proxy.match import canonical
from playhead_proxy.match.canonical import MAX_DEPTH
from playhead_proxy.match.evidence import Provenance, RunContext
from playhead_proxy.match.shape import Shaper
from playhead_proxy.match.slots import SlotScanner
from playhead_proxy.model import Call, Kind, Request, Step

ITEMS = [
    '{"role": "system", "content": "It is 2026-12-25T14:30:05."}',
    '{"role": "user", "content": "sell 1000", "note": "a"}',
    '{"role": "user", "content": "sell 9000", "note": "b"}',
    '{"tool_calls": [{"id": "call_1", "arguments": "{\\"note\\": 1}"}]}',
    '{"content": "é😀 5f0c2a9e-1234-4abc-8def-0123456789ab in /tmp/tmpab12cd34"}',
    *["12", "123", "1.0", "1e0", "1800000000", "NaN", "true", "null", '"],"', "[]", "[[1], 2]", "{}"],
]
FAULTS = ['{"a": 1, "a": 2}', "", "1 2", "]", "01", '"\n"', "\u00a01", "1e99999999999999999999"]
FAULTS += ["[" * depth + "]" * depth for depth in range(MAX_DEPTH - 3, MAX_DEPTH + 1)]
FRAMES = [
    *['{"messages": [%s], "model": "m"}'] * 12,
    ' {\n"tools" : [ %s ] }\n',
    '{"jsonrpc":"2.0","method":"m","id":1,"params":[%s]}',
]
FRAMES += ['{"messages": [%s], "messages": 1}', '{"messages": [%s]} x', '{"messages": [%s],}', '{"messages": [%s]']
FRAMES += ["{1: [%s]}", "[%s]", '{"messages": {"a": [%s]}}']
RULES = [
    {},
    {"volatile": [{"path": "body.messages[*].note"}, {"path": "body.messages[2]"}]},
    {"volatile": [{"pattern": r"sell (\d+)", "step": "other"}, {"path": "body.messages[1]", "step": "chat"}]},
    {"tolerate": ["system"]},
]


def steps(seed):
    random, items = Random(seed), []
    for _ in range(14):
        items += [each + random.choice([",", ", ", " ,\n"]) for each in random.choices(ITEMS, k=random.randint(0, 3))]
        sent = [*items, random.choice(ITEMS)]
        if random.random() < 0.5:
            other = random.choice(FAULTS if random.random() < 0.3 else ITEMS)
            sent[random.randrange(len(sent))] = random.choice([other + ",", other + ",  ", other, ""])
        body = random.choice(FRAMES) % "".join(sent)
        given = Request("POST", "https", "api.test", 443, "/v1/chat/completions", (), body.encode())
        if seed % 7 == 0:
            given = Call({"messages": [json.loads(each.rstrip(", \n")) for each in items]})
        yield Step("", Kind.LLM, random.choice(["chat", "other"]), 0, given)


@pytest.mark.parametrize("rules", RULES)
def test_a_shape_is_the_same_whatever_came_before_it(monkeypatch, rules):
    def shapes(seed, shortest):
        monkeypatch.setattr(canonical, "BATCH_SIZE", shortest)
        shaper = Shaper(rulebook.parse(rules), scanner)
        # As text, since NaN is not equal to itself and 1 is equal to True.
        return list(map(repr, [shaper.of_step(step) for step in steps(seed)]))

    scanner = SlotScanner([], ["/tmp"])
    for seed in range(24):
        monkeypatch.setattr(canonical, "_CACHED_BYTES", 3000 if seed % 5 == 0 else 1 << 20)
        assert shapes(seed, [1, 2, 70][seed % 3]) == shapes(seed, 1 << 30), seed


def test_a_value_was_first_sent_at_its_earliest_time_in_whatever_order_it_is_told():
    for seed in range(50):
        random, provenance = Random(seed), Provenance(RunContext(0), RunContext(0), [].__getitem__, ())
        told = [(random.sample("abcdef", 2), at + random.choice([0, 0, 5])) for at in range(8)]
        for values, at in told:
            provenance.sent(values, at)
        earliest = {value: at for values, at in sorted(told, key=lambda each: -each[1]) for value in values}
        assert provenance._first_sent == earliest, seed
