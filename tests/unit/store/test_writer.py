import random
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest

from playhead_proxy.model import Call, Note, Recording, Run, Status
from playhead_proxy.store import Store, StoreError
from playhead_proxy.store import writer as writer_module
from playhead_proxy.store.bodies import BodyWriter
from tests.unit.store.samples import DONE, RUN, conversation, same, step


@contextmanager
def stalled(writer):
    """Keeps the writer's thread busy, so that all that is put meanwhile lands in one batch."""
    entered, resume = threading.Event(), threading.Event()

    def no_steps():
        entered.set()
        resume.wait()
        yield from ()

    writer.put_recording(Recording(Run("stall", "stall", 0.0), no_steps()))
    entered.wait()
    try:
        yield
    finally:
        resume.set()


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_a_step_is_written_twice_and_its_body_is_worked_on_once(store, writer, monkeypatch):
    seen, shared = [], BodyWriter.shared
    monkeypatch.setattr(BodyWriter, "shared", lambda self, body: seen.append(body) or shared(self, body))
    ended = step(0, b"question" * 100)
    writer.put_run(RUN)
    writer.put_step(RUN.id, replace(ended, outcome=None))
    writer.put_step(RUN.id, ended).result()

    assert list(store.load(RUN.id).steps) == [ended]
    assert (store.run(RUN.id).step_count, len(seen)) == (1, 1)


@pytest.mark.parametrize(
    ("value", "cause"), [(nested(5000), "levels deep"), (object(), "type object"), ({1: 2}, "key of type int")]
)
def test_a_bad_record_fails_alone_and_leaves_nothing_for_others_to_lean_on(store, writer, value, cause):
    first, second, third = conversation(3)
    bad = replace(second, id="bad", name=value)  # found out only after its body has been written
    with stalled(writer):
        futures = [writer.put_run(RUN), *(writer.put_step(RUN.id, each) for each in (first, bad, third))]

    assert [future.exception() is None for future in futures] == [True, True, False, True]
    with pytest.raises(StoreError, match=cause):
        futures[2].result()
    assert same(store.load(RUN.id).steps, [first, third])


def test_a_recording_is_written_whole_or_not_at_all(store, writer):
    bad = replace(step(1), input=Call({"when": object()}))
    with pytest.raises(StoreError):
        writer.put_recording(Recording(DONE, [step(0), bad])).result()
    assert list(store.runs()) == []


def test_a_recording_never_replaces_a_run(store, writer):
    writer.put_recording(Recording(DONE, [step(0)]))
    with pytest.raises(StoreError, match="already has a run"):
        writer.put_recording(Recording(DONE, [step(1)])).result()
    assert list(store.load(RUN.id).steps) == [step(0)]


def test_a_step_needs_its_run(writer):
    with pytest.raises(StoreError, match="no run 'nobody'"):
        writer.put_step("nobody", step(0)).result()


def test_closing_writes_all_that_was_put_even_if_it_was_cancelled_or_the_store_was_closed(path, store, writer):
    with stalled(writer):
        writer.put_run(RUN).cancel()
        for number in range(200):
            writer.put_step(RUN.id, step(number)).cancel()
    store.close()
    writer.close()

    with Store.open(path) as again:
        assert again.run(RUN.id) == replace(RUN, status=Status.INTERRUPTED, step_count=200)
    with pytest.raises(StoreError, match="writer was closed"):
        writer.put_run(DONE).result()


def test_a_long_backlog_turns_steps_away_but_not_the_note_that_says_so(writer, monkeypatch):
    monkeypatch.setattr(writer_module, "BACKLOG_BYTES", 100_000)
    with stalled(writer):
        writer.put_run(RUN)
        kept, refused = (writer.put_step(RUN.id, step(number, bytes(200_000))) for number in range(2))
        note = writer.put_note(RUN.id, Note("gap", {}))

    assert (kept.exception(), note.exception()) == (None, None)
    assert "more slowly than steps arrive" in str(refused.exception())


def test_the_writer_lets_go_of_bodies_when_their_run_ends(writer):
    body = random.Random(0).randbytes(5000)
    before = sys.getrefcount(body)
    writer.put_run(RUN)
    writer.put_step(RUN.id, step(0, body, reply=None)).result()
    writer.put_run(DONE).result()

    assert sys.getrefcount(body) == before


def test_a_step_that_can_wait_is_written_with_the_next_change_or_at_closing(store, writer, monkeypatch):
    monkeypatch.setattr(writer_module, "_LONGEST_WAIT", 600)
    writer.put_run(RUN).result()
    begun = writer.put_step(RUN.id, step(1, reply=None), can_wait=True)
    writer.put_step(RUN.id, step(1)).result()
    assert begun.done()
    writer.put_step(RUN.id, step(2, reply=None), can_wait=True)
    writer.close()
    assert list(store.load(RUN.id).steps) == [step(1), step(2, reply=None)]


def test_a_step_that_can_wait_is_written_though_nothing_follows(store, writer):
    writer.put_run(RUN).result()
    writer.put_step(RUN.id, step(1, reply=None), can_wait=True).result()
    assert list(store.load(RUN.id).steps) == [step(1, reply=None)]
