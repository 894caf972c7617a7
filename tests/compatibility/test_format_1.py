"""Files that a release wrote. Never write them again: a new format gets a folder of its own beside this one.

The store holds the runs of the three fixtures, so each format vouches for the other.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from playhead_proxy.formats import fixture
from playhead_proxy.store import Store, Writer
from tests.unit.formats.fixture_samples import everything, settled
from tests.unit.redact.samples import noise
from tests.unit.store.samples import DONE, step

FILES = Path(__file__).with_name("format-1")
AGENT = [sys.executable, str(FILES.parents[2] / "examples/shares_for_dollars/faulty/trader.py"), "ACME", "1000"]


@pytest.fixture
def store(playhead):
    return shutil.copytree(FILES / "store", playhead.store)


def test_the_store_opens_whole_and_takes_new_runs(store):
    written = [settled(fixture.load(file.read_text("utf-8"))) for file in FILES.glob("*.playhead")]
    assert sorted(len(each.steps) for each in written) == [4, 8, 8] and everything() in written
    with Store.open(store, create=True) as opened, Writer(opened) as writer:
        assert len(list(opened.runs())) == 3
        writer.put_run(replace(DONE, id="new"))
        writer.put_step("new", step(1, b"more")).result()
        assert opened.load("new").steps[0].input.body == b"more"
        for each in written:
            assert repr(settled(opened.load(each.run.id))) == repr(each)


def test_the_store_verifies_and_its_run_replays_as_its_fixture_does(playhead, store):
    playhead.cli("verify")
    stored, filed = (
        playhead.replay(AGENT, run=run) for run in ("shares_for_dollars", str(FILES / "incident.playhead"))
    )
    assert stored.stdout == filed.stdout and "'quantity': 1000" in stored.stdout


@pytest.mark.parametrize("env", [{}, {"SHOP_API_KEY": noise(32), "DB_PASSWORD": "marketing"}], ids=["dummies", "real"])
def test_a_run_whose_credentials_have_no_identity_replays_exactly(playhead, env):
    agent = [sys.executable, str(FILES.with_name("signed_in.py"))]
    replayed = playhead.replay(agent, run=str(FILES / "agents/signed_in.playhead"), options=["--exact"], env=env)
    assert replayed.lines == ['"me"', '"ask"', "1"]
