import signal
import threading

import pytest

from playhead_proxy.evals.budget import Budget, Stopped
from playhead_proxy.evals.pool import INTERRUPTED, run_jobs
from tests.harness.process import PATIENCE, eventually


def raising(error):
    def job():
        raise error

    return job


def test_as_many_jobs_run_together_as_the_pool_has_room_for():
    together, room = threading.Barrier(3, timeout=PATIENCE), threading.Semaphore(3)

    def job():
        has_room = room.acquire(blocking=False)
        together.wait()
        room.release()
        return has_room

    assert list(run_jobs([job] * 9, 3, Budget())) == [True] * 9


def test_a_job_that_is_refused_a_call_ends_the_rest_without_an_error():
    budget = Budget()
    assert list(run_jobs([lambda: 1, raising(Stopped("so")), lambda: 2], 1, budget)) == [1]
    assert budget.stopped == "so"


def test_an_error_is_raised_after_the_results_of_the_jobs_under_way():
    budget, results = Budget(), []

    def slow():
        eventually(lambda: budget.stopped)
        return "paid for"

    with pytest.raises(KeyError):
        results.extend(run_jobs([slow, raising(KeyError()), lambda: "never begun"], 2, budget))
    assert results == ["paid for"]


def test_a_signal_waits_for_no_job_and_its_handler_is_put_back():
    budget, held, before = Budget(), threading.Event(), signal.getsignal(signal.SIGTERM)
    results = run_jobs([lambda: 1, held.wait], 2, budget)
    assert next(results) == 1
    signal.raise_signal(signal.SIGTERM)
    assert (list(results), budget.stopped, signal.getsignal(signal.SIGTERM)) == ([], INTERRUPTED, before)
    held.set()


def test_no_job_is_begun_after_a_signal():
    asked, before = [], set(threading.enumerate())
    results = run_jobs([lambda: 1, lambda: asked.append("paid for")], 1, Budget())
    assert next(results) == 1
    signal.raise_signal(signal.SIGINT)
    assert list(results) == []
    for thread in set(threading.enumerate()) - before:
        thread.join(PATIENCE)
    assert not asked
