"""Finds a text in a run as a person would have read it: unescaped, and joined where it was streamed in pieces."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote_plus

from playhead_proxy.match.difference import Excerpt, excerpt
from playhead_proxy.model import Recording, Request, Response, Step, Value, media_type
from playhead_proxy.wire import streams

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')
_NEVER_ESCAPED = re.compile(r"[\w .,:;#$@%()!?*-]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class SearchHit:
    index: int | None
    """This is the first step that has the text, or None if that is in the run's name or labels."""
    excerpt: Excerpt


def matches(recording: Recording, text: str) -> SearchHit | None:
    """Finds the text in the run, in any case."""
    run = recording.run
    if found := _find(text, [run.name, *(f"{name}={value}" for name, value in run.labels.items())]):
        return SearchHit(None, found)
    for index, step in enumerate(recording.steps, 1):
        if found := _find(text, step_texts(step)):
            return SearchHit(index, found)
    return None


def _find(wanted: str, texts: Iterable[str]) -> Excerpt | None:
    lower, is_plain = wanted.lower(), _NEVER_ESCAPED.fullmatch(wanted)
    for text in texts:
        # Twice, for JSON inside a string.
        for _ in range(3):
            # Lower-casing is far quicker than a pattern, but may move the offsets.
            if lower in text.lower():
                readable = unescaped(unescaped(text))
                for each in (readable, text):
                    if found := re.search(re.escape(wanted), each, re.IGNORECASE):
                        return excerpt(each, found.span())
            if is_plain or "\\" not in text:
                break
            text = unescaped(text)
    return None


def unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)


def step_texts(step: Step) -> Iterator[str]:
    yield step.name
    if isinstance(given := step.input, Request):
        yield unquote_plus(given.url)
        body = given.body.decode(errors="replace")
        yield body
        if media_type(given.headers) == "application/x-www-form-urlencoded":
            yield unquote_plus(body)
    else:
        yield json.dumps(given.arguments)
    if step.outcome is None:
        return
    if isinstance(result := step.outcome.result, Response):
        yield from (text.decode(errors="replace") for text in reversed(list(streams.texts(result))))
        yield from (message.data.decode(errors="replace") for message in result.messages if message.from_client)
    elif isinstance(result, Value):
        yield json.dumps([result.returned, result.changed, *(item.value for item in result.items or ())])
    if step.outcome.failure:
        yield step.outcome.failure.message
