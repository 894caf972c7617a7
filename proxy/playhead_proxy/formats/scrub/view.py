"""Bytes as the text that their reader will see, with JSON, URL and HTML escapes undone, and the way back."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from playhead_proxy.wire.edits import Edit

type Change = tuple[int, int, str]
"""A stretch of the text, and what to put there. That must need no escaping."""

# JSON inside JSON doubles its backslashes, and a URL inside a URL escapes its percent signs.
_ESCAPE = re.compile(
    r'\\++(?:u(?P<json>[0-9a-fA-F]{4})|(?P<short>[nrt"/]))?'
    r"|(?P<url>%(?:25){0,3}[0-7][0-9a-fA-F]|%[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){1,3})"
    r"|&\#(?:(?P<decimal>[0-9]{2,4})|x(?P<hex>[0-9a-fA-F]{2,4}));"
)
_SHORT = {"n": "\n", "r": "\r", "t": "\t"}


class View:
    def __init__(self, data: bytes) -> None:
        self._raw = data.decode("utf-8", "surrogateescape")
        self._seen = [0]
        self._shifts = [0]
        self.text = _ESCAPE.sub(self._character, self._raw)

    def spelling(self, at: int) -> str:
        return self._raw[self._place(at) : self._place(at + 1)]

    def edits(self, changes: Iterable[Change]) -> Iterator[Edit]:
        """`changes` are in order and do not overlap."""
        position = offset = 0
        for start, end, replacement in changes:
            first, last = self._place(start), self._place(end)
            begins = offset + self._size(position, first)
            position, offset = last, begins + self._size(first, last)
            yield Edit(begins, offset, replacement.encode())

    def _size(self, start: int, end: int) -> int:
        return len(self._raw[start:end].encode("utf-8", "surrogateescape"))

    def _place(self, at: int) -> int:
        return at + self._shifts[bisect_right(self._seen, at) - 1]

    def _character(self, found: re.Match[str]) -> str:
        self._shifts.append(self._shifts[-1] + len(found[0]) - 1)
        self._seen.append(found.end() - self._shifts[-1])
        if digits := found["json"] or found["hex"]:
            return chr(int(digits, 16))
        if found["url"]:
            return unquote(_once(found["url"]))[0]
        if found["decimal"]:
            return chr(int(found["decimal"]))
        return _SHORT.get(found["short"], found["short"] or "\\")


def _once(escape: str) -> str:
    return "%" + escape[-2:] if escape.count("%") == 1 else escape
