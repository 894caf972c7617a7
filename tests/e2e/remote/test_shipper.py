import subprocess
import sys
from contextlib import closing

import pytest

from playhead_proxy.remote import Shipper
from playhead_proxy.store import Store
from tests.harness.process import PATIENCE
from tests.unit.remote.runs import conversation, keep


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


def test_gc_spares_what_a_sidecar_has_yet_to_ship(store, shipper):
    keep(store.path, conversation("sent"))
    shipper.catch_up()
    assert shipper.drain(PATIENCE)
    keep(store.path, conversation("waiting"))

    command = [sys.executable, "-m", "playhead_proxy", "gc", "--max-size", "1kB", "--max-age", "1s"]
    done = subprocess.run([*command, "--store", str(store.path)], capture_output=True, text=True, check=True)

    assert [run.id for run in store.runs()] == ["waiting"]
    assert "sparing 1 run not yet shipped" in done.stdout + done.stderr
