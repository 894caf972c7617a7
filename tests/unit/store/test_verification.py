import os
import random
from dataclasses import replace

import pytest

from playhead_proxy.model import FailureKind, Note, Recording, Run, Status
from playhead_proxy.store import Store, StoreError, Writer, verify
from playhead_proxy.store.lmdb_file import audit
from tests.unit.store.samples import step

PAGE = os.sysconf("SC_PAGE_SIZE")


def noise(*seed: object) -> bytes:
    """It does not compress, so it can be found in the file."""
    return random.Random(str(seed)).randbytes(700)


def recording(name: str) -> Recording:
    steps = [step(number, noise(name, number, "asked"), noise(name, number, "told")) for number in range(8)]
    return Recording(Run(name, f"the {name}", 1.0, Status.COMPLETE, step_count=8), steps, (Note("n", {"of": name}),))


RECORDINGS = {name: recording(name) for name in ("first", "second", "third")}


@pytest.fixture
def data(path) -> bytes:
    with Store.open(path, create=True) as store, Writer(store) as writer:
        for each in (*RECORDINGS.values(), recording("removed")):
            writer.put_run(replace(each.run, status=Status.RECORDING)).result()
            for one in each.steps:
                writer.put_step(each.run.id, replace(one, outcome=None)).result()
                writer.put_step(each.run.id, one).result()
            writer.put_note(each.run.id, each.notes[0])
            writer.put_run(each.run).result()
        writer.remove("removed").result()
    return (path / "data.mdb").read_bytes()


def salvaged(path, damaged: bytes, into):
    (path / "data.mdb").write_bytes(damaged)
    verdict = verify(path, salvage=into)
    assert (path / "data.mdb").read_bytes() == damaged
    assert verify(into).is_sound
    with Store.open(into) as store:
        loaded = [store.load(run.id) for run in store.runs()]
        return verdict, {each.run.id: replace(each, steps=list(each.steps)) for each in loaded}


def zeroed(data: bytes, *numbers: int) -> bytes:
    pages = [data[at : at + PAGE] for at in range(0, len(data), PAGE)]
    return b"".join(bytes(PAGE) if number in numbers else page for number, page in enumerate(pages))


def has_gap(found: Recording) -> bool:
    return any(note.kind == "gap" for note in found.notes)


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
    with (path / "data.mdb").open("rb") as file:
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


@pytest.mark.parametrize("damage", ["page", "bit", "truncation"])
def test_whatever_is_salvaged_is_either_right_or_marked(path, data, tmp_path, damage):
    chance = random.Random(0)
    for number in range(25):
        at = chance.randrange(len(data))
        damaged = {
            "page": zeroed(data, at // PAGE),
            "bit": data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            "truncation": data[:at],
        }[damage]
        verdict, found = salvaged(path, damaged, tmp_path / str(number))

        assert found == RECORDINGS or not verdict.is_sound
        # The last commit was a removal, which is lost with its header.
        right = RECORDINGS | ({"removed": recording("removed")} if at < 2 * PAGE else {})
        assert all(has_gap(each) or each == right[name] for name, each in found.items())


def test_salvage_never_writes_into_a_store(path, data):
    with pytest.raises(StoreError, match="exists already"):
        verify(path, salvage=path)
