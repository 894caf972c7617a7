"""Secrets that are recognised by their form alone, wherever they stand: by a built-in pattern, or by the user's.

The user's patterns were written for plain text, so in JSON they are kept from breaking its structure.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from urllib.parse import unquote_to_bytes

from playhead_proxy.redact import heuristics, placeholders, spellings
from playhead_proxy.redact.key_formats import VENDOR_KEYS, VENDOR_PATHS
from playhead_proxy.redact.placeholders import MARK, has_placeholder, hide, number, placeholder
from playhead_proxy.redact.scan_cache import ScanCache, union
from playhead_proxy.wire.edits import Edit

type Span = tuple[int, int]

_JWT = r"[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]*+"
_TOKEN_BYTES = bytes(ord("x") if re.match(rb"[\w./+:%-]", bytes([byte])) else ord(" ") for byte in range(256))
_SHORTEST_TOKEN = b"x" * 16
_LONGEST_KEY = 4096

_BREAK = rb"(?:\s|\\++[nr])*+"
_BASE64 = rb"(?:[A-Za-z0-9+/=]|\\++(?:/|u00(?:2[bB]|3[dD])))"
_PEM = re.compile(
    rb"-----BEGIN [A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----%(break)s"
    rb"(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\r\n\\\"]{1,100}+%(break)s){0,4}+"
    rb"(%(char)s{16,}+(?:%(break)s%(char)s{16,}+)*+(?:(?:%(break)s%(char)s++){1,2}(?=%(break)s-----END))?)"
    % {b"break": _BREAK, b"char": _BASE64}
)
_NAME_IN_URL = rb"""/(?:(?<=://)|(?<=:\\/\\/))([^\s/\\"'<>:@?#,]{0,256}+)"""
_USER = re.compile(_NAME_IN_URL + rb"[:@]")
_USERINFO = re.compile(_NAME_IN_URL + rb"""(?::(?!\d++[,;)|])([^\s/\\"<>?#]{1,2048}))?@(?=[\w\[])""")
SHELL_VALUE = rb"""(?![A-Z_-]++(?![\w@#!]))([\w@](?:[^\s"'\\;&|`,]|,(?=[^\s"'\\])){3,127}+)"""
"""An unquoted word of a command. A help text has `NAME` there, and a script `$X`."""
_CURL_USER = re.compile(
    rb"""curl(?= )(?> \\++[\nn]|\\++[^n]|(?!&&)[^\n;|\\]){0,300}? (?:-[A-Za-z]{0,4}u ?|--user[ =])"""
    rb"""\\{0,15}["']?[^\s:"'\\]{0,128}+:(?!pass(?:wd)?\b)%s""" % SHELL_VALUE
)
_BEARER = re.compile(rb"Bearer ([\w.~+/-]{16,}+={0,2})")

_JSON_START = re.compile(r'\s*+(?:\{\s*+"|\[\s*+[\[{"\d]|(?:data|event|id|retry)?:)')
_SCALAR = re.compile(r'"((?:[^"\\\n]|\\.)*+)"?|-?\d[\d.eE+-]*+')
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|.)")
# Of the same length as the escapes, so that offsets hold while `\b` and `\s` see what the reader of the JSON would.
_AS_SPACE = {"\\n": "  ", "\\r": "  ", "\\t": "  "}


def _word(prefix: str, rest: str) -> bytes:
    """Matches at the start of a word, or after an escape such as `\\n` or `%20`. The literal is first, for speed."""
    literal = re.escape(prefix)
    starts = (r"(?<![A-Za-z0-9_-]{})", r"(?<=\\[nrt]{})", r"(?<=%[0-9A-Fa-f]{{2}}{})", r"(?<=\\u[0-9A-Fa-f]{{4}}{})")
    return f"{literal}(?:{'|'.join(start.format(literal) for start in starts)}){rest}".encode()


@cache
def _compiled(pattern: bytes) -> re.Pattern[bytes]:
    """Most runs meet few vendors, and compiling them all would be felt at every start."""
    return re.compile(pattern)


_TOKENS = [
    *((prefix.encode(), _word(prefix, rest)) for prefixes, rest in VENDOR_KEYS.values() for prefix in prefixes),
    *((literal.encode(), (re.escape(literal) + rest).encode()) for literal, rest in VENDOR_PATHS.values()),
    (b"eyJ", _word("eyJ", _JWT)),
]
# Few prefixes need looking for: a text without "sk-" has no "sk-proj-".
_BY_STEM = {
    stem: [(literal, pattern) for literal, pattern in _TOKENS if literal.startswith(stem)]
    for stem in sorted({literal[:3] for literal, _ in _TOKENS})
}


def find_formats(data: bytes) -> Iterator[Edit]:
    return _follow(data, _leads(data))


def format_finder() -> Callable[[bytes], Iterator[Edit]]:
    """Makes a `find_formats` with a cache, for texts that repeat one another."""
    leads = ScanCache(_leads, union)
    return lambda data: _follow(data, leads.read(data))


def _leads(data: bytes) -> set[bytes]:
    """The literals that the text has, of those without which a pattern cannot match."""
    tokens = _long_tokens(data)
    stems = [stem for stem in _BY_STEM if stem in tokens] if tokens else []
    leads = {literal for stem in stems for literal, _ in _BY_STEM[stem] if literal in tokens}
    leads.update(literal for literal in (b"Bearer ", b"-----BEGIN ", b"@", b"curl ") if literal in data)
    if tokens:
        leads.add(_SHORTEST_TOKEN)
    if _USER.search(data):
        leads.add(b"://")
    return leads


def _follow(data: bytes, leads: set[bytes]) -> Iterator[Edit]:
    if _SHORTEST_TOKEN in leads:
        for pattern in [pattern for rules in _BY_STEM.values() for literal, pattern in rules if literal in leads]:
            for found in _compiled(pattern).finditer(data):
                first = next(placeholders.find(key := found[found.re.groups]), None)
                if first is None or first.start > 0:
                    yield from hide(*found.span(found.re.groups), key)
        for found in _BEARER.finditer(data) if b"Bearer " in leads else ():
            if not has_placeholder(found[1]) and heuristics.is_random(found[1]):
                yield from hide(*found.span(1), found[1])
    for found in _PEM.finditer(data) if b"-----BEGIN " in leads else ():
        if not found[1].startswith(MARK):
            yield from hide(*found.span(1), spellings.unescape(found[1]))
    for found in _CURL_USER.finditer(data) if b"curl " in leads else ():
        if not heuristics.is_stock(found[1]):
            yield from hide(*found.span(1), heuristics.Password(found[1]))
    for found in _USERINFO.finditer(data) if b"@" in leads and b"://" in leads else ():
        user, password = found[1], found[2]
        if password and not heuristics.is_template(password):
            yield from hide(*found.span(2), heuristics.Password(unquote_to_bytes(password)))
        if password in (None, b"x", b"x-oauth-basic") and heuristics.is_random(user):
            yield from hide(*found.span(1), user)


def _long_tokens(data: bytes) -> bytes:
    """The runs of characters that are long enough to be a key. In prose they are a small part of the text."""
    mask = data.translate(_TOKEN_BYTES) + b" "
    runs = []
    end = 0
    while (start := mask.find(_SHORTEST_TOKEN, end)) >= 0:
        end = mask.find(b" ", start)
        run = data[start:end]
        is_attachment = len(run) > _LONGEST_KEY and not any(mark in run for mark in b"_-.:%")
        if not is_attachment:
            runs.append(run)
    return b" ".join(runs)


def find_declared(data: bytes, patterns: Sequence[re.Pattern[str]]) -> Iterator[Edit]:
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
        offset += len(text[position:start].encode(errors="surrogateescape"))
        position = start
        secret = text[start:end].encode(errors="surrogateescape")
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
