"""The stand-in provider: the script, in OpenAI's and Anthropic's wire formats. A list is a stream of events."""

import json

from examples.standins.script import ToolCall, next_turn

HOST = "models.test"


def chat_completion(request: dict) -> dict | list[str]:
    turn, number = next_turn(request["messages"]), len(request["messages"])
    head = {"id": f"chatcmpl-standin{number}", "created": 0, "model": "stand-in"}
    if isinstance(turn, ToolCall):
        function = {"name": turn.name, "arguments": json.dumps(turn.arguments)}
        call = {"id": f"call_standin{number}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
        deltas = [{"role": "assistant", "tool_calls": [{"index": 0, **call, "function": function | {"arguments": ""}}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in _pieces(turn)]
    else:
        message, finish = {"role": "assistant", "content": turn}, "stop"
        deltas = [message]
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return head | {"object": "chat.completion", "choices": [choice]}
    choices = [{"index": 0, "delta": delta, "finish_reason": None if delta else finish} for delta in [*deltas, {}]]
    chunks = [json.dumps(head | {"object": "chat.completion.chunk", "choices": [choice]}) for choice in choices]
    return [f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]]


def message(request: dict) -> dict | list[str]:
    turn, number = next_turn(request["messages"]), len(request["messages"])
    usage = {"input_tokens": 0, "output_tokens": 0}
    head = {"id": f"msg_standin{number}", "type": "message", "role": "assistant", "model": "stand-in", "usage": usage}
    if isinstance(turn, ToolCall):
        block = {"type": "tool_use", "id": f"toolu_standin{number}", "name": turn.name, "input": turn.arguments}
        opening, stop = block | {"input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(turn)]
    else:
        block = {"type": "text", "text": turn}
        opening, stop = block | {"text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": turn}]
    if not request.get("stream"):
        return head | {"content": [block], "stop_reason": stop}
    events = [
        {"type": "message_start", "message": head | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def _pieces(call: ToolCall) -> list[str]:
    text = json.dumps(call.arguments)
    return [text[start : start + 16] for start in range(0, len(text), 16)]


ROUTES = {f"POST {HOST}/v1/chat/completions": chat_completion, f"POST {HOST}/v1/messages": message}
