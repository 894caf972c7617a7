"""The scripted stand-in model in OpenAI's Responses dialect, which the Agents SDK speaks by default."""

import json
import secrets
from collections.abc import Iterator
from itertools import pairwise

from tests.external.frameworks.scripted import Reply
from tests.harness.origin import Origin, stream, whole
from tests.harness.protocols import Exchange
from tests.harness.provider import OPENAI_KEY

USAGE = {
    "input_tokens": 11,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 4,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 15,
}


class ScriptedResponses:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.credentials = {"OPENAI_API_KEY": OPENAI_KEY}
        self._script: dict[tuple[str, str], tuple[Reply, ...]] = {}
        origin.on("/v1/responses", self._answer)

    def on(self, words: str, *replies: Reply, instructed: str = "") -> None:
        """As `ScriptedModel.on`, for agents whose instructions contain `instructed`. The first entry that fits wins."""
        self._script[words, instructed] = replies

    async def _answer(self, exchange: Exchange) -> None:
        asked = exchange.request.json()
        response = {
            "id": _id("resp"),
            "object": "response",
            "created_at": 1_700_000_000,
            "model": asked["model"],
            "status": "completed",
            "output": _items(self._next_reply(asked)),
            "usage": USAGE,
        }
        events = ({**event, "sequence_number": number} for number, event in enumerate(_events(response)))
        frames = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events)
        await (stream(*frames) if asked.get("stream") else whole(response))(exchange)

    def _next_reply(self, asked: dict) -> Reply:
        items = asked["input"]
        latest = max(index for index, item in enumerate(items) if item.get("role") == "user")
        kinds = [item.get("type") for item in items[latest:]]
        given = list(pairwise(kinds)).count(("function_call", "function_call_output"))
        said, instructions = str(items[latest]["content"]), asked.get("instructions", "")
        fitting = (replies for (words, told), replies in self._script.items() if words in said and told in instructions)
        return next(fitting)[given]


def _id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def _items(reply: Reply) -> list[dict]:
    if isinstance(reply, str):
        part = {"type": "output_text", "text": reply.replace("{serial}", secrets.token_hex(4)), "annotations": []}
        return [{"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed", "content": [part]}]
    return [{"type": "function_call", "id": _id("fc"), "call_id": _id("call"), **call.function} for call in reply]


def _events(response: dict) -> Iterator[dict]:
    yield {"type": "response.created", "response": {**response, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        if item["type"] == "message":
            kind, text, empty = "output_text", item["content"][0]["text"], {"content": []}
        else:
            kind, text, empty = "function_call_arguments", item["arguments"], {"arguments": ""}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        place = {"item_id": item["id"], "output_index": index, "content_index": 0}
        for start in range(0, len(text), 8):
            yield {"type": f"response.{kind}.delta", **place, "delta": text[start : start + 8]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}
