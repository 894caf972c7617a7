"""The form in which a file of `wire/providers/` states all that Playhead knows about one provider."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from playhead_proxy.wire.llm import Prompt
from playhead_proxy.wire.llm.builder import MessageBuilder
from playhead_proxy.wire.llm.loose import Loose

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
    """The table of providers fills this in."""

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
