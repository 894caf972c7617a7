"""What a provider's file reads a model call with. Nothing here raises, whatever the JSON.

A reader takes values out through `Loose`, and hands what they say to a `MessageBuilder`. `assemble` makes a prompt of
the messages.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile
from math import isfinite
from typing import Self

from playhead_proxy.model import Json
from playhead_proxy.text import clip
from playhead_proxy.wire.llm import Answer, Prompt, Tool, ToolCall, ToolResult, Turn, Usage

MAX_DEPTH = 100
"""What lies deeper is left out of a decoded value, so that its readers may recurse."""

_LARGEST_COUNT = 2**53
_ROLES = {
    "assistant": ("assistant", "model", "chatbot"),
    "system": ("system", "developer"),
    "tool": ("tool", "function"),
}
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_DATA_URL = re.compile(r"data:([^;,]{0,100})[^,]{0,100},")
_HOLDERS = ("source", "image_url", "input_audio", "file", "video_url", "audio_url", "document_url", "resource")
_CONTENTS = ("data", "bytes", "blob", "file_data", "result")
_PLACES = ("url", "uri", "file_url", "file_uri", "fileUri", "file_id")
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType")


class Loose:
    """JSON of no known shape. Whatever is missing or of another type reads as empty, so a reader needs no checks."""

    __slots__ = ("raw",)

    def __init__(self, raw: object = None) -> None:
        self.raw = raw

    def __getitem__(self, names: str | tuple[str, ...]) -> "Loose":
        """Returns a member. Of several names, it takes the first that is there and not null."""
        if isinstance(self.raw, dict):
            for name in (names,) if isinstance(names, str) else names:
                if (value := self.raw.get(name)) is not None:
                    return Loose(value)
        return NOTHING

    def __contains__(self, name: str) -> bool:
        return isinstance(self.raw, dict) and self.raw.get(name) is not None

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __iter__(self) -> Iterator["Loose"]:
        """Yields an array's elements. Any other value stands for an array of one, as many providers allow."""
        if isinstance(self.raw, list):
            return map(Loose, self.raw)
        return iter(() if self.raw is None else (self,))

    def members(self) -> Iterator[tuple[str, "Loose"]]:
        if isinstance(self.raw, dict):
            yield from ((name, Loose(value)) for name, value in self.raw.items() if value is not None)

    @property
    def first(self) -> "Loose":
        return next(iter(self), NOTHING)

    @property
    def text(self) -> str:
        return self.raw if isinstance(self.raw, str) else ""

    @property
    def count(self) -> int | None:
        """The value, if it is a number that is not negative. Cohere writes its counts as floats."""
        if isinstance(self.raw, bool) or not isinstance(self.raw, int | float):
            return None
        return int(self.raw) if 0 <= self.raw < _LARGEST_COUNT else None

    @property
    def json(self) -> Json:
        return _bounded(self.raw, MAX_DEPTH)

    @property
    def spelt(self) -> str:
        """A string as it is, and any other value as JSON."""
        return self.text if isinstance(self.raw, str | None) else json.dumps(self.json, ensure_ascii=False)

    @property
    def message(self) -> "Loose":
        """What an error says, as a text."""
        return Loose((self["message"] or self["Message"] or self["detail"] or self).spelt)


NOTHING = Loose()


def parse(source: bytes | str, otherwise: Loose = NOTHING) -> Loose:
    try:
        text = source if isinstance(source, str) else source.decode("utf-8-sig", errors="replace")
        return Loose(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return otherwise


def total(*parts: Loose) -> int | None:
    """Adds up those that are counts. Returns None if none is."""
    counts = [count for part in parts if (count := part.count) is not None]
    return sum(counts) if counts else None


def _bounded(value: object, depth: int) -> Json:
    if isinstance(value, dict):
        return {name: _bounded(member, depth - 1) for name, member in value.items()} if depth else "…"
    if isinstance(value, list):
        return [_bounded(element, depth - 1) for element in value] if depth else "…"
    if isinstance(value, float) and not isfinite(value):
        return str(value)
    return value if isinstance(value, str | int | float) else None


@dataclass(slots=True)
class ToolCallBuilder:
    name: str
    id: str = ""
    given: Loose = NOTHING
    """The arguments, if they came whole: a value, or JSON in a string."""
    pieces: list[str] = field(default_factory=list)
    is_hosted: bool = False

    def finished(self) -> ToolCall:
        text = _joined(self.pieces) or self.given.text
        if text.strip():
            return ToolCall(self.name, parse(text, otherwise=Loose(text)).json, self.id)
        return ToolCall(self.name, {} if isinstance(self.given.raw, str | None) else self.given.json, self.id)


@dataclass(slots=True)
class MessageBuilder:
    """Puts a message together, from the parts of a whole one or from the deltas of a stream."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[ToolCallBuilder] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    input_tokens: int | None = None
    output_tokens: int | None = None
    upstream_reason: str = ""
    """The finish reason of the provider behind a gateway, if the gateway gives it beside its own."""
    calls_at: dict[int | str | None, ToolCallBuilder] = field(default_factory=dict)
    """The calls by the index or id that a stream's later events know them by."""

    @classmethod
    def of(cls, parts: Iterable[Loose], add_part: Callable[[Self, Loose], None]) -> Self:
        draft = cls()
        for part in parts:
            add_part(draft, part)
        return draft

    def call(
        self, name: Loose, call_id: Loose, arguments: Loose, *, is_hosted: bool = False, index: int | None = None
    ) -> None:
        self.calls_at[index] = ToolCallBuilder(name.text, call_id.text, arguments, is_hosted=is_hosted)
        self.calls.append(self.calls_at[index])

    def add_arguments(self, index: int | None, piece: str) -> None:
        if call := self.calls_at.get(index):
            call.pieces.append(piece)

    def attach(self, kind: str, part: Loose) -> None:
        self.attachments.append(describe_attachment(kind, part))

    def extend(self, part: Self) -> None:
        """Appends what `part` says. Its reasoning starts a paragraph."""
        if any(part.reasoning):
            self.reasoning += ["\n\n", *part.reasoning] if self.reasoning else part.reasoning
        self.text += part.text
        self.calls += part.calls
        self.attachments += part.attachments

    def note(self, **facts: Loose) -> None:
        """Sets `finish_reason`, `model`, `fingerprint`, `id` or `error`. An empty value leaves the earlier one."""
        self.facts.update((name, value.text) for name, value in facts.items() if value.text)

    def count(self, input_tokens: int | None, output_tokens: int | None) -> None:
        """Counts in a stream are running totals, so the last one given holds."""
        self.input_tokens = self.input_tokens if input_tokens is None else input_tokens
        self.output_tokens = self.output_tokens if output_tokens is None else output_tokens

    def result_text(self) -> str:
        return "\n".join([*filter(None, self.text), *(f"[{words}]" for words in self.attachments)])

    def turn(self, role: str) -> Turn:
        role = next((ours for ours, theirs in _ROLES.items() if role.lower() in theirs), "user")
        # A model's parts run on, as in its answer, so that an answer equals its echo in the next prompt.
        text = _joined(self.text) if role == "assistant" else "\n".join(filter(None, self.text))
        if self.results and role == "user" and not text:
            role = "tool"
        return Turn(role, text, _joined(self.reasoning), self._calls(), tuple(self.results), tuple(self.attachments))

    def answer(self, *, is_streamed: bool) -> Answer:
        return Answer(
            _joined(self.text),
            _joined(self.reasoning),
            self._calls(),
            usage=Usage(self.input_tokens, self.output_tokens),
            is_streamed=is_streamed,
            hosted_calls=self._calls(are_hosted=True),
            attachments=tuple(self.attachments),
            **self.facts,
        )

    def _calls(self, *, are_hosted: bool = False) -> tuple[ToolCall, ...]:
        return tuple(call.finished() for call in self.calls if call.is_hosted == are_hosted)


def _joined(pieces: Iterable[str]) -> str:
    """A stream may part the two `\\u` escapes of one character. The round trip through UTF-16 pairs them again."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def assemble(body: Loose, turns: Iterable[Turn], tools: Iterable[Tool] = (), *, system: str = "") -> Prompt:
    """Sets the leading system messages apart from the turns. `decoding` adds the settings."""
    messages = list(_with_named_results(turns))
    leading = [turn.text for turn in takewhile(lambda turn: turn.role == "system", messages)]
    system = "\n\n".join(filter(None, [system, *leading]))
    return Prompt(body["model"].text, system, tuple(messages[len(leading) :]), tuple(tools))


def plain_turns(texts: Loose) -> list[Turn]:
    """Reads a prompt that is a text, a list of token numbers, or a list of either."""
    each = [texts] if isinstance(texts.first.raw, int) else texts
    return [
        Turn("user", attachments=(f"{len(one.raw):,} tokens",))
        if isinstance(one.raw, list)
        else Turn("user", one.spelt)
        for one in each
    ]


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    return _HUMP.sub("_", name).lower()


def _with_named_results(turns: Iterable[Turn]) -> Iterator[Turn]:
    """Most dialects give a result only its call's id."""
    names: dict[str, str] = {}
    for turn in turns:
        names.update((call.id, call.name) for call in turn.tool_calls if call.id)
        if turn.tool_results:
            named = (replace(each, name=each.name or names.get(each.call_id, "")) for each in turn.tool_results)
            turn = replace(turn, tool_results=tuple(named))
        yield turn


def describe_attachment(kind: str, part: Loose) -> str:
    """Returns a few words in place of an image, a file or a sound. `part` is its content or address, or holds that."""
    held = part[_HOLDERS] or part
    held = held["s3Location"] or held
    kind = held[_MEDIA_TYPES].text or kind.removeprefix("input_").removesuffix("_url") or "file"
    content, place = held[_CONTENTS].text, held[_PLACES].text or held.text
    if inline := _DATA_URL.match(content or place):
        kind, content, place = inline[1] or kind, inline.string[inline.end() :], ""
    size = _size(len(content) if held["type"].text == "text" else len(content.rstrip("=")) * 3 // 4) if content else ""
    name = (held["filename"] or part["filename", "title", "name"]).text
    return ", ".join(clip(words, 100) for words in (kind, name, size or place) if words)


def _size(size: int) -> str:
    if size < 1000:
        return f"{size} B"
    return f"{size / 1e3:.0f} kB" if size < 999_500 else f"{size / 1e6:.1f} MB"
