"""Reads a run as a story: for each step, what was new in it and what came of it."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

from playhead_proxy.match.index import without_body
from playhead_proxy.model import Failure, FailureKind, Json, Response, Step, Value
from playhead_proxy.related.threads import Link, Threads
from playhead_proxy.text import clip, count
from playhead_proxy.wire import tagged
from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import McpCall, ModelCall, Prompt, ToolCall, Usage

_SUMMARY = 200


@dataclass(frozen=True, slots=True)
class Headline:
    title: str
    summary: str
    status: str
    is_error: bool
    usage: Usage | None


@dataclass(frozen=True, slots=True)
class Row:
    index: int
    step: Step
    """The step is without its request's body."""
    depth: int
    headline: Headline
    call: ModelCall | McpCall | None
    """A model call's prompt holds only what is new since the call that it extends."""
    thread: int | None = None
    extends: int | None = None


class Timeline:
    def __init__(self) -> None:
        self.threads = Threads()
        self._depths: dict[str, int] = {}

    def add(self, step: Step) -> Row:
        """Steps are added in order of start."""
        index = len(self._depths) + 1
        depth = self._depths[step.id] = self._depths.get(step.parent or "", -1) + 1
        call = decode(step)
        row = Row(index, without_body(step), depth, headline(step, call), call)
        if not isinstance(call, ModelCall) or not (link := self.threads.add(index, call)):
            return row
        call = replace(call, prompt=_new_in(call.prompt, link))
        return replace(row, call=call, thread=link.thread, extends=link.extends.index if link.extends else None)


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


def failure_of(step: Step, call: ModelCall | McpCall | None) -> Failure | None:
    """Clients hang up once they have a model's last event, without waiting for the stream's end. That is no failure."""
    failure = step.outcome.failure if step.outcome else None
    has_answered = isinstance(call, ModelCall) and call.answer.finish_reason
    return None if failure and failure.kind is FailureKind.ABANDONED and has_answered else failure


def headline(step: Step, call: ModelCall | McpCall | None) -> Headline:
    result, failure = step.output, failure_of(step, call)
    title, summary, error, usage = step.name, result_text(result, _SUMMARY), "", None
    if isinstance(call, ModelCall):
        answer = call.answer
        title = f"{call.provider} {answer.model or call.prompt.model}".strip()
        error, usage = answer.error, answer.usage
        summary = error or ", ".join(map(call_text, answer.tool_calls)) or answer.text
    elif call:
        title, error = f"mcp {call.tool or call.method}", call.error
        summary = error or call.text or summary
    words = [str(result.status)] if isinstance(result, Response) else []
    if failure or step.outcome is None:
        words.append(failure.kind.value if failure else "unfinished")
    is_error = bool(failure or error or (isinstance(result, Response) and result.status >= 400))
    summary = summary or (failure.message if failure else "")
    one_line = clip(" ".join(summary[: 4 * _SUMMARY].split()), _SUMMARY)
    return Headline(title, one_line, " ".join(words) or "ok", is_error, usage)


def call_text(call: ToolCall) -> str:
    if isinstance(call.arguments, dict):
        return f"{call.name}({', '.join(f'{name}={json_text(value)}' for name, value in call.arguments.items())})"
    return f"{call.name}({value_text(call.arguments)})"


def value_text(value: Json) -> str:
    return value if isinstance(value, str) else json_text(value)


def json_text(value: Json) -> str:
    return json.dumps(tagged.plain(value), ensure_ascii=False)


def result_text(result: Response | Value | None, most: int | None = None) -> str:
    if isinstance(result, Value):
        return json_text(result.returned if result.items is None else [item.value for item in result.items])
    if result is None:
        return ""
    return count(len(result.messages), "message") if result.status == 101 else body_text(result.body, most)


def body_text(body: bytes, most: int | None = None) -> str:
    """Returns the body as text. With `most`, it may stop anywhere after that many characters."""
    start = body if most is None else body[: 4 * most + 4]
    try:
        text = start.decode()
    except UnicodeDecodeError as error:
        if len(start) == len(body) or error.start < len(start) - 3:
            return f"({count(len(body), 'byte')} of binary data)"
        text = start[: error.start].decode()
    if text.lstrip()[:1] in ("{", "[") and "\\u" in text:
        with suppress(ValueError, RecursionError):
            return json_text(json.loads(text))
    return text
