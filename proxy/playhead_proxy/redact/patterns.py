"""The user's own patterns. They were written for plain text, so in JSON they are kept from breaking its structure."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from playhead_proxy.redact import placeholders
from playhead_proxy.redact.placeholders import number, placeholder
from playhead_proxy.wire.edits import Edit

type Span = tuple[int, int]

_JSON_START = re.compile(r'\s*+(?:\{\s*+"|\[\s*+[\[{"\d]|(?:data|event|id|retry)?:)')
_SCALAR = re.compile(r'"((?:[^"\\\n]|\\.)*+)"?|-?\d[\d.eE+-]*+')
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|.)")
# Of the same length as the escapes, so that offsets hold while `\b` and `\s` see what the reader of the JSON would.
_AS_SPACE = {"\\n": "  ", "\\r": "  ", "\\t": "  "}


def find(data: bytes, patterns: Sequence[re.Pattern[str]]) -> Iterator[Edit]:
    if not patterns:
        return
    text = data.decode("utf-8", "surrogateescape")
    if _JSON_START.match(text):
        spans = _in_json(text, patterns)
    else:
        spans = [(*span, True) for pattern in patterns for span in _secrets(pattern, text, 0, len(text))]
    if not spans:
        return
    done = [(found.start, found.end) for found in placeholders.find(text.encode("ascii", "replace"))]
    position = offset = 0
    for start, end, is_text in sorted(spans):
        if _around(done, start, end):
            continue
        offset += len(_encode(text[position:start]))
        position = start
        secret = _encode(text[start:end])
        yield Edit(offset, offset + len(secret), placeholder(secret) if is_text else number(secret))


def _secrets(pattern: re.Pattern[str], text: str, start: int, end: int) -> list[Span]:
    spans = (found.span(min(pattern.groups, 1)) for found in pattern.finditer(text[start:end]))
    return [(start + left, start + right) for left, right in spans if left < right]


def _in_json(text: str, patterns: Sequence[re.Pattern[str]]) -> list[tuple[int, int, bool]]:
    spaced = _ESCAPE.sub(lambda escape: _AS_SPACE.get(escape[0], escape[0]), text)
    escapes = [found.span() for found in _ESCAPE.finditer(text)]
    tokens = list(_SCALAR.finditer(text))
    scalars = [token.span(0 if token[1] is None else 1) for token in tokens]
    numbers = {token.span() for token in tokens if token[1] is None}
    result = []
    for pattern in patterns:
        inside = [span for scalar in scalars if scalar not in numbers for span in _secrets(pattern, spaced, *scalar)]
        # A pattern may also take its context from the structure, as `"pin": "(\d+)"` does.
        for start, end in _secrets(pattern, spaced, 0, len(text)):
            if _around(inside, start, start + 1):
                continue
            left, right = scalars[max(0, bisect_right(scalars, (end - 1, len(text))) - 1)] if scalars else (0, 0)
            if right <= start or left >= end:
                result.append((start, end, True))
            elif (left, right) in numbers:
                result.append((left, right, False))
            else:
                result.append((*_whole_escapes(escapes, max(start, left), min(end, right)), True))
        result += [(*_whole_escapes(escapes, *span), True) for span in inside]
    return [span for span in result if span[0] < span[1]]


def _whole_escapes(escapes: Sequence[Span], start: int, end: int) -> Span:
    first, last = _around(escapes, start, start + 1), _around(escapes, end - 1, end)
    return first[0] if first else start, last[1] if last else end


def _around(spans: Sequence[Span], start: int, end: int) -> Span | None:
    """The one of these ascending spans that holds all of `start:end`."""
    index = bisect_right(spans, start, key=lambda span: span[0]) - 1
    return spans[index] if index >= 0 and end <= spans[index][1] else None


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
