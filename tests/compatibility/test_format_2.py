"""Files that a release wrote. Never write them again: a new format gets a folder of its own beside this one."""

import shutil
import sys
from pathlib import Path

from playhead_proxy.formats import fixture
from playhead_proxy.store import Store
from tests.unit.formats.fixture_samples import settled

FILES = Path(__file__).with_name("format-2")
AGENT = [sys.executable, str(FILES.with_name("signed_in.py"))]


def test_the_store_holds_what_the_fixture_does_and_both_replay_exactly(playhead):
    shutil.copytree(FILES / "store", playhead.store)
    filed = settled(fixture.load((FILES / "signed_in.playhead").read_text("utf-8")))
    with Store.open(playhead.store) as store:
        stored = settled(store.load(filed.run.id))
    assert [step.input for step in stored.steps] == [step.input for step in filed.steps]
    assert stored.steps[-1].outcome.result == filed.steps[-1].outcome.result and stored.steps[-1].outcome.result.changed
    for run in ("signed_in", str(FILES / "signed_in.playhead")):
        assert playhead.replay(AGENT, run=run, options=["--exact"]).lines == ['"me"', '"ask"', "1"]
