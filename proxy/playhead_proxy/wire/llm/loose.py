"""JSON of no known shape. Whatever is missing or of another type reads as empty, so a decoder needs no checks."""

import json
from collections.abc import Iterator
from math import isfinite

from playhead_proxy.model import Json

MAX_DEPTH = 100
"""What lies deeper is left out of a decoded value, so that its readers may recurse."""

_LARGEST_COUNT = 2**53


class Loose:
    __slots__ = ("raw",)

    def __init__(self, raw: object = None) -> None:
        self.raw = raw

    def __getitem__(self, names: str | tuple[str, ...]) -> "Loose":
        """A member. Of several names, the first that is there and not null."""
        if isinstance(self.raw, dict):
            for name in (names,) if isinstance(names, str) else names:
                if (value := self.raw.get(name)) is not None:
                    return Loose(value)
        return NOTHING

    def __contains__(self, name: str) -> bool:
        return isinstance(self.raw, dict) and self.raw.get(name) is not None

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __iter__(self) -> Iterator["Loose"]:
        """An array's elements. Any other value stands for an array of one, as many providers allow."""
        if isinstance(self.raw, list):
            return map(Loose, self.raw)
        return iter(() if self.raw is None else (self,))

    def members(self) -> Iterator[tuple[str, "Loose"]]:
        if isinstance(self.raw, dict):
            yield from ((name, Loose(value)) for name, value in self.raw.items() if value is not None)

    @property
    def first(self) -> "Loose":
        return next(iter(self), NOTHING)

    @property
    def text(self) -> str:
        return self.raw if isinstance(self.raw, str) else ""

    @property
    def count(self) -> int | None:
        """A whole number that is not negative. Cohere writes its counts as floats."""
        if isinstance(self.raw, bool) or not isinstance(self.raw, int | float):
            return None
        return int(self.raw) if 0 <= self.raw < _LARGEST_COUNT else None

    @property
    def json(self) -> Json:
        return _bounded(self.raw, MAX_DEPTH)

    @property
    def spelt(self) -> str:
        """A string as it is, and any other value as JSON."""
        return self.text if isinstance(self.raw, str | None) else json.dumps(self.json, ensure_ascii=False)


NOTHING = Loose()


def parse(source: bytes | str, otherwise: Loose = NOTHING) -> Loose:
    try:
        text = source if isinstance(source, str) else source.decode("utf-8-sig", errors="replace")
        return Loose(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return otherwise


def total(*parts: Loose) -> int | None:
    """The sum of those that are counts; None if none is."""
    counts = [count for part in parts if (count := part.count) is not None]
    return sum(counts) if counts else None


def _bounded(value: object, depth: int) -> Json:
    if isinstance(value, dict):
        return {name: _bounded(member, depth - 1) for name, member in value.items()} if depth else "…"
    if isinstance(value, list):
        return [_bounded(element, depth - 1) for element in value] if depth else "…"
    if isinstance(value, float) and not isfinite(value):
        return str(value)
    return value if isinstance(value, str | int | float) else None
