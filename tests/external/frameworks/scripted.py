"""A stand-in model that follows a script, in OpenAI's chat dialect, whole or streamed.

    model.on("Where is my order?", [Call("track", order="A-1"), Call("policy", topic="delays")], "It is on its way.")

The replies to a user's message come in turn: text, or a list of parallel tool calls. Which is next is read from the
request, so any number of conversations can share a script. Ids are random, and `{serial}` in a text becomes a random
word: a replay that prints what its recording printed cannot have asked again.
"""

import json
import secrets
from collections.abc import Iterator

from tests.harness.origin import Origin, stream, whole
from tests.harness.protocols import Exchange, Handler
from tests.harness.provider import OPENAI_KEY

USAGE = {"prompt_tokens": 11, "completion_tokens": 4, "total_tokens": 15}


class Call:
    def __init__(self, name: str, /, **arguments: object) -> None:
        self.function = {"name": name, "arguments": json.dumps(arguments)}


type Reply = str | list[Call]


class ScriptedModel:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.address = {"OPENAI_BASE_URL": f"{origin.url}/v1"}
        self.credentials = {"OPENAI_API_KEY": OPENAI_KEY}
        self._script: dict[str, tuple[Reply, ...]] = {}
        origin.on("/v1/chat/completions", self._answer)

    def on(self, words: str, *replies: Reply) -> None:
        """Give these replies when the user's latest message contains these words. The first entry that fits wins."""
        self._script[words] = replies

    async def _answer(self, exchange: Exchange) -> None:
        asked = exchange.request.json()
        if exchange.request.header("authorization") != f"Bearer {OPENAI_KEY}":
            handler = whole({"error": {"message": "Wrong key."}}, status=401)
        elif (reply := self._next_reply(asked["messages"])) is None:
            handler = whole({"error": {"message": f"The script has no reply to {asked['messages'][-1]}"}}, status=400)
        else:
            handler = _completion(asked, reply)
        await handler(exchange)

    def _next_reply(self, messages: list[dict]) -> Reply | None:
        latest = max(index for index, message in enumerate(messages) if message["role"] == "user")
        given = sum(message["role"] == "assistant" for message in messages[latest:])
        said = str(messages[latest]["content"])
        replies = next((replies for words, replies in self._script.items() if words in said), ())
        return replies[given] if given < len(replies) else None


def _completion(asked: dict, reply: Reply) -> Handler:
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": 1_700_000_000, "model": asked["model"]}
    message = {"role": "assistant", "content": None}
    if isinstance(reply, str):
        message["content"], finish = reply.replace("{serial}", secrets.token_hex(4)), "stop"
    else:
        calls = [{"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": c.function} for c in reply]
        message["tool_calls"], finish = calls, "tool_calls"
    if not asked.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return whole({**head, "object": "chat.completion", "choices": [choice], "usage": USAGE})

    head["object"] = "chat.completion.chunk"
    chunks = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in _deltas(message)]
    chunks.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (asked.get("stream_options") or {}).get("include_usage"):
        chunks.append({**head, "choices": [], "usage": USAGE})
    return stream(*(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks), b"data: [DONE]\n\n")


def _deltas(message: dict) -> Iterator[dict]:
    yield {"role": "assistant"}
    yield from ({"content": piece} for piece in _pieces(message["content"] or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text: str, size: int = 8) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]
