"""Takes one value out of recorded steps, however it is spelt there, and changes nothing else.

The redactor cannot do this: it would also apply all of today's rules to runs that were stored under other ones. Only
the placeholder is the redactor's, so that a replay in which the value is declared secret still matches.
"""

import json
import re
from base64 import b16encode
from binascii import hexlify
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from itertools import accumulate, pairwise
from typing import Any, cast
from urllib.parse import quote

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Headers, Item, Pins, Request, Response, Value
from playhead_proxy.redact import PLACEHOLDER, Declared, Redactor, containers, spellings
from playhead_proxy.redact.heuristics import SHORTEST
from playhead_proxy.redact.redactor import codings_of
from playhead_proxy.wire import streams
from playhead_proxy.wire.edits import Edit, apply, cut_like, moved

_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_LONGEST_NUMBER = 10**100
_NUMBER_TYPES = (int, float, int | None, float | None)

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
        raw, self._stand_in = value.encode(errors="surrogateescape"), self.stand_in.encode()
        self._escaped = re.compile(b"".join(map(_any_spelling, value)))
        self._recoded = {value.encode(name, "surrogatepass"): self.stand_in.encode(name) for name in _WIDE_ENCODINGS}
        self._recoded |= {b16encode(raw): b16encode(self._stand_in), hexlify(raw): hexlify(self._stand_in)}
        forms = {raw, json.dumps(value)[1:-1].encode(), quote(raw, "").encode()}
        self._in_base64 = {digits: lead for form in forms for digits, lead in spellings.in_base64(form).items()}

    def purged[T](self, part: T) -> T:
        """Returns `part` itself if it does not hold the value. Every field is searched, whatever the model calls it."""
        return cast(T, self._edited(part))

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
        names = (each.name for each in fields(part) if each.name not in searched and each.type not in _NUMBER_TYPES)
        changes = {name: new for name in names if (new := self._edited(old := getattr(edited, name))) is not old}
        return replace(edited, **changes) if changes else edited

    def _find(self, data: bytes) -> list[Edit]:
        """Knows JSON's escapes at any depth, percent-encoding, XML's entities, UTF-16 and 32, hex and base64."""
        edits = self._in_the_clear(data)
        # The value in the clear may adjoin base64, and must not be taken for more of it.
        masked = apply(data, [Edit(start, end, b"." * (end - start)) for start, end, *_ in edits])
        for run in spellings.base64_runs(masked, self._in_base64):
            if inner := self._in_the_clear(run.content):
                edits.append(run.holding(apply(run.content, inner)))
        for spelling, stand_in in self._recoded.items():
            edits += [Edit(start, start + len(spelling), stand_in) for start in spellings.places(data, spelling)]
        # In wide text the other byte order also matches, a byte away, and the two must not be joined.
        found: list[Edit] = []
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if not found or edit.start >= found[-1].end:
                found.append(edit)
        return found

    def _in_the_clear(self, data: bytes) -> list[Edit]:
        return [Edit(*found.span(), self._stand_in) for found in self._escaped.finditer(data)]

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
            messages = response.messages
            old = [each.data for each in messages if each.from_client is from_client]
            if (new := self._across(list(map(self._unlabelled_body, old)))) != old:
                rest = iter(new)
                edited = (replace(m, data=next(rest)) if m.from_client is from_client else m for m in messages)
                response = replace(response, messages=tuple(edited))
        return response

    def _unlabelled_body(self, body: bytes) -> bytes:
        return apply(body, self._in_body(body, ()))

    def _in_body(self, body: bytes, headers: Headers) -> list[Edit]:
        """A body may still be compressed: if it is damaged or oddly labelled, or is a compressed file."""
        for coding in (codings_of(headers), *(name for magic, name in _MAGIC.items() if body.startswith(magic))):
            if edits := containers.in_compressed(body, coding, self._unlabelled_body):
                return edits
        in_frames = containers.in_frames(body, self._data)
        return self._find(body) if in_frames is None else in_frames

    def _across(self, pieces: Sequence[bytes]) -> list[bytes]:
        """Purges pieces that their reader joins. The piece in which the value starts gets the whole placeholder."""
        whole = b"".join(pieces)
        edits = self._find(whole) if len(pieces) > 1 else []
        cuts = list(accumulate(map(len, pieces), initial=0))
        for edit in edits:  # A cut inside the value moves to its end.
            inside = range(bisect_right(cuts, edit.start), bisect_left(cuts, edit.end))
            cuts[inside.start : inside.stop] = [edit.end] * len(inside)
        edited = apply(whole, edits)
        return [edited[start:end] for start, end in pairwise(moved(cuts, edits))]

    def _across_items(self, items: Sequence[Item]) -> tuple[Item, ...] | None:
        """A generator may yield a text in pieces, bare or at the same place in each of its values."""
        texts: dict[_Path, list[bytes]] = defaultdict(list)

        def collect(path: _Path, text: str) -> str:
            texts[path].append(text.encode(errors="surrogatepass"))
            return text

        for item in items:
            _with_texts(item.value, collect)
        if (edited := {path: self._across(pieces) for path, pieces in texts.items()}) == texts:
            return None
        rest = {path: (piece.decode(errors="surrogatepass") for piece in pieces) for path, pieces in edited.items()}
        return tuple(Item(each.at, _with_texts(each.value, lambda path, _: next(rest[path]))) for each in items)


def _with_texts(value: Any, change: Callable[[_Path, str], str], path: _Path = ()) -> Any:
    if isinstance(value, str):
        return change(path, value)
    if isinstance(value, Mapping):
        return {name: _with_texts(each, change, (*path, name)) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(each, change, (*path, index)) for index, each in enumerate(value)]
    return value


def _any_spelling(character: str) -> bytes:
    raw, units = character.encode(errors="surrogateescape"), character.encode("utf-16-be", "surrogatepass")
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
