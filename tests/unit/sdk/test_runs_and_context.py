"""Which run and parent a step gets, wherever it is made."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import playhead


@playhead.boundary(name="{name}", ignore="work")
def step(name, work=lambda: None):
    work()


def test_a_run_holds_its_labels_pins_and_snapshots(sidecar):
    with sidecar.recording():
        with playhead.run("ticket 4/é", name="acme", size=3):
            playhead.pin(prompt="v12")
            playhead.snapshot("plan", [1])
        step("after")
    (run,), (pin,), (end,) = map(sidecar.of_kind, ("run", "pin", "run-end"))
    snapshot, after = sidecar.steps
    assert (run["run"]["name"], run["labels"]) == ("ticket 4/é", {"name": "acme", "size": "3"})
    assert run["run"] == pin["run"] == end["run"] == snapshot["run"]
    assert (pin["pins"], snapshot["kind"], snapshot["arguments"]) == ({"prompt": "v12"}, "state", {"value": [1]})
    assert after["run"] is None


def test_a_snapshot_that_differs_does_not_stop_the_agent(sidecar):
    with sidecar.replaying():
        playhead.snapshot("plan", 1)
    assert [begin["name"] for begin in sidecar.asked] == ["plan"]


def test_each_call_of_a_decorated_function_is_a_run_of_its_own(sidecar):
    @playhead.run("request")
    async def handle(name):
        await asyncio.sleep(0)
        await asyncio.get_running_loop().run_in_executor(None, step, name)

    async def main():
        await asyncio.gather(*(handle(str(number)) for number in range(10)))

    with sidecar.recording():
        asyncio.run(main())
    ended = {event["run"]["id"] for event in sidecar.of_kind("run-end")}
    assert len(ended) == 10 and {one["run"]["id"] for one in sidecar.steps} == ended


@pytest.mark.parametrize("make_pool", [ThreadPoolExecutor, ThreadPool])
def test_a_pools_tasks_have_the_parent_that_handed_them_over(sidecar, make_pool):
    with sidecar.recording(), make_pool(1) as pool:
        step("a", lambda: list(pool.map(step, ["in a"])))
        step("b", lambda: list(pool.map(step, ["in b"])))
        list(pool.map(step, ["alone"]))
    assert sidecar.parents() == {"a": None, "in a": "a", "b": None, "in b": "b", "alone": None}


def test_a_thread_keeps_its_parent_only_until_that_ends(sidecar):
    began, ended = threading.Event(), threading.Event()
    worker = threading.Thread(target=lambda: (step("early"), began.set(), ended.wait(), step("late")))
    with sidecar.recording():
        step("starter", lambda: (worker.start(), began.wait()))
        ended.set()
        worker.join()
    assert sidecar.parents() == {"starter": None, "early": "starter", "late": None}
