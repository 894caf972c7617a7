"""Base64 inside a text, on one line or folded over many. A run is decoded, edited and encoded again as it was."""

import re
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from playhead_proxy.redact import spellings
from playhead_proxy.redact.placeholders import MARKS
from playhead_proxy.wire.edits import Edit

_BREAK = re.compile(rb"(?:\r?\n|\\{1,8}+r\\{1,8}+n|\\{1,8}+n)[ \t]{0,32}+")
# Words of prose are not taken for its first or last line.
_LINE = rb"[\w+/=-]++(?![ ,.:])|(?![A-Za-z][a-z]*+[ ,.])(?:[\w+/=-]{4})++[ ,.]"
_FOLDED = re.compile(rb"(?<![\w+/-])(?:[\w+/-]{12,}+%s(?=%s))++[\w+/-]*+" % (_BREAK.pattern, _LINE))
_IS_BASE64 = bytes(ord("x") if re.match(rb"[\w+/-]", bytes([byte])) else ord(" ") for byte in range(256))

_MARKS_IN_BASE64 = sorted({form for mark in MARKS for form in spellings.in_base64(mark[:16])})


@dataclass(frozen=True, slots=True)
class Run:
    start: int
    end: int
    """Past its padding."""
    content: bytes | None
    """None if no way of decoding it shows what was looked for."""
    _text: bytes

    def holding(self, content: bytes) -> Edit:
        lines, line_break = _BREAK.split(self._text), _BREAK.search(self._text)
        old = b"".join(lines)
        encoded = b64encode(content, b"-_" if b"-" in old or b"_" in old else None)
        if len(old) % 4:
            encoded = encoded.rstrip(b"=")
        if line_break:
            width = max(map(len, lines))
            encoded = line_break[0].join(encoded[start : start + width] for start in range(0, len(encoded), width))
        return Edit(self.start, self.end, encoded)


def unfolded(data: bytes) -> bytes:
    """For searching and decoding only: a text of several lines loses all its breaks and spaces."""
    if b"\n" not in data and b"\\n" not in data:
        return data
    return data.replace(b"\\r", b"").replace(b"\\n", b"").translate(None, b"\r\n \t\\")


def runs(data: bytes, forms: Collection[bytes], wanted: Collection[bytes]) -> Iterator[Run]:
    """The runs that hold one of `forms`, which are how the values in `wanted` are spelt in base64."""
    spans = []
    mask = bytearray(data.translate(_IS_BASE64) + b" ")
    for block in _FOLDED.finditer(data) if b"\n" in data or b"\\n" in data else ():
        joined = unfolded(block[0])
        if any(form in joined for form in forms):
            spans.append(block.span())
            mask[block.start() : block.end()] = b" " * len(block[0])
    for form in forms:
        end = 0
        while (hit := data.find(form, end)) >= 0:
            end = hit + 1
            if mask[hit] != ord(" "):
                start, end = mask.rfind(b" ", 0, hit) + 1, mask.find(b" ", hit)
                spans.append((start, end))
    for start, end in sorted(set(spans)):
        yield _opened(data, start, end, wanted)


def marked_runs(data: bytes) -> Iterator[Run]:
    """The runs that hold a placeholder."""
    joined = unfolded(data)
    if forms := [form for form in _MARKS_IN_BASE64 if form in joined]:
        yield from (run for run in runs(data, forms, MARKS) if run.content is not None)


def _opened(data: bytes, start: int, end: int, wanted: Collection[bytes]) -> Run:
    # The run may begin with characters that are not part of the base64, such as the `n` of `\n`.
    first = start + 1 if data.endswith(b"\\", 0, start) else start
    for begin in range(first, start + 5):
        text = unfolded(data[begin:end])
        content = b64decode((text[:-1] if len(text) % 4 == 1 else text) + b"==", b"-_")
        if any(value in content for value in wanted):
            padding = min(2 if data.startswith(b"==", end) else int(data.startswith(b"=", end)), -len(text) % 4)
            return Run(begin, end + padding, content, data[begin : end + padding])
    return Run(first, end, None, data[first:end])
