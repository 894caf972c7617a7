import os
import stat
from dataclasses import replace

import pytest

from playhead_proxy.model import Note, Recording, Run, Status
from playhead_proxy.store import Store, StoreError, Writer, catalog, keys, locks, table
from playhead_proxy.store.bodies import BodyReader
from playhead_proxy.store.environment import Environment
from tests.unit.store.samples import DONE, RUN, conversation, record, step


@pytest.fixture
def shelf(store, writer):
    for run in [
        Run("aa11", "checkout", 30.0),
        Run("aa22", "checkout", 10.0),
        Run("bb11", "checkout", 40.0, source="aa11"),
        Run("cc11", "only-replayed", 50.0, source="aa11"),
        Run("dd11", "cc", -5.0),
        Run("ee11", "n" * 5000, 20.0),
    ]:
        writer.put_run(run).result()
    return store


def test_runs_are_listed_newest_first(shelf):
    assert [run.id for run in shelf.runs()] == ["cc11", "bb11", "aa11", "ee11", "aa22", "dd11"]


@pytest.mark.parametrize(
    ("reference", "found"),
    [
        ("aa22", "aa22"),
        ("aa2", "aa22"),
        ("checkout", "aa22"),
        ("only-replayed", "cc11"),
        ("last", "ee11"),
        ("cc", "dd11"),
        pytest.param("n" * 5000, "ee11", id="long"),
    ],
)
def test_a_run_is_found_by_id_name_or_prefix_and_a_name_means_the_recording_that_arrived_last(shelf, reference, found):
    assert shelf.find(reference).id == found


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("aa", "aa11, aa22. Give more"),
        ("chekout", "no run 'chekout'. Did you mean 'checkout'"),
        ("", "no run ''"),
        pytest.param("z" * 5000, "no run 'zzz", id="long"),
    ],
)
def test_an_ambiguous_or_unknown_reference_says_what_there_is(shelf, reference, message):
    with pytest.raises(StoreError, match=message) as caught:
        shelf.find(reference)
    assert str(shelf.path) in str(caught.value)


def test_an_updated_run_is_indexed_as_it_is_now(store, writer):
    writer.put_run(RUN)
    writer.put_run(replace(DONE, name="renamed", started=5.0)).result()

    assert list(store.runs()) == [store.find("renamed")]
    with pytest.raises(StoreError, match="no run"):
        store.find(RUN.name)


def test_steps_are_in_order_of_start_and_then_of_arrival(store, writer):
    steps = [step(number, started=started) for number, started in [(9, 2.0), (3, 2.0), (5, 1.0), (7, 2.0)]]
    writer.put_recording(Recording(DONE, steps))
    writer.put_step(RUN.id, steps[0]).result()

    loaded = store.load(RUN.id).steps

    assert list(loaded) == [steps[2], steps[0], steps[1], steps[3]]
    assert (loaded[-1], list(loaded[1:3])) == (steps[3], steps[:2])
    with pytest.raises(IndexError):
        loaded[4]


def test_a_loaded_run_does_not_change_as_recording_goes_on(store, writer):
    writer.put_run(RUN)
    writer.put_step(RUN.id, step(1, b"before", reply=None)).result()
    loaded = store.load(RUN.id)

    writer.put_step(RUN.id, step(1, b"after"))
    writer.put_step(RUN.id, step(0))
    writer.put_note(RUN.id, Note("gap", {})).result()

    assert (list(loaded.steps), loaded.notes) == ([step(1, b"before", reply=None)], ())
    assert list(store.load(RUN.id).steps) == [step(0), step(1, b"after")]


def test_a_run_that_is_rewritten_or_removed_while_it_is_read_is_not_called_damaged(store, writer):
    writer.put_recording(Recording(DONE, [step(0, b"secret"), step(1)])).result()
    loaded = store.load(RUN.id).steps

    writer.rewrite(RUN.id, lambda old: replace(old, steps=[step(0, b"hidden"), step(1)])).result()
    assert loaded[0] == step(0, b"hidden")

    writer.remove(RUN.id).result()
    with pytest.raises(StoreError, match="has no run"):
        loaded[1]


def test_listing_the_newest_runs_reads_no_more_of_a_larger_store(store, writer, monkeypatch):
    written = [writer.put_run(replace(DONE, id=str(number), started=number // 3)) for number in range(600)]
    written[-1].result()
    assert [run.id for run in store.runs()] == [str(number) for number in reversed(range(600))]

    read, unseal = [], table.unseal
    monkeypatch.setattr(table, "unseal", lambda key, record: read.append(key) or unseal(key, record))
    assert next(store.runs()).id == "599"
    assert len(read) < 200


def test_an_outline_reads_no_request_body(store, writer, monkeypatch):
    steps = list(conversation(3))
    writer.put_recording(Recording(DONE, steps)).result()
    monkeypatch.delattr(BodyReader, "_cached_blob")

    assert store.outline(RUN.id) == [replace(each, input=replace(each.input, body=b"")) for each in steps]


def test_a_missing_store_reads_as_empty_until_someone_creates_it(path):
    with Store.open(path) as store:
        assert list(store.runs()) == []
        with pytest.raises(StoreError, match="playhead record"):
            store.find("last")
        with pytest.raises(StoreError, match="does not exist"):
            Writer(store)
        assert not path.exists()

        record(path, [])
        assert store.find("last") == DONE


def test_a_store_can_be_open_twice_in_one_process(path, store, writer):
    path.with_name("link").symlink_to(path)
    with Store.open(path.with_name("link")) as again:
        writer.put_run(DONE).result()
        assert again.run(RUN.id) == DONE
    assert store.run(RUN.id) == DONE
    with pytest.raises(StoreError, match="closed"):
        again.run(RUN.id)


@pytest.mark.parametrize("exists", [False, True])
def test_a_new_store_is_private_and_hidden_from_git(path, exists):
    if exists:
        path.mkdir(mode=0o755)
    record(path, [])

    assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert (path / ".gitignore").read_text() == "*\n"


def test_a_directory_with_other_things_in_it_is_left_as_it_is(path):
    (path / "src").mkdir(parents=True)
    path.chmod(0o755)
    record(path, [])

    assert stat.S_IMODE(path.stat().st_mode) == 0o755
    assert not (path / ".gitignore").exists()
    assert stat.S_IMODE((path / "data.mdb").stat().st_mode) == 0o600


@pytest.mark.parametrize("create", [False, True])
def test_a_file_is_not_a_store(path, create):
    path.write_text("mine")
    with pytest.raises(StoreError, match="a file is in the way"):
        Store.open(path, create=create)


def test_a_relative_path_keeps_its_meaning_when_the_working_directory_changes(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with Store.open(path.relative_to(path.parent), create=True) as store, Writer(store) as writer:
        writer.put_run(RUN).result()
        os.chdir(path)
        assert store.run(RUN.id).status is Status.RECORDING


def test_a_newer_format_is_refused_by_name(path, writer):
    environment = Environment.acquire(path)
    environment.write(lambda records: records.put(keys.FORMAT, 7))
    environment.release()

    assert "has format 7" in str(writer.put_run(RUN).exception())


def test_an_older_format_is_migrated_once_and_then_refused_by_older_releases(path, monkeypatch):
    record(path, [step(0)])
    migrated = []
    with monkeypatch.context() as newer:
        newer.setattr(catalog, "FORMAT_VERSION", 3)
        newer.setitem(catalog.MIGRATIONS, 2, migrated.append)
        for _ in range(2):
            with Store.open(path) as store:
                assert store.run(RUN.id).step_count == 1

    assert len(migrated) == 1
    with pytest.raises(StoreError, match=r"has format 3, but this Playhead reads formats up to 2\. Upgrade"):
        Store.open(path)


def test_a_run_that_ends_just_as_it_is_read_is_not_taken_for_interrupted(store, writer, monkeypatch):
    def finish_first(*_):
        writer.put_run(DONE)
        writer.close()
        return False

    writer.put_run(RUN).result()
    monkeypatch.setattr(locks, "is_alive", finish_first)

    assert store.run(RUN.id) == DONE
