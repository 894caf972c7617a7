"""The conversation in each dialect that has tools."""

from collections.abc import Callable
from dataclasses import dataclass

from playhead_proxy.model import Step
from tests.unit.wire.dialects.conversation import CALLS, DECLARED, OSLO, SCHEMA, WORDS, halves
from tests.unit.wire.dialects.exchanges import (
    converse_frames,
    encoded,
    invoke_frames,
    lines,
    named_sse,
    sse,
    step,
    whole,
)
from tests.unit.wire.dialects.openai_samples import (
    CHAT,
    CHAT_MESSAGE,
    CHAT_REPLY,
    CHAT_STREAM,
    RESPONSE,
    RESPONSES,
    RESPONSES_STREAM,
    function,
)


@dataclass(frozen=True)
class Sample:
    url: str
    body: dict
    events: list
    framed: Callable = whole

    @property
    def step(self) -> Step:
        return step(self.url, self.body, self.framed(self.events))


def tool_use(call_id, arguments):
    return {"type": "tool_use", "id": call_id, "name": "weather", "input": arguments}


def block(index, start, deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


MESSAGES = {
    "max_tokens": 99,
    "system": [{"type": "text", "text": "Be brief."}],
    "tools": [{**DECLARED, "input_schema": SCHEMA}],
    "messages": [
        {"role": "user", "content": "Oslo?"},
        {"role": "assistant", "content": [tool_use("c0", OSLO)]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c0", "content": "cold"}]},
    ],
}
HOSTED_MESSAGES = {**MESSAGES, "anthropic_version": "2023-05-31"}
MESSAGE = {
    "type": "message",
    "id": "r1",
    "role": "assistant",
    "model": "m-1",
    "content": [
        {"type": "thinking", "thinking": "Hmm."},
        {"type": "text", "text": "Två till."},
        *(tool_use(*call) for call in CALLS),
    ],
    "usage": {"input_tokens": 5, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 5, "output_tokens": 12},
}
MESSAGES_STREAM = [
    {"type": "message_start", "message": {**MESSAGE, "content": [], "usage": {**MESSAGE["usage"], "output_tokens": 1}}},
    {"type": "ping"},
    *block(0, {"type": "thinking", "thinking": ""}, [{"type": "thinking_delta", "thinking": "Hmm."}]),
    *block(1, {"type": "text", "text": ""}, [{"type": "text_delta", "text": word} for word in WORDS]),
    *(
        event
        for n, (each, given) in enumerate(CALLS, 2)
        for event in block(
            n, tool_use(each, {}), [{"type": "input_json_delta", "partial_json": half} for half in halves(given)]
        )
    ),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 12}},
    {"type": "message_stop"},
]


def candidate(*parts):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}}]}


CONTENTS = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "generationConfig": {"maxOutputTokens": 99},
    "tools": [{"functionDeclarations": [{**DECLARED, "parameters": SCHEMA}]}],
    "contents": [
        {"role": "user", "parts": [{"text": "Oslo?"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": OSLO}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"output": "cold"}}}]},
    ],
}
CONTENTS_STREAM = [
    candidate({"text": "Hmm.", "thought": True}),
    *(candidate({"text": word}) for word in WORDS),
    candidate(*({"functionCall": {"name": "weather", "args": given}} for _, given in CALLS))
    | {"usageMetadata": {"promptTokenCount": 30, "candidatesTokenCount": 10, "thoughtsTokenCount": 2}},
]


def converse_use(call_id, arguments):
    return {"toolUse": {"toolUseId": call_id, "name": "weather", "input": arguments}}


def converse_delta(index, delta):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}


CONVERSE = {
    "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
    "inferenceConfig": {"maxTokens": 99},
    "toolConfig": {"tools": [{"toolSpec": {**DECLARED, "inputSchema": {"json": SCHEMA}}}]},
    "messages": [
        {"role": "user", "content": [{"text": "Oslo?"}]},
        {"role": "assistant", "content": [converse_use("c0", OSLO)]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c0", "content": [{"text": "cold"}]}}]},
    ],
}
CONVERSE_USAGE = {"usage": {"inputTokens": 10, "cacheReadInputTokens": 20, "outputTokens": 12, "totalTokens": 42}}
CONVERSE_BLOCKS = [
    {"reasoningContent": {"reasoningText": {"text": "Hmm."}}},
    {"text": "Två till."},
    *(converse_use(*call) for call in CALLS),
]
CONVERSE_REPLY = {"output": {"message": {"content": CONVERSE_BLOCKS}}, **CONVERSE_USAGE}
CONVERSE_STREAM = [
    {"messageStart": {"role": "assistant"}},
    converse_delta(0, {"reasoningContent": {"text": "Hmm."}}),
    *(converse_delta(1, {"text": word}) for word in WORDS),
    *(
        {"contentBlockStart": {"contentBlockIndex": n, "start": {"toolUse": {"toolUseId": each, "name": "weather"}}}}
        for n, (each, _) in enumerate(CALLS, 2)
    ),
    *(
        converse_delta(n, {"toolUse": {"input": half}})
        for n, (_, given) in enumerate(CALLS, 2)
        for half in halves(given)
    ),
    {"messageStop": {"stopReason": "tool_use"}},
    {"metadata": CONVERSE_USAGE},
]

OLLAMA = {"model": "m", "options": {"num_predict": 99}, "tools": CHAT["tools"], "messages": CHAT["messages"]}
OLLAMA_STREAM = [
    {"message": {"content": "", "thinking": "Hmm."}},
    *({"message": {"content": word}} for word in WORDS),
    *({"message": {"tool_calls": [{"function": {"name": "weather", "arguments": given}}]}} for _, given in CALLS),
    {"message": {"content": ""}, "done": True, "prompt_eval_count": 30, "eval_count": 12},
]


def cohere_event(kind, index=0, **message):
    return {"type": kind, "index": index, "delta": {"message": message}}


COHERE_USAGE = {"billed_units": {"input_tokens": 3}, "tokens": {"input_tokens": 30.0, "output_tokens": 12.0}}
COHERE_REPLY = {
    "message": {**CHAT_MESSAGE, "content": [{"type": "text", "text": "Två till."}], "tool_plan": "Hmm."},
    "usage": COHERE_USAGE,
}
COHERE_STREAM = [
    cohere_event("message-start", content=[], tool_calls=[], tool_plan=""),
    cohere_event("tool-plan-delta", tool_plan="Hmm."),
    *(cohere_event("content-delta", content={"text": word}) for word in WORDS),
    *(cohere_event("tool-call-start", n, tool_calls=function(each, "")) for n, (each, _) in enumerate(CALLS)),
    *(
        cohere_event("tool-call-delta", n, tool_calls={"function": {"arguments": half}})
        for n, (_, given) in enumerate(CALLS)
        for half in halves(given)
    ),
    {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL", "usage": COHERE_USAGE}},
]

VERTEX = "/v1/projects/p/locations/l/publishers"
SAMPLES = {
    "chat": Sample("/v1/chat/completions", CHAT, [CHAT_REPLY]),
    "chat-stream": Sample("/v1/chat/completions", CHAT, CHAT_STREAM, sse),
    "azure": Sample("/openai/deployments/m/chat/completions?api-version=1", CHAT, [CHAT_REPLY]),
    "responses": Sample("/v1/responses", RESPONSES, [RESPONSE]),
    "responses-stream": Sample("/v1/responses", RESPONSES, RESPONSES_STREAM, named_sse),
    "anthropic": Sample("/v1/messages?beta=true", {**MESSAGES, "model": "m"}, [MESSAGE]),
    "anthropic-stream": Sample("/v1/messages", {**MESSAGES, "model": "m"}, MESSAGES_STREAM, named_sse),
    "anthropic-vertex": Sample(f"{VERTEX}/anthropic/models/m:streamRawPredict", HOSTED_MESSAGES, MESSAGES_STREAM, sse),
    "anthropic-bedrock": Sample(
        "/model/m/invoke-with-response-stream", HOSTED_MESSAGES, MESSAGES_STREAM, invoke_frames
    ),
    "mistral-vertex": Sample(f"{VERTEX}/mistralai/models/m:rawPredict", CHAT, [CHAT_REPLY]),
    "mistral-bedrock": Sample("/model/m/invoke", CHAT, [CHAT_REPLY]),
    "gemini-stream": Sample("/v1beta/models/m:streamGenerateContent?alt=sse", CONTENTS, CONTENTS_STREAM, sse),
    "gemini-array": Sample(f"{VERTEX}/google/models/m:streamGenerateContent", CONTENTS, CONTENTS_STREAM, encoded),
    "converse": Sample("/model/m/converse", CONVERSE, [CONVERSE_REPLY]),
    "converse-stream": Sample("/model/m/converse-stream", CONVERSE, CONVERSE_STREAM, converse_frames),
    "nova": Sample("/model/m/invoke", CONVERSE, [CONVERSE_REPLY]),
    "nova-stream": Sample("/model/m/invoke-with-response-stream", CONVERSE, CONVERSE_STREAM, invoke_frames),
    "ollama-stream": Sample("/api/chat", OLLAMA, OLLAMA_STREAM, lines),
    "cohere": Sample("/v2/chat", CHAT, [COHERE_REPLY]),
    "cohere-stream": Sample("/v2/chat", CHAT, COHERE_STREAM, named_sse),
}
