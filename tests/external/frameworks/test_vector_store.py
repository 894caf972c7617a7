"""examples/frameworks/vector_store, with Qdrant's local mode."""

import json
import shutil

import pytest

from tests.external.frameworks.example_run import WRITES_SHOW
from tests.external.frameworks.scripted import Call
from tests.harness.manual import Reader
from tests.harness.playhead import DIVERGED

pytestmark = pytest.mark.timeout(600)

TURNS = ["I live in Lisbon.", "How do returns and shipping work?"]


@pytest.fixture
def agent(playhead, python, model, copy_example):
    copy_example("vector_store")
    model.on("Lisbon", [Call("remember", text="Lives in Lisbon.")], "Noted, {serial}.")
    model.on("returns", [Call("search", text="free returns"), Call("search", text="shipping takes")], "So: {serial}.")
    playhead.direct([python, "library.py"])
    return [python, "agent.py", *TURNS]


def edit(playhead, old, new):
    source = playhead.cwd / "agent.py"
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))


def test_searches_and_notes_replay_ten_times_after_the_data_is_deleted(playhead, model, agent):
    recorded = playhead.record(agent, env=model.credentials)
    last_prompt = model.origin.requests[-1].body.decode()
    assert all(text in last_prompt for text in ("notes: ['Lives in Lisbon.']", "within 30 days", "three working days"))
    shutil.rmtree(playhead.cwd / "qdrant-data")
    for _ in range(10):
        assert playhead.replay(agent, options=WRITES_SHOW).stdout == recorded.stdout
    assert not (playhead.cwd / "qdrant-data/collection").exists()


def test_a_changed_search_is_caught_and_can_run_live_without_writing_a_note(playhead, model, agent):
    playhead.record(agent, env=model.credentials)
    notes = playhead.cwd / "qdrant-data/collection/notes/storage.sqlite"
    before = notes.read_bytes()
    edit(playhead, "limit=1", "limit=2")
    assert "limit" in playhead.replay(agent, code=DIVERGED).stderr

    live = [option for number in (3, 4) for option in ("--live", f"library.query_points#{number}")]
    playhead.replay(
        agent, options=[*WRITES_SHOW, *live, "--until", "library.query_points#3", "--report", "report.json"]
    )
    steps = json.loads((playhead.cwd / "report.json").read_text())["steps"]
    assert {len(step["output"]["points"]) for step in steps if step["outcome"] == "changed"} == {2}
    assert notes.read_bytes() == before


def test_a_live_search_finds_what_was_stored_since_and_is_reported_as_changed(playhead, model, agent):
    playhead.record(agent, env=model.credentials)
    playhead.replay(agent, options=["--live", "library.query_points", "--report", "report.json"], code=DIVERGED)
    search, prompt = json.loads((playhead.cwd / "report.json").read_text())["steps"][:2]
    assert (search["outcome"], prompt["outcome"]) == ("changed", "miss")
    assert "Lives in Lisbon." in json.dumps(search["output"])


def test_the_page(playhead, python, model, agent):
    shutil.rmtree(playhead.cwd / "qdrant-data")
    with Reader(
        playhead, "guides/tools#vector-stores-and-other-libraries", python=python, env=model.credentials
    ) as reader:
        reader.skip("pip install")
        assert reader.follow(2).stdout == reader.follow(2).stdout
        reader.follow()
        assert "changed: step 5, library.query_points" in reader.follow(code=DIVERGED).stderr
