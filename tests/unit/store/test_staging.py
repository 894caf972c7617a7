import random
from dataclasses import replace

import pytest

from playhead_proxy.model import Chunk, Message
from playhead_proxy.store import staging, verify
from playhead_proxy.store.bodies import BodyWriter
from tests.unit.store.samples import RUN, same, step

PORTION = 100_000


@pytest.fixture(autouse=True)
def small_portions(writer, monkeypatch):
    monkeypatch.setattr(staging, "PORTION", PORTION)
    writer.put_run(RUN)


def noise(size):
    return random.Random(size).randbytes(size)


def write(writer, ended):
    for each in (replace(ended, outcome=None), ended):
        writer.stage(RUN.id, each)
        writer.put_step(RUN.id, each).result()


@pytest.mark.parametrize("size", [PORTION + 1, 3 * PORTION, 3 * PORTION + 7])
def test_a_staged_step_is_read_as_it_was_put_and_its_bytes_are_written_once(store, writer, monkeypatch, size):
    monkeypatch.delattr(BodyWriter, "whole")
    monkeypatch.delattr(BodyWriter, "shared")
    large = step(0, noise(size))
    chunks, messages = (Chunk(0.1, b"a"), Chunk(0.2, noise(size - 2))), (Message(0.3, False, True, b"z"),)
    reply = replace(large.outcome.result, chunks=chunks, messages=messages)
    large = replace(large, outcome=replace(large.outcome, result=reply))
    write(writer, large)
    assert same(store.load(RUN.id).steps, [large])


def test_a_request_that_extends_a_staged_one_shares_its_bytes(store, writer, monkeypatch):
    steps = [step(0, noise(300_000)), step(1, noise(300_000) + b"more")]
    write(writer, steps[0])
    added, add = [], BodyWriter.add_blob
    monkeypatch.setattr(BodyWriter, "add_blob", lambda self, value: added.append(value) or add(self, value))
    write(writer, steps[1])
    assert sum(len(value) for value in added if isinstance(value, bytes)) < 1000
    assert same(store.load(RUN.id).steps, steps)


def test_what_was_staged_for_another_reply_or_for_none_is_never_read(store, writer):
    writer.stage(RUN.id, step(0, reply=noise(200_000)))
    writer.stage(RUN.id, step(1, reply=noise(200_000)))
    other = step(0, reply=bytes(200_000))
    writer.put_step(RUN.id, other).result()
    assert same(store.load(RUN.id).steps, [other])
    assert verify(store.directory).is_sound
