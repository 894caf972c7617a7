"""Each provider's way of writing a model call, decoded into the one form of `wire.meaning`.

Nothing here raises, whatever the bytes. To add a dialect, write its `prompt` and `read`, and add a row to `routes`.

From a step to what it meant.
"""

import re
from dataclasses import replace

from playhead_proxy.model import Kind, Request, Response, Step, header
from playhead_proxy.wire.aspects import ASPECTS, set_aside
from playhead_proxy.wire.llm import Answer, McpCall, ModelCall, Prompt, mcp
from playhead_proxy.wire.llm.builder import MessageBuilder
from playhead_proxy.wire.llm.loose import Loose, parse
from playhead_proxy.wire.llm.replies import error_of, events_of
from playhead_proxy.wire.providers import Route, model_in, openai_responses, provider_at, route_of

__all__ = ["ASPECTS", "answer_of", "decode", "kind_of", "name_of", "set_aside"]


_MODEL = re.compile(rb'"model"\s*+:\s*+("(?:[^"\\]|\\.){0,300}+")')


def kind_of(request: Request) -> Kind:
    """`LLM` for a model call, `TOOL` for an MCP `tools/call`, and otherwise `HTTP`. It parses no large body."""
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
    messages = response.messages if response else ()
    prompt = route.prompt(openai_responses.conversation(messages) if messages else parse(request.body))
    return _call(route, request, replace(prompt, model=model_in(request) or prompt.model), response)


def answer_of(step: Step) -> ModelCall | None:
    """For a step of kind `LLM`, whose request may have no body. Of the prompt, only the model is filled in."""
    request = step.input
    if step.kind is not Kind.LLM or not isinstance(request, Request):
        return None
    route = route_of(request, by_path_alone=True)
    if route is None:
        return None
    return _call(route, request, Prompt(model_in(request) or _model_named(request.body)), step.response)


def _model_named(body: bytes) -> str:
    """The body is parsed only if it has rivals for the name, as when a tool was called with a `model` of its own."""
    named = set(_MODEL.findall(body))
    return parse(body)["model"].text if len(named) > 1 else parse(b"".join(named)).text


def _call(route: Route, request: Request, prompt: Prompt, response: Response | None) -> ModelCall:
    answer = _answer(route, response) if response else Answer()
    return ModelCall(provider_at(request.host) or route.provider, route.dialect, prompt, answer)


def _answer(route: Route, response: Response) -> Answer:
    reply, draft = events_of(response), MessageBuilder()
    if response.status < 400:
        # For some models, Bedrock counts tokens only here.
        counts = (header(response.headers, f"x-amzn-bedrock-{side}-token-count") for side in ("input", "output"))
        draft.count(*(parse(count).count if count else None for count in counts))
        route.read(draft, reply.events)
    draft.note(error=Loose(error_of(response, reply.events)))
    return draft.answer(is_streamed=reply.is_streamed)
