"""What a provider may do, besides generating an answer, when a model call is sent again.

A request can declare tools that the provider runs. It can also name an agent, a prompt or a cache that the provider
keeps. The request does not show which tools those have, so they are taken to have hosted ones.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from playhead_proxy.model import Kind, Request, Step
from playhead_proxy.wire.decoding import answer_of
from playhead_proxy.wire.llm.loose import NOTHING, Loose, parse
from playhead_proxy.wire.providers import model_in, openai_responses, route_of

_FIELDS = {
    "agent_reference": "a stored agent",  # Foundry
    "agent": "a stored agent",  # Foundry's earlier name for it
    "agent_id": "a stored agent",  # Mistral
    "prompt_id": "a stored prompt",  # LiteLLM
    "promptVariables": "a stored prompt",  # Bedrock
    "preset": "a stored preset",  # OpenRouter, Perplexity
    "cachedContent": "a cache, which can hold tools",  # Gemini
    "cached_content": "a cache, which can hold tools",
    "container": "a container",  # Anthropic
    "compound_custom": "built-in tools",  # Groq
    "enable_search": "web search",  # Alibaba
}
_PATHS = (
    # Mistral, Foundry
    (re.compile(r"/agents/completions|/(?:agents|applications)/.{0,500}/protocols/"), "a stored agent"),
    (re.compile(r"/prompts/[^/]+/completions|:prompt/"), "a stored prompt"),  # Portkey, Bedrock
)
_MODELS = (
    (re.compile(r"@preset/"), "a stored preset"),  # OpenRouter
    (re.compile(r"^ag[:_]|/agents/"), "a stored agent"),  # Mistral, LiteLLM
    (re.compile(r"(?:^|/)compound(?:-|$)"), "built-in tools"),  # Groq
    (re.compile(r":online\b|-search-(?:preview|api)|(?:^|/)sonar(?:-|$)"), "web search"),
)


def hosted_tools(step: Step, run: Iterable[Step] = ()) -> list[str]:
    """The tools that the provider may run for this call, and whatever may hide some, each in a few words.

    `run` is read only if the call continues a history that the provider keeps, where its calls may have left tools.
    """
    found: list[str] = []
    for body in _bodies(step):
        found += _named(step, body)
        if body["previous_response_id"] or any(map(_is_reference, body["input"])):
            found += _left_in_history(run)
    return list(dict.fromkeys(found or unannounced_tools(step)))


def unannounced_tools(step: Step) -> list[str]:
    """The tools that the provider ran for a recorded call which named none, as a gateway or a deployment may."""
    call = answer_of(step)
    ran = [each.name for each in call.answer.hosted_calls] if call else []
    return ran if ran and not any(any(_named(step, body)) for body in _bodies(step)) else []


def stored_conversation(request: Request) -> str:
    """The field that names a conversation to which the provider adds each call. Empty if there is none."""
    body = parse(request.body) if b'"conversation' in request.body else NOTHING
    return next((name for name in ("conversation", "conversation_id") if body[name]), "")


def _bodies(step: Step) -> list[Loose]:
    """A WebSocket carries many requests."""
    if not isinstance(step.input, Request):
        return []
    messages = step.response.messages if step.response else ()
    return [parse(each.data) for each in messages if each.from_client] or [parse(step.input.body)]


def _named(step: Step, body: Loose) -> Iterator[str]:
    request = step.input
    assert isinstance(request, Request)
    route = route_of(request, by_path_alone=True)
    if route is None:
        return
    yield from (tool.name or "a tool with no name" for tool in route.prompt(body).tools if tool.is_hosted)
    # Gemini's OpenAI-compatible API takes its own fields apart.
    for holder in (body, body["extra_body"]["google"]):
        yield from (f"{what} ({name})" for name, what in _FIELDS.items() if holder[name])
    if body["prompt"]["id"]:
        yield "a stored prompt (prompt)"
    if body["thread"]["previous_message_id"]:
        yield "a stored thread (thread)"
    if "search_parameters" in body and body["search_parameters"]["mode"].text != "off":
        yield "web search (search_parameters)"
    if any(item["type"].text == "mcp_approval_response" and item["approve"] for item in body["input"]):
        yield "an approved MCP call (mcp_approval_response)"
    yield from (f"{what} (in its path)" for pattern, what in _PATHS if pattern.search(unquote(request.path[-2000:])))
    for model in (model_in(request), body["model"].text, *(each.text for each in body["models"])):
        yield from (f"{what} ({model})" for pattern, what in _MODELS if pattern.search(model))


def _is_reference(item: Loose) -> bool:
    """An item that stands for a stored one may leave out its type."""
    return item["type"].text == "item_reference" or ("id" in item and "type" not in item and "role" not in item)


def _left_in_history(run: Iterable[Step]) -> Iterator[str]:
    """A call's `tools` are for that call alone, but tools that an item of its input adds stay with the history."""
    for step in run:
        for body in _bodies(step) if step.kind is Kind.LLM else ():
            added = openai_responses.added_tools(body["input"])
            yield from (f"{tool.name} (added by an earlier call)" for tool in added if tool.is_hosted)
