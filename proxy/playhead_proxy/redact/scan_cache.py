"""Reads a long text stretch by stretch, and remembers what it found in each.

A conversation resends its history, so all but the last stretch of a request has usually been read before. A stretch
ends in a comma. So this finds all that a reading of the whole would, if nothing that is looked for, with whatever it
looks at around itself, can hold a comma. Judging what was found is for the caller, on the whole text.
"""

from collections.abc import Callable, Hashable, Iterable
from threading import Lock

from cachetools import FIFOCache

SIZES = (48 << 10, 2 << 10)
"""The least bytes in a stretch: long ones to pass quickly over what is old, made of short ones to read little anew."""
_END = b"},"
"""A stretch ends between two messages, where a cut stays put when an earlier message changes its length."""
_SAMPLE = 48
_CACHED_BYTES = 12 << 20

type Parts[T] = Iterable[tuple[int, T]]
"""Where each stretch starts, and what was found in it."""


def union[T: Hashable](parts: Parts[set[T]]) -> set[T]:
    return set[T]().union(*(found for _, found in parts))


class ScanCache[T]:
    """Threads may share it. What it returns is shared, and must not be changed."""

    def __init__(self, read: Callable[[bytes], T], join: Callable[[Parts[T]], T]) -> None:
        self._read, self._join = read, join
        self._seen: FIFOCache[tuple[int, bytes], tuple[bytes, T]] = FIFOCache(_CACHED_BYTES, lambda seen: len(seen[0]))
        self._lock = Lock()

    def read(self, data: bytes, level: int = 0) -> T:
        if level == len(SIZES) or len(data) <= SIZES[-1]:
            return self._read(data)
        parts = []
        start, least = 0, SIZES[level]
        while (end := data.find(_END, start + least) + len(_END)) >= len(_END):
            # Hashing a stretch would cost a good part of what reading it does. Comparing it costs next to nothing.
            sample = end - start, data[start + least // 2 : start + min(least, least // 2 + _SAMPLE)]
            with self._lock:
                seen = self._seen.get(sample)
            if seen is None or not data.startswith(seen[0], start):
                stretch = data[start:end]
                seen = stretch, self.read(stretch, level + 1)
                if len(stretch) <= _CACHED_BYTES // 2:
                    with self._lock:
                        self._seen[sample] = seen
            parts.append((start, seen[1]))
            start = end
        rest = self.read(data[start:], level + 1)
        return self._join([*parts, (start, rest)]) if parts else rest
