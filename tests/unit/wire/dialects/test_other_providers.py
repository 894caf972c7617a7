"""What only one dialect has."""

import re

import pytest

from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import ToolCall, ToolResult, Turn, Usage
from tests.unit.wire.dialects.exchanges import encoded, invoke_frames, lines, sse, step
from tests.unit.wire.dialects.samples import CONTENTS, CONTENTS_STREAM, SAMPLES, VERTEX, candidate

GEMINI = "/v1beta/models/m:streamGenerateContent"


def test_anthropics_server_tools_are_hosted_and_its_client_tools_are_not():
    tools = [{"type": "web_search_20250305", "name": "web_search"}, {"type": "bash_20250124", "name": "bash"}]
    body = {"model": "m", "messages": [], "tools": tools, "mcp_servers": [{"name": "wiki"}]}
    call = decode(
        step("/v1/messages", body, {"content": [{"type": "server_tool_use", "name": "web_search", "input": {}}]})
    )
    assert [(tool.name, tool.is_hosted) for tool in call.prompt.tools] == [
        ("web_search", True),
        ("bash", False),
        ("wiki", True),
    ]
    assert (call.answer.tool_calls, call.answer.hosted_calls) == ((), (ToolCall("web_search", {}),))


def test_a_failed_tools_result_keeps_its_picture_and_the_users_words_beside_it():
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    result = {
        "type": "tool_result",
        "tool_use_id": "c",
        "is_error": True,
        "content": [{"type": "text", "text": "No"}, picture],
    }
    body = {"messages": [{"role": "user", "content": [result, {"type": "text", "text": "Again"}]}]}
    expected = Turn("user", "Again", tool_results=(ToolResult("No\n[image/png, 3 B]", "c", is_error=True),))
    assert decode(step("/v1/messages", body)).prompt.messages == (expected,)


def test_gemini_reads_the_same_in_snake_case():
    def snake(value):
        return re.sub(rb"(?<=[a-z])[A-Z]", lambda hump: b"_" + hump[0].lower(), encoded(value))

    assert decode(step(GEMINI, snake(CONTENTS), snake(CONTENTS_STREAM))) == decode(SAMPLES["gemini-array"].step)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [({"candidates": [{"finishReason": 2}]}, "MAX_TOKENS"), ({"promptFeedback": {"blockReason": "SAFETY"}}, "SAFETY")],
)
def test_gemini_says_why_it_stopped(reply, reason):
    assert decode(step(GEMINI, CONTENTS, reply)).answer.finish_reason == reason


def test_arguments_that_vertex_streams_by_path_are_put_together():
    pieces = [
        {"jsonPath": "$.to.city", "stringValue": "Ber"},
        {"jsonPath": "$.to.city", "stringValue": "gen"},
        {"jsonPath": "$.days[0]", "numberValue": 3},
        {"jsonPath": "$.days[999999999]", "numberValue": 4},
    ]
    calls = [{"name": "go", "willContinue": True}, *({"partialArgs": [piece]} for piece in pieces), {}]
    answer = decode(step(GEMINI, CONTENTS, sse(candidate({"functionCall": call}) for call in calls))).answer
    assert answer.tool_calls == (ToolCall("go", {"to": {"city": "Bergen"}, "days": [3]}),)


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ({"inputText": "Hi"}, {"results": [{"outputText": "Yes", "completionReason": "end"}]}),
        ({"prompt": "Hi"}, {"generation": "Yes", "stop_reason": "end"}),
        ({"prompt": "Hi"}, {"outputs": [{"text": "Yes", "stop_reason": "end"}]}),
        ({"prompt": "Hi"}, {"completion": "Yes", "stop_reason": "end"}),
        ({"prompt": "Hi"}, {"generations": [{"text": "Yes", "finish_reason": "end"}]}),
        ({"message": "Hi"}, {"text": "Yes", "finish_reason": "end"}),
        ({"prompt": "Hi"}, {"completions": [{"data": {"text": "Yes"}, "finishReason": {"reason": "end"}}]}),
    ],
    ids=["titan", "llama", "mistral", "claude-2", "command", "command-r", "jurassic"],
)
def test_each_makers_body_on_bedrock_is_read_with_bedrocks_own_counts(body, reply):
    headers = (("X-Amzn-Bedrock-Input-Token-Count", "4"), ("X-Amzn-Bedrock-Output-Token-Count", "2"))
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 4, "outputTokenCount": 2}}
    streamed = step("/model/m/invoke-with-response-stream", body, invoke_frames([reply | metrics]))
    for call in (decode(step("/model/m/invoke", body, reply, headers=headers)), decode(streamed)):
        assert call.prompt.messages == (Turn("user", "Hi"),)
        assert (call.answer.text, call.answer.finish_reason, call.answer.usage) == ("Yes", "end", Usage(4, 2))


def test_cohere_v1_reads_the_same_whole_streamed_and_without_its_last_event():
    asked = {"name": "f", "parameters": {"a": 1}}
    history = [{"role": "USER", "message": "Hi"}, {"role": "CHATBOT", "tool_calls": [asked]}]
    body = {
        "preamble": "Be brief.",
        "chat_history": history,
        "message": "",
        "tool_results": [{"call": asked, "outputs": [2]}],
    }
    reply = {"text": "Yes", "tool_calls": [asked]}
    events = [
        {"event_type": "text-generation", "text": "Yes"},
        {"event_type": "tool-calls-chunk", "tool_call_delta": {"index": 0, "name": "f"}},
        {"event_type": "tool-calls-chunk", "tool_call_delta": {"index": 0, "parameters": '{"a": 1}'}},
        {"event_type": "tool-calls-generation", "text": "Yes", "tool_calls": [asked]},
        {"event_type": "stream-end", "response": reply},
    ]
    for sent in (reply, lines(events), lines(events[:-1]), lines(events[:-2])):
        call = decode(step("/v1/chat", body, sent))
        assert (call.answer.text, call.answer.tool_calls) == ("Yes", (ToolCall("f", {"a": 1}),))
    assert (call.prompt.system, [turn.role for turn in call.prompt.messages]) == (
        "Be brief.",
        ["user", "assistant", "tool"],
    )


def test_ollamas_generate_has_a_system_text_and_pictures():
    body = {"model": "m", "system": "Be brief.", "prompt": "Hi", "images": ["AAAA"]}
    call = decode(step("/api/generate", body, lines([{"response": "Y"}, {"response": "es", "done_reason": "stop"}])))
    assert (call.prompt.system, call.prompt.messages) == (
        "Be brief.",
        (Turn("user", "Hi", attachments=("image, 3 B",)),),
    )
    assert (call.answer.text, call.answer.finish_reason) == ("Yes", "stop")


VECTOR = [0.1, 0.2]
PARTS = {"content": {"parts": [{"text": "Hi"}]}}


@pytest.mark.parametrize(
    ("url", "body", "reply", "tokens"),
    [
        ("/v1/embeddings", {"input": "Hi"}, {"data": [{"embedding": VECTOR}], "usage": {"prompt_tokens": 3}}, 3),
        ("/v1/embeddings", {"input": ["Hi"]}, {"data": [{"embedding": VECTOR}], "usage": {"total_tokens": 3}}, 3),
        (
            "/v2/embed",
            {"texts": ["Hi"]},
            {"embeddings": {"float": [VECTOR]}, "meta": {"billed_units": {"input_tokens": 3}}},
            3,
        ),
        ("/api/embed", {"input": "Hi"}, {"embeddings": [VECTOR], "prompt_eval_count": 3}, 3),
        ("/api/embeddings", {"prompt": "Hi"}, {"embedding": VECTOR}, None),
        ("/v1/models/m:embedContent", PARTS, {"embedding": {"values": VECTOR}}, None),
        ("/v1/models/m:batchEmbedContents", {"requests": [PARTS]}, {"embeddings": [{"values": VECTOR}]}, None),
        (
            f"{VERTEX}/google/models/text-embedding-5:predict",
            {"instances": [{"content": "Hi"}]},
            {"predictions": [{"embeddings": {"values": VECTOR, "statistics": {"token_count": 3}}}]},
            3,
        ),
        (
            "/model/amazon.titan-embed-text-v2%3A0/invoke",
            {"inputText": "Hi"},
            {"embedding": VECTOR, "inputTextTokenCount": 3},
            3,
        ),
    ],
)
def test_embeddings_give_their_inputs_and_describe_their_vectors(url, body, reply, tokens):
    call = decode(step(url, {"model": "m", **body}, reply))
    assert (call.dialect, call.prompt.messages) == ("embeddings", (Turn("user", "Hi"),))
    assert (call.answer.attachments, call.answer.usage) == (("1 embedding of 2 dimensions",), Usage(tokens))


@pytest.mark.parametrize("url", ["/v1/models/m:embedContent", "/v1/models/text-embedding-5:predict"])
def test_an_embedding_of_nothing_has_no_inputs(url):
    assert decode(step(f"https://generativelanguage.googleapis.com{url}", b"{}")).prompt.messages == ()
