"""A text in pieces, as each provider streams it."""

import json
from base64 import b64encode

from playhead_proxy.wire import streams


def split(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def _sse(events):
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return [f"{name}data: {json.dumps(event)}\n\n".encode() for name, event in zip(names, events, strict=True)]


def openai_text(pieces):
    return _sse([{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces])


def openai_arguments(pieces):
    calls = ({"index": 0, "function": {"arguments": piece}} for piece in pieces)
    return _sse([{"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]} for call in calls])


def openai_responses(pieces):
    return _sse([{"type": "response.output_text.delta", "output_index": 1, "delta": piece} for piece in pieces])


def _block(delta):
    return {"type": "content_block_delta", "index": 0, "delta": delta}


def anthropic_arguments(pieces):
    message = {"id": "m", "role": "assistant", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
    call = {"type": "tool_use", "id": "t", "name": "note", "input": {}}
    return _sse(
        [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": call},
            *(_block({"type": "input_json_delta", "partial_json": piece}) for piece in pieces),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_stop"},
        ]
    )


def _candidates(pieces):
    return [{"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in pieces]


def gemini(pieces):
    first, *rest = _candidates(pieces)
    first["candidates"][0]["index"] = 0
    return _sse([first, *rest])


def gemini_array(pieces):
    return [b"[" + b"\n,\r\n".join(json.dumps(each, indent=2).encode() for each in _candidates(pieces)) + b"]"]


def ollama(pieces):
    return [json.dumps({"message": {"content": piece}, "done": False}).encode() + b"\n" for piece in pieces]


def _frames(events):
    return [streams.build_aws_frame({":event-type": "chunk"}, json.dumps(event).encode()) for event in events]


def bedrock_converse(pieces):
    return _frames({"contentBlockIndex": 0, "delta": {"text": piece}} for piece in pieces)


def bedrock_invoke(pieces):
    events = (json.dumps(_block({"type": "text_delta", "text": piece})).encode() for piece in pieces)
    return _frames({"bytes": b64encode(event).decode()} for event in events)
