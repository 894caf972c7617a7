"""Takes every part of a run, a step or a note to the finder, and puts the changes back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from itertools import accumulate, pairwise
from typing import Any

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats.purge.finding import Finder
from playhead_proxy.model import Chunk, Headers, Item, Message, Pins, Request, Response, Value, header
from playhead_proxy.redact import PLACEHOLDER, Declared, Redactor
from playhead_proxy.wire import codings, deltas, eventstream
from playhead_proxy.wire.bodies import BODY_LIMIT
from playhead_proxy.wire.edits import Edit, apply, cut_like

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
        self._find = Finder(value, self.stand_in)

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
        response = deltas.edited(response, self._find, split_only=True)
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
        for frame in eventstream.frames(body):
            end, names = frame.end, frame.raw_headers
            for text in frame.headers.values():
                if old := text.encode() if isinstance(text, str) else text if isinstance(text, bytes) else b"":
                    names = names.replace(_sized(old), _sized(self._data(old)))
            if (built := eventstream.build(names, self._data(frame.payload))) != body[frame.start : end]:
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
