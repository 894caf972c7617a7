import os

import lmdb
import pytest

from playhead_proxy.model import Run
from playhead_proxy.store import Store, StoreError, Writer, keys
from playhead_proxy.store.lmdb_file import audit
from playhead_proxy.store.lmdb_file.tree import Tree
from tests.unit.store.samples import conversation, record


def test_a_store_too_large_to_walk_is_still_checked_for_truncation(path, monkeypatch):
    monkeypatch.setattr(audit, "WALKED_UP_TO", 0)
    record(path, conversation(20))
    os.truncate(path / "data.mdb", 40_000)

    with pytest.raises(StoreError, match=r"data\.mdb is truncated to 40,000 of"):
        Store.open(path)


@pytest.mark.parametrize("prefix", [keys.steps(0), keys.blob(0, 0), keys.BY_START])
def test_a_record_that_has_vanished_is_noticed(path, prefix):
    record(path, conversation(3))
    with lmdb.open(str(path)) as environment, environment.begin(write=True) as transaction:
        cursor = transaction.cursor()
        cursor.set_range(prefix)
        cursor.delete()

    with Store.open(path) as store, pytest.raises(StoreError, match="is damaged"):
        [list(store.load(run.id).steps) for run in store.runs()]


def test_another_programs_database_is_refused(path):
    with lmdb.open(str(path)) as environment, environment.begin(write=True) as transaction:
        transaction.put(b"their key", b"their value")

    with pytest.raises(StoreError, match="another program's"):
        Store.open(path, create=True)


@pytest.mark.parametrize("commits", range(1, 6))
def test_no_bit_of_a_commits_number_brings_back_the_commit_before(path, commits):
    with Store.open(path, create=True) as store, Writer(store) as writer:
        for number in range(commits):
            writer.put_run(Run(str(number), "n", 0.0)).result()
    data = (path / "data.mdb").read_bytes()

    for at in (144, 4096 + 144):
        for bit in range(8):
            (path / "data.mdb").write_bytes(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])
            with pytest.raises(StoreError, match="is damaged"):
                Store.open(path)


def test_no_writer_overwrites_a_page_that_is_wrongly_listed_as_free(path, monkeypatch):
    monkeypatch.setattr(audit, "WALKED_UP_TO", 0)
    record(path, conversation(40))
    file = path / "data.mdb"
    with file.open("r+b") as opened:
        header = audit.newest(opened.fileno())
        lists, records = (Tree(opened.fileno(), header, root) for root in (header.free_lists, header.records))
        in_use = records.locate(keys.blob(0, 12))[0] // header.page_size
        # A list is a count and then page numbers, the highest first. The middle of one is not checked at opening.
        at, _ = next(place for place in lists.page(lists.top).places if place[1] >= 32)
        os.pwrite(opened.fileno(), in_use.to_bytes(8, "little"), at + 16)
    damaged = file.read_bytes()

    with Store.open(path) as store, Writer(store) as writer, pytest.raises(StoreError, match="is damaged"):
        writer.put_run(Run("new", "new", 1.0)).result()
    assert file.read_bytes() == damaged


def test_a_writer_walks_no_pages_of_a_store_that_is_as_the_last_one_left_it(path, monkeypatch):
    monkeypatch.setattr(audit, "WALKED_UP_TO", 0)
    record(path, conversation(5))
    walks = []
    monkeypatch.setattr(audit, "check_pages", lambda *_: walks.append(1))
    with Store.open(path) as store, Writer(store) as writer:
        writer.put_run(Run("new", "new", 1.0)).result()
    assert walks == []
