"""A generation that ended in any but a normal way is no answer: not to a check, the judge or blame."""

import json
import os

import httpx
import pytest

from tests.harness.origin import whole
from tests.unit.evals.trading import CASE, completion, counts

ASKED = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Well?"}]}
SAID = [{"type": "text", "text": "Yes"}]


def test_a_suite_counts_abnormal_endings_as_errors_unless_it_accepts_the_reason(trader):
    def ending(reason):
        reply = completion(5)
        reply["choices"][0]["finish_reason"] = reason
        return whole(reply)

    trader.write_incident()
    trader.before = dict(enumerate(map(ending, ["length", "unheard_of", "tool_calls"]), 1))
    suite = f'repeat = 3\n{CASE}[baseline]\naccept_finish = ["length"]'
    (case,) = trader.evaluate(suite, "--concurrency", "1")["cases"]
    assert counts(case) == (3, 2, 0, 0, 1)
    assert "unheard_of" in case["results"][1]["reasons"][0]


def asking(url):
    messages = [*ASKED["messages"]]
    while True:
        reply = httpx.post(url + "/v1/messages", json={**ASKED, "messages": messages}).json()
        if reply["stop_reason"] != "pause_turn" or not os.environ.get("RESUME"):
            return print(reply["content"][0]["text"])
        messages.append({"role": "assistant", "content": reply["content"]})


@pytest.mark.parametrize(("resumes", "result"), [("", "error"), ("1", "passed")])
def test_a_paused_turn_is_graded_only_if_the_agent_resumes_it(trader, playhead, origin, resumes, result):
    reasons = iter(["end_turn", "pause_turn", "end_turn"])
    origin.on("/v1/messages", lambda exchange: whole({"content": SAID, "stop_reason": next(reasons)})(exchange))
    playhead.record(asking, origin.url)
    command = json.dumps(playhead.command(asking, origin.url))
    suite = f'[[case]]\nname = "a"\nrun = "last"\nrepeat = 1\ncommand = {command}\nchecks = ["exit_code == `0`"]'
    (case,) = trader.evaluate(suite, code=int(not resumes), env={"RESUME": resumes})["cases"]
    assert [each["result"] for each in case["results"]] == [result]
