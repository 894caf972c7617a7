"""Tells what kind of step a request is, and what a model call or an MCP call meant. Nothing here raises."""

import re
from dataclasses import replace

from playhead_proxy.model import Json, Kind, Request, Response, Step, header
from playhead_proxy.wire.aspects import ASPECTS, set_aside
from playhead_proxy.wire.finish_reasons import is_abnormal
from playhead_proxy.wire.llm import Answer, McpCall, ModelCall, Prompt, mcp
from playhead_proxy.wire.llm.builder import MessageBuilder, snake_case
from playhead_proxy.wire.llm.loose import Loose, parse
from playhead_proxy.wire.llm.provider import Route
from playhead_proxy.wire.llm.replies import error_of, events_of
from playhead_proxy.wire.providers import DIALECTS, PROVIDERS, model_in, provider_at, route_of

__all__ = ["ASPECTS", "answer_of", "decode", "kind_of", "name_of", "set_aside"]


_MODEL = re.compile(rb'"model"\s*+:\s*+("(?:[^"\\]|\\.){0,300}+")')
_COMMON_SETTINGS = (
    *("min_p", "n", "frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias", "tool_choice"),
    *("parallel_tool_calls", "response_format", "response_mime_type", "reasoning", "reasoning_effort", "verbosity"),
    *("service_tier", "dimensions", "input_type"),
)
_OWN_NAMES = [names for each in DIALECTS for names in (each.settings, *each.settings_by_host.values())]
_SETTINGS = (
    {name: name for name in _COMMON_SETTINGS}
    | {snake_case(spelling): name for names in _OWN_NAMES for name, spelling in names.items()}
    | {spelling: name for each in PROVIDERS for spelling, name in each.spellings.items()}
)
_SETTING_GROUPS = {snake_case(each.settings_in) for each in DIALECTS if each.settings_in}.union(
    *(each.setting_groups for each in PROVIDERS)
)
_TOKEN_HEADERS = [each.token_headers for each in PROVIDERS if each.token_headers]


def kind_of(request: Request) -> Kind:
    """Returns `LLM` for a model call, `TOOL` for an MCP `tools/call`, and otherwise `HTTP`. It parses no large body."""
    if route_of(request):
        return Kind.LLM
    return Kind.TOOL if request.method == "POST" and mcp.is_tool_call(request) else Kind.HTTP


def name_of(step: Step) -> str:
    """An MCP `tools/call` is named after its tool. Any other step keeps its name."""
    call = decode(step) if step.kind is Kind.TOOL else None
    return call.tool if isinstance(call, McpCall) and call.tool else step.name


def decode(step: Step) -> ModelCall | McpCall | None:
    """A reply that failed, was cut or never came gives as much of an answer as there is."""
    request, response = step.input, step.response
    if not isinstance(request, Request):
        return None
    route = route_of(request, by_path_alone=step.kind is Kind.LLM)
    if route is None:
        return mcp.decode(request, response) if request.method == "POST" else None
    if route.join_websocket and response and response.messages:
        body = route.join_websocket([(message.from_client, parse(message.data)) for message in response.messages])
    else:
        body = parse(request.body)
    prompt = route.speaks.read_prompt(body)
    prompt = replace(prompt, model=model_in(request) or prompt.model, settings=_settings(body))
    return _call(route, request, prompt, response)


def answer_of(step: Step) -> ModelCall | None:
    """Decodes a step of kind `LLM`, whose request may have no body. Of the prompt, only the model is filled in."""
    request = step.input
    if step.kind is not Kind.LLM or not isinstance(request, Request):
        return None
    route = route_of(request, by_path_alone=True)
    if route is None:
        return None
    return _call(route, request, Prompt(model_in(request) or _model_named(request.body)), step.response)


def setting_named(spelling: str) -> str | None:
    """Returns the one name for the setting that some provider spells so."""
    return _SETTINGS.get(snake_case(spelling[:64]))


def _settings(body: Loose) -> dict[str, Json]:
    groups = [value.first for name, value in body.members() if snake_case(name[:64]) in _SETTING_GROUPS]
    members = (member for group in [body, *groups] for member in group.members())
    return {setting: value.json for name, value in members if (setting := setting_named(name))}


def _model_named(body: bytes) -> str:
    """The body is parsed only if it names several models, as when a tool was called with a `model` of its own."""
    named = set(_MODEL.findall(body))
    return parse(body)["model"].text if len(named) > 1 else parse(b"".join(named)).text


def _call(route: Route, request: Request, prompt: Prompt, response: Response | None) -> ModelCall:
    answer = _answer(route, response) if response else Answer()
    return ModelCall(provider_at(request.host) or route.provider, route.dialect, prompt, answer)


def _answer(route: Route, response: Response) -> Answer:
    reply, draft = events_of(response), MessageBuilder()
    if response.status < 400:
        for names in _TOKEN_HEADERS:
            counts = (header(response.headers, name) for name in names)
            draft.count(*(parse(count).count if count else None for count in counts))
        route.speaks.read_answer(draft, reply.events)
    # A gateway may say `stop` for a failure that it has no word for.
    if (
        draft.upstream_reason
        and is_abnormal(draft.upstream_reason)
        and not is_abnormal(draft.facts.get("finish_reason", ""))
    ):
        draft.note(finish_reason=Loose(draft.upstream_reason))
    draft.note(error=Loose(error_of(response, reply.events)))
    return draft.answer(is_streamed=reply.is_streamed)
