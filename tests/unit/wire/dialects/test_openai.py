import json
from dataclasses import replace

import pytest

from playhead_proxy.model import Kind, Message, Outcome, Response, Step
from playhead_proxy.wire.decoding import decode, kind_of
from playhead_proxy.wire.llm import ToolCall, Turn, Usage
from tests.unit.wire.dialects.exchanges import encoded, request, sse, step, with_reply
from tests.unit.wire.dialects.openai_samples import CHAT, ITEMS, RESPONSE, RESPONSES, RESPONSES_STREAM, chunk
from tests.unit.wire.dialects.samples import SAMPLES


def chat(reply):
    return decode(step("/v1/chat/completions", CHAT, reply)).answer


def delta(name, arguments, **where):
    return chunk({"tool_calls": [{**where, "function": {"name": name, "arguments": arguments}}]})


@pytest.mark.parametrize(
    "deltas",
    [
        [delta("f", '{"a"', id="x"), delta(None, ":1}"), delta("f", '{"a":2}', id="y")],
        [delta("f", '{"a"', id="x"), delta("f", '{"a"', id="y"), delta(None, ":1}", id="x"), delta("", ":2}", id="y")],
        [delta("f", '{"a":1}'), delta("f", '{"a":2}')],
        [delta("f", '{"a":1}', index=0, id=""), delta("f", '{"a":2}', index=0, id="")],
        [delta("f", '{"a":1}', index=0, id="null"), delta("f", '{"a":2}', index=0, id="null")],
        [delta("f", '{"a":1}', index=0, id="x"), delta("f", '{"a":2}', index=0, id="y")],
        [
            delta("f", '{"a"', index=0, id="x"),
            delta("f", ":1}", index=0, id="x"),
            delta("f", {"a": 2}, index=1, id="x"),
        ],
    ],
    ids=["no index", "interleaved ids", "neither", "empty ids", "null ids", "one index", "repeated names"],
)
def test_tool_call_deltas_find_their_call_however_they_are_marked(deltas):
    assert [(call.name, call.arguments) for call in chat(sse(deltas)).tool_calls] == [("f", {"a": 1}), ("f", {"a": 2})]


def test_arguments_that_are_not_json_are_kept_as_text():
    assert chat(sse([delta("f", '{"a": ', id="x")])).tool_calls == (ToolCall("f", '{"a": ', "x"),)


def test_a_legacy_function_call_is_a_tool_call():
    pieces = [chunk({"function_call": {"name": "f", "arguments": "{"}}), chunk({"function_call": {"arguments": "}"}})]
    message = {"choices": [{"message": {"function_call": {"name": "f", "arguments": "{}"}}}]}
    assert chat(sse(pieces)).tool_calls == chat(message).tool_calls == (ToolCall("f", {}),)


def test_a_legacy_completion_is_one_turn_and_a_text():
    reply = sse([{"choices": [{"text": "upon"}]}, {"choices": [{"text": " a", "finish_reason": "length"}]}])
    call = decode(step("/v1/completions", {"model": "m", "prompt": "Once"}, reply))
    assert (call.prompt.messages, call.answer.text, call.answer.finish_reason) == (
        (Turn("user", "Once"),),
        "upon a",
        "length",
    )


def test_mistrals_thinking_chunks_are_reasoning():
    content = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}, {"type": "text", "text": "Yes."}]
    answer = chat(sse([chunk({"content": content})]))
    assert (answer.reasoning, answer.text) == ("Hmm.", "Yes.")


def test_the_served_model_and_its_fingerprint_outlast_chunks_without_them():
    answer = chat(sse([chunk({}, "stop") | {"system_fingerprint": "fp"}, {"id": "", "model": "", "choices": []}]))
    assert (answer.id, answer.model, answer.fingerprint, answer.finish_reason) == ("r1", "m-1", "fp", "stop")


@pytest.mark.parametrize("said", [3, 10])
def test_reasoning_tokens_are_counted_once_whether_or_not_the_provider_includes_them(said):
    details = {"completion_tokens_details": {"reasoning_tokens": 7}}
    assert chat(
        {"usage": {"prompt_tokens": 5, "completion_tokens": said, "total_tokens": 15, **details}}
    ).usage == Usage(5, 10)


def test_a_character_whose_escapes_came_in_two_deltas_is_whole():
    assert chat(sse(json.dumps(chunk({"content": half})).encode() for half in ("\ud83d", "\ude00"))).text == "😀"


def test_attachments_are_described_in_a_few_words():
    parts = [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 64_000}},
        {"type": "image_url", "image_url": {"url": "https://pictures.test/a.png"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"}},
    ]
    (turn,) = decode(step("/v1/chat/completions", {"messages": [{"role": "user", "content": parts}]})).prompt.messages
    assert turn.attachments == ("image/png, 48 kB", "image, https://pictures.test/a.png", "application/pdf, a.pdf, 3 B")


def test_a_response_is_built_from_its_deltas_when_its_last_event_has_no_output():
    ending = {"type": "response.completed", "response": {**RESPONSE, "output": []}}
    original = SAMPLES["responses-stream"].step
    assert decode(with_reply(original, sse([*RESPONSES_STREAM[:-1], ending]))) == decode(original)


def test_a_response_says_what_it_continues_and_why_it_stopped_short():
    reply = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    call = decode(step("/v1/responses", {"input": "More", "previous_response_id": "r0"}, reply))
    assert (call.prompt.continues, call.prompt.messages) == ("r0", (Turn("user", "More"),))
    assert call.answer.finish_reason == "max_output_tokens"


def test_hosted_tools_and_their_calls_are_told_from_the_agents_own():
    tools = [{"type": "web_search"}, {"type": "mcp", "server_label": "wiki"}, {"type": "local_shell"}, {"type": "new"}]
    output = [
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "custom_tool_call", "name": "sql", "input": "SELECT"},
    ]
    call = decode(step("/v1/responses", {"input": "?", "tools": tools}, {"output": output}))
    assert [tool.name for tool in call.prompt.tools if tool.is_hosted] == ["web_search", "wiki", "new"]
    assert call.answer.hosted_calls == (ToolCall("web_search", {"query": "q"}, "w"),)
    assert call.answer.tool_calls == (ToolCall("sql", "SELECT"),)


def test_a_websocket_reads_as_its_last_response_after_all_that_was_said_before():
    create = {"type": "response.create", **RESPONSES}
    done = {"type": "response.output_item.done", "output_index": 1, "item": ITEMS[1]}
    events = [
        create | {"input": "Hi"},
        RESPONSES_STREAM[0],
        done,
        RESPONSES_STREAM[-1],
        create | {"input": "More"},
        *RESPONSES_STREAM,
    ]
    messages = tuple(Message(0, event["type"] == "response.create", True, encoded(event)) for event in events)
    upgrade = request("/v1/responses", b"", "GET", (("Upgrade", "websocket"),))
    call = decode(Step("id", kind_of(upgrade), "name", 0, upgrade, Outcome(1, Response(101, messages=messages))))
    assert [turn.text for turn in call.prompt.messages] == ["Hi", "Två till.", "More"]
    assert call.answer == replace(decode(SAMPLES["responses-stream"].step).answer, usage=Usage(60, 24))
    assert kind_of(replace(upgrade, headers=())) is Kind.HTTP
