import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Status
from playhead_proxy.remote import Shipper, catalog
from playhead_proxy.remote import objects as parcel
from playhead_proxy.remote.bucket import Bucket, BucketError
from playhead_proxy.store import RunFilter, Store, Writer
from tests.harness.process import PATIENCE, eventually
from tests.unit.remote.runs import conversation, exchange, keep, objects


@pytest.fixture
def store(tmp_path):
    with Store.open(tmp_path / "store", create=True) as opened:
        yield opened


@pytest.fixture
def said():
    return []


@pytest.fixture
def shipper(store, bucket, said):
    with closing(Shipper(store, bucket.url, said.append)) as made:
        yield made


def listed(bucket):
    return {hit.run.id: hit.run for hit in catalog.search(bucket, RunFilter(), pytest.fail)}


@pytest.mark.parametrize("url", ["", "bucket", "s3://", "s3://b/../x", "https://b.test/x", "file://relative/x"])
def test_a_bad_url_is_refused_at_once(store, url):
    with pytest.raises(PlayheadError, match="write s3://BUCKET/PREFIX or file:///FOLDER"):
        Shipper(store, url, print)


def test_a_password_in_a_url_is_not_repeated(store):
    with pytest.raises(PlayheadError) as refusal:
        Shipper(store, "s3://me:hunter2@bucket/x", print)
    assert "hunter2" not in str(refusal.value)


def test_an_outage_is_announced_once_and_loses_nothing(store, shipper, bucket, folder, said):
    folder.write_text("a file where the folder should be")
    keep(store.path, conversation("one"), conversation("two"))
    shipper.ship("one")
    shipper.ship("two")
    eventually(lambda: shipper.failures >= 2)
    assert (shipper.is_failing, shipper.pending, shipper.is_shipped("one")) == (True, 2, False)
    assert not shipper.drain(0.05)

    folder.unlink()
    assert shipper.drain(PATIENCE)
    assert (shipper.is_failing, shipper.pending, shipper.shipped, shipper.is_shipped("one")) == (False, 0, 2, True)
    assert listed(bucket).keys() == {"one", "two"}
    assert [line.split()[0] for line in said] == ["cannot", "shipping"]


def test_a_silent_bucket_blocks_no_caller(store, shipper, monkeypatch):
    asked, answer = threading.Event(), threading.Event()
    monkeypatch.setattr(Bucket, "put", lambda *_: (asked.set(), answer.wait(PATIENCE)))
    keep(store.path, conversation("one"), conversation("two"))
    shipper.ship("one")
    assert asked.wait(PATIENCE)
    shipper.ship("two")
    shipper.catch_up()
    assert (shipper.pending, shipper.is_shipped("one"), shipper.shipped) == (2, False, 0)
    answer.set()


def test_catching_up_sends_what_an_earlier_process_left_and_nothing_else(store, shipper, bucket):
    keep(store.path, conversation("sent"), conversation("left"), conversation("crashed", status=Status.RECORDING))
    shipper.ship("sent")
    assert shipper.drain(PATIENCE)
    with Writer(store) as writer, closing(Shipper(store, bucket.url, print)) as successor:
        writer.put_recording(conversation("going", status=Status.RECORDING)).result()
        successor.catch_up()
        assert successor.drain(PATIENCE)
    assert successor.shipped == 2
    statuses = {run_id: run.status for run_id, run in listed(bucket).items()}
    assert statuses == {"sent": "complete", "left": "complete", "crashed": "interrupted"}


def test_each_remote_is_remembered_apart(store, shipper, tmp_path):
    keep(store.path, conversation("one"))
    shipper.ship("one")
    assert shipper.drain(PATIENCE)
    with closing(Shipper(store, (tmp_path / "other").as_uri(), print)) as other:
        assert (shipper.is_shipped("one"), other.is_shipped("one")) == (True, False)


def test_a_run_that_gains_a_step_is_listed_once_as_it_is_now(store, shipper, bucket):
    keep(store.path, conversation("one"))
    shipper.ship("one")
    assert shipper.drain(PATIENCE)
    with Writer(store) as writer:
        writer.put_step("one", exchange(5, "Late.")).result()
    assert not shipper.is_shipped("one")
    shipper.ship("one")
    assert shipper.drain(PATIENCE)
    assert [hit.run.step_count for hit in catalog.search(bucket, RunFilter(), pytest.fail)] == [2]


def test_a_run_waits_until_its_end_is_written(store, shipper, bucket):
    going = conversation("one", status=Status.RECORDING)
    with Writer(store) as writer:
        writer.put_recording(going).result()
        shipper.ship("one")
        assert not shipper.drain(0.05)
        writer.put_run(replace(going.run, status=Status.COMPLETE)).result()
    assert shipper.drain(PATIENCE)
    assert (listed(bucket)["one"].status, shipper.failures) == ("complete", 0)


def test_a_run_that_cannot_be_shipped_holds_up_no_other(store, shipper, bucket, said):
    circular = conversation("circular")
    keep(store.path, replace(circular, steps=[replace(circular.steps[0], parent="step-0")]), conversation("good"))
    for run_id in ("circular", "removed", "good"):
        shipper.ship(run_id)
    eventually(lambda: shipper.is_shipped("good"))
    assert (shipper.pending, shipper.is_failing, shipper.is_shipped("circular")) == (1, True, False)
    assert len(said) == 1
    assert "cannot ship run circular" in said[0]


def test_many_writers_of_the_same_runs_leave_what_one_would(tmp_path, bucket, folder):
    recordings = [conversation(f"run-{number}") for number in range(10)]
    with ExitStack() as stack:
        shippers = []
        for name in "abc":
            keep(tmp_path / name, *recordings)
            store = stack.enter_context(Store.open(tmp_path / name))
            shippers.append(stack.enter_context(closing(Shipper(store, bucket.url, print))))
        for each in shippers:
            each.catch_up()
        assert all(each.drain(PATIENCE) for each in shippers)
    for each in recordings:
        parcel.send(Bucket((tmp_path / "alone").as_uri()), each)
    assert objects(folder) == objects(tmp_path / "alone")


@pytest.mark.parametrize("written", [1, 2])
def test_a_half_shipped_run_is_not_listed(bucket, monkeypatch, written):
    put, done = Bucket.put, []

    def failing(self, key, data):
        if len(done) == written:
            raise BucketError("gone")
        done.append(put(self, key, data))

    monkeypatch.setattr(Bucket, "put", failing)
    with pytest.raises(BucketError):
        parcel.send(bucket, conversation("one"))
    assert listed(bucket) == {}


@pytest.mark.parametrize(("backlog", "least", "most"), [(0, 2, 2), (20, 0.5, 0.9), (5000, 0.25, 0.25)])
def test_the_thread_rests_less_under_a_backlog_but_always_rests(shipper, monkeypatch, backlog, least, most):
    rests = []
    shipper._queue = dict.fromkeys(map(str, range(backlog)), time.monotonic() + PATIENCE)
    monkeypatch.setattr(time, "thread_time", lambda: 1.0)
    monkeypatch.setattr(shipper._changed, "wait_for", lambda _, seconds: rests.append(seconds))
    shipper._rest()
    assert least <= rests[0] <= most
