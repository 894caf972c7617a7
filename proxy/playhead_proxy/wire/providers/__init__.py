"""The model providers, one file each, and the look-ups that span them.

To add a provider, write a file that defines a `Provider` (see `llm/provider.py`) and add it to `PROVIDERS`. One that
speaks another's dialect needs only an entry in `compatible.py`. No other module of `wire/` names a provider.

A model call may be sent live in a replay, so in doubt a request is not one: `/v1/messages` may well send an SMS.
"""

import re
from dataclasses import replace
from functools import cache
from urllib.parse import unquote

from playhead_proxy.model import Request, header
from playhead_proxy.wire.llm.provider import Provider, Route
from playhead_proxy.wire.providers import anthropic, bedrock, cohere, compatible, google, ollama, openai

PROVIDERS: tuple[Provider, ...] = (
    openai.OPENAI,
    anthropic.ANTHROPIC,
    *compatible.PROVIDERS,
    google.GEMINI,
    google.VERTEX,
    cohere.COHERE,
    bedrock.BEDROCK,
    ollama.OLLAMA,
)

DIALECTS = [route.speaks for each in PROVIDERS for route in each.routes]

LONGEST_PATH = 2000
"""Only this much of a path's end is searched, which bounds the time that a pattern can take."""

_DOMAINS = {domain: each.name for each in PROVIDERS for domain in each.domains}
_HOST_PATTERNS = {each.name: re.compile(each.host_pattern) for each in PROVIDERS if each.host_pattern}
_MODEL_IN_PATH = re.compile("|".join(f"{each.model_in_path}/?$" for each in PROVIDERS if each.model_in_path))


def provider_named(name: str) -> Provider:
    """Nothing but its name is known of a provider that is not in the table."""
    return next((each for each in PROVIDERS if each.name == name), Provider(name=name))


def provider_at(host: str) -> str:
    """Returns the name of the provider that owns the host, or "" if the host is not known."""
    host = host[-253:].lower()
    labels = host.split(".")
    for start in range(len(labels)):
        if name := _DOMAINS.get(".".join(labels[start:])):
            return name
    return next((name for name, pattern in _HOST_PATTERNS.items() if pattern.search(host)), "")


def route_of(request: Request, *, by_path_alone: bool = False) -> Route | None:
    """At a provider's own host the path is enough, so a call with a broken or unrecorded body is still one."""
    is_websocket = request.method != "POST"
    if is_websocket and header(request.headers, "upgrade").lower() != "websocket":
        return None
    path = request.path[-LONGEST_PATH:].partition("#")[0].replace("%3A", ":")
    fitting = [(found.start(), route) for ending, route in _routes(is_websocket) if (found := ending.search(path))]
    if not fitting:
        return None
    _, route = min(fitting, key=lambda pair: pair[0])
    if by_path_alone or provider_at(request.host):
        return route
    return route if all(re.search(rf'"(?:{name})"\s*+:'.encode(), request.body) for name in route.fields) else None


@cache
def _routes(is_websocket: bool) -> list[tuple[re.Pattern[str], Route]]:
    return [
        (re.compile(f"(?:{route.ending})/?$"), replace(route, provider=provider.name))
        for provider in PROVIDERS
        for route in provider.routes
        if is_websocket == bool(route.join_websocket)
    ]


def model_span(path: str) -> tuple[int, int] | None:
    """Returns where the path names a model, if it does."""
    found = _MODEL_IN_PATH.search(path, max(0, len(path) - LONGEST_PATH))
    return found.span(found.lastindex or 0) if found else None


def model_in(request: Request) -> str:
    path = request.path.partition("#")[0]
    span = model_span(path)
    return unquote(path[span[0] : span[1]]) if span else ""
