"""Whose a host is. This names the provider; it never decides the dialect.

Which dialect a request is in, told by how its path ends and by the names in its body.

A model call may be sent live in a replay, so in doubt a request is not one: `/v1/messages` may well send an SMS.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from playhead_proxy.model import Request, header
from playhead_proxy.wire.llm import Prompt
from playhead_proxy.wire.llm.builder import MessageBuilder
from playhead_proxy.wire.llm.loose import Loose
from playhead_proxy.wire.providers import (
    anthropic,
    bedrock_converse,
    bedrock_invoke,
    cohere,
    embeddings,
    gemini,
    ollama,
    openai_chat,
    openai_responses,
)

_DOMAINS = {
    "api.openai.com": "openai",
    "openai.azure.com": "azure",
    "ai.azure.com": "azure",
    "cognitiveservices.azure.com": "azure",
    "api.cognitive.microsoft.com": "azure",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "api.groq.com": "groq",
    "mistral.ai": "mistral",
    "openrouter.ai": "openrouter",
    "api.deepseek.com": "deepseek",
    "api.together.xyz": "together",
    "api.together.ai": "together",
    "api.cohere.com": "cohere",
    "api.cohere.ai": "cohere",
    "api.voyageai.com": "voyage",
    "ollama.com": "ollama",
    "api.x.ai": "xai",
    "api.fireworks.ai": "fireworks",
    "api.cerebras.ai": "cerebras",
    "api.perplexity.ai": "perplexity",
    "api.moonshot.ai": "moonshot",
    "api.portkey.ai": "portkey",
    "router.huggingface.co": "huggingface",
    "models.github.ai": "github",
}
_REGIONAL = {
    "vertex": re.compile(r"(?:^|[.-])aiplatform\.(?:[a-z]+\.rep\.)?googleapis\.com$"),
    "bedrock": re.compile(r"(?:^|\.)bedrock-(?:runtime|mantle)[a-z0-9.-]*\.(?:amazonaws\.com|api\.aws)$"),
}


def provider_at(host: str) -> str:
    """Empty for a host that is not known."""
    host = host[-253:].lower()
    labels = host.split(".")
    for start in range(len(labels)):
        if provider := _DOMAINS.get(".".join(labels[start:])):
            return provider
    return next((provider for provider, pattern in _REGIONAL.items() if pattern.search(host)), "")


_LONGEST_PATH = 2000

_MODEL_IN_PATH = re.compile(
    r"/(?:deployments|engines)/([^/]+)/(?:chat/completions|completions|embeddings|responses)/?$"
    r"|/(?:models|tunedModels|endpoints)/([^/]+?)(?::|%3[Aa])[a-zA-Z]+/?$"
    r"|/model/(.+)/(?:converse|invoke)[a-z-]*/?$"
)


@dataclass(frozen=True, slots=True)
class Route:
    dialect: str
    provider: str
    """Whose dialect it is."""
    prompt: Callable[[Loose], Prompt]
    read: Callable[[MessageBuilder, Sequence[Loose]], None]
    ending: re.Pattern[str]
    shape: tuple[re.Pattern[bytes], ...]


def _route(dialect: str, provider: str, ending: str, *shape: str) -> Route:
    """Each of `shape` lists names, one of which the body must have."""
    module = _MODULES[dialect]
    names = tuple(re.compile(rf'"(?:{either})"\s*+:'.encode()) for either in shape)
    return Route(dialect, provider, module.prompt, module.read, re.compile(f"(?:{ending})/?$"), names)


_MODULES = {
    "openai-chat": openai_chat,
    "openai-completions": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "bedrock-converse": bedrock_converse,
    "bedrock-invoke": bedrock_invoke,
    "ollama": ollama,
    "cohere": cohere,
    "embeddings": embeddings,
}
_OPENAI_BASE = "/(?:v1|(?:deployments|engines)/[^/]+)"
# The first row whose ending fits decides.
_ROUTES = (
    _route("openai-chat", "openai", "/(?:chat|agents)/completions", "messages"),
    _route("openai-completions", "openai", f"{_OPENAI_BASE}/completions", "prompt|messages"),
    _route("openai-completions", "openai", "/completions", "prompt|messages", "model"),
    _route("openai-responses", "openai", "/v1/responses(?:/compact)?", "input|prompt|previous_response_id"),
    _route("openai-responses", "openai", "/responses(?:/compact)?", "input|previous_response_id", "model|agent"),
    _route("anthropic", "anthropic", "/v1/messages", "messages", "role|model|max_tokens"),
    _route("anthropic", "anthropic", "/v1/complete", "max_tokens_to_sample"),
    _route("anthropic", "vertex", "/anthropic/models/(?!count-tokens)[^/]+:(?:streamR|r)awPredict", "messages"),
    _route("openai-chat", "vertex", "/(?!count-tokens)[^/]+:(?:streamR|r)awPredict", "messages|prompt"),
    _route("gemini", "gemini", ":(?:streamG|g)enerateContent", "contents"),
    _route("embeddings", "gemini", ":(?:batchEmbedContents|embedContent)", "content"),
    _route("embeddings", "vertex", "/models/[^/]{0,99}embedding[^/]{0,99}:predict", "instances"),
    _route("bedrock-converse", "bedrock", "/model/.+/converse(?:-stream)?", "messages|promptVariables"),
    _route("embeddings", "bedrock", "/model/[^/]{0,99}embed[^/]{0,99}/invoke", "inputText|texts|inputs|taskType"),
    _route(
        "bedrock-invoke", "bedrock", "/model/.+/invoke(?:-with-response-stream)?", "messages?|prompt|inputText|texts"
    ),
    _route("ollama", "ollama", "/api/(?:chat|generate)", "messages|prompt", "model"),
    _route("embeddings", "ollama", "/api/embed(?:dings)?", "input|prompt", "model"),
    _route("cohere", "cohere", "/v[12]/(?:chat|generate)", "messages?|prompt", "model|chat_history|preamble"),
    _route("embeddings", "cohere", "/v[12]/embed", "texts|inputs|images", "model|input_type"),
    _route("embeddings", "openai", f"{_OPENAI_BASE}/embeddings", "input"),
    _route("embeddings", "openai", "/(?:multimodal)?embeddings", "inputs?", "model"),
)
# Most requests are no model call, and their last word shows it.
_LAST_WORD = re.compile(
    r"(?:complet|responses|compact|messages|redict|ontent|converse|invoke|chat|generate|embed)[a-z-]{0,25}/?$"
)


def route_of(request: Request, *, by_path_alone: bool = False) -> Route | None:
    """At a provider's own host the path is enough, so a call with a broken or unrecorded body is still one."""
    path = request.path[-_LONGEST_PATH:].partition("#")[0].replace("%3A", ":")
    if request.method != "POST":
        if not (path.endswith("/v1/responses") and header(request.headers, "upgrade").lower() == "websocket"):
            return None
        by_path_alone = True
    if not _LAST_WORD.search(path[-40:]):
        return None
    route = next((route for route in _ROUTES if route.ending.search(path)), None)
    if route is None or by_path_alone or provider_at(request.host):
        return route
    return route if all(names.search(request.body) for names in route.shape) else None


def model_span(path: str) -> tuple[int, int] | None:
    """Where the path names a model, as Gemini's, Vertex's, Bedrock's and Azure's do."""
    found = _MODEL_IN_PATH.search(path, max(0, len(path) - _LONGEST_PATH))
    return found.span(found.lastindex or 0) if found else None


def model_in(request: Request) -> str:
    path = request.path.partition("#")[0]
    span = model_span(path)
    return unquote(path[span[0] : span[1]]) if span else ""
