"""`keep`, `gc` and `verify`, on a store that no other process has open."""

import json
import random
import time

import pytest

from playhead_proxy.model import Recording, Run, Status
from playhead_proxy.store import Store, Writer
from tests.unit.store.samples import step

AGES_IN_DAYS = {"oldest": 30, "old": 10, "new": 0}


def body(name: str) -> bytes:
    return random.Random(name).randbytes(300_000)


def ids(playhead) -> list[str]:
    with Store.open(playhead.store) as store:
        return [run.id for run in store.runs()]


@pytest.fixture
def data(playhead):
    return filled(playhead)


def filled(playhead):
    with Store.open(playhead.store, create=True) as store, Writer(store) as writer:
        for name, days in AGES_IN_DAYS.items():
            run = Run(name, name, time.time() - days * 86_400, Status.COMPLETE)
            writer.put_recording(Recording(run, [step(0), step(1, body(name))])).result()
    return playhead.store / "data.mdb"


def test_gc_erases_old_runs_from_the_file_and_spares_kept_ones(playhead, data):
    playhead.cli("keep", "oldest")
    before = data.read_bytes()

    assert "would remove run old " in playhead.cli("gc", "--max-age", "7d", "--dry-run").stderr
    assert data.read_bytes() == before
    playhead.cli("gc", "--max-age", "7d")

    assert ids(playhead) == ["new", "oldest"]
    assert data.stat().st_size < len(before) - 290_000
    assert (body("old")[:40] in before, body("old")[:40] in data.read_bytes()) == (True, False)


def test_a_limit_with_no_unit_is_refused(playhead, data):
    assert "such as" in playhead.cli("gc", "--max-age", "7", code=2).stderr


def test_verify_names_the_damaged_step_and_salvage_marks_its_run(playhead, data):
    assert "is sound: 3 runs with 6 steps" in playhead.cli("verify").stdout
    data.write_bytes(data.read_bytes().replace(body("old")[:40], bytes(40)))
    rescued = str(playhead.cwd / "rescued")

    report = json.loads(playhead.cli("verify", "--json", "--salvage", rescued, code=1).stdout)

    assert [(run["id"], [loss["step"] for loss in run["losses"]]) for run in report["damaged"]] == [("old", [2])]
    assert "salvaged from a damaged store: step 2" in playhead.cli("show", "old", "--store", rescued).stdout
