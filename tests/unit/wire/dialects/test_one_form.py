"""What holds in every dialect."""

from dataclasses import replace

import pytest

from playhead_proxy.model import Call, Kind
from playhead_proxy.wire import streams
from playhead_proxy.wire.decoding import answer_of, decode
from playhead_proxy.wire.llm import Answer, Prompt, Tool, Usage
from tests.unit.wire.dialects.conversation import BERGEN, BODO, OSLO, SCHEMA
from tests.unit.wire.dialects.exchanges import named_sse, sse, step, whole, with_reply, with_request
from tests.unit.wire.dialects.openai_samples import CHAT
from tests.unit.wire.dialects.samples import SAMPLES

every_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


@every_sample
def test_one_prompt_reads_the_same_in_every_dialect(sample):
    prompt = decode(sample.step).prompt
    assert (prompt.model, prompt.system, prompt.settings) == ("m", "Be brief.", {"max_tokens": 99})
    assert prompt.tools == (Tool("weather", "The forecast", SCHEMA),)
    user, assistant, tool = prompt.messages
    assert (user.role, user.text, assistant.role, tool.role) == ("user", "Oslo?", "assistant", "tool")
    assert [(call.name, call.arguments) for call in assistant.tool_calls] == [("weather", OSLO)]
    assert [(result.name, "cold" in result.text) for result in tool.tool_results] == [("weather", True)]


@every_sample
def test_one_answer_reads_the_same_in_every_dialect(sample):
    answer = decode(sample.step).answer
    assert (answer.text, answer.reasoning, answer.usage, answer.error) == ("Två till.", "Hmm.", Usage(30, 12), "")
    assert [(call.name, call.arguments) for call in answer.tool_calls] == [("weather", BERGEN), ("weather", BODO)]
    assert answer.is_streamed == (sample.framed is not whole)


@every_sample
def test_the_answer_needs_no_request_body(sample):
    full = decode(sample.step)
    assert answer_of(sample.step) == replace(full, prompt=Prompt("m"))
    outlined = answer_of(with_request(sample.step, b""))
    assert (outlined.provider, outlined.dialect, outlined.answer) == (full.provider, full.dialect, full.answer)


@every_sample
def test_a_call_that_got_no_reply_still_has_its_prompt(sample):
    assert decode(replace(sample.step, outcome=None)) == replace(decode(sample.step), answer=Answer())


@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.framed in (sse, named_sse)])
def test_line_ends_comments_and_an_end_marker_change_nothing(name):
    original = SAMPLES[name].step
    body = b": working\n\n" + original.outcome.result.body + b"data: [DONE]\n\n"
    assert decode(with_reply(original, body.replace(b"\n", b"\r\n"))) == decode(original)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"error": {"message": "No.", "code": 429}}, "No."),
        ([{"error": {"message": "No."}}], "No."),
        ({"error": "No."}, "No."),
        ({"Message": "No."}, "No."),
        ({"detail": "No."}, "No."),
        ({"errors": [{"message": "No."}]}, "No."),
        ({"detail": [{"loc": "model"}]}, '[{"loc": "model"}]'),
        (b"<h1>Bad\n gateway</h1>", "<h1>Bad gateway</h1>"),
        (b"", "HTTP 500"),
    ],
)
def test_an_error_reply_gives_the_providers_own_words(reply, expected):
    assert decode(step("/v1/chat/completions", CHAT, reply, status=500)).answer == Answer(error=expected)


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("chat-stream", sse([{"error": {"message": "Busy"}}])),
        ("chat-stream", b"event: error\ndata: Busy\n\n"),
        ("anthropic-stream", named_sse([{"type": "error", "error": {"message": "Busy"}}])),
        ("responses-stream", sse([{"type": "error", "message": "Busy"}])),
        ("responses-stream", sse([{"type": "response.failed", "response": {"error": {"message": "Busy"}}}])),
        ("gemini-stream", b'{\n  "error": {\n    "message": "Busy"\n  }\n}\n'),
        ("ollama-stream", b'{"error": "Busy"}\n'),
        ("converse-stream", streams.build_aws_frame({":message-type": "exception"}, b'{"message": "Busy"}')),
    ],
)
def test_an_error_within_a_stream_is_given_beside_what_came_before(name, ending):
    sample = SAMPLES[name]
    answer = decode(with_reply(sample.step, sample.framed(sample.events[:-1]) + ending)).answer
    assert (answer.text, answer.error) == ("Två till.", "Busy")


def test_a_tools_own_model_argument_is_not_taken_for_the_model():
    body = {"messages": [{"role": "assistant", "content": [{"input": {"model": "Corolla"}}]}], "model": "m"}
    assert answer_of(step("/v1/messages", body)).prompt.model == "m"


def test_other_steps_do_not_decode():
    plain = step("/orders", {"side": "buy"}, {"ok": True})
    for other in (plain, replace(plain, kind=Kind.LLM), replace(plain, kind=Kind.LLM, input=Call({}))):
        assert (decode(other), answer_of(other)) == (None, None)
