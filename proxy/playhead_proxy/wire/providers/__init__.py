"""The form in which a provider describes itself, and the look-ups that span all providers.

To add a provider, put a file that defines a `Provider` in this folder. Nothing lists the files, and their order does
not count. One that speaks another's dialect needs only an entry in `compatible.py`.

A model call may be sent live in a replay, so in doubt a request is not one: `/v1/messages` may well send an SMS.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any
from urllib.parse import unquote

from playhead_proxy.model import Request
from playhead_proxy.wire.llm import Prompt
from playhead_proxy.wire.reading import Loose, MessageBuilder

type Body = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Dialect:
    """One way of writing a model call: how it is read, and where an eval's changes go. Providers may share one."""

    name: str
    read_prompt: Callable[[Loose], Prompt]
    read_answer: Callable[[MessageBuilder, Sequence[Loose]], None]
    """Is given the events of a stream, or a whole reply as one event."""
    with_system: Callable[[Body, str, str], Body | None] | None = None
    """Given a body, a system prompt and a role for it, returns the fields to set. None if there is no place for it."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Its own name for each of `steering.SETTINGS` that it has."""
    settings_in: str = ""
    """The field of the body that holds the settings, if they are not at its top."""
    settings_by_host: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    marker: str = ""
    """A field that shows a body to be in this dialect, on whichever route it is sent."""


@dataclass(frozen=True, slots=True)
class Route:
    """How a model call is recognised. Of the routes that fit a path, the one that fits the most of it decides."""

    speaks: Dialect
    ending: str
    """A pattern for the end of the path."""
    fields: Sequence[str] = ()
    """At an unknown host, the body must have a field whose name fits each of these patterns."""
    join_websocket: Callable[[Sequence[tuple[bool, Loose]]], Loose] | None = None
    """Set for a route that opens a WebSocket. Makes one body of the messages, each with whether the client sent it."""
    provider: str = ""
    """`route_of` fills this in."""

    @property
    def dialect(self) -> str:
        return self.speaks.name


@dataclass(frozen=True, slots=True, kw_only=True)
class Provider:
    """Only `name` is required.

    A gateway passes on the fields and words of the provider behind it. So everything from `spellings` down is tried on
    every model call, whoever it was sent to, and a provider lists only what no other has listed.
    """

    name: str
    domains: Sequence[str] = ()
    """Its hosts, each with its subdomains. A host names the provider, and never decides the dialect."""
    host_pattern: str = ""
    routes: Sequence[Route] = ()
    model_in_path: str = ""
    """A pattern for the end of a path that names the model. Its one group is the model."""

    keys: Mapping[str, str] = field(default_factory=dict)
    """The variables that may hold its key, and each one's header. The default is `NAME_API_KEY`, as a bearer token."""
    address_variables: Sequence[str] = ()
    """The variables that tell its SDK to send its key to another address."""
    dummy_variables: Sequence[str] = ()
    """The variables without which its SDK will not start, if those are not just `OPENAI_API_KEY`."""

    spellings: Mapping[str, str] = field(default_factory=dict)
    """In snake case, its names for settings that its dialects do not list, each with the name in `Prompt.settings`."""
    setting_groups: Sequence[str] = ()
    """In snake case, the fields that hold settings, besides its dialects' `settings_in`."""
    token_headers: tuple[str, str] | None = None
    """The headers of a reply that count its input and output tokens, in case the body does not."""

    normal_endings: Sequence[str] = ()
    """The finish reasons of a whole answer, in lower case. Providers keep adding ways to fail, so any other is one."""
    token_limit_endings: Sequence[str] = ()
    pause_endings: Sequence[str] = ()

    system_fields: Sequence[str] = ()
    history_fields: Sequence[str] = ()
    tool_lists: Sequence[str] = ()
    tool_fields: Sequence[str] = ()
    """The fields on the way from those lists to each tool and its schema."""
    parameter_maps: Sequence[str] = ()
    """The fields of a tool that hold parameters by their names, as JSON Schema's `properties` does."""

    hosted_fields: Mapping[str, str] = field(default_factory=dict)
    """The fields of a body that may make it run tools which the body does not show, and what each one names."""
    hosted_paths: Mapping[str, str] = field(default_factory=dict)
    """The same for patterns in the path, and below for patterns in the model's name."""
    hosted_models: Mapping[str, str] = field(default_factory=dict)
    find_hosted: Callable[[Loose, Iterable[Loose]], Iterable[str]] | None = None
    """Finds what those tables cannot express. It is given a body, and the bodies of the run's model calls."""
    conversation_fields: Sequence[str] = ()
    """The fields that name a conversation to which it adds each call."""


def _discover() -> Iterator[Provider]:
    """Yields each `Provider`, alone or in a tuple, at the top of a file of this folder. Those import the form above."""
    for file in iter_modules(__path__):
        for value in vars(import_module(f"{__name__}.{file.name}")).values():
            yield from (each for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, Provider))


PROVIDERS = tuple(_discover())
DIALECTS = [route.speaks for each in PROVIDERS for route in each.routes]

LONGEST_PATH = 2000
"""Only this much of a path's end is searched, which bounds the time that a pattern can take."""

_DOMAINS = {domain: each.name for each in PROVIDERS for domain in each.domains}
_HOST_PATTERNS = {each.name: re.compile(each.host_pattern) for each in PROVIDERS if each.host_pattern}
_MODEL_IN_PATH = re.compile("|".join(f"{each.model_in_path}/?$" for each in PROVIDERS if each.model_in_path))


def provider_named(name: str) -> Provider:
    """Nothing but its name is known of a provider that has no file."""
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
    if is_websocket and not request.is_websocket:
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
