"""A run as a story: for each step, what was new in it and what came of it."""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple

from playhead_proxy.match.index import without_body
from playhead_proxy.model import FailureKind, Json, Kind, Response, Step, Value
from playhead_proxy.related.threads import Link, Threads
from playhead_proxy.text import clip, count
from playhead_proxy.wire import tagged
from playhead_proxy.wire.decoding import answer_of, decode
from playhead_proxy.wire.llm import McpCall, ModelCall, Prompt, ToolCall, Usage

_SUMMARY = 200


class Brief(NamedTuple):
    title: str
    summary: str
    status: str
    is_error: bool
    usage: Usage | None


@dataclass(frozen=True, slots=True)
class Row:
    index: int
    step: Step
    """Without its request's body."""
    depth: int
    parent: int | None
    title: str
    summary: str
    status: str
    is_error: bool
    call: ModelCall | McpCall | None
    """A model call's prompt holds only what is new since the call that it extends."""
    thread: int | None = None
    extends: int | None = None


class Timeline:
    def __init__(self) -> None:
        self.threads = Threads()
        self._places: dict[str, tuple[int, int]] = {}

    def add(self, step: Step) -> Row:
        """Steps are added in order of start."""
        index = len(self._places) + 1
        parent, depth = self._places.get(step.parent or "", (None, -1))
        self._places[step.id] = index, depth + 1
        call = decode(step)
        title, summary, status, is_error, _ = _brief(step, call)
        link = self.threads.add(index, call) if isinstance(call, ModelCall) else None
        if link and isinstance(call, ModelCall):
            call = replace(call, prompt=_new_in(call.prompt, link))
        row = Row(index, without_body(step), depth + 1, parent, title, summary, status, is_error, call)
        return replace(row, thread=link.thread, extends=link.extends.index if link.extends else None) if link else row


def _new_in(prompt: Prompt, link: Link) -> Prompt:
    if link.extends is None:
        return prompt
    before = link.extends.call.prompt
    return replace(
        prompt,
        system="" if prompt.system == before.system else prompt.system,
        messages=prompt.messages[link.known :],
        tools=() if prompt.tools == before.tools else prompt.tools,
        settings={name: value for name, value in prompt.settings.items() if before.settings.get(name) != value},
    )


def brief(step: Step) -> Brief:
    """Needs no request body."""
    return _brief(step, answer_of(step) if step.kind is Kind.LLM else None)


def _brief(step: Step, call: ModelCall | McpCall | None) -> Brief:
    result, failure = step.output, step.outcome.failure if step.outcome else None
    title, summary, error, usage = step.name, result_text(result, _SUMMARY), "", None
    if isinstance(call, ModelCall):
        answer = call.answer
        title = f"{call.provider} {answer.model or call.prompt.model}".strip()
        error, usage = answer.error, answer.usage
        summary = error or ", ".join(map(call_text, answer.tool_calls)) or answer.text
        # Clients hang up once they have the last event, without waiting for the stream's own end.
        if failure and failure.kind is FailureKind.ABANDONED and answer.finish_reason:
            failure = None
    elif call:
        title, error = f"mcp {call.tool or call.method}", call.error
        summary = error or call.text or summary
    words = [str(result.status)] if isinstance(result, Response) else []
    words += [failure.kind.value] if failure else ["unfinished"] * (step.outcome is None)
    is_error = bool(failure or error or (isinstance(result, Response) and result.status >= 400))
    summary = summary or (failure.message if failure else "")
    return Brief(
        title, clip(" ".join(summary[: 4 * _SUMMARY].split()), _SUMMARY), " ".join(words) or "ok", is_error, usage
    )


def call_text(call: ToolCall) -> str:
    if isinstance(call.arguments, dict):
        return f"{call.name}({', '.join(f'{name}={json_text(value)}' for name, value in call.arguments.items())})"
    return f"{call.name}({call.arguments if isinstance(call.arguments, str) else json_text(call.arguments)})"


def json_text(value: Json) -> str:
    return json.dumps(tagged.plain(value), ensure_ascii=False)


def result_text(result: Response | Value | None, most: int | None = None) -> str:
    if isinstance(result, Value):
        return json_text(result.returned if result.items is None else [item.value for item in result.items])
    if result is None:
        return ""
    return count(len(result.messages), "message") if result.status == 101 else body_text(result.body, most)


def body_text(body: bytes, most: int | None = None) -> str:
    """At least `most` characters of it, if it has so many."""
    start = body if most is None else body[: 4 * most + 4]
    try:
        text = start.decode()
    except UnicodeDecodeError as error:
        if len(start) == len(body) or error.start < len(start) - 3:
            return f"({count(len(body), 'byte')} of binary data)"
        text = start[: error.start].decode()
    if text.lstrip()[:1] in ("{", "[") and "\\u" in text:
        try:
            return json_text(json.loads(text))
        except (ValueError, RecursionError):
            pass
    return text
