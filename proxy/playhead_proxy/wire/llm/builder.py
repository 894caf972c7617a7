"""Puts a message together, from the parts of a whole one or from the deltas of a stream, and a prompt from messages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile

from playhead_proxy.text import clip
from playhead_proxy.wire.llm import Answer, Prompt, Tool, ToolCall, ToolResult, Turn, Usage
from playhead_proxy.wire.llm.loose import NOTHING, Loose, parse

_ROLES = {
    "assistant": "assistant",
    "model": "assistant",
    "chatbot": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "tool",
}
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_DATA_URL = re.compile(r"data:([^;,]{0,100})[^,]{0,100},")
_HOLDERS = ("source", "image_url", "input_audio", "file", "video_url", "audio_url", "document_url", "resource")
_CONTENTS = ("data", "bytes", "blob", "file_data", "result")
_PLACES = ("url", "uri", "file_url", "file_uri", "fileUri", "file_id")
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType")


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
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[ToolCallBuilder] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    upstream_reason: str = ""
    """The finish reason of the provider behind a gateway, if the gateway gives it beside its own."""

    def call(self, name: Loose, call_id: Loose, arguments: Loose, *, is_hosted: bool = False) -> ToolCallBuilder:
        self.calls.append(ToolCallBuilder(name.text, call_id.text, arguments, is_hosted=is_hosted))
        return self.calls[-1]

    def extend(self, part: "MessageBuilder") -> None:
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
        if input_tokens is not None or output_tokens is not None:
            self.usage = Usage(
                self.usage.input_tokens if input_tokens is None else input_tokens,
                self.usage.output_tokens if output_tokens is None else output_tokens,
            )

    def result_text(self) -> str:
        return "\n".join([*filter(None, self.text), *(f"[{words}]" for words in self.attachments)])

    def turn(self, role: str) -> Turn:
        role = _ROLES.get(role.lower(), "user")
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
            usage=self.usage,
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
