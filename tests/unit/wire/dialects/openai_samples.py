"""The conversation in OpenAI's two dialects."""

from tests.unit.wire.dialects.conversation import CALLS, DECLARED, OSLO, SCHEMA, WORDS, halves, text


def function(call_id, arguments):
    return {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": arguments}}


def chunk(delta, finish=None, index=0):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m-1", "choices": [choice]}


CHAT = {
    "model": "m",
    "max_completion_tokens": 99,
    "tools": [{"type": "function", "function": {**DECLARED, "parameters": SCHEMA}}],
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Oslo?"}]},
        {"role": "assistant", "content": None, "tool_calls": [function("c0", text(OSLO))]},
        {"role": "tool", "tool_call_id": "c0", "content": "cold"},
    ],
}
CHAT_USAGE = {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42}
CHAT_MESSAGE = {"content": "Två till.", "tool_calls": [function(each, text(given)) for each, given in CALLS]}
CHAT_REPLY = {"choices": [{"message": {**CHAT_MESSAGE, "reasoning": "Hmm."}}], "usage": CHAT_USAGE}
CHAT_STREAM = [
    chunk({"role": "assistant", "reasoning_content": "Hmm."}),
    *(chunk({"content": word}) for word in WORDS),
    chunk({"role": "assistant", "content": "A second choice."}, "stop", index=1),
    *(chunk({"tool_calls": [{"index": n, **function(each, "")}]}) for n, (each, _) in enumerate(CALLS)),
    *(
        chunk({"tool_calls": [{"index": n, "function": {"arguments": halves(given)[half]}}]})
        for half in (0, 1)
        for n, (_, given) in enumerate(CALLS)
    ),
    chunk({}, "tool_calls"),
    {**chunk({}), "choices": [], "usage": CHAT_USAGE},
]


def call_item(call_id, arguments):
    return {
        "type": "function_call",
        "id": f"fc{call_id}",
        "call_id": call_id,
        "name": "weather",
        "arguments": arguments,
    }


RESPONSES = {
    "model": "m",
    "max_output_tokens": 99,
    "instructions": "Be brief.",
    "tools": [{"type": "function", **DECLARED, "parameters": SCHEMA}],
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Oslo?"}]},
        call_item("c0", text(OSLO)),
        {"type": "function_call_output", "call_id": "c0", "output": "cold"},
    ],
}
ITEMS = [
    {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Hmm."}]},
    {"type": "message", "id": "ms", "role": "assistant", "content": [{"type": "output_text", "text": "Två till."}]},
    *(call_item(each, text(given)) for each, given in CALLS),
]
RESPONSE = {"id": "r1", "status": "completed", "output": ITEMS, "usage": {"input_tokens": 30, "output_tokens": 12}}
RESPONSES_STREAM = [
    {"type": "response.created", "response": {"id": "r1", "status": "in_progress", "output": []}},
    {"type": "response.output_item.added", "output_index": 0, "item": {**ITEMS[0], "summary": []}},
    {"type": "response.reasoning_summary_text.delta", "output_index": 0, "delta": "Hmm."},
    {"type": "response.output_item.added", "output_index": 1, "item": {**ITEMS[1], "content": []}},
    *({"type": "response.output_text.delta", "output_index": 1, "delta": word} for word in WORDS),
    *(
        {"type": "response.output_item.added", "output_index": n, "item": call_item(each, "")}
        for n, (each, _) in enumerate(CALLS, 2)
    ),
    *(
        {"type": "response.function_call_arguments.delta", "output_index": n, "delta": half}
        for n, (_, given) in enumerate(CALLS, 2)
        for half in halves(given)
    ),
    {"type": "response.completed", "response": RESPONSE},
]
