"""Takes one value out of recorded steps, however it is spelt there, and changes nothing else.

The redactor cannot do this: it would also apply all of today's rules to runs that were stored under other ones. Only
the placeholder is the redactor's, so that a replay in which the value is declared secret still matches.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from itertools import accumulate, pairwise
from typing import Any
from urllib.parse import quote

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Headers, Item, Message, Pins, Request, Response, Value
from playhead_proxy.redact import PLACEHOLDER, Declared, Redactor, containers, spellings
from playhead_proxy.redact.heuristics import SHORTEST
from playhead_proxy.redact.redactor import codings_of
from playhead_proxy.wire import streams
from playhead_proxy.wire.edits import Edit, apply, cut_like

_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_LONGEST_NUMBER = 10**100

type _Path = tuple[int | str, ...]

# Each level of JSON within JSON doubles them. An alternative that starts with a literal is searched for much faster.
_BACKSLASHES = rb"\\\\{0,15}"
_SHORT_ESCAPES = {"\n": b"n", "\r": b"r", "\t": b"t", "\b": b"b", "\f": b"f"}
_ENTITIES = {"&": b"&amp;", "<": b"&lt;", ">": b"&gt;", '"': b"&quot;", "'": b"&apos;"}
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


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
                return spellings.edited_text(part, self._data)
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
            chunks = cut_like(response.chunks, apply(response.body, edits), [edits])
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
        for coding in (
            codings_of(headers),
            *(name for magic, name in _MAGIC.items() if body.startswith(magic)),
        ):
            if edits := containers.in_compressed(
                body, coding, lambda content: apply(content, self._in_body(content, ()))
            ):
                return edits
        in_frames = containers.in_frames(body, self._data)
        return self._find(body) if in_frames is None else in_frames

    def _across(self, pieces: Sequence[bytes]) -> list[bytes]:
        """Purges pieces that their reader joins. The piece in which the value starts gets the whole placeholder."""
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
            texts[path].append(text.encode(errors="surrogatepass"))
            return text

        for item in items:
            _with_texts(item.value, collect)
        edited = {path: self._across(pieces) for path, pieces in texts.items()}
        if edited == texts:
            return None
        rest: dict[_Path, Iterator[bytes]] = {path: iter(pieces) for path, pieces in edited.items()}

        def put_back(path: _Path, _: str) -> str:
            return next(rest[path]).decode(errors="surrogatepass")

        return tuple(Item(each.at, _with_texts(each.value, put_back)) for each in items)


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
        self._in_base64 = {digits: lead for form in forms for digits, lead in spellings.in_base64(form).items()}

    def __call__(self, data: bytes) -> list[Edit]:
        edits = self._plain(data)
        # The value in the clear may adjoin base64, and must not be taken for more of it.
        masked = apply(data, [Edit(start, end, b"." * (end - start)) for start, end, *_ in edits])
        for run in spellings.base64_runs(masked, self._in_base64):
            if inner := self._plain(run.content):
                edits.append(run.holding(apply(run.content, inner)))
        for spelling, stand_in in self._recoded.items():
            edits += [Edit(start, start + len(spelling), stand_in) for start in spellings.places(data, spelling)]
        # In wide text the other byte order also matches, a byte away, and the two must not be joined.
        found: list[Edit] = []
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if not found or edit.start >= found[-1].end:
                found.append(edit)
        return found

    def _plain(self, data: bytes) -> list[Edit]:
        return [Edit(*found.span(), self._stand_in) for found in self._escaped.finditer(data)]


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _any_spelling(character: str) -> bytes:
    raw, units = _bytes(character), character.encode("utf-16-be", "surrogatepass")
    forms = [
        b"".join(rb"%su(?i:%s)" % (_BACKSLASHES, unit) for unit in units.hex(" ", 2).encode().split()),
        b"".join(b"%%(?:25)*(?i:%02x)" % byte for byte in raw),
        b"&#0*%d;" % ord(character),
        b"&#[xX]0*(?i:%x);" % ord(character),
    ]
    if character in _ENTITIES:
        forms.append(_ENTITIES[character])
    if character in _SHORT_ESCAPES:
        forms.append(_BACKSLASHES + _SHORT_ESCAPES[character])
    elif character == "\\":
        forms += [rb"\\" * count for count in (8, 4, 2)]
    elif not character.isascii():
        # A header's bytes are kept as Latin-1, and some clients send text in it.
        forms.append(re.escape(raw.decode("latin-1").encode()))
        forms += [re.escape(character.encode("latin-1"))] if ord(character) < 256 else []
    elif not character.isalnum():
        forms.append(_BACKSLASHES + re.escape(raw))
    if character == " ":
        forms.append(rb"\+")
    return b"(?:%s)" % b"|".join([*forms, re.escape(raw)])
