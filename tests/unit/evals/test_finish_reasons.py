"""A generation that ended in any but a normal way is no answer: not to a check, the judge or blame."""

import typing
from dataclasses import replace

import pytest
from anthropic.types.beta import BetaStopReason
from botocore.session import Session
from google.genai.types import FinishReason

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.blame.inquiry import Inquiry
from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.checks import Expression, grade
from playhead_proxy.evals.client import ModelClient, ModelRequest, reply_view
from playhead_proxy.evals.results import Result
from playhead_proxy.evals.variant import Variant
from playhead_proxy.model import Recording, Run
from playhead_proxy.redact import Declared
from tests.unit.wire.dialects.exchanges import step

ASKED = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Well?"}]}
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m"
SAID = [{"type": "text", "text": "Yes"}]
DIALECTS = {
    "chat": (
        "https://api.openai.com/v1/chat/completions",
        lambda reason: {"choices": [{"message": {"content": "Yes"}, "finish_reason": reason}]},
        ["stop", "tool_calls", "function_call", "eos"],
        ["length", "content_filter", "model_length", "error"],
    ),
    "openrouter": (
        "https://openrouter.ai/api/v1/chat/completions",
        lambda reason: {
            "choices": [{"message": {"content": "Yes"}, "finish_reason": "stop", "native_finish_reason": reason}]
        },
        ["STOP", "end_turn", "completed"],
        ["MALFORMED_FUNCTION_CALL", "pause_turn"],
    ),
    "responses": (
        "https://api.openai.com/v1/responses",
        lambda reason: {"status": reason, "output": [{"type": "message", "content": SAID}]},
        ["completed"],
        ["incomplete", "failed", "cancelled"],
    ),
    "anthropic": (
        "https://api.anthropic.com/v1/messages",
        lambda reason: {"content": SAID, "stop_reason": reason},
        ["end_turn", "stop_sequence", "tool_use"],
        typing.get_args(BetaStopReason),
    ),
    "gemini": (
        "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
        lambda reason: {"candidates": [{"content": {"parts": [{"text": "Yes"}]}, "finishReason": reason}]},
        ["STOP"],
        [each.value for each in FinishReason],
    ),
    "converse": (
        f"{BEDROCK}/converse",
        lambda reason: {"output": {"message": {"content": [{"text": "Yes"}]}}, "stopReason": reason},
        ["end_turn", "stop_sequence", "tool_use"],
        Session().get_service_model("bedrock-runtime").shape_for("StopReason").enum,
    ),
    "titan": (
        f"{BEDROCK}/invoke",
        lambda reason: {"results": [{"outputText": "Yes", "completionReason": reason}]},
        ["FINISH", "FINISHED", "STOP_CRITERIA_MET"],
        ["LENGTH", "CONTENT_FILTERED"],
    ),
    "cohere": (
        "https://api.cohere.com/v2/chat",
        lambda reason: {"message": {"content": SAID}, "finish_reason": reason},
        ["COMPLETE", "STOP_SEQUENCE", "TOOL_CALL"],
        ["MAX_TOKENS", "ERROR", "ERROR_TOXIC", "TIMEOUT"],
    ),
    "ollama": (
        "https://ollama.com/api/chat",
        lambda reason: {"message": {"content": "Yes"}, "done_reason": reason},
        ["stop"],
        ["length", "load", "unload"],
    ),
}


def answered(dialect, reason):
    url, reply, *_ = DIALECTS[dialect]
    return step(url, ASKED, reply(reason))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_only_a_normal_ending_is_an_answer(dialect):
    _, _, normal, others = DIALECTS[dialect]
    for reason in [*normal, *others, "invented_next_year"]:
        made = answered(dialect, reason)
        error = ModelClient(Budget(), lambda _, made=made: made).ask(ModelRequest(made.input)).error
        assert error == ("" if reason in normal else f"the model gave no whole answer: its finish reason is {reason}")


def blame(recorded, live, check):
    made = answered("anthropic", recorded)
    local = replace(made, input=replace(made.input, scheme="http", host="127.0.0.1", port=9))
    inquiry = Inquiry(Recording(Run("r", "r", 0), [local]), 1, check, Variant(), Declared(), hosted_tools=False)
    caller = ModelClient(Budget(), lambda _: answered("anthropic", live))
    return inquiry.run(caller, repeat=5, concurrency=1, progress=lambda _: None).finding


def test_blame_takes_no_broken_generation_for_a_decision():
    with pytest.raises(PlayheadError, match="its finish reason is pause_turn"):
        blame("pause_turn", "end_turn", "text == 'Yes'")
    assert "pause_turn" in blame("end_turn", "pause_turn", "text == 'Yes'").detail


def test_blame_can_be_asked_for_the_cause_of_an_abnormal_ending():
    assert blame("refusal", "refusal", "finish_reason == 'refusal'").doubt.name == "NO_PART_MATTERS"


@pytest.mark.parametrize(
    ("reason", "check", "result"),
    [
        ("max_tokens", "finish_reason == 'end_turn'", Result.FAILED),
        ("refusal", "finish_reason != 'refusal'", Result.FAILED),
        ("pause_turn", "finish_reason != 'refusal'", Result.ERROR),
        ("max_tokens", "text == 'No'", Result.ERROR),
    ],
)
def test_a_check_on_the_ending_still_catches_what_it_is_there_for(reason, check, result):
    made = answered("anthropic", reason)
    caller = ModelClient(Budget(), lambda _: made)
    asked = caller.ask(ModelRequest(made.input))
    seen = Observation(None, [made], reply_view(made), asked.spent, (Result.ERROR, asked.error))
    assert grade(seen, [Expression(check)], None, caller, Declared()).result is result


def test_a_call_that_carries_the_summary_resumes_after_a_compaction():
    url, reply, *_ = DIALECTS["anthropic"]
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}
    for messages, resumes in (([summary, *ASKED["messages"]], True), (ASKED["messages"], False)):
        made = step(url, {**ASKED, "messages": messages}, reply("end_turn"))
        assert ModelClient(Budget(), lambda _, made=made: made).ask(ModelRequest(made.input)).resumes is resumes
