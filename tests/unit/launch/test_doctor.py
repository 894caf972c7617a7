"""What the doctor concludes from a recording and a report."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from playhead_proxy.engine.record.recorder import UNRECORDED
from playhead_proxy.engine.replay.report import FileChange, Report
from playhead_proxy.launch import doctor
from playhead_proxy.launch.replay import Replayed
from playhead_proxy.model import Note, Recording, Run
from tests.harness.offline import get, record, says

EMBEDDING = get("/v1/embeddings", {"model": "m", "input": ["the manual"]})
CHAT = get("/v1/chat/completions", {"model": "m", "messages": []})


def findings(*requests, failing=None, exit_code=0, notes=()):
    def origin(request):
        return replace(says({}), status=401 if request is failing else 200)

    made = record(lambda ask, _: [ask(each) for each in requests], origin)
    recording = Recording(replace(made.run, exit_code=exit_code), made.steps, list(notes))
    return [(" ".join(each.lines), each.blocks) for each in doctor._without_a_model([recording])]


@pytest.mark.parametrize(
    ("more", "run", "sign"),
    [
        ([], {"exit_code": 1}, "the agent exited with 1"),
        ([], {"notes": [Note(UNRECORDED, {"address": "localhost:11434", "why": "?"})]}, "traffic to localhost:11434"),
        ([get("/ask", {"messages": [{"role": "user", "content": "Hi"}]})], {}, "POST bank.test/ask has a prompt"),
        ([get("/ask", {"prompt": "Hi"})], {}, "POST bank.test/ask has a prompt"),
        ([CHAT], {"failing": CHAT}, "Every model call failed"),
        ([], {"failing": EMBEDDING}, "Every model call failed"),
    ],
)
def test_embeddings_do_not_stand_for_a_chat_call_of_which_there_is_a_sign(more, run, sign):
    ((text, blocks),) = findings(EMBEDDING, *more, **run)
    assert sign in text and blocks


def test_an_agent_that_only_indexes_gets_a_warning_and_one_that_also_chats_gets_none():
    ((text, blocks),) = findings(EMBEDDING, get("/vectors", {"points": [[0.5]]}))
    assert "only for embeddings" in text and not blocks
    assert findings(EMBEDDING, CHAT, failing=EMBEDDING) == []


def test_a_refused_write_is_an_obstacle_and_the_weakest_file_fence_a_warning():
    recording = Recording(Run("id", "run", 0, exit_code=0), [])
    report = Report((), (), files=(FileChange("/srv/notes.txt", "changed", is_refused=True),))
    fences = SimpleNamespace(strength="namespace", files=SimpleNamespace(is_guard_only=True))
    replayed = Replayed(SimpleNamespace(failed=False), fences, report, dict, 0)

    refused, weak = doctor._in_replay(recording, replayed)

    assert (refused.blocks, weak.blocks) == (True, False)
    assert "/srv/notes.txt" in refused.lines[0]
    assert "can change files in replay" in weak.lines[0]
