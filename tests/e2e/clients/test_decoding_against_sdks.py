"""The providers' own clients read the same bytes, from memory, and must make the same of them."""

import json

import anthropic
import httpx
import httpx2
import openai
from botocore.eventstream import EventStream
from botocore.parsers import EventStreamJSONParser
from botocore.session import get_session
from google import genai

from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import ToolCall, Usage
from tests.unit.wire.dialects.samples import SAMPLES

ADDRESS = "http://127.0.0.1"


def served(name, library=httpx2):
    step = SAMPLES[name].step
    reply = library.Response(200, headers={"content-type": "text/event-stream"}, content=step.outcome.result.body)
    return decode(step).answer, library.Client(transport=library.MockTransport(lambda _: reply))


def test_a_chat_stream_is_put_together_as_openai_does():
    ours, http = served("chat-stream")
    with openai.OpenAI(api_key="x", base_url=ADDRESS, http_client=http).chat.completions.stream(
        model="m", messages=[]
    ) as stream:
        theirs = stream.get_final_completion()
    choice = theirs.choices[0]
    assert (ours.id, ours.model, ours.text, ours.finish_reason) == (
        theirs.id,
        theirs.model,
        choice.message.content,
        choice.finish_reason,
    )
    assert ours.tool_calls == tuple(
        ToolCall(call.function.name, json.loads(call.function.arguments), call.id) for call in choice.message.tool_calls
    )
    assert ours.usage == Usage(theirs.usage.prompt_tokens, theirs.usage.completion_tokens)


def test_a_responses_stream_ends_as_openai_reads_it():
    ours, http = served("responses-stream")
    client = openai.OpenAI(api_key="x", base_url=ADDRESS, http_client=http)
    theirs = list(client.responses.create(model="m", input="", stream=True))[-1].response
    assert (ours.id, ours.text, ours.finish_reason) == (theirs.id, theirs.output_text, theirs.status)
    assert ours.tool_calls == tuple(
        ToolCall(item.name, json.loads(item.arguments), item.call_id) for item in theirs.output[2:]
    )


def test_a_messages_stream_is_put_together_as_anthropic_does():
    ours, http = served("anthropic-stream")
    client = anthropic.Anthropic(api_key="x", base_url=ADDRESS, http_client=http)
    with client.messages.stream(model="m", max_tokens=9, messages=[]) as stream:
        theirs = stream.get_final_message()
    thought, said, *uses = theirs.content
    assert (ours.id, ours.model, ours.finish_reason) == (theirs.id, theirs.model, theirs.stop_reason)
    assert (ours.reasoning, ours.text, ours.usage.output_tokens) == (
        thought.thinking,
        said.text,
        theirs.usage.output_tokens,
    )
    assert ours.tool_calls == tuple(ToolCall(use.name, use.input, use.id) for use in uses)


def test_a_gemini_stream_has_the_text_and_calls_that_google_finds():
    ours, http = served("gemini-stream", httpx)
    client = genai.Client(vertexai=False, api_key="x", http_options={"base_url": ADDRESS, "httpx_client": http})
    theirs = list(client.models.generate_content_stream(model="m", contents="?"))
    assert ours.text == "".join(chunk.text or "" for chunk in theirs)
    assert ours.tool_calls == tuple(ToolCall(call.name, call.args) for call in theirs[-1].function_calls)


def test_converse_frames_hold_what_botocore_finds():
    step = SAMPLES["converse-stream"].step

    class Body:
        def stream(self):
            yield step.outcome.result.body

    shape = get_session().get_service_model("bedrock-runtime").shape_for("ConverseStreamOutput")
    theirs, ours = list(EventStream(Body(), shape, EventStreamJSONParser(), "ConverseStream")), decode(step).answer
    deltas = [event["contentBlockDelta"] for event in theirs if "contentBlockDelta" in event]
    assert ours.text == "".join(each["delta"].get("text", "") for each in deltas)
    for index, call in enumerate(ours.tool_calls, 2):
        pieces = (each["delta"]["toolUse"]["input"] for each in deltas if each["contentBlockIndex"] == index)
        assert call.arguments == json.loads("".join(pieces))
    assert (len(ours.tool_calls), ours.finish_reason) == (2, theirs[-2]["messageStop"]["stopReason"])
