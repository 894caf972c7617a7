"""Finds one value in bytes, however it is spelled there."""

import json
import re
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Iterator
from urllib.parse import quote

from playhead_proxy.wire.edits import Edit, apply

# Each level of JSON within JSON doubles them. An alternative that starts with a literal is searched for much faster.
_BACKSLASHES = rb"\\\\{0,15}"
_SHORT_ESCAPES = {"\n": b"n", "\r": b"r", "\t": b"t", "\b": b"b", "\f": b"f"}
_ENTITIES = {"&": b"&amp;", "<": b"&lt;", ">": b"&gt;", '"': b"&quot;", "'": b"&apos;"}
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")

_PLUS, _SLASH = rb"[+-]|%2[Bb]|\\{1,16}+u002[Bb]", rb"[/_]|%2[Ff]|\\{1,16}+/"
_DIGIT = rb"[A-Za-z0-9]|%s|%s" % (_PLUS, _SLASH)
_PAD = rb"=|%3[Dd]|\\{1,16}+u003[Dd]"
_BASE64_CHARACTER = re.compile(rb"%s|%s" % (_DIGIT, _PAD))
_BASE64_SIGNS = ((b"+", re.compile(_PLUS)), (b"/", re.compile(_SLASH)), (b"=", re.compile(_PAD)))
# Other escapes are matched too, so that the `n` of `\n` starts no line.
_BASE64_LINE = re.compile(rb"((?:%s)++(?:%s){0,2})|\\++.?|%%[0-9A-Fa-f]{2}" % (_DIGIT, _PAD))
_FOLD = re.compile(rb"(?:[\r\n]|\\++[rn]|%0[AaDd])++[ \t]*+")
_USUAL_WIDTHS = (60, 64, 76)
_LONGEST_LINE = 1000
_TELLING_DIGITS = 24


class Finder:
    """Knows JSON's escapes at any depth, percent-encoding, XML's entities, UTF-16 and 32, hex and base64."""

    def __init__(self, value: str, stand_in: str) -> None:
        self._stand_in = stand_in.encode()
        self._escaped = re.compile(b"".join(map(_any_spelling, value)))
        raw = _bytes(value)
        self._recoded = {value.encode(name, "surrogatepass"): stand_in.encode(name) for name in _WIDE_ENCODINGS}
        self._recoded[raw.hex().upper().encode()] = self._stand_in.hex().upper().encode()
        self._recoded[raw.hex().encode()] = self._stand_in.hex().encode()
        forms = {raw, json.dumps(value)[1:-1].encode(), quote(raw, "").encode()}
        self._cores = [_base64_core(form, offset) for form in sorted(forms) for offset in range(3)]

    def __call__(self, data: bytes) -> list[Edit]:
        edits = self._plain(data)
        # The value in the clear may adjoin base64, and must not be taken for more of it.
        edits += self._in_base64(apply(data, [Edit(start, end, b"." * (end - start)) for start, end, *_ in edits]))
        for spelling, stand_in in self._recoded.items():
            start = data.find(spelling)
            while start >= 0:
                edits.append(Edit(start, start + len(spelling), stand_in))
                start = data.find(spelling, start + len(spelling))
        # In wide text the other byte order also matches, a byte away, and the two must not be joined.
        found: list[Edit] = []
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if not found or edit.start >= found[-1].end:
                found.append(edit)
        return found

    def _plain(self, data: bytes) -> list[Edit]:
        return [Edit(*found.span(), self._stand_in) for found in self._escaped.finditer(data)]

    def _in_base64(self, data: bytes) -> Iterator[Edit]:
        """What follows the value is encoded anew too, so that the whole still decodes."""
        hits = sorted((hit.start(), lead, length) for core, lead, length in self._cores for hit in core.finditer(data))
        done = 0
        for hit in hits:
            if hit[0] < done or not (edit := self._encoded_anew(data, *hit)):
                continue
            # What looks like one text may be several. From the right, each is still as it was when its turn comes.
            origin, done = max(0, edit.start - _LONGEST_LINE), edit.end
            text = data[origin:done]
            for at, lead, length in reversed(hits[bisect_left(hits, hit) : bisect_left(hits, (done, 0, 0))]):
                if inner := self._encoded_anew(text, at - origin, lead, length):
                    text = apply(text, [inner])
            yield Edit(edit.start, done, text[edit.start - origin :])

    def _encoded_anew(self, data: bytes, at: int, lead: int, length: int) -> Edit | None:
        lines = _lines_around(data, at, lead, length)
        spans = [found.span() for line in lines for found in line]
        first = sum(start < at for start, _ in spans) - lead
        if first < 0:
            return None
        spelt = [data[start:end] for start, end in spans[first:]]
        meanings = {each: _meaning(each) for each in dict.fromkeys(spelt)}
        old = b"".join(meanings[each] for each in spelt)
        digits = old.rstrip(b"=")
        spare = digits[-1:] if len(digits) % 4 == 1 else b""
        content = b64decode(digits.removesuffix(spare) + b"==")
        if not (edits := self._plain(content)):
            return None
        is_url_safe = b"-" in meanings or b"_" in meanings
        new = b64encode(apply(content, edits))
        if old == digits and (len(digits) % 4 or is_url_safe):
            new = new.rstrip(b"=")
        spellings = {b"+": b"-", b"/": b"_"} if is_url_safe else {}
        spellings |= {meaning: each for each, meaning in meanings.items()}
        characters = [spellings.get(each, each) for each in re.findall(b".", new + spare)]
        if len(lines) > 1:
            fold, width = data[lines[0][-1].end() : lines[1][0].start()], max(map(len, lines))
            for position in range(len(lines[0]) - first, len(characters), width):
                characters[position] = fold + characters[position]
        return Edit(spans[first][0], spans[-1][1], b"".join(characters))


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _any_spelling(character: str) -> bytes:
    raw, units = _bytes(character), character.encode("utf-16-be", "surrogatepass")
    spellings = [
        b"".join(rb"%su(?i:%s)" % (_BACKSLASHES, unit) for unit in units.hex(" ", 2).encode().split()),
        b"".join(b"%%(?:25)*(?i:%02x)" % byte for byte in raw),
        b"&#0*%d;" % ord(character),
        b"&#[xX]0*(?i:%x);" % ord(character),
    ]
    if character in _ENTITIES:
        spellings.append(_ENTITIES[character])
    if character in _SHORT_ESCAPES:
        spellings.append(_BACKSLASHES + _SHORT_ESCAPES[character])
    elif character == "\\":
        spellings += [rb"\\" * count for count in (8, 4, 2)]
    elif not character.isascii():
        # A header's bytes are kept as Latin-1, and some clients send text in it.
        spellings.append(re.escape(raw.decode("latin-1").encode()))
        spellings += [re.escape(character.encode("latin-1"))] if ord(character) < 256 else []
    elif not character.isalnum():
        spellings.append(_BACKSLASHES + re.escape(raw))
    if character == " ":
        spellings.append(rb"\+")
    return b"(?:%s)" % b"|".join([*spellings, re.escape(raw)])


def _base64_core(value: bytes, offset: int) -> tuple[re.Pattern[bytes], int, int]:
    """For a value that starts `offset` bytes into a group of three: the digits that depend on it alone.

    Returns a pattern for their start, how many digits of that group come before them, and how many more it reaches.
    """
    lead, encoded = (offset * 8 + 5) // 6, b64encode(bytes(offset) + value)
    core = encoded[lead : (offset + len(value)) * 8 // 6]
    signs = {b"+": b"(?:%s)" % _PLUS, b"/": b"(?:%s)" % _SLASH}
    digits = (signs.get(digit, digit) for digit in re.findall(b".", core[:_TELLING_DIGITS]))
    return re.compile((b"(?:%s)?" % _FOLD.pattern).join(digits)), lead, len(encoded.rstrip(b"=")) - lead


def _meaning(character: bytes) -> bytes:
    return next((sign for sign, spellings in _BASE64_SIGNS if spellings.fullmatch(character)), character)


def _lines_around(data: bytes, at: int, before: int, after: int) -> list[list[re.Match[bytes]]]:
    """The characters of each line of the base64 at `at`, from `before` digits earlier to where it ends.

    It goes on in the next line until `after` digits have been read, and after that for as long as its lines are full.
    """
    lines: list[list[re.Match[bytes]]] = []
    read = 0
    for found in _BASE64_LINE.finditer(data, max(0, at - _LONGEST_LINE)):
        if not found[1]:
            continue
        last = lines[-1][-1] if lines else None
        is_next = last and _meaning(last[0]) != b"=" and _FOLD.fullmatch(data, last.end(), found.start())
        if read:
            width = len(lines[-1])
            is_full = width in _USUAL_WIDTHS or (len(lines) > 1 and width == len(lines[-2]))
            if not is_next or (read >= after and not is_full):
                break
        line = list(_BASE64_CHARACTER.finditer(data, *found.span()))
        earlier = sum(each.start() < at for each in line)
        if not read:
            lines = lines[-1:] if is_next and earlier < before else []
        lines.append(line)
        read += len(line) - earlier
    return lines
