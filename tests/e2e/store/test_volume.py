"""Stores with hundreds of runs or steps. These start no process, but take too long for `make check`."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from playhead_proxy.model import Call, Recording, Run, Status
from playhead_proxy.store import Store, Writer, compact, environment, expired, file_size, verify
from playhead_proxy.store import bodies as memory
from tests.unit.store.samples import DONE, RUN, Prose, add, conversation, record, same, size_on_disk, step


@pytest.mark.parametrize(("steps", "limit"), [(50, 420_000), (500, 2_500_000)])
def test_a_conversation_is_small_on_disk_and_is_read_a_step_at_a_time(path, steps, limit):
    record(path, conversation(steps))
    assert size_on_disk(path) <= limit

    with Store.open(path) as store:
        assert same(store.load(RUN.id).steps, conversation(steps))
        tracemalloc.start()
        store.load(RUN.id).steps[-1]
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 5_000_000


@pytest.mark.parametrize(
    "shape",
    [
        {"threads": 40},
        {"system": 30_000, "clock": True},
        {"threads": 40, "system": 30_000, "clock": True},
        {"threads": 10, "system": 2000, "clock": True, "window": 21},
    ],
    ids=str,
)
def test_each_step_costs_only_what_is_new_in_it(path, store, writer, shape):
    writer.put_recording(Recording(DONE, conversation(400, **shape))).result()

    assert size_on_disk(path) < 400 * 3600
    assert same(store.load(RUN.id).steps, conversation(400, **shape))


def test_a_deep_tree_stays_sound_as_runs_come_and_go(path):
    chance, ids = random.Random(0), []
    for round_ in range(4):
        with Store.open(path, create=True) as store, Writer(store) as writer:
            written = []
            for number in range(150):
                ids.append(f"{round_}-{number}".ljust(chance.choice([8, 400]), "x"))
                writer.put_run(Run(ids[-1], "n", chance.random()))
                for index in range(chance.randrange(12)):
                    body = chance.randbytes(chance.choice([10, 900, 1500, 9000]))
                    written.append(writer.put_step(ids[-1], step(index, body)))
                if chance.random() < 0.6:
                    writer.remove(ids.pop(chance.randrange(len(ids)))).result()
        assert not any(each.exception() for each in written)
        verdict = verify(path)
        assert (verdict.faults, verdict.damaged, verdict.runs) == ([], [], len(ids))
        assert round_ != 1 or compact(path)


def test_a_body_larger_than_the_first_map_is_kept(store, writer):
    large = step(0, random.Random(0).randbytes(1 << 20) * 70, bytes(20 << 20))
    writer.put_recording(Recording(DONE, [large])).result()

    assert same(store.load(RUN.id).steps, [large])


def test_the_file_stops_growing_when_expired_runs_are_removed(path, store, writer):
    for number in range(100):
        add(writer, str(number), size=50_000)
        for run in expired(store, max_age=None, max_size=500_000):
            writer.remove(run.id).result()

    assert file_size(path) < 1_000_000


def test_the_map_grows_while_threads_read_and_while_a_run_is_copied(path, monkeypatch):
    monkeypatch.setattr(environment, "FIRST_MAP_SIZE", 1 << 16)
    steps = [step(number, random.Random(number).randbytes(100_000)) for number in range(30)]

    def watch():
        while (loaded := store.load(RUN.id)).run.status is Status.RECORDING:
            assert same(loaded.steps[-2:], steps[: len(loaded.steps)][-2:])

    with Store.open(path, create=True) as store, ThreadPoolExecutor() as pool, Writer(store) as writer:
        writer.put_run(RUN).result()
        watchers = [pool.submit(watch) for _ in range(3)]
        for each in steps:
            writer.put_step(RUN.id, each).result()
        writer.put_run(DONE)
        writer.put_recording(Recording(replace(DONE, id="copy"), store.load(RUN.id).steps)).result()

        assert [watcher.exception() for watcher in watchers] == [None] * 3
        assert same(store.load("copy").steps, steps)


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
