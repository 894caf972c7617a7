"""Secrets that are recognised by their form alone, wherever they stand."""

import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote_to_bytes

from playhead_proxy.redact import looks, placeholders, quoted
from playhead_proxy.redact.placeholders import MARK, has_placeholder, hide
from playhead_proxy.redact.stretches import Stretches, union
from playhead_proxy.redact.vendors import KEYS, PATHS
from playhead_proxy.wire.edits import Edit


def _word(prefix: str, rest: str) -> bytes:
    """Matches at the start of a word, or after an escape such as `\\n` or `%20`. The literal is first, for speed."""
    literal = re.escape(prefix)
    starts = (r"(?<![A-Za-z0-9_-]{})", r"(?<=\\[nrt]{})", r"(?<=%[0-9A-Fa-f]{{2}}{})", r"(?<=\\u[0-9A-Fa-f]{{4}}{})")
    return f"{literal}(?:{'|'.join(start.format(literal) for start in starts)}){rest}".encode()


@cache
def _compiled(pattern: bytes) -> re.Pattern[bytes]:
    """Most runs meet few vendors, and compiling them all would be felt at every start."""
    return re.compile(pattern)


_JWT = r"[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]*+"
_TOKENS = [
    *((prefix.encode(), _word(prefix, rest)) for prefixes, rest in KEYS.values() for prefix in prefixes),
    *((literal.encode(), (re.escape(literal) + rest).encode()) for literal, rest in PATHS.values()),
    (b"eyJ", _word("eyJ", _JWT)),
]
# Few prefixes need looking for: a text without "sk-" has no "sk-proj-".
_BY_STEM = {
    stem: [(literal, pattern) for literal, pattern in _TOKENS if literal.startswith(stem)]
    for stem in sorted({literal[:3] for literal, _ in _TOKENS})
}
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
_BEARER = re.compile(rb"Bearer ([\w.~+/-]{16,}+={0,2})")


def find(data: bytes) -> Iterator[Edit]:
    return _follow(data, _leads(data))


class Shapes:
    """As `find`, for texts that repeat one another."""

    def __init__(self) -> None:
        self._stretches = Stretches(_leads, union)

    def find(self, data: bytes) -> Iterator[Edit]:
        return _follow(data, self._stretches.read(data))


def _leads(data: bytes) -> set[bytes]:
    """The literals that the text has, of those without which a pattern cannot match."""
    tokens = _long_tokens(data)
    stems = [stem for stem in _BY_STEM if stem in tokens] if tokens else []
    leads = {literal for stem in stems for literal, _ in _BY_STEM[stem] if literal in tokens}
    leads.update(literal for literal in (b"Bearer ", b"-----BEGIN ", b"@") if literal in data)
    if tokens:
        leads.add(_SHORTEST_TOKEN)
    if _USER.search(data):
        leads.add(b"://")
    return leads


def _follow(data: bytes, leads: set[bytes]) -> Iterator[Edit]:
    if _SHORTEST_TOKEN in leads:
        yield from _keys(data, leads)
        for found in _BEARER.finditer(data) if b"Bearer " in leads else ():
            if looks.is_random(found[1]) and not has_placeholder(found[1]):
                yield from hide(*found.span(1), found[1])
    for found in _PEM.finditer(data) if b"-----BEGIN " in leads else ():
        if not found[1].startswith(MARK):
            yield from hide(*found.span(1), quoted.unescape(found[1]))
    if b"@" in leads and b"://" in leads:
        yield from _userinfo(data)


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


def _keys(data: bytes, leads: set[bytes]) -> Iterator[Edit]:
    for pattern in [pattern for rules in _BY_STEM.values() for literal, pattern in rules if literal in leads]:
        for found in _compiled(pattern).finditer(data):
            group = found.re.groups
            if not _starts_as_placeholder(found[group]):
                yield from hide(*found.span(group), found[group])


def _starts_as_placeholder(key: bytes) -> bool:
    first = next(placeholders.find(key), None)
    return first is not None and first.start == 0


def _userinfo(data: bytes) -> Iterator[Edit]:
    for found in _USERINFO.finditer(data):
        user, password = found[1], found[2]
        if password and not looks.is_template(password):
            yield from hide(*found.span(2), unquote_to_bytes(password))
        if password in (None, b"x", b"x-oauth-basic") and looks.is_random(user):
            yield from hide(*found.span(1), user)
