"""A message being put together, from the parts of a whole one or from the deltas of a stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from playhead_proxy.wire.dialects.loose import NOTHING, Loose, parse
from playhead_proxy.wire.meaning import Answer, ToolCall, ToolResult, Turn, Usage

_ROLES = {
    "assistant": "assistant",
    "model": "assistant",
    "chatbot": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "tool",
}


@dataclass(slots=True)
class CallDraft:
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
class Draft:
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[CallDraft] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)

    def call(self, name: Loose, call_id: Loose, arguments: Loose, *, is_hosted: bool = False) -> CallDraft:
        self.calls.append(CallDraft(name.text, call_id.text, arguments, is_hosted=is_hosted))
        return self.calls[-1]

    def extend(self, part: "Draft") -> None:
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
            text=_joined(self.text),
            reasoning=_joined(self.reasoning),
            tool_calls=self._calls(),
            finish_reason=self.facts.get("finish_reason", ""),
            usage=self.usage,
            model=self.facts.get("model", ""),
            fingerprint=self.facts.get("fingerprint", ""),
            id=self.facts.get("id", ""),
            error=self.facts.get("error", ""),
            is_streamed=is_streamed,
            hosted_calls=self._calls(are_hosted=True),
            attachments=tuple(self.attachments),
        )

    def _calls(self, *, are_hosted: bool = False) -> tuple[ToolCall, ...]:
        return tuple(call.finished() for call in self.calls if call.is_hosted == are_hosted)


def _joined(pieces: Iterable[str]) -> str:
    """A stream may part the two `\\u` escapes of one character. The round trip through UTF-16 pairs them again."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
