import random
from dataclasses import replace

import pytest

from playhead_proxy.model import Call, Recording
from playhead_proxy.store import Writer
from playhead_proxy.store import bodies as memory
from playhead_proxy.store.bodies import pieces
from tests.unit.store.samples import DONE, RUN, Prose, conversation, same, size_on_disk, step


def test_conversations_too_large_for_the_writers_memory_are_still_shared(path, store, monkeypatch):
    monkeypatch.setattr(memory, "BODY_BYTES", 1)
    with Writer(store) as writer:
        writer.put_recording(Recording(DONE, conversation(200, threads=5))).result()

    assert size_on_disk(path) < 200 * 3600
    assert same(store.load(RUN.id).steps, conversation(200, threads=5))


def test_a_history_in_a_calls_arguments_is_shared_too(path, store, writer):
    prose = Prose()
    history = [{"role": "user", "content": prose(2000)} for _ in range(200)]
    calls = [replace(step(number), input=Call({"messages": history[:number]})) for number in range(200)]
    writer.put_recording(Recording(DONE, calls)).result()

    assert size_on_disk(path) < 200 * 3600
    assert same(store.load(RUN.id).steps, calls)


@pytest.mark.parametrize("seed", range(4))
def test_bodies_come_back_byte_for_byte_however_they_were_edited(store, writer, monkeypatch, seed):
    monkeypatch.setattr(pieces, "BLOB_SIZE", 128 << 2 * seed)
    chance = random.Random(seed)
    bodies = [b""]
    for _ in range(80):
        body = chance.choice(bodies[-4:])
        for _ in range(chance.randrange(6)):
            size, at = chance.choice([0, 1, 31, 128, 700, 5000]), chance.randint(0, len(body))
            new = chance.choice([chance.randbytes(size), b"ab" * size, body[at // 2 :][:size]])
            body = body[:at] + new + body[at + chance.choice([0, 0, len(new), 300, 3000]) :]
        bodies.append(body)
    steps = [step(number, body, body) for number, body in enumerate(bodies)]
    writer.put_recording(Recording(DONE, steps)).result()

    assert same(store.load(RUN.id).steps, steps)


def test_a_body_larger_than_the_first_map_is_kept(store, writer):
    large = step(0, random.Random(0).randbytes(1 << 20) * 70, bytes(20 << 20))
    writer.put_recording(Recording(DONE, [large])).result()

    assert same(store.load(RUN.id).steps, [large])
