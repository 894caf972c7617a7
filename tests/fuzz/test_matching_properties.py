import json
import random
from datetime import datetime, timedelta

import pytest

from tests.unit.match.pairs import HARMLESS, JSON
from tests.unit.match.scene import ZONE, call, chat, reasons, replay, served

WORDS = ["sell", "ACME", "é", "😀", '"', "\\", "\n", "/", " ", "1000", "0", "deadbeef", "2026-01-02", "10:30", "/tmp/x"]


def any_value(rng, depth=0):
    makers = [
        lambda: "".join(rng.choices(WORDS, k=rng.randrange(6))),
        lambda: rng.choice([0, 7, -3, 1_500_000_000, 10**25]) + rng.randrange(100),
        lambda: rng.choice([0.5, 1.5e9, 1e-7]) * rng.randrange(1, 5),
        lambda: rng.choice([True, False, None]),
    ]
    if depth < 3:
        makers += [
            lambda: [any_value(rng, depth + 1) for _ in range(rng.randrange(4))],
            lambda: any_object(rng, depth + 1),
        ]
    return rng.choice(makers)()


def any_object(rng, depth=0):
    return {f"{rng.choice(WORDS)}{n}": any_value(rng, depth) for n in range(rng.randrange(1, 5))}


def respelt(value, rng):
    gap = rng.choice(["", " ", "\n\t"])
    if isinstance(value, dict):
        members = [f"{respelt(k, rng)}{gap}:{respelt(v, rng)}" for k, v in rng.sample(list(value.items()), len(value))]
        return f"{{{gap}{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{f',{gap}'.join(respelt(item, rng) for item in value)}]"
    text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
    if isinstance(value, float) and "e" not in text:
        return text + rng.choice(["", "00", "e0", "E+00"])
    return text.replace("/", "\\/") if rng.random() < 0.5 else text


def changed(value, rng):
    if isinstance(value, dict) and value and rng.random() < 0.9:
        name = rng.choice(list(value))
        return {**value, name: changed(value[name], rng)}
    if isinstance(value, list) and value and rng.random() < 0.9:
        index = rng.randrange(len(value))
        return [*value[:index], changed(value[index], rng), *value[index + 1 :]]
    if isinstance(value, str) and value and rng.random() < 0.9:
        index = rng.randrange(len(value))
        return value[:index] + rng.choice([c for c in "1a -" if c != value[index]]) + value[index + 1 :]
    if type(value) is int and rng.random() < 0.9:
        return rng.choice([value + 1, float(value), str(value)])
    while json.dumps(other := any_value(rng), sort_keys=True) == json.dumps(value, sort_keys=True):
        pass
    return other


def test_spelling_a_request_another_way_never_changes_its_key():
    for seed in range(400):
        rng = random.Random(seed)
        body = any_object(rng)
        results = replay(lambda w: call(body=respelt(body, rng), headers=JSON), exact=True)  # noqa: B023
        assert served(results), seed


def test_changing_any_value_always_misses_even_beside_slots_that_adapt():
    for seed in range(600):
        rng = random.Random(seed)
        body = any_object(rng)
        other = changed(body, rng)

        def agent(w, data=None):
            return chat(f"{w.now} {w.uuid4()} {w.cwd}", data=w.pick(body, data or body))  # noqa: B023

        assert served(replay(agent)), seed
        (miss,) = replay(lambda w: agent(w, other or [0]))  # noqa: B023
        assert [each.path.startswith("body.data") for each in miss.differences][:1] == [True], seed


@pytest.mark.parametrize("name", [name for name, (reason, _) in HARMLESS.items() if reason == "clock"])
def test_a_clock_adapts_at_any_time_of_any_day(name):
    rng = random.Random(name)
    for _ in range(25):
        start = datetime(2026, 1, 1, tzinfo=ZONE).timestamp()
        first, second = (datetime.fromtimestamp(start + rng.uniform(0, 10**8), ZONE) for _ in range(2))
        second = rng.choice([second, second.replace(microsecond=0), first + timedelta(seconds=3)])
        results = replay(HARMLESS[name][1], recorded_at=first, at=second)
        assert served(results), (first, second, results)
        assert reasons(results) <= {"clock"}
