"""Finds what a provider may do, besides generating an answer, when a model call is sent again.

A request can declare tools that the provider runs. It can also name an agent, a prompt or a cache that the provider
keeps. The request does not show which tools those have, so they are taken to have hosted ones.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from playhead_proxy.model import Kind, Request, Step
from playhead_proxy.wire.decoding import answer_of
from playhead_proxy.wire.providers import LONGEST_PATH, PROVIDERS, model_in, route_of
from playhead_proxy.wire.reading import Loose, parse


def hosted_tools(step: Step, run: Iterable[Step] = ()) -> list[str]:
    """Lists the tools that the provider may run for this call, and whatever may hide some, each in a few words.

    `run` is read only if the call continues a history that the provider keeps, where its calls may have left tools.
    """
    return list(dict.fromkeys(list(_announced(step, run)) or unannounced_tools(step)))


def unannounced_tools(step: Step) -> list[str]:
    """Lists the tools that the provider ran for a recorded call which named none, as a gateway or a deployment may."""
    call = answer_of(step)
    ran = [each.name for each in call.answer.hosted_calls] if call else []
    return ran if ran and not any(_announced(step, ())) else []


def stored_conversation(request: Request) -> str:
    """Returns the field that names a conversation to which the provider adds each call, if the request has one."""
    names = (name for each in PROVIDERS for name in each.conversation_fields)
    return next((name for name in names if f'"{name}"'.encode() in request.body and parse(request.body)[name]), "")


def _bodies(step: Step) -> list[Loose]:
    """A WebSocket carries many requests."""
    if not isinstance(step.input, Request):
        return []
    messages = step.response.messages if step.response else ()
    return [parse(each.data) for each in messages if each.from_client] or [parse(step.input.body)]


def _announced(step: Step, run: Iterable[Step]) -> Iterator[str]:
    request = step.input
    if not isinstance(request, Request) or not (route := route_of(request, by_path_alone=True)):
        return
    path = unquote(request.path[-LONGEST_PATH:])
    for body in _bodies(step):
        tools = route.speaks.read_prompt(body).tools
        yield from (tool.name or "a tool with no name" for tool in tools if tool.is_hosted)
        models = [model_in(request), body["model"].text, *(each.text for each in body["models"])]
        for provider in PROVIDERS:
            yield from (f"{what} ({name})" for name, what in provider.hosted_fields.items() if body[name])
            for part, what in provider.hosted_paths.items():
                if re.search(part, path):
                    yield f"{what} (in its path)"
            for part, what in provider.hosted_models.items():
                yield from (f"{what} ({model})" for model in models if re.search(part, model))
            if provider.find_hosted:
                others = (each for other in run if other.kind is Kind.LLM for each in _bodies(other))
                yield from provider.find_hosted(body, others)
