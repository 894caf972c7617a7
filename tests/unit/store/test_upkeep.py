import pytest

from playhead_proxy.model import Status
from playhead_proxy.store import Store, StoreError, Writer, compact, expired, is_kept
from tests.unit.store.samples import DAY, DONE, RUN, add, conversation, record, same


def ids(runs) -> list[str]:
    return [run.id for run in runs]


def test_runs_expire_oldest_first_unless_kept_recording_or_spared(store, writer):
    add(writer, "new", days=1)
    add(writer, "old", days=8)
    add(writer, "older", days=9)
    add(writer, "kept", days=9, labels={"keep": ""})
    add(writer, "recording", status=Status.RECORDING, ended=None)
    add(writer, "spared", days=9)

    chosen = expired(store, max_age=7 * DAY, max_size=None, spare=lambda run: run.id == "spared")

    assert ids(chosen) == ["older", "old"]
    assert expired(store, max_age=None, max_size=None) == []


def test_only_as_many_runs_expire_as_it_takes_to_fit(store, writer):
    for name, days, size in (("a", 4, 10_000), ("b", 3, 900_000), ("c", 2, 200_000), ("d", 1, 200_000)):
        add(writer, name, days=days, size=size)

    assert ids(expired(store, max_age=None, max_size=2_000_000)) == []
    assert ids(expired(store, max_age=None, max_size=500_000)) == ["a", "b"]
    assert ids(expired(store, max_age=None, max_size=300_000)) == ["a", "b", "c"]


def test_a_run_kept_while_it_is_recorded_stays_kept(store, writer):
    writer.put_run(RUN)
    writer.keep(RUN.id)
    writer.put_run(DONE)
    writer.expire(RUN.id).result()
    assert is_kept(store.run(RUN.id))

    writer.keep(RUN.id, False)
    writer.expire(RUN.id).result()
    assert list(store.runs()) == []


def test_compaction_erases_a_removed_run_and_keeps_the_rest(path):
    record(path, conversation(10))
    with Store.open(path) as store, Writer(store) as writer:
        bodies = [add(writer, "secret-small", size=300), add(writer, "secret-large", size=2_000_000)]
        writer.remove("secret-small")
        writer.remove("secret-large").result()
    assert bodies[1][5000:5040] in (path / "data.mdb").read_bytes()

    assert compact(path)

    data = (path / "data.mdb").read_bytes()
    assert len(data) < 200_000
    assert not any(trace in data for trace in (b"secret-", bodies[0][:40], bodies[1][5000:5040]))
    assert (path / "data.mdb").stat().st_mode & 0o777 == 0o600
    with Store.open(path) as store:
        assert same(store.load(RUN.id).steps, conversation(10))


def test_a_damaged_store_is_not_compacted(path):
    with Store.open(path, create=True) as store, Writer(store) as writer:
        body = add(writer, "a", size=9000)
    damaged = (path / "data.mdb").read_bytes().replace(body[100:140], bytes(40))
    (path / "data.mdb").write_bytes(damaged)

    with pytest.raises(StoreError, match="playhead verify"):
        compact(path)
    assert (path / "data.mdb").read_bytes() == damaged
