"""Takes one value out of recorded steps, and changes nothing else.

The redactor cannot do this: it would also apply all of today's rules to runs that were stored under other ones. Only
the placeholder is the redactor's, so that a replay in which the value is declared secret still matches.

Finds one value in bytes, however it is spelled there.

Takes every part of a run, a step or a note to the finder, and puts the changes back.
"""

import json
import re
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from itertools import accumulate, pairwise
from typing import Any
from urllib.parse import quote

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Chunk, Headers, Item, Message, Pins, Request, Response, Value, header
from playhead_proxy.redact import PLACEHOLDER, Declared, Redactor
from playhead_proxy.wire import codings, streams
from playhead_proxy.wire.bodies import BODY_LIMIT
from playhead_proxy.wire.edits import Edit, apply, cut_like

__all__ = ["Purger"]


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


class _ValueFinder:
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


SHORTEST = 8
_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_LONGEST_NUMBER = 10**100

type _Path = tuple[int | str, ...]


class Purger:
    def __init__(self, value: str) -> None:
        """Raises `PlayheadError` for a value that cannot be purged without harm to other text."""
        if len(value.encode("utf-8", "surrogateescape")) < SHORTEST:
            raise PlayheadError(
                f"a value of under {SHORTEST} bytes would be found in other text by chance, so nothing was changed. "
                "Give it with some of the text around it, or remove its runs with `playhead rm` and `playhead gc`"
            )
        self.stand_in = Redactor({"PURGED": value}, Declared(env=("PURGED",))).text(value)
        if value in self.stand_in or PLACEHOLDER in value:
            raise PlayheadError("that is a placeholder or a part of one, and no secret")
        self.value = value
        self._find = _ValueFinder(value, self.stand_in)

    def purged[T](self, part: T) -> T:
        """`part` itself if it does not hold the value. Every field is searched, whatever the model calls it."""
        edited: T = self._edited(part)
        return edited

    def _edited(self, part: Any) -> Any:
        match part:
            case None | bool() | Enum():
                return part
            case str():
                new = self._data(old := _encoded(part))
                return part if new is old else _decoded(new)
            case bytes():
                return self._data(part)
            case int() | float():
                return self._number(part)
            case Pins():  # As they are stored, so that their names and numbers are searched too.
                purged = self._edited(stored := part.to_stored())
                return part if purged is stored else Pins.from_stored(purged)
            case Mapping():
                pairs = tuple(part.items())
                edited = self._edited(pairs)
                return part if edited is pairs else dict(edited)
            case Sequence():
                items = [self._edited(each) for each in part]
                if all(new is old for new, old in zip(items, part, strict=True)):
                    return part
                return tuple(items) if isinstance(part, tuple) else items
        return self._in_fields(part)

    def _in_fields(self, part: Any) -> Any:
        assert is_dataclass(part) and not isinstance(part, type)
        edited: Any = part
        searched: tuple[str, ...] = ()
        if isinstance(part, Request):
            searched = ("body",)
            if edits := self._in_body(part.body, part.headers):
                edited = replace(part, body=apply(part.body, edits))
        elif isinstance(part, Response):
            searched, edited = ("chunks", "messages", "verbatim"), self._in_content(part)
        elif isinstance(part, Value) and part.items and (items := self._across_items(part.items)):
            edited = replace(part, items=items)
        # The model's own numbers are times, ports and codes, which are nobody's secret.
        names = (each.name for each in fields(part) if each.name not in searched and not _is_number(each.type))
        changes = {name: new for name in names if (new := self._edited(old := getattr(edited, name))) is not old}
        return replace(edited, **changes) if changes else edited

    def _data(self, data: bytes) -> bytes:
        return apply(data, self._find(data)) if len(data) >= SHORTEST else data

    def _number(self, number: float) -> float | str:
        # Python refuses to spell out an integer of thousands of digits.
        if abs(number) > _LONGEST_NUMBER or (new := self._edited(old := repr(number))) is old:
            return number
        try:
            return type(number)(new)
        except ValueError:
            return str(new)

    def _in_content(self, response: Response) -> Response:
        response = streams.edited(response, self._find, split_only=True)
        if edits := self._in_body(response.body, response.headers):
            chunks: tuple[Chunk, ...] = cut_like(response.chunks, apply(response.body, edits), [edits])
            response = replace(response, chunks=chunks, verbatim=None)
        if response.verbatim and self._in_body(response.verbatim, response.headers):
            response = replace(response, verbatim=None)
        for from_client in (True, False):
            if messages := self._in_messages(response.messages, from_client):
                response = replace(response, messages=messages)
        return response

    def _in_messages(self, messages: Sequence[Message], from_client: bool) -> tuple[Message, ...] | None:
        old = [each.data for each in messages if each.from_client is from_client]
        new = self._across([apply(data, self._in_body(data, ())) for data in old])
        if new == old:
            return None
        rest = iter(new)
        return tuple(replace(each, data=next(rest)) if each.from_client is from_client else each for each in messages)

    def _in_body(self, body: bytes, headers: Headers) -> list[Edit]:
        """A body may still be compressed: if it is damaged or oddly labelled, or is a compressed file."""
        labelled = f"{header(headers, 'content-encoding')},{header(headers, 'transfer-encoding')}"
        for coding in (labelled, *(name for magic, name in _MAGIC.items() if body.startswith(magic))):
            inner = codings.salvage(body, coding, BODY_LIMIT)
            if inner.coding and inner.content != body and (edits := self._in_body(inner.content, ())):
                return [Edit(0, len(body), inner.rebuilt(apply(inner.content, edits)))]
        edits, end = [], 0
        for frame in streams.aws_frames(body):
            end, names = frame.end, frame.raw_headers
            for text in frame.headers.values():
                if old := text.encode() if isinstance(text, str) else text if isinstance(text, bytes) else b"":
                    names = names.replace(_sized(old), _sized(self._data(old)))
            if (built := streams.build_aws_frame(names, self._data(frame.payload))) != body[frame.start : end]:
                edits.append(Edit(frame.start, end, built))
        return edits + [Edit(end + start, end + stop, new) for start, stop, new, _ in self._find(body[end:])]

    def _across(self, pieces: Sequence[bytes]) -> list[bytes]:
        """For pieces that their reader joins. The piece in which the value starts gets the whole placeholder."""
        edits = self._find(b"".join(pieces)) if len(pieces) > 1 else []
        edited = []
        for piece, (start, end) in zip(pieces, pairwise(accumulate(map(len, pieces), initial=0)), strict=True):
            own = [
                Edit(max(0, each.start - start), each.end - start, each.replacement if each.start >= start else b"")
                for each in edits
                if each.start < end and each.end > start
            ]
            edited.append(apply(piece, own))
        return edited

    def _across_items(self, items: Sequence[Item]) -> tuple[Item, ...] | None:
        """A generator may yield a text in pieces, bare or at the same place in each of its values."""
        texts: dict[_Path, list[bytes]] = defaultdict(list)

        def collect(path: _Path, text: str) -> str:
            texts[path].append(_encoded(text))
            return text

        for item in items:
            _with_texts(item.value, collect)
        edited = {path: self._across(pieces) for path, pieces in texts.items()}
        if edited == texts:
            return None
        rest: dict[_Path, Iterator[bytes]] = {path: iter(pieces) for path, pieces in edited.items()}
        return tuple(
            Item(each.at, _with_texts(each.value, lambda path, _: _decoded(next(rest[path])))) for each in items
        )


def _with_texts(value: Any, change: Callable[[_Path, str], str], path: _Path = ()) -> Any:
    if isinstance(value, str):
        return change(path, value)
    if isinstance(value, Mapping):
        return {name: _with_texts(each, change, (*path, name)) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(each, change, (*path, index)) for index, each in enumerate(value)]
    return value


def _is_number(annotation: object) -> bool:
    return annotation in (int, float, int | None, float | None)


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def _sized(value: bytes) -> bytes:
    return len(value).to_bytes(2) + value
