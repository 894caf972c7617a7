"""A secret that is taken out of a stored run is taken out of the bucket too."""

from contextlib import closing
from dataclasses import replace

import pytest

from playhead_proxy.model import Pins
from playhead_proxy.remote import Shipper, catalog
from playhead_proxy.remote.bucket import AccessDenied, Bucket, BucketError
from playhead_proxy.remote.shipped import ShippedRuns, awaiting_shipment
from playhead_proxy.store import RunFilter, Store, Writer
from playhead_proxy.wire.codings import zstd
from tests.harness.process import PATIENCE
from tests.unit.remote.runs import NOON, conversation, keep, objects

TOKEN = "t0ken-seen-late"


@pytest.fixture
def said():
    return []


@pytest.fixture
def store(tmp_path):
    with Store.open(tmp_path / "store", create=True) as opened:
        yield opened


@pytest.fixture
def shipper(store, bucket, said):
    keep(
        store.path,
        conversation("ambient", f"Use {TOKEN}.", pins=Pins(sidecar=True, ambient=True)),
        conversation("borrower", "Hi.", started=NOON - 1, pins=Pins(sidecar=True, neighbours=("ambient",))),
        conversation("ambient-2", "Unrelated.", started=NOON + 900),
    )
    with Writer(store) as writer:  # It asks what the ambient run's step does not, under an id of its own.
        own = store.load("borrower")
        writer.remove("borrower")
        writer.put_recording(replace(own, steps=[replace(conversation("x", "Hi.").steps[0], id="own")]))
        inbound = replace(conversation("x").steps[0], id="in", kind="inbound", started=NOON - 1)
        writer.put_step("borrower", inbound).result()
    with closing(Shipper(store, bucket.url, said.append)) as made:
        made.catch_up()
        assert made.drain(PATIENCE)
        yield made


def redact(store):
    with Writer(store) as writer:
        writer.rewrite("ambient", lambda old: replace(old, steps=conversation("ambient", "Use it.").steps)).result()


def holders(folder):
    """The ids of the runs whose objects hold the token."""
    runs = {key: zstd.decompress(data) for key, data in objects(folder).items() if key.endswith(".zst")}
    return {key.rpartition("/")[2].partition("_")[0] for key, text in runs.items() if TOKEN.encode() in text}


def test_a_run_and_its_borrowers_are_replaced_and_nothing_else(store, shipper, bucket, folder, said):
    before = objects(folder)
    assert holders(folder) == {"ambient", "borrower"}
    redact(store)
    shipper.replace("ambient")
    assert shipper.drain(PATIENCE)

    assert holders(folder) == set()
    assert len(objects(folder)) == 9
    assert all("/ambient-2_" in key or "_ambient-2_" in key for key in before.keys() & objects(folder).keys())
    assert len(list(catalog.search(bucket, RunFilter(), pytest.fail))) == 3
    assert (said, shipper.is_shipped("ambient"), shipper.is_shipped("borrower")) == ([], True, True)


def test_a_restart_does_not_lose_a_replacement(store, shipper, bucket, folder):
    shipper.close()
    redact(store)
    shipper.replace("ambient")
    assert not shipper.is_shipped("borrower")
    with closing(Shipper(store, bucket.url, pytest.fail)) as restarted:
        restarted.catch_up()
        assert restarted.drain(PATIENCE)
    assert holders(folder) == set()


def test_a_replacement_that_was_left_undone_counts_as_unshipped_until_it_is_sent(store, shipper, bucket, folder):
    shipper.close()
    redact(store)
    shipper.replace("ambient")
    shipped = ShippedRuns(store, bucket.url)
    assert shipped.unshipped() == ["borrower", "ambient"]
    shipped.add(store.run("ambient"))
    for run_id in shipped.unshipped():
        shipped.send(store.load(run_id), pytest.fail)
    assert (holders(folder), shipped.unshipped()) == (set(), [])


@pytest.mark.parametrize("named", [(), ("ambient", "borrower")], ids=["every run", "named runs"])
def test_push_deletes_the_earlier_objects_that_a_sidecar_left(store, shipper, bucket, folder, cli, named):
    shipper.close()
    redact(store)
    shipper.replace("ambient")
    assert holders(folder) == {"ambient", "borrower"}

    pushed = cli("push", *named, "--remote", bucket.url, "--store", store.path)

    assert sorted(pushed.stdout.split()) == ["ambient", "borrower"]
    assert (holders(folder), len(objects(folder))) == (set(), 9)
    assert ShippedRuns(store, bucket.url).unshipped() == []


def test_an_outage_while_deleting_is_waited_out(store, shipper, folder, monkeypatch):
    delete, outcomes = Bucket.delete, [BucketError("down"), None, BucketError("down")]

    def flaky(self, key):
        if outcomes and (error := outcomes.pop()):
            raise error
        delete(self, key)

    monkeypatch.setattr(Bucket, "delete", flaky)
    redact(store)
    shipper.replace("ambient")
    assert shipper.drain(PATIENCE)
    assert (holders(folder), len(objects(folder))) == (set(), 9)


def test_a_bucket_that_forbids_deleting_gets_one_warning(store, shipper, said, monkeypatch):
    def forbidden(self, key):
        raise AccessDenied("cannot delete from the bucket: AccessDenied")

    monkeypatch.setattr(Bucket, "delete", forbidden)
    redact(store)
    shipper.replace("ambient")
    assert shipper.drain(PATIENCE)
    (warning,) = said
    assert "AccessDenied" in warning and "Revoke the token" in warning


def test_a_run_that_an_earlier_release_shipped_still_counts_as_shipped(store):
    shipped = ShippedRuns(store, "s3://bucket")
    shipped.add(conversation("one", pins=Pins(cwd="/work", sidecar=True)).run)
    assert list(objects(store.path / "shipped").values()) == [b"a30988546a6006e0cefbde0b5d220c13"]


def test_retention_spares_the_runs_that_an_ended_process_still_had_to_replace(store, shipper, bucket):
    redact(store)
    ShippedRuns(store, bucket.url).note_rewrite("ambient")
    assert {run.id for run in filter(awaiting_shipment(store), store.runs())} == {"ambient", "borrower"}

    shipper.catch_up()
    assert shipper.drain(PATIENCE)
    assert not any(map(awaiting_shipment(store), store.runs()))
