"""Tells which of many byte strings a text may hold, at a cost that does not grow with their number.

The text is sampled at a fixed stride, and the samples are looked up among the strings' pieces.
"""

import sys
from typing import Literal, NamedTuple

_FEW = 32
"""It is quicker to search for this many strings than to sample a text densely."""


class Needle(NamedTuple):
    text: bytes
    secret: bytes
    stand_in: bytes
    is_base64: bool = False
    is_word: bool = False
    """An ordinary word, which is the secret only where the text calls it one."""


class _Sampled:
    def __init__(self, word: Literal["I", "Q"], size: int, stride: int) -> None:
        self._word, self._size, self._stride = word, size, stride
        self._by_piece: dict[int, set[Needle]] = {}
        self.shortest = size + stride - 1
        self.needles: set[Needle] = set()

    def add(self, needle: Needle) -> None:
        self.needles.add(needle)
        for piece in self._pieces(needle.text):
            self._by_piece.setdefault(piece, set()).add(needle)

    def remove(self, needle: Needle) -> None:
        self.needles.discard(needle)
        for piece in self._pieces(needle.text):
            self._by_piece[piece].discard(needle)
            if not self._by_piece[piece]:
                del self._by_piece[piece]

    def candidates(self, data: bytes) -> set[Needle]:
        words = memoryview(data)[: len(data) // self._size * self._size].cast(self._word)
        pieces = self._by_piece.keys() & words[:: self._stride // self._size]
        return {needle for piece in pieces for needle in self._by_piece[piece]}

    def _pieces(self, text: bytes) -> set[int]:
        """Wherever `text` stands, one of these is sampled. They come from its end, since keys tend to start alike."""
        tail = text[-self.shortest :]
        return {int.from_bytes(tail[start : start + self._size], sys.byteorder) for start in range(self._stride)}


class Index:
    """For strings of 7 bytes or more."""

    def __init__(self) -> None:
        self._long = _Sampled("Q", size=8, stride=16)
        self._short = _Sampled("I", size=4, stride=4)
        self.with_commas: set[Needle] = set()

    def __bool__(self) -> bool:
        return bool(self._long.needles or self._short.needles)

    def add(self, needle: Needle) -> None:
        self._part(needle).add(needle)
        if b"," in needle.text:
            self.with_commas.add(needle)

    def remove(self, needle: Needle) -> None:
        self._part(needle).remove(needle)
        self.with_commas.discard(needle)

    def everything(self) -> set[Needle]:
        return self._long.needles | self._short.needles

    def candidates(self, data: bytes) -> set[Needle]:
        short = self._short.needles if len(self._short.needles) <= _FEW else self._short.candidates(data)
        return self._long.candidates(data) | short

    def _part(self, needle: Needle) -> _Sampled:
        return self._long if len(needle.text) >= self._long.shortest else self._short
