import pytest

from playhead_proxy.model import FailureKind
from playhead_proxy.store import StoreError, verify
from playhead_proxy.store.lmdb_file import audit
from tests.unit.store.salvaging import RECORDINGS, has_gap, noise, salvaged, zeroed
from tests.unit.store.salvaging import data as data


def test_a_sound_store_is_copied_as_it_is(path, data, tmp_path):
    verdict, found = salvaged(path, data, tmp_path / "new")

    assert (verdict.is_sound, verdict.runs, verdict.steps) == (True, 3, 24)
    assert found == RECORDINGS


@pytest.mark.parametrize(("part", "problem"), [("told", "its outcome is lost"), ("asked", "its input is lost")])
def test_a_damaged_step_is_named_and_is_all_that_is_lost(path, data, tmp_path, part, problem):
    verdict, found = salvaged(path, data.replace(noise("second", 4, part)[:40], bytes(40)), tmp_path / "new")

    [(run, [loss])] = verdict.damaged
    assert (run.id, loss.step, loss.problem) == ("second", 5, problem)
    second = found.pop("second")
    assert second.steps.pop(4).outcome.failure.kind is FailureKind.LOST
    assert second.steps == [each for each in RECORDINGS["second"].steps if each.started != 104]
    assert has_gap(second)
    assert found == {name: RECORDINGS[name] for name in ("first", "third")}


def test_nothing_is_lost_with_the_root_page_and_a_removed_run_does_not_come_back(path, data, tmp_path):
    (tmp_path / "sound").write_bytes(data)
    with (tmp_path / "sound").open("rb") as file:
        root = audit.newest(file.fileno()).records
    assert root.depth > 1

    verdict, found = salvaged(path, zeroed(data, root.page), tmp_path / "new")

    assert (verdict.is_sound, verdict.damaged) == (False, [])
    assert found == RECORDINGS


@pytest.mark.parametrize("pages", [(0,), (1,), (0, 1)])
def test_every_step_outlives_the_headers(path, data, tmp_path, pages):
    verdict, found = salvaged(path, zeroed(data, *pages), tmp_path / "new")

    assert not verdict.is_sound
    assert all(found[name].steps == each.steps for name, each in RECORDINGS.items())
    assert all(found[name].run == each.run for name, each in RECORDINGS.items())


def test_half_a_file_still_gives_the_steps_that_were_written_first(path, data, tmp_path):
    verdict, found = salvaged(path, data[: len(data) // 2], tmp_path / "new")

    assert "is truncated" in verdict.faults[0]
    assert any(each in RECORDINGS["first"].steps for run in found.values() for each in run.steps)


def test_salvage_never_writes_into_a_store(path, store):
    with pytest.raises(StoreError, match="exists already"):
        verify(path, salvage=path)
