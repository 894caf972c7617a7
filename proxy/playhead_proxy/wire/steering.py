"""A model call with another system prompt, model or sampling settings, each put where its dialect keeps it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from playhead_proxy.model import Json, Request
from playhead_proxy.wire.aspects import set_aside
from playhead_proxy.wire.llm.builder import setting_named, snake_case
from playhead_proxy.wire.providers import model_span, route_of

SETTINGS = ("temperature", "top_p", "top_k", "max_tokens", "seed", "stop")

type _Body = dict[str, Any]

# The object that holds a dialect's settings, and its name for each of SETTINGS. A dash is one that it lacks.
_PLACES = {
    "openai-chat": ("", "temperature top_p top_k max_tokens seed stop"),
    "openai-completions": ("", "temperature top_p top_k max_tokens seed stop"),
    "openai-responses": ("", "temperature top_p - max_output_tokens - -"),
    "anthropic": ("", "temperature top_p top_k max_tokens - stop_sequences"),
    "gemini": ("generationConfig", "temperature topP topK maxOutputTokens seed stopSequences"),
    "bedrock-converse": ("inferenceConfig", "temperature topP - maxTokens - stopSequences"),
    "ollama": ("options", "temperature top_p top_k num_predict seed stop"),
    "cohere": ("", "temperature p k max_tokens seed stop_sequences"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Steering:
    system: str | None = None
    model: str | None = None
    settings: Mapping[str, Json] = field(default_factory=dict)
    """By the names in `SETTINGS`. None takes one out."""
    body: Mapping[str, Json] = field(default_factory=dict)
    """Fields of the request, in the provider's own words. None takes one out."""

    def __bool__(self) -> bool:
        return self != Steering()


def steered(request: Request, steering: Steering) -> Request:
    """The body must not be compressed. Raises ValueError for a change that this call has no place for."""
    route = route_of(request, by_path_alone=True)
    if not steering or route is None or route.dialect == "embeddings":
        return request
    try:
        body = json.loads(request.body)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ValueError("its body is not a JSON object")
    dialect = "anthropic" if "anthropic_version" in body else route.dialect
    target = request.target
    if steering.system is not None:
        _put_system(body, dialect, steering.system)
    if steering.model is not None:
        if span := model_span(request.path):
            target = target[: span[0]] + quote(steering.model, safe="@") + target[span[1] :]
        if "model" in body or not span:
            body["model"] = steering.model
    for name, value in steering.settings.items():
        # OpenAI's reasoning models refuse the older name, and many compatible servers ignore the newer one.
        is_newer = name == "max_tokens" and dialect == "openai-chat" and request.host == "api.openai.com"
        _put_setting(body, dialect, name, value, "max_completion_tokens" if is_newer else "")
    body = {
        name: value for name, value in {**body, **steering.body}.items() if steering.body.get(name, True) is not None
    }
    return replace(request, target=target, body=json.dumps(body).encode())


def _put_system(body: _Body, dialect: str, text: str) -> None:
    removed = set_aside({"body": body}, ["system"])
    if not text:
        return
    if dialect in ("openai-chat", "ollama", "cohere") and isinstance(body.get("messages"), list):
        leading = removed.get(("body", "messages"))
        body["messages"].insert(
            0, {"role": leading[0]["role"] if isinstance(leading, list) else "system", "content": text}
        )
    elif dialect == "ollama" or (dialect == "anthropic" and "messages" in body):
        body["system"] = text
    elif dialect == "openai-responses":
        body["instructions"] = text
    elif dialect == "gemini":
        body["systemInstruction"] = {"parts": [{"text": text}]}
    elif dialect == "bedrock-converse":
        body["system"] = [{"text": text}]
    elif dialect == "cohere" and "prompt" not in body:
        body["preamble"] = text
    else:
        raise ValueError(f"a call in the {dialect} dialect has no system prompt")


def _put_setting(body: _Body, dialect: str, name: str, value: Json, spelling: str) -> None:
    group, spellings = _PLACES.get(dialect, ("", "- " * len(SETTINGS)))
    spelling = spelling or spellings.split()[SETTINGS.index(name)]
    holder = body
    if group:
        group = snake_case(group) if snake_case(group) in body else group
        holder = body[group] = dict(body[group]) if isinstance(body.get(group), dict) else {}
    spelling = next((key for key in holder if setting_named(key) == name), spelling)
    if value is None:
        holder.pop(spelling, None)
    elif spelling == "-":
        raise ValueError(f"Playhead knows no place for {name} in the {dialect} dialect; set the field under `body`")
    else:
        holder[spelling] = value
