import json
import signal
import sys

import psutil
import pytest

from tests.harness.origin import stall, whole
from tests.harness.process import eventually
from tests.unit.evals.trading import completion, counts

SMALL = "steps[?name=='place_order'] | [0].input.qty < `100`"


def case(command, more="", check=SMALL):
    return f"""
[[case]]
name = "the whole agent"
run = "incident.playhead"
command = {json.dumps(command)}
checks = ["{check}"]
{more}
"""


def test_the_model_is_live_the_tools_are_served_and_an_unrecorded_one_is_counted_apart(trader, playhead):
    command = trader.record_incident()
    trader.before = {1: whole({"error": {"message": "No."}}, status=400)}
    suite = case(command, "repeat = 3", check="contains(stdout, 'Sold.') && exit_code == `0`")
    (result,) = trader.evaluate(suite, "--concurrency", "1", code=1)["cases"]

    assert [each["result"] for each in result["results"]] == ["error", "passed", "left"]
    assert "place_order" in result["results"][2]["reasons"][0]
    assert (result["pass_rate"], result["ok"]) == (1, False), "one graded trial in three is too few"
    assert result["spent"]["calls"] == len(trader.calls) == 4
    assert (playhead.cwd / "orders.txt").read_text() == "1000\n"


def test_a_variant_reaches_the_agents_calls_and_its_trial_replays_offline(trader, playhead):
    command = trader.record_incident()
    (playhead.cwd / "filled.json").write_text('{"filled": 1}')
    more = 'repeat = 1\nstub = {place_order = "filled.json"}\n[[variant]]\nname = "careful"\nsystem = "It is dollars."'
    baseline, careful = trader.evaluate(case(command, more))["cases"]

    assert (counts(baseline), counts(careful)) == ((1, 0, 1, 0, 0), (1, 1, 0, 0, 0))
    assert careful["trajectories"][0]["steps"] == [
        'model → place_order({"qty":5})',
        "decided",
        "place_order",
        "model → text",
    ]
    replayed = playhead.replay(command, run=careful["results"][0]["run"], env={"OPENAI_API_KEY": ""})
    assert replayed.stdout == "5 Sold.\n" and "as careful changed them" in replayed.stderr
    assert (playhead.cwd / "orders.txt").read_text() == "1000\n"


@pytest.mark.parametrize(
    ("more", "before", "result", "reason"),
    [
        ("max_turns = 1", {}, "failed", "more than 1 model call"),
        ("timeout = 3", {1: stall}, "error", "3 s"),
        ("until = 'place_order'", {}, "passed", ""),
    ],
)
def test_a_trial_ends_where_the_suite_says(trader, more, before, result, reason):
    command = trader.record_incident()
    trader.before = before
    report = trader.evaluate(case(command, f"repeat = 1\n{more}", "`true`"), code=int(result != "passed"))
    (trial,) = report["cases"][0]["results"]
    assert trial["result"] == result and reason in " ".join(trial["reasons"])
    assert len(trader.calls) == 1


def test_an_agent_that_crashes_or_asks_nothing_does_not_pass_by_default(trader):
    crash = trader.record_incident()
    trader.before = {1: whole(completion(text="No order."))}
    idle = [sys.executable, "-c", "pass"]
    suite = "repeat = 1" + case(crash, check="`true`") + case(idle, check="`true`").replace("whole", "idle")
    crashed, idled = (each["results"][0] for each in trader.evaluate(suite, code=1)["cases"])
    assert crashed["reasons"] == ["the agent exited with code 1: KeyError: 'tool_calls'"]
    assert (crashed["result"], idled["result"]) == ("failed", "error")

    assert "command not found" in trader.evaluate(case(["no-such-agent"]), code=2)
    assert "selects no step" in trader.evaluate(case(idle, "live = ['nothing']"), code=2)


def test_the_cap_holds_across_agents_and_a_trial_that_it_cut_short_is_not_counted(trader):
    command = trader.record_incident()
    suite = case(command, "live = ['place_order']\nmin_pass_rate = 0")
    report = trader.evaluate(suite, "--max-calls", "5", code=1)
    assert (counts(report["cases"][0]), len(trader.calls)) == ((2, 1, 1, 0, 0), 5)
    assert report["stopped"] == "the cap of 5 calls was reached"
    assert "5" in (trader.playhead.cwd / "orders.txt").read_text().split(), "a live tool's order shows"


def test_a_model_that_is_answered_from_the_recording_passes_nothing(trader, playhead, origin):
    def agent(url):
        import urllib.request

        import playhead

        playhead.boundary(kind="llm", name="ask")(lambda: urllib.request.urlopen(url, b"Well?").read())()

    playhead.record(agent, origin.url)
    suite = "repeat = 1" + case(playhead.command(agent, origin.url), check="`true`").replace(
        "incident.playhead", "last"
    )
    assert counts(trader.evaluate(suite, code=1)["cases"][0]) == (1, 0, 0, 0, 1)
    assert counts(trader.evaluate(suite + "live = ['POST *']")["cases"][0]) == (1, 1, 0, 0, 0)


def test_a_key_in_a_variable_of_any_name_is_not_stored_when_the_provider_repeats_it(trader, playhead):
    command, key = trader.record_incident(), "plainwordsnobodywouldsuspect"
    trader.before = {1: whole({"error": {"message": f"{key} is unknown"}}, status=401)}
    trader.evaluate(case(command, "repeat = 1\n[baseline]\napi_key_env = 'GATEWAY'"), code=1, env={"GATEWAY": key})
    assert trader.calls[0].header("authorization") == f"Bearer {key}"
    assert key.encode() not in playhead.everything_stored() + trader.result.stdout.encode()


def test_a_secret_that_the_replay_has_learned_is_not_stored_when_the_agent_prints_it(trader, playhead, origin):
    def agent(url):
        import sys

        import httpx

        token = httpx.post(url + "/login").json()["access_token"]
        httpx.post(url + "/v1/chat/completions", json={"model": "m", "messages": []})
        sys.exit(f"refused with {token}")

    token = "q7Zk2mXw9Lp4Vb8Nc3Rt6Yh1"
    origin.on("/login", whole({"access_token": token}))
    trader.before = {1: whole(completion(5)), 2: whole(completion(5))}
    playhead.record(agent, origin.url, code=1)
    suite = case(playhead.command(agent, origin.url), "repeat = 1\nlive = ['POST */login']", "`true`")
    (result,) = trader.evaluate(suite.replace("incident.playhead", "last"), code=1)["cases"]
    assert "refused with" in result["results"][0]["reasons"][0]
    assert token.encode() not in playhead.everything_stored() + json.dumps(result).encode()


def test_a_changed_prompt_file_or_variable_is_not_resumed(trader, playhead):
    suite = case(trader.record_incident(), "repeat = 1\nuntil = 'kind:llm'", "`true`")
    for prompt, calls in (("a", 1), ("a", 1), ("b", 2)):
        (playhead.cwd / "prompt.txt").write_text(prompt)
        trader.evaluate(suite, "--resume")
        assert len(trader.calls) == calls
    trader.evaluate(suite, "--resume", env={"OPENAI_BASE_URL": trader.origin.url})
    assert len(trader.calls) == 3


def test_a_trial_whose_process_is_killed_leaves_a_report_and_no_agent(trader, playhead):
    process = start_stalled(trader)
    below = psutil.Process().children(recursive=True)
    next(each for each in below if any(word.endswith(".trial_process") for word in each.cmdline())).kill()
    assert process.wait().code == 1 and "--resume" in process.stderr
    assert "before it had a result" in trader.report()["stopped"]
    eventually(lambda: not agents_under(playhead.cwd.parent))


def test_no_agent_outlives_an_evaluation_that_is_killed(trader, playhead):
    process = start_stalled(trader)
    process.signal(signal.SIGKILL)
    eventually(lambda: not agents_under(playhead.cwd.parent))
    assert not list(playhead.tmp.glob("playhead-trial-*"))


def start_stalled(trader, *options):
    command = trader.record_incident()
    trader.before = {1: stall}
    process = trader.start(case(command, "repeat = 1"), *options)
    eventually(lambda: trader.calls)
    assert agents_under(trader.playhead.cwd.parent)
    return process


def agents_under(folder):
    found = (each.info for each in psutil.process_iter(["cwd", "cmdline"]))
    return [each for each in found if "agent.py" in (each["cmdline"] or ()) and str(folder) in (each["cwd"] or "")]
