"""What was acknowledged survives a crash, and a run with a gap says so."""

import signal
import sys
import threading

import httpx

from tests.harness.agents import answers, send
from tests.harness.origin import stall
from tests.harness.playhead import DIVERGED
from tests.harness.process import eventually


def work_then_wait(url, count):
    with httpx.Client() as client:
        for number in range(count):
            print(client.get(f"{url}/{number}").text)
    print("waiting")
    sys.stdin.read()


def finished_steps(playhead):
    return [step for step in playhead.steps() if step["output"] and not step["error"]]


def test_after_kill_9_the_run_is_interrupted_and_its_finished_steps_replay(playhead, origin):
    recorder = playhead.start_recording(work_then_wait, origin.url, 20)
    recorder.expect("waiting")
    eventually(lambda: len(finished_steps(playhead)) == 20)
    recorder.signal_group(signal.SIGKILL)
    recorded = recorder.wait()

    assert [(run["status"], run["steps"]) for run in playhead.runs()] == [("interrupted", 20)]
    replayed = playhead.replay(work_then_wait, origin.url, 20)
    assert replayed.stdout == recorded.stdout

    playhead.record(send, origin.url)
    assert sorted(run["status"] for run in playhead.runs()) == ["complete", "interrupted"]
    assert "interrupted" in replayed.stderr


def test_a_call_in_flight_at_the_crash_shows_as_a_gap_and_is_not_given_an_answer(playhead, origin):
    def agent(url):
        threading.Thread(target=httpx.get, args=[f"{url}/orders"], kwargs={"timeout": 60}, daemon=True).start()
        sys.stdin.read()

    origin.on("/orders", stall)
    recorder = playhead.start_recording(agent, origin.url)
    eventually(lambda: origin.requests)
    eventually(lambda: playhead.steps())
    recorder.signal(signal.SIGKILL)
    recorder.wait()

    run = playhead.show()
    assert run["status"] == "interrupted"
    assert [(step["input"]["url"], step["error"]["kind"]) for step in run["steps"]] == [
        (f"{origin.url}/orders", "unfinished")
    ]
    assert answers(playhead.replay(send, f"{origin.url}/orders", code=DIVERGED), "miss") == [True]


def test_an_agent_that_is_killed_leaves_every_step_that_it_finished(playhead, origin):
    command = ["sh", "-c", f"curl --silent {origin.url}/a {origin.url}/b; kill -9 $$"]

    playhead.roundtrip(command, code=128 + signal.SIGKILL)

    assert playhead.failures() == [None, None]


def test_other_processes_read_and_write_the_store_while_a_run_is_recording(playhead, origin):
    recorder = playhead.start_recording(work_then_wait, origin.url, 2, options=["--name", "slow"])
    recorder.expect("waiting")
    eventually(lambda: len(finished_steps(playhead)) == 2)
    playhead.record(send, origin.url, options=["--name", "quick"])

    def summary():
        return {run["name"]: (run["status"], run["steps"]) for run in playhead.runs()}

    assert summary() == {"slow": ("recording", 2), "quick": ("complete", 1)}
    assert recorder.finish().code == 0
    assert summary() == {"slow": ("complete", 2), "quick": ("complete", 1)}
