from dataclasses import replace

from playhead_proxy.model import Call, Recording
from playhead_proxy.store import Writer
from playhead_proxy.store import bodies as memory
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
