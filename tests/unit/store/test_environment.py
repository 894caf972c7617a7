"""The map is replaced only while no transaction is under way."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from playhead_proxy.store import environment, keys
from playhead_proxy.store.directory import create_store
from playhead_proxy.store.environment import Environment
from tests.harness.process import PATIENCE

SMALL = 1 << 16


@pytest.fixture
def small(path, monkeypatch):
    monkeypatch.setattr(environment, "FIRST_MAP_SIZE", SMALL)
    create_store(path)
    opened = Environment.acquire(path)
    yield opened
    opened.release()


def test_growth_waits_for_the_read_under_way_and_for_no_later_one(small, monkeypatch):
    reading, growing, finish = threading.Event(), threading.Event(), threading.Event()
    alone = small._alone
    monkeypatch.setattr(small, "_alone", lambda: growing.set() or alone())

    def read_twice():
        small.read(lambda _: (reading.set(), finish.wait(PATIENCE)))
        return small.read(lambda _: small._lmdb.info()["map_size"])

    with ThreadPoolExecutor() as pool:
        seen = pool.submit(read_twice)
        assert reading.wait(PATIENCE)
        written = pool.submit(small.write, lambda table: table.put(b"z", random.Random(0).randbytes(SMALL)))
        assert growing.wait(PATIENCE)
        is_early = wait([written], 0.3).done
        finish.set()
    assert not is_early and written.exception() is None
    assert seen.result() > SMALL


def test_a_write_may_read_while_the_map_waits_to_grow(small):
    def write(_):
        growth.append(pool.submit(small._grow, SMALL))
        assert not wait(growth, 0.1).done
        return small.read(lambda snapshot: snapshot.need(keys.CENSUS))

    growth = []
    with ThreadPoolExecutor() as pool:
        assert small.write(write) == {"runs": 0, "serials": 0}
    assert growth[0].exception() is None
