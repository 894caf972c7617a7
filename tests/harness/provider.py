"""A stand-in for the OpenAI and Anthropic APIs, good enough for their real SDKs.

No two answers are alike, so a replay that prints what its recording printed cannot have asked again. Offered tools, it
calls the first one; given a tool's result, it answers in words. A prompt with the word "busy" gets one 429 first.
"""

import json
import secrets
from collections.abc import Iterator

from tests.harness.origin import Origin, stream, whole
from tests.harness.protocols import Exchange, Handler

OPENAI_KEY = "sk-" + "proj-" + "Tq7Lm2Xv" * 6
ANTHROPIC_KEY = "sk-" + "ant-" + "api03-" + "Hd4Rn8Wc" * 6


class Provider:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._turned_away: set[bytes] = set()
        origin.on("/v1/chat/completions", self._openai)
        origin.on("/v1/messages", self._anthropic)

    @property
    def addresses(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"{self.origin.url}/v1", "ANTHROPIC_BASE_URL": self.origin.url}

    @property
    def credentials(self) -> dict[str, str]:
        return {"OPENAI_API_KEY": OPENAI_KEY, "ANTHROPIC_API_KEY": ANTHROPIC_KEY}

    async def _openai(self, exchange: Exchange) -> None:
        authorised = exchange.request.header("authorization") == f"Bearer {OPENAI_KEY}"
        await (self._refusal(exchange, authorised) or _chat_completion(exchange.request.json()))(exchange)

    async def _anthropic(self, exchange: Exchange) -> None:
        header = exchange.request.header
        authorised = header("x-api-key") == ANTHROPIC_KEY or header("authorization") == f"Bearer {ANTHROPIC_KEY}"
        await (self._refusal(exchange, authorised) or _message(exchange.request.json()))(exchange)

    def _refusal(self, exchange: Exchange, authorised: bool) -> Handler | None:
        body = exchange.request.body
        if not authorised:
            return whole({"error": {"type": "authentication_error", "message": "Wrong key."}}, status=401)
        if b"busy" in body and body not in self._turned_away:
            self._turned_away.add(body)
            error = {"error": {"type": "rate_limit_error", "message": "Slow down."}}
            return whole(error, status=429, headers={"retry-after-ms": "5"})
        return None


def _words() -> list[str]:
    return ["Réponse ", "№ ", secrets.token_hex(6), "."]


def _arguments() -> dict:
    return {"symbol": "ACME", "shares": secrets.randbelow(10**6)}


def _halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _wants_tool(asked: dict) -> bool:
    return bool(asked.get("tools")) and all(message["role"] != "assistant" for message in asked["messages"])


def _chat_completion(asked: dict) -> Handler:
    head = {"id": f"chatcmpl-{secrets.token_hex(6)}", "created": 1_700_000_000, "model": asked["model"]}
    if _wants_tool(asked):
        function = {"name": asked["tools"][0]["function"]["name"], "arguments": json.dumps(_arguments())}
        call = {"id": f"call_{secrets.token_hex(6)}", "type": "function", "function": function}
        message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
        deltas = [{"tool_calls": [{**call, "index": 0, "function": {**function, "arguments": ""}}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": s}}]} for s in _halves(function["arguments"])]
    else:
        words = _words()
        message, finish = {"content": "".join(words)}, "stop"
        deltas = [{"content": word} for word in words]

    if not asked.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        usage = {"prompt_tokens": 11, "completion_tokens": 4, "total_tokens": 15}
        return whole({**head, "object": "chat.completion", "choices": [choice], "usage": usage})

    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in [{"role": "assistant"}, *deltas]]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunks = [{**head, "object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
    return stream(*(f"data: {_json(chunk)}\n\n".encode() for chunk in chunks), b"data: [DONE]\n\n")


def _message(asked: dict) -> Handler:
    if _wants_tool(asked):
        call = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(6)}", "name": asked["tools"][0]["name"]}
        block, empty, stop = {**call, "input": _arguments()}, {**call, "input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in _halves(json.dumps(block["input"]))]
    else:
        words = _words()
        block, empty, stop = {"type": "text", "text": "".join(words)}, {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": word} for word in words]
    head = {"id": f"msg_{secrets.token_hex(6)}", "type": "message", "role": "assistant", "model": asked["model"]}
    head["usage"] = {"input_tokens": 11, "output_tokens": 4}

    if not asked.get("stream"):
        return whole({**head, "content": [block], "stop_reason": stop})

    def events() -> Iterator[dict]:
        yield {"type": "message_start", "message": {**head, "content": [], "stop_reason": None}}
        yield {"type": "content_block_start", "index": 0, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 4}}
        yield {"type": "message_stop"}

    return stream(*(f"event: {event['type']}\ndata: {_json(event)}\n\n".encode() for event in events()))


def _json(value: dict) -> str:
    return json.dumps(value, ensure_ascii=False)
