"""`rm`, `keep`, `gc` and `verify`, and what a sidecar's death leaves in the store."""

import json
import random
import time

import pytest

from playhead_proxy.model import Recording, Run, Status
from playhead_proxy.store import Store, Writer
from tests.e2e.crash.kills import kill_repeatedly
from tests.unit.store.samples import step

AGES_IN_DAYS = {"oldest": 30, "old": 10, "new": 0}


def body(name: str) -> bytes:
    return random.Random(name).randbytes(300_000)


def ids(playhead) -> list[str]:
    with Store.open(playhead.store) as store:
        return [run.id for run in store.runs()]


@pytest.fixture
def data(playhead):
    with Store.open(playhead.store, create=True) as store, Writer(store) as writer:
        for name, days in AGES_IN_DAYS.items():
            run = Run(name, name, time.time() - days * 86_400, Status.COMPLETE)
            writer.put_recording(Recording(run, [step(0), step(1, body(name))])).result()
    return playhead.store / "data.mdb"


def test_rm_removes_all_that_it_is_given_or_none(playhead, data):
    with Store.open(playhead.store) as store, Writer(store) as writer:
        writer.keep("old")
        writer.put_run(Run("live", "live", 0.0)).result()

        assert "is still recording" in playhead.cli("rm", "--force", "new", "live", code=2).stderr
        assert "--force" in playhead.cli("rm", "new", "old", code=2).stderr
        assert len(ids(playhead)) == 4
        playhead.cli("rm", "--force", "new", "old", "new")

    assert ids(playhead) == ["oldest", "live"]


def test_gc_erases_old_runs_from_the_file_and_spares_kept_ones(playhead, data):
    playhead.cli("keep", "oldest")
    before = data.read_bytes()

    assert "would remove run old " in playhead.cli("gc", "--max-age", "7d", "--dry-run").stderr
    assert data.read_bytes() == before
    playhead.cli("gc", "--max-age", "7d")

    assert ids(playhead) == ["new", "oldest"]
    assert data.stat().st_size < len(before) - 290_000
    assert (body("old")[:40] in before, body("old")[:40] in data.read_bytes()) == (True, False)


def test_gc_removes_runs_but_does_not_compact_a_store_that_is_open_elsewhere(playhead, data):
    with Store.open(playhead.store) as store, Writer(store) as writer:
        assert "did not compact" in playhead.cli("gc", "--max-size", "500kB").stderr
        writer.put_run(Run("later", "later", 0.0)).result()

    assert ids(playhead) == ["new", "later"]


def test_a_limit_with_no_unit_is_refused(playhead, data):
    assert "such as" in playhead.cli("gc", "--max-age", "7", code=2).stderr


def test_verify_names_the_damaged_step_and_salvage_marks_its_run(playhead, data):
    assert "is sound: 3 runs with 6 steps" in playhead.cli("verify").stdout
    data.write_bytes(data.read_bytes().replace(body("old")[:40], bytes(40)))
    rescued = str(playhead.cwd / "rescued")

    report = json.loads(playhead.cli("verify", "--json", "--salvage", rescued, code=1).stdout)

    assert [(run["id"], [loss["step"] for loss in run["losses"]]) for run in report["damaged"]] == [("old", [2])]
    assert "salvaged from a damaged store: step 2" in playhead.cli("show", "old", "--store", rescued).stdout


def test_five_kills_under_load_lose_no_acknowledged_step(playhead, origin):
    assert kill_repeatedly(playhead, origin, 5) >= 5
