"""Each format's `bucket` is its `store` as that release pushed it. Never write them again."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from playhead_proxy.redact import Redactor
from playhead_proxy.remote import catalog, objects, pulling
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.store import RunFilter, Store
from tests.unit.formats.fixture_samples import settled

FILES = Path(__file__).parent


@pytest.fixture(params=["format-1", "format-2"])
def release(request):
    return FILES / request.param


@pytest.fixture
def bucket(release):
    return Bucket((release / "bucket").as_uri())


@pytest.fixture
def stored(release, tmp_path):
    with Store.open(shutil.copytree(release / "store", tmp_path / "store")) as store:
        return [settled(store.load(run.id)) for run in store.runs()]


def test_every_run_is_listed_and_is_fetched_as_it_was_stored(bucket, stored):
    listed = [hit.run for hit in catalog.search(bucket, RunFilter(), pytest.fail)]
    assert [replace(run, pins=each.run.pins) for run, each in zip(listed, stored, strict=True)] == [
        each.run for each in stored
    ]
    for each in stored:
        edition = catalog.resolve(bucket, each.run.id)
        assert repr(settled(objects.fetch_run(bucket, edition))) == repr(each)
        assert objects.progress(each) == edition.progress


def test_every_run_is_pulled_by_its_name(bucket, stored, tmp_path):
    for each in stored:
        pulling.pull(bucket, each.run.name, tmp_path / "laptop", Redactor({}), pytest.fail)
        with Store.open(tmp_path / "laptop") as store:
            assert [step.id for step in store.load(each.run.id).steps] == [step.id for step in each.steps]


@pytest.mark.parametrize(
    ("release", "text", "name"),
    [("format-1", "ACME", "shares_for_dollars"), ("format-2", "/login", "signed_in")],
    indirect=["release"],
)
def test_its_bloom_filters_rule_out_only_what_a_run_lacks(bucket, text, name, monkeypatch):
    assert [hit.run.name for hit in catalog.search(bucket, RunFilter(grep=text), pytest.fail)] == [name]
    monkeypatch.delattr(objects, "fetch_run")
    assert list(catalog.search(bucket, RunFilter(grep="zyxwvutsr"), pytest.fail)) == []
