"""The cases in which the store has more runs, of two steps each."""

import json
import shutil
from pathlib import Path

from benchmarks.scaling import traffic
from benchmarks.scaling.case import CONSTANT, Case, Scene
from playhead_proxy.remote.shipped import ShippedRuns
from playhead_proxy.store import Store

_REQUESTS = traffic.mixed(2)
_REPEATS = 20


def fill(store: Path, size: int) -> None:
    traffic.put(store, (traffic.recording(f"ticket-{at}", _REQUESTS, after=2 * at) for at in range(size)))


def _record(scene: Scene) -> None:
    with scene.timed():
        traffic.record(scene.scratch, ((f"ticket-{at}", _REQUESTS[0]) for at in range(scene.size)))
    assert traffic.stored_steps(scene.scratch) == scene.size


def _ls(scene: Scene) -> None:
    assert scene.command("ls").count("ticket-") == scene.size


def _ls_json(scene: Scene) -> None:
    assert len(json.loads(scene.command("ls", "--json"))) == scene.size


def _verify(scene: Scene) -> None:
    assert json.loads(scene.command("verify", "--json"))["runs"] == scene.size


def _gc(scene: Scene) -> None:
    store = shutil.copytree(scene.store, scene.scratch / "store")
    with Store.open(store) as opened:
        ledger = ShippedRuns(opened, "s3://bucket")
        ledger.promise_all()
        for run in list(opened.runs())[::2]:
            ledger.add(run)
    scene.command("gc", "--max-age", "1d", store=store)
    assert traffic.stored_steps(store) == scene.size // 2 * len(_REQUESTS)


def _find(scene: Scene) -> None:
    names = [f"ticket-{scene.size * at // _REPEATS}" for at in range(_REPEATS)]
    with Store.open(scene.store) as opened:
        ids = [opened.find(name).id for name in names]
    with scene.timed(), Store.open(scene.store) as opened:
        for name, run_id in zip(names, ids, strict=True):
            assert {opened.find(each).id for each in (name, run_id, run_id[:10])} == {run_id}
            assert opened.find("last").name == f"ticket-{scene.size - 1}"


def _show_one(scene: Scene) -> None:
    assert "ticket-7" in scene.command("show", "ticket-7")


def _ls_few(scene: Scene) -> None:
    assert scene.command("ls", "-n", "10").count("ticket-") == 10


def _replay_one(scene: Scene) -> None:
    with scene.timed():
        outcomes = traffic.replay(scene.store, "ticket-7", _REQUESTS)
    assert outcomes["exact"] == len(_REQUESTS)


def _record_more(scene: Scene) -> None:
    store = shutil.copytree(scene.store, scene.scratch / "store")
    with scene.timed():
        traffic.record(store, ((f"more-{at}", _REQUESTS[0]) for at in range(_REPEATS)))
    with Store.open(store) as opened:
        assert all(opened.find(f"more-{at}").step_count == 1 for at in range(_REPEATS))


CASES = (
    Case("record them all in one sidecar", _record),
    Case("`ls`", _ls),
    Case("`ls --json`", _ls_json),
    Case("`ls -n 10`", _ls_few),
    Case("`verify`", _verify),
    Case("`gc`, with half of them not yet shipped", _gc),
    Case(f"find {_REPEATS} by name, id, prefix and `last`", _find, CONSTANT),
    Case("`show` one", _show_one, CONSTANT),
    Case("replay one", _replay_one, CONSTANT),
    Case(f"record {_REPEATS} more", _record_more, CONSTANT),
)
