import json
from dataclasses import replace

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.blame.inquiry import Inquiry
from playhead_proxy.evals.blame.search import Doubt
from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.client import ModelClient
from playhead_proxy.evals.variant import Variant
from playhead_proxy.model import Chunk, Kind, Outcome, Recording, Request, Response, Run, Step
from playhead_proxy.redact import Declared

JSON = (("content-type", "application/json"),)
REPLY = {"status": "completed", "output": [{"type": "message", "content": [{"type": "output_text", "text": "Yes"}]}]}


def blamed(status: int = 200, **fields):
    body = json.dumps({"model": "m", "instructions": "Be brief.", "input": "Well?", **fields}).encode()
    request = Request("POST", "http", "127.0.0.1", 9, "/v1/responses", JSON, body)
    step = Step(
        "s", Kind.LLM, "", 0, request, Outcome(1, Response(status, JSON, (Chunk(0, json.dumps(REPLY).encode()),)))
    )
    recording = Recording(Run("r", "r", 0), [step])
    inquiry = Inquiry(recording, 1, "text == 'Yes'", Variant(), Declared(), hosted_tools=False)
    caller = ModelClient(Budget(), lambda question: replace(step, input=question.request))
    return inquiry.run(caller, repeat=5, concurrency=2, progress=lambda _: None)


def test_nothing_is_added_to_a_conversation_that_the_provider_keeps():
    with pytest.raises(PlayheadError, match="stored conversation"):
        blamed(conversation="conv_1")


def test_what_follows_an_earlier_response_is_searched_and_the_rest_is_named():
    blame = blamed(previous_response_id="resp_1")
    assert blame.finding.doubt is Doubt.HISTORY_AT_PROVIDER
    assert blame.spent.calls
    assert "previous_response_id" in blame.warnings[0]
    assert blamed().finding.doubt is Doubt.NO_PART_MATTERS


def test_a_call_that_failed_holds_no_decision():
    with pytest.raises(PlayheadError, match="no answer at step 1"):
        blamed(500)
