"""A store under random edits and random damage, and the Bloom filter of any text."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playhead_proxy.insight.search import matches
from playhead_proxy.model import Pins, Recording, Run
from playhead_proxy.remote import bloom
from playhead_proxy.store.bodies import pieces
from playhead_proxy.store.lmdb_file import audit
from tests.unit.remote.runs import conversation
from tests.unit.store.conftest import path as path
from tests.unit.store.conftest import store as store
from tests.unit.store.conftest import writer as writer
from tests.unit.store.salvaging import PAGE, RECORDINGS, has_gap, recording, salvaged, zeroed
from tests.unit.store.salvaging import data as data
from tests.unit.store.samples import DONE, RUN, same, step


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


def test_a_sound_store_is_never_called_damaged_however_its_records_grow_and_shrink(path, writer):
    chance = random.Random(0)
    with (path / "data.mdb").open("rb") as file:
        for _ in range(30):
            for _ in range(chance.choice([1, 20])):
                pins = {"padding": chance.randbytes(chance.choice([1, 900, 5000, 30_000])).hex()}
                written = writer.put_run(
                    Run(str(chance.randrange(10)), "n", chance.random(), pins=Pins.from_stored(pins))
                )
            written.result()
            audit.check(file.fileno())


@pytest.mark.parametrize("damage", ["page", "bit", "truncation"])
def test_whatever_is_salvaged_is_either_right_or_marked(path, data, tmp_path, damage):
    chance = random.Random(0)
    for number in range(25):
        at = chance.randrange(len(data))
        damaged = {
            "page": zeroed(data, at // PAGE),
            "bit": data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            "truncation": data[:at],
        }[damage]
        verdict, found = salvaged(path, damaged, tmp_path / str(number))

        assert found == RECORDINGS or not verdict.is_sound
        # The last commit was a removal, which is lost with its header.
        right = RECORDINGS | ({"removed": recording("removed")} if at < 2 * PAGE else {})
        assert all(has_gap(each) or each == right[name] for name, each in found.items())


@settings(max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*'aB8 ,"\\/\nunΣςİßé😀', "\\u0041", "order"]), min_size=1, max_size=30), st.data())
def test_the_bloom_filter_never_hides_what_a_search_would_find(parts, data):
    text = "".join(parts)
    recording = conversation("one", text, json.dumps({"nested": text}))
    source = data.draw(st.sampled_from([text, text.upper(), json.dumps(text)]))
    wanted = source[data.draw(st.slices(len(source)))]
    assert bloom.may_hold(bloom.build(recording), wanted) or not matches(recording, wanted)
