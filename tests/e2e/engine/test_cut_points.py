"""Cut-points on HTTP steps, through the real command."""

import json
import sys
import time

import httpx
import openai

from tests.harness.agents import answers, post, send
from tests.harness.origin import stream, whole
from tests.harness.playhead import DIVERGED, FAILED


def replay_with_network(playhead, options, agent, *arguments, code=0):
    return playhead.cli("replay", "last", *options, "--", *playhead.command(agent, *arguments), code=code)


def test_only_the_named_request_goes_out_and_the_replay_is_saved_beside_its_source(playhead, origin):
    requests = [f"{origin.url}/quote", post(f"{origin.url}/orders")]
    recorded = playhead.record(send, *requests)
    source = playhead.show()
    check = "steps[?outcome=='changed'].name | [0] | ends_with(@, '/quote')"

    replayed = replay_with_network(playhead, ["--live", "host:127.0.0.1", "--check", check], send, *requests)

    assert [request.path for request in origin.requests] == ["/quote", "/orders", "/quote"]
    assert [a == b for a, b in zip(replayed.lines, recorded.lines, strict=True)] == [False, True]
    assert playhead.runs()[0]["source"] == source["id"]
    assert playhead.show() == source


def test_each_fault_reaches_the_client_as_that_failure(playhead, origin, tmp_path):
    origin.on("/cut", stream(b"data: 1\n\n", b"data: 2\n\n"))
    requests = [{"url": f"{origin.url}/{name}", "timeout": 1} for name in ("status", "reset", "cut", "slow", "stub")]
    playhead.record(send, *requests)
    (playhead.cwd / "reply.json").write_text('{"status": 404, "body": {"error": "gone"}}')
    faults = ["*/status=503", "*/reset=reset", "*/cut=cut:1", "*/slow=timeout"]
    options = [word for fault in faults for word in ("--fault", fault)] + ["--stub", "*/stub=reply.json"]

    replayed = playhead.replay(send, *requests, options=[*options, "--report", "report.json"])

    assert answers(replayed, "status") == [503, None, 200, None, 404]
    assert answers(replayed, "error") == [None, "dropped", "dropped", "dropped", None]
    assert answers(replayed, "body")[2::2] == ["data: 1\n\n", '{"error": "gone"}']
    assert [step["outcome"] for step in json.loads((playhead.cwd / "report.json").read_text())["steps"]] == [
        "injected"
    ] * 5


def test_a_real_sdks_retry_gets_the_recorded_answer_after_an_injected_429(playhead, provider):
    def agent():
        reply = openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])
        print(reply.choices[0].message.content)

    recorded = playhead.record(agent)
    replayed = playhead.replay(agent, options=["--fault", "kind:llm#1=429"])

    assert replayed.stdout == recorded.stdout
    assert "1 exact, 1 injected" in replayed.stderr


def test_until_stops_the_agent_after_that_step_and_succeeds(playhead, origin):
    def agent(url, seconds):
        print(httpx.get(f"{url}/first").text)
        time.sleep(seconds)
        print(httpx.get(f"{url}/second").text)

    recorded = playhead.record(agent, origin.url, 0)

    for seconds in (0, 600):
        assert playhead.replay(agent, origin.url, seconds, options=["--until", "*/first"]).lines == recorded.lines[:1]


def test_a_failed_check_diverges_and_a_wrong_one_stops_the_command_at_once(playhead, origin):
    origin.on("/orders", whole({"qty": 1000}))
    playhead.record(send, f"{origin.url}/orders")

    failed = playhead.replay(
        send, f"{origin.url}/orders", options=["--check", "steps[0].output.body.qty < `100`"], code=DIVERGED
    )
    wrong = playhead.replay(["echo", "ran"], options=["--check", "steps[0"], code=FAILED)

    assert "check failed: steps[0].output.body.qty < `100` is false" in failed.stderr
    assert (wrong.stdout, "is not JMESPath" in wrong.stderr) == ("", True)


def test_a_boundary_holds_in_a_renamed_script_and_a_renamed_function_stops_the_replay(playhead):
    source = "def sell():\n    print('body')\n    return 5\nprint(sell())\n"
    for name in ("agent.py", "agent_fixed.py"):
        (playhead.cwd / name).write_text(source)
    playhead.record([sys.executable, "agent.py"], options=["--boundary", "agent:sell"])

    copied = playhead.replay([sys.executable, "agent_fixed.py"])
    (playhead.cwd / "agent.py").write_text(source.replace("sell", "trade"))
    stopped = playhead.replay([sys.executable, "agent.py"], options=["--partial"], code=FAILED)
    waived = playhead.replay([sys.executable, "agent.py"], options=["--partial", "--no-boundary", "agent:sell"])

    assert (copied.lines, stopped.lines, waived.lines) == (["5"], [], ["body", "5"])
    assert "not applied" not in copied.stderr
