"""The ways in which one value can be written inside something else.

JSON strings as they stand in raw text: perhaps inside other JSON strings, perhaps cut off.

Each level of nesting doubles the backslashes before a quote and adds one, so an opening quote tells how deep it is.

Base64 inside a text, on one line or folded over many. A run is decoded, edited and encoded again as it was.

Redacted text as matching reads it, where a credential has one spelling whatever its shape.
"""

import json
import re
from base64 import b64decode, b64encode
from bisect import bisect
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from html import escape
from urllib.parse import quote, quote_plus

from playhead_proxy.redact import placeholders
from playhead_proxy.redact.placeholders import MARKS
from playhead_proxy.wire.edits import Edit, apply, disjoint

_PERCENT = re.compile(r"%[0-9A-F]{2}")
_HTML_SAFE = str.maketrans({char: f"\\u{ord(char):04x}" for char in "<>&"})  # Go's encoder
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def escaped(value: bytes) -> set[bytes]:
    """As it is, and escaped for JSON (once and twice), for URLs and for XML."""
    text = value.decode("utf-8", "surrogateescape")
    in_json = {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    in_json |= {form for once in in_json for form in (once.replace("/", "\\/"), once.translate(_HTML_SAFE))}
    in_json |= {json.dumps(once, ensure_ascii=False)[1:-1] for once in in_json}
    in_url = {quote(value, safe) for safe in ("", "/", "!*'()")} | {quote_plus(value)}
    in_url |= {_PERCENT.sub(lambda found: found[0].lower(), form) for form in in_url} | {quote(quote(value, ""))}
    return {form.encode("utf-8", "surrogateescape") for form in (text, escape(text, quote=False), *in_json, *in_url)}


def in_base64(value: bytes) -> set[bytes]:
    """What base64 that holds `value` must contain, at each of the three alignments and in both alphabets."""
    forms = set()
    for offset in range(3):
        # The characters at either end also depend on the neighbouring bytes.
        core = b64encode(bytes(offset) + value)[(offset * 8 + 5) // 6 : (offset + len(value)) * 8 // 6]
        forms |= {core, core.translate(_URL_SAFE)}
    return forms


NUMBER_TOKEN = re.compile(rb"-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?")

_STOP = {quote: re.compile(rb"(?<!\\)(\\*+)([%s\r\n]|\Z)" % stops) for quote, stops in ((b'"', b'"'), (b"'", b"'\""))}
_TOKEN = re.compile(rb'(?<!\\)(\\*+)"|[\[\]{}]|\\(?:u[0-9a-fA-F]{4}|[nrt])|[A-Za-z][\w.-]*+|' + NUMBER_TOKEN.pattern)
_COLON = re.compile(rb"\s*+:")


def string_end(data: bytes, start: int, escapes: int, quote: bytes = b'"') -> tuple[int, bool]:
    """Where the content that begins at `start` ends, and whether its own closing quote is what ends it."""
    backslash = 2 * (escapes + 1)
    for stop in _STOP[quote].finditer(data, start):
        spare = len(stop[1]) % backslash
        if stop[2] not in (b'"', b"'"):
            return stop.start(2), False
        if spare != backslash - 1:
            return stop.start(2) - spare, spare == escapes and stop[2] == quote
    return len(data), False


def unescape(raw: bytes, escapes: int = 0) -> bytes:
    for _ in range((escapes + 1).bit_length()):
        if b"\\" not in raw:
            break
        try:
            raw = json.loads(b'"%s"' % raw, strict=False).encode("utf-8", "surrogatepass")
        except ValueError:
            break
    return raw


def json_scalars(data: bytes, start: int, escapes: int) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each string value and number in the object or array at `start`, and if it is a string."""
    depth = 0
    position = start
    while token := _TOKEN.search(data, position):
        position = token.end()
        if token[1] is not None:
            if len(token[1]) != escapes:
                break
            end, closed = string_end(data, position, escapes)
            if not (closed and _COLON.match(data, end + escapes + 1)):
                yield position, end, True
            position = end + escapes + 1
            if not closed:
                position = end
                break
        elif token[0] in b"[{":
            depth += 1
        elif token[0] in b"]}":
            depth -= 1
            if depth == 0:
                break
        elif NUMBER_TOKEN.match(token[0]):
            yield token.start(), position, False
    else:
        position = len(data)
    # An empty span tells the caller how far this has read, so that nothing is read twice.
    yield position, position, True


_BREAK = re.compile(rb"(?:\r?\n|\\{1,8}+r\\{1,8}+n|\\{1,8}+n)[ \t]{0,32}+")
# Words of prose are not taken for its first or last line.
_LINE = rb"[\w+/=-]++(?![ ,.:])|(?![A-Za-z][a-z]*+[ ,.])(?:[\w+/=-]{4})++[ ,.]"
_FOLDED = re.compile(rb"(?<![\w+/-])(?:[\w+/-]{12,}+%s(?=%s))++[\w+/-]*+" % (_BREAK.pattern, _LINE))
_IS_BASE64 = bytes(ord("x") if re.match(rb"[\w+/-]", bytes([byte])) else ord(" ") for byte in range(256))

_MARKS_IN_BASE64 = sorted({form for mark in MARKS for form in in_base64(mark[:16])})


@dataclass(frozen=True, slots=True)
class Base64Run:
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


def base64_runs(data: bytes, forms: Collection[bytes], wanted: Collection[bytes]) -> Iterator[Base64Run]:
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


def marked_base64_runs(data: bytes) -> Iterator[Base64Run]:
    """The runs that hold a placeholder."""
    joined = unfolded(data)
    if forms := [form for form in _MARKS_IN_BASE64 if form in joined]:
        yield from (run for run in base64_runs(data, forms, MARKS) if run.content is not None)


def _opened(data: bytes, start: int, end: int, wanted: Collection[bytes]) -> Base64Run:
    # The run may begin with characters that are not part of the base64, such as the `n` of `\n`.
    first = start + 1 if data.endswith(b"\\", 0, start) else start
    for begin in range(first, start + 5):
        text = unfolded(data[begin:end])
        content = b64decode((text[:-1] if len(text) % 4 == 1 else text) + b"==", b"-_")
        if any(value in content for value in wanted):
            padding = min(2 if data.startswith(b"==", end) else int(data.startswith(b"=", end)), -len(text) % 4)
            return Base64Run(begin, end + padding, content, data[begin : end + padding])
    return Base64Run(first, end, None, data[first:end])


_SHORTEST_IN_BASE64 = 20


def comparable(text: str) -> str:
    """Each placeholder is in its plain form, and base64 that holds one is decoded."""
    if len(text) < _SHORTEST_IN_BASE64 and not placeholders.is_marked(text):
        return text
    data = text.encode(errors="surrogatepass")
    edits = [Edit(each.start, each.end, each.plain(data)) for each in placeholders.find(data)]
    borders = [border for edit in edits for border in (edit.start, edit.end)]
    for run in marked_base64_runs(data):
        is_in_a_placeholder = bisect(borders, run.start) % 2
        if run.content and not is_in_a_placeholder:
            content = placeholders.plain(run.content).decode("latin-1")
            edits.append(Edit(run.start, run.end, f"base64({content})".encode()))
    return apply(data, disjoint(edits)).decode(errors="surrogatepass") if edits else text


def credential_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where the placeholders of credentials are in a part of a comparable text. Doubtful values are ordinary text."""
    if text.find(placeholders.PLACEHOLDER, start, end) >= 0:
        found = placeholders.find(text[start:end].encode("ascii", "replace"))
        yield from ((start + each.start, start + each.end) for each in found if not each.is_doubtful)
