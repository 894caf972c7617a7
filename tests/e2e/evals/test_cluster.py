"""A real scheduler and two workers, each a process with a folder of its own."""

import signal
import sys

import pytest

from tests.e2e.evals.test_command_cases import agents_under, case, start_stalled
from tests.harness.process import Process, eventually
from tests.unit.evals.trading import CASE, counts

STEPS = f"repeat = 30\n{CASE}min_pass_rate = 0.7"


@pytest.fixture
def cluster(playhead, trader, tmp_path):
    started = []

    def start(*words):
        (folder := tmp_path / f"node-{len(started)}").mkdir()
        env = playhead.env | {"HOME": str(folder), "TMPDIR": str(folder), "PLAYHEAD_STORE": str(folder / "store")}
        command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
        started.append(Process([*command, "--dashboard-address", "127.0.0.1:0"], cwd=folder, env=env, logs=tmp_path))
        return started[-1]

    try:
        address = start("scheduler", "--port", "0").expect(r"Scheduler at: +(tcp://\S+)")[1]
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        for worker in workers:
            worker.expect("Registered to")
        yield address, workers, started[0]
    finally:
        for process in started:
            process.end()


def test_a_cluster_gives_the_local_counts_though_a_worker_is_killed(trader, playhead, cluster):
    address, workers, _ = cluster
    trader.write_incident()
    local = counts(trader.evaluate(STEPS)["cases"][0])
    assert local == (30, 21, 9, 0, 0)

    # Each worker has one thread, so both are in the middle of a call when one of them dies.
    trader.before = {41: trader.held("killed"), 42: trader.held("killed")}
    process = trader.start(STEPS, "--scheduler", address)
    eventually(lambda: len(trader.calls) == 42)
    workers[0].signal(signal.SIGKILL)
    workers[0].wait()
    trader.origin.open("killed")
    assert process.finish().code == 0, process.stderr
    assert counts(trader.report()["cases"][0]) == local
    assert len(trader.calls) == 61 and len(playhead.runs()) == 60


def test_an_agent_runs_on_workers_that_do_not_have_its_files(trader, playhead, cluster, tmp_path):
    command = trader.record_incident()
    suite = "repeat = 4\nmin_pass_rate = 0" + case(command, "live = ['place_order']") + CASE
    remote = trader.evaluate(suite, "--scheduler", cluster[0], "--case", "the whole agent")["cases"][0]
    assert (playhead.cwd / "orders.txt").read_text() == "1000\n"
    assert not list(tmp_path.glob("node-*/store"))
    playhead.replay(command, run=remote["results"][0]["run"])

    trader.seen.clear()
    assert counts(remote) == counts(trader.evaluate(suite, "--case", "the whole agent")["cases"][0]) == (4, 2, 2, 0, 0)

    lacking = '[baseline]\napi_key_env = "ONLY_HERE"\n' + CASE
    refusal = trader.evaluate(lacking, "--scheduler", cluster[0], code=2, env={"ONLY_HERE": "k" * 20})
    assert "on the worker" in refusal and "ONLY_HERE" in refusal


def test_a_worker_ends_the_agent_of_an_interrupted_evaluation(trader, cluster, tmp_path):
    process = start_stalled(trader, "--scheduler", cluster[0])
    process.signal(signal.SIGINT)
    assert process.wait().code == 130
    eventually(lambda: not agents_under(tmp_path))


def test_a_lost_scheduler_leaves_a_report_of_the_trials_so_far(trader, playhead, cluster):
    trader.write_incident()
    trader.before = {4: trader.held("never")}
    process = trader.start(STEPS, "--scheduler", cluster[0], "--concurrency", "1")
    eventually(lambda: len(trader.calls) == 4)
    cluster[2].signal(signal.SIGKILL)
    assert process.wait().code == 1 and "--resume" in process.stderr
    assert trader.report()["cases"][0]["trials"] == 3
