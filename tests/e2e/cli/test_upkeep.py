"""`rm` and `gc` beside another process, and what a sidecar's death leaves in the store."""

from playhead_proxy.model import Run
from playhead_proxy.store import Store, Writer
from tests.harness.playhead import DIVERGED
from tests.unit.cli.test_upkeep import filled, ids


def test_rm_removes_all_that_it_is_given_or_none(playhead):
    filled(playhead)
    with Store.open(playhead.store) as store, Writer(store) as writer:
        writer.keep("old")
        writer.put_run(Run("live", "live", 0.0)).result()

        assert "is still recording" in playhead.cli("rm", "--force", "new", "live", code=2).stderr
        assert "--force" in playhead.cli("rm", "new", "old", code=2).stderr
        assert len(ids(playhead)) == 4
        playhead.cli("rm", "--force", "new", "old", "new")

    assert ids(playhead) == ["oldest", "live"]


def test_gc_removes_runs_but_does_not_compact_a_store_that_is_open_elsewhere(playhead):
    filled(playhead)
    with Store.open(playhead.store) as store, Writer(store) as writer:
        assert "did not compact" in playhead.cli("gc", "--max-size", "500kB").stderr
        writer.put_run(Run("later", "later", 0.0)).result()

    assert ids(playhead) == ["new", "later"]


def test_the_saved_replay_of_a_kept_run_has_its_labels_but_is_not_kept(playhead, origin):
    playhead.record(["curl", "-s", f"{origin.url}/orders"], options=["--label", "team=a"])
    playhead.cli("keep", "last")
    playhead.replay(["true"], code=DIVERGED)

    assert [run["labels"] for run in playhead.runs()] == [{"team": "a"}, {"team": "a", "keep": "true"}]
