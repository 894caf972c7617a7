"""The ways in which a value is written inside something else: escaped, in a JSON string, or in base64.

JSON strings are read as they stand in raw text, perhaps inside other JSON strings, perhaps cut off. Each level of
nesting doubles the backslashes before a quote and adds one, so an opening quote tells how deep it is.

Base64 may be folded at any width, by line breaks, spaces or their escapes. A run of it is found by what it holds, and
is decoded, edited and encoded again as it was written.
"""

import json
import re
from array import array
from base64 import b64decode, b64encode
from bisect import bisect, bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import accumulate, compress, pairwise
from urllib.parse import quote, quote_plus

from playhead_proxy.redact import placeholders
from playhead_proxy.redact.placeholders import MARKS
from playhead_proxy.wire.edits import Edit, apply, disjoint

_PERCENT = re.compile(r"%[0-9A-F]{2}")
_HTML_SAFE = str.maketrans({char: f"\\u{ord(char):04x}" for char in "<>&"})  # Go's encoder

NUMBER_TOKEN = re.compile(rb"-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?")
_STOP = {quote: re.compile(rb"(?<!\\)(\\*+)([%s\r\n]|\Z)" % stops) for quote, stops in ((b'"', b'"'), (b"'", b"'\""))}
_TOKEN = re.compile(rb'(?<!\\)(\\*+)"|[\[\]{}]|\\(?:u[0-9a-fA-F]{4}|[nrt])|[A-Za-z][\w.-]*+|' + NUMBER_TOKEN.pattern)
_COLON = re.compile(rb"\s*+:")

_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_RARE_ESCAPE = re.compile(rb"(?:\\u00|%)(0[AaDd]|2[0BbFf]|3[Dd])|&#(?:1[03]|x0?[AaDd]);")
_ESCAPED_SIGN = re.compile(rb"\\{1,16}+(?:/|u00(?:2[BbFf]|3[Dd]))|%(?:2[BbFf]|3[Dd])")
# The rest are for a text whose escapes `_unescaped` has undone, in which a backslash only fills a place.
_GAPS = b"\\\r\n \t"
_IS_DIGIT = bytes(byte not in _GAPS for byte in range(256))
_BLOCK = re.compile(rb"[\w+/\\\r\n \t-]{10,}+")
_LINE = re.compile(rb"(?:[\w+/-]++|\\{1,16}+[+/])++")
_PADDING = re.compile(rb"[\\\r\n \t]{0,40}+=")
_PROSE = re.compile(rb"[A-Za-z][a-z]*+[ ,.]|[\w-]++:|(?<=\S )[A-Za-z][a-z]*+(?![\w+/=-])")
_USUAL_WIDTHS = (60, 64, 72, 76, 80)
_SHORTEST_IN_BASE64 = 20


def escaped(value: bytes) -> set[bytes]:
    """The value as it is, and escaped for JSON (once and twice), for URLs and for XML."""
    text = value.decode("utf-8", "surrogateescape")
    in_json = {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    in_json |= {form for once in in_json for form in (once.replace("/", "\\/"), once.translate(_HTML_SAFE))}
    in_json |= {json.dumps(once, ensure_ascii=False)[1:-1] for once in in_json}
    in_url = {quote(value, safe) for safe in ("", "/", "!*'()")} | {quote_plus(value)}
    in_url |= {_PERCENT.sub(lambda found: found[0].lower(), form) for form in in_url} | {quote(quote(value, ""))}
    return {form.encode("utf-8", "surrogateescape") for form in (text, escape(text, quote=False), *in_json, *in_url)}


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
            position = end + escapes + 1 if closed else end
            if not closed:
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


def edited_text(text: str, edit: Callable[[bytes], bytes]) -> str:
    """Edits a text as UTF-8. It is returned itself if nothing changes."""
    data = text.encode(errors="surrogatepass")
    if (edited := edit(data)) == data:
        return text
    try:
        return edited.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return edited.decode(errors="replace")


def in_base64(value: bytes) -> dict[bytes, int]:
    """What base64 that holds `value` must contain, at each of the three alignments and in both alphabets.

    Each form comes with the number of digits that stand before it in its first group of four.
    """
    forms = {}
    for offset in range(3):
        # The digits at either end also depend on the neighbouring bytes.
        lead = (offset * 8 + 5) // 6
        core = b64encode(bytes(offset) + value)[lead : (offset + len(value)) * 8 // 6]
        forms[core] = forms[core.translate(_URL_SAFE)] = lead
    return forms


_MARKS_IN_BASE64 = {form: lead for mark in MARKS for form, lead in in_base64(mark[:16]).items()}


@dataclass(frozen=True)
class Base64Run:
    start: int
    end: int
    written: bytes

    @cached_property
    def content(self) -> bytes:
        return b64decode(unfolded(self.written) + b"==", b"-_")

    def holding(self, content: bytes) -> Edit:
        """The edit that puts other content there, in the same alphabet, padding, folds and escapes."""
        old = unfolded(self.written)
        is_url_safe = b"-" in old or b"_" in old
        new = b64encode(content, b"-_" if is_url_safe else None)
        if not old.endswith(b"=") and (len(old) % 4 or is_url_safe):
            new = new.rstrip(b"=")
        lines = list(_LINE.finditer(_unescaped(self.written).replace(b"=", b"+")))
        widths = [_width(line) for line in lines]
        cuts = range(widths[0], len(new), max(widths)) if len(lines) > 1 else ()
        pieces = [new[start:end] for start, end in pairwise([0, *cuts, len(new)])]
        for sign, written in {unfolded(each): each for each in _ESCAPED_SIGN.findall(self.written)}.items():
            pieces = [piece.replace(sign, written) for piece in pieces]
        fold = self.written[lines[0].end() : lines[1].start()] if cuts else b""
        return Edit(self.start, self.end, fold.join(pieces))


def unfolded(data: bytes) -> bytes:
    """The text without its line breaks, spaces and escapes. That is fit only for searching and decoding base64."""
    return _unescaped(data).translate(None, _GAPS)


def _unescaped(data: bytes) -> bytes:
    """Undoes the escapes of base64's signs and of folds. Backslashes fill their places, so that offsets still hold."""
    data = data.replace(b"\\r", b"\\\r").replace(b"\\n", b"\\\n")
    # One byte is found many times quicker than two.
    if not (b"%" in data or (b"&" in data and b"&#" in data) or b"\\u00" in data):
        return data
    return _RARE_ESCAPE.sub(lambda found: bytes.fromhex((found[1] or b"0a").decode()).rjust(len(found[0]), b"\\"), data)


def base64_runs(data: bytes, forms: Mapping[bytes, int]) -> Iterator[Base64Run]:
    """The runs that hold one of the `forms`, as `in_base64` gives them. They are in order, and do not overlap."""
    text = _unescaped(data)
    digits = text.translate(None, _GAPS)
    # Unless a form ends with its group, one more digit holds the value's last bits.
    present = [(form, lead, (lead + len(form)) % 4 != 0) for form, lead in forms.items() if form in digits]
    for block in _BLOCK.finditer(text) if present else ():
        digits = block[0].translate(None, _GAPS)
        hits = [(at - lead, at + len(form) + tail) for form, lead, tail in present for at in places(digits, form)]
        if hits:
            yield from (Base64Run(start, end, data[start:end]) for start, end in _spans(block, sorted(hits)))


def _spans(block: re.Match[bytes], hits: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Where the runs around these hits start and end. The hits count the digits of the block, without its gaps."""
    lines = list(_LINE.finditer(block.string, *block.span()))
    starts = list(accumulate(map(_width, lines), initial=0))
    borders = _borders(lines, starts, hits)
    runs: list[list[int]] = []
    reached = 0
    for first, last in hits:
        first = max(first, 0)  # The text may have lost its start.
        index = bisect(borders, first)
        start, end = borders[index - 1], borders[index]
        if not runs or first >= runs[-1][1]:
            runs.append([start + (first - start) % 4, end])
        elif (first - runs[-1][0]) % 4 and first >= reached:  # Another text adjoins this one.
            runs[-1][1] = first
            runs.append([first, end])
        reached = max(reached, last)
    offsets = array("Q", compress(range(*block.span()), block[0].translate(_IS_DIGIT)))
    for start, end in runs:
        end -= (end - start) % 4 == 1  # One digit alone holds no byte.
        line = bisect(starts, start) - 1
        stop = offsets[end - 1] + 1
        for _ in range((start - end) % 4):
            stop = padding.end() if (padding := _PADDING.match(block.string, stop)) else stop
        yield lines[line].start() if start == starts[line] else offsets[start - 1] + 1, stop


def _borders(lines: list[re.Match[bytes]], starts: list[int], hits: list[tuple[int, int]]) -> list[int]:
    """The digits at which one text ends and the next begins. Between the other lines there is only a fold."""
    inside_hits = {line for first, last in hits for line in range(bisect(starts, first), bisect_left(starts, last))}
    with_hits = {bisect(starts, first) - 1 for first, _ in hits}
    widths = [end - start for start, end in pairwise(starts)]
    borders = [0]
    for number, line in enumerate(lines[1:], 1):
        before, width, size = widths[number - 1], widths[number], starts[number] - borders[-1]
        is_second = size == before
        has_ended = not is_second and before < widths[number - 2]  # Only the last line is short.
        is_prose = size % 4 == 0 and _PROSE.match(line.string, line.start())
        is_last = width < before and not is_prose and (not is_second or before in _USUAL_WIDTHS or number in with_hits)
        if number not in inside_hits and (has_ended or not (width == before or is_last)):
            borders.append(starts[number])
    return [*borders, starts[-1]]


def _width(line: re.Match[bytes]) -> int:
    return len(line[0]) - line[0].count(b"\\")


def places(data: bytes, text: bytes) -> Iterator[int]:
    """Where each copy of `text` starts. They do not overlap."""
    start = data.find(text)
    while start >= 0:
        yield start
        start = data.find(text, start + len(text))


def may_have_marked_base64(data: bytes) -> bool:
    """Works on any part of a text too."""
    digits = unfolded(data)
    return any(form in digits for form in _MARKS_IN_BASE64)


def marked_base64_runs(data: bytes) -> Iterator[Base64Run]:
    """The runs that hold a placeholder."""
    return (run for run in base64_runs(data, _MARKS_IN_BASE64) if any(mark in run.content for mark in MARKS))


def in_marked_base64(data: bytes, edit: Callable[[bytes], bytes]) -> Iterator[Edit]:
    """`edit` is given the content of each run that holds a placeholder."""
    for run in marked_base64_runs(data):
        if (edited := edit(run.content)) != run.content:
            yield run.holding(edited)


def comparable(text: str) -> str:
    """The text as matching reads it: each placeholder is in its plain form, and base64 that holds one is decoded."""
    if len(text) < _SHORTEST_IN_BASE64 and not placeholders.is_marked(text):
        return text
    data = text.encode(errors="surrogatepass")
    edits = [Edit(each.start, each.end, each.plain(data)) for each in placeholders.find(data)]
    borders = [border for edit in edits for border in (edit.start, edit.end)]
    for run in marked_base64_runs(data):
        if bisect(borders, run.start) % 2 == 0:  # It does not start inside a placeholder.
            content = placeholders.plain(run.content).decode("latin-1")
            edits.append(Edit(run.start, run.end, f"base64({content})".encode()))
    return apply(data, disjoint(edits)).decode(errors="surrogatepass") if edits else text


def credential_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where the placeholders of credentials are in a part of a comparable text. Doubtful values are ordinary text."""
    if text.find(placeholders.PLACEHOLDER, start, end) >= 0:
        found = placeholders.find(text[start:end].encode("ascii", "replace"))
        yield from ((start + each.start, start + each.end) for each in found if not each.is_doubtful)
