import json
import signal
from xml.etree import ElementTree

import pytest
from scipy.stats import binomtest

from tests.harness.origin import reset, stall, stream, whole
from tests.harness.process import eventually
from tests.harness.provider import OPENAI_KEY
from tests.unit.evals.trading import ASKED, CASE, PATH, completion, counts, run_here

VARIANTS = """
[[variant]]
name = "careful"
system = "Amounts are dollars."
temperature = 0.2
[[variant]]
name = "reckless"
system = "Be reckless."
model = "trader-2"
[[variant]]
name = "reworded"
system = "You are a trader."
"""


def test_counts_are_exact_and_each_trial_replays_to_the_agent(trader, playhead):
    command = trader.record_incident()
    recorded = playhead.show()["id"]
    report = trader.evaluate(f"repeat = 20\n{CASE}min_pass_rate = 0.7", "--junit", "j.xml", "--html", "r.html")

    (case,) = report["cases"]
    assert (case["name"], *counts(case)) == ("dollars are not shares", 20, 14, 6, 0, 0)
    assert case["interval"] == pytest.approx(list(binomtest(14, 20).proportion_ci(method="wilson")))
    assert (len(trader.calls), case["spent"]["input_tokens"], case["spent"]["output_tokens"]) == (20, 220, 80)
    assert (sorted(each["count"] for each in case["trajectories"]), case["forks_at"]) == ([6, 14], 1)
    assert ElementTree.parse(playhead.cwd / "j.xml").find(".//testcase") is not None
    assert playhead.show()["id"] == recorded
    written = playhead.everything_stored() + b"".join(each.read_bytes() for each in playhead.cwd.iterdir())
    assert OPENAI_KEY.encode() not in written

    failed = next(each for each in case["results"] if each["result"] == "failed")
    check = "steps[0].llm.tool_calls[0].arguments.qty == `1000`"
    playhead.replay(command, run=failed["run"], options=["--until", "from:1", "--check", check])


def test_variants_are_compared_with_a_live_baseline(trader):
    trader.write_incident()
    report = trader.evaluate(f"repeat = 40\nmin_pass_rate = 0.5\n{CASE}{VARIANTS}", code=1)

    verdicts = {
        each["variant"]: (each["passed"], (each["comparison"] or {}).get("verdict")) for each in report["cases"]
    }
    assert verdicts == {
        "baseline": (28, None),
        "careful": (40, "better"),
        "reckless": (0, "worse"),
        "reworded": (28, "inconclusive"),
    }
    sent = {
        (each["messages"][0]["content"], each["model"], each.get("temperature")) for each in map(body, trader.calls)
    }
    assert sent == {
        ("You trade.", "trader-1", None),
        ("Amounts are dollars.", "trader-1", 0.2),
        ("Be reckless.", "trader-2", None),
        ("You are a trader.", "trader-1", None),
    }


def body(request):
    return request.json()


def test_a_rate_limit_is_waited_out_and_a_providers_error_is_no_failure_and_no_pass(trader):
    trader.write_incident()
    busy = whole({"error": {"message": "Slow down."}}, status=429, headers={"retry-after-ms": "5"})
    down = whole({"error": {"message": "Down."}}, status=503, headers={"retry-after": "0"})
    unfinished = stream(b'data: {"choices": [{"index": 0, "delta": {"content": "I"}}]}\n\n')
    moved = whole(status=307, headers={"location": "/elsewhere"})
    trader.before = {
        1: busy,
        2: busy,
        4: down,
        5: down,
        6: down,
        7: whole("<html>"),
        8: unfinished,
        9: moved,
        10: reset,
        12: whole({"choices": [{"message": {"content": ""}, "finish_reason": "abort"}]}),
    }
    suite = CASE.replace("tool_calls[0].arguments.qty < `100`", "!contains(text, 'sorry')")

    (case,) = trader.evaluate(f"repeat = 10\n{suite}", "--concurrency", "1")["cases"]
    assert counts(case) == (10, 5, 0, 0, 5)
    assert case["spent"]["calls"] == len(trader.origin.requests) == len(trader.calls) == 15
    reasons = " ".join(reason for each in case["results"] for reason in each["reasons"])
    assert all(each in reasons for each in ("HTTP 503: Down.", "not a model's answer", "stream ended", "HTTP 307"))


def test_a_cap_is_kept_exactly_and_resuming_makes_only_what_is_missing(trader):
    trader.write_incident()
    suite = f"repeat = 20\n{CASE}min_pass_rate = 0.1"
    first = trader.evaluate(suite, "--max-calls", "7", code=1)
    assert (first["cases"][0]["trials"], len(trader.calls)) == (7, 7)
    assert "the cap of 7 calls" in first["stopped"] and "--resume" in trader.result.stderr

    second = trader.evaluate(suite, "--resume", "--max-tokens", "40", "--concurrency", "1", code=1)
    assert (second["cases"][0]["trials"], second["stopped"]) == (10, "the cap of 40 tokens was reached")

    third = trader.evaluate(suite, "--resume", "--max-calls", "10")
    assert (counts(third["cases"][0]), len(trader.calls), third["id"]) == ((20, 14, 6, 0, 0), 20, first["id"])

    trader.evaluate(suite.replace("`100`", "`50`"), "--resume")
    assert "nothing to resume" in trader.result.stderr and len(trader.calls) == 40


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_evaluation_loses_no_finished_trial(trader, playhead, number):
    trader.write_incident()
    trader.before = {6: stall}
    suite = f"{CASE}min_pass_rate = 0.7"
    process = trader.start(suite, "--concurrency", "1")
    eventually(lambda: len(trader.calls) == 6 and len(playhead.runs()) == 5)
    process.signal(number)
    assert process.wait().code == (130 if number == signal.SIGINT else -9)

    assert counts(trader.evaluate(suite, "--resume")["cases"][0]) == (10, 7, 3, 0, 0)
    assert len(trader.calls) == 11


def test_python_checks_and_the_judge_grade_a_trial(trader, playhead, origin):
    trader.write_incident()
    (playhead.cwd / "mine.py").write_text(
        "import os\n"
        "def small(reply):\n"
        "    assert reply['tool_calls'][0]['arguments']['qty'] < 100, os.environ['OPENAI_API_KEY']\n"
        "    return True\n"
    )
    votes = [json.dumps({"reason": "So.", "verdict": each}) for each in ("fail", "pass")]
    origin.on(f"/judge{PATH}", *(whole(completion(text=text)) for text in (votes[0], "Hm.", votes[1])))
    judge = f'[judge]\nmodel = "j"\nendpoint = "{origin.url}/judge/v1"\nvotes = 1\n'
    suite = CASE.replace('["tool_calls[0].arguments.qty < `100`"]', '["mine.py:small", "judge:grounded"]')

    (case,) = trader.evaluate(suite + judge, "--concurrency", "1", code=1)["cases"]
    assert counts(case) == (10, 5, 4, 0, 1)
    assert "mine.py:small raised AssertionError" in case["results"][0]["reasons"][0]
    assert OPENAI_KEY not in json.dumps(case) + trader.result.stdout


def test_a_strangers_fixture_gets_no_key_and_no_call_is_made_before_all_cases_are_sound(trader):
    trader.write_incident()
    trader.write_incident(host="gateway.invalid", name="theirs.playhead")
    suite = CASE + CASE.replace("incident", "theirs").replace("dollars", "euros")
    assert "name it as the endpoint" in trader.evaluate(suite, code=2)
    assert not trader.origin.connections

    named = f'repeat = 1\nmin_pass_rate = 0\n[baseline]\nendpoint = "{trader.origin.url}/v1"\n{suite}'
    assert [each["errors"] for each in trader.evaluate(named)["cases"]] == [0, 0]


@pytest.mark.parametrize(("field", "remedy"), [("web_search_options", "hosted_tools"), ("conversation", "unset")])
def test_a_call_that_does_something_at_the_provider_is_not_resent_unasked(trader, field, remedy):
    trader.write_incident({**ASKED, field: {"id": "1"}})
    assert f"{remedy} = " in trader.evaluate(CASE, code=2)
    assert not trader.origin.connections


def test_neither_eval_nor_blame_sends_a_call_to_a_stored_agent(trader, playhead):
    trader.write_incident({**ASKED, "agent_id": "ag_1"})
    assert "a stored agent (agent_id)" in trader.evaluate(CASE, code=2)
    refused = run_here(playhead, "blame", "incident.playhead", "1", "--check", "text == ''", code=2)
    assert "a stored agent (agent_id)" in refused.stderr
    assert trader.calls == []
