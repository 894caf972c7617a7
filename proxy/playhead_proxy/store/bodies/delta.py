"""Finds the stretches that a body shares with an earlier one.

Python cannot afford to look at each byte, so this probes: it searches the earlier body for a few bytes of the new one,
and extends a hit in both directions with memcmp. Probes thin out across new text. What they miss is stored again.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

_PROBE = 32
_SHORTEST_COPY = 128
_NEAR = 2048
_FAR = 4 << 20
_FAR_SEARCHES = 24
_LONGEST_COMPARISON = 1 << 20  # a comparison holds the GIL


class Copy(NamedTuple):
    """`body[at : at + length] == base[source : source + length]`"""

    at: int
    source: int
    length: int


def copies(base: bytes, body: bytes) -> Iterator[Copy]:
    """The copies come in order of `at`, and do not overlap in `body`."""
    shorter = min(len(base), len(body))
    head = _agree_after(base, 0, body, 0, shorter)
    if head < _SHORTEST_COPY:
        head = 0
    else:
        yield Copy(0, 0, head)
    tail = _agree_before(base, len(base), body, len(body), shorter - head)
    if tail < _SHORTEST_COPY:
        tail = 0
    yield from _between(base, body, head, len(body) - tail)
    if tail:
        yield Copy(len(body) - tail, len(base) - tail, tail)


def _between(base: bytes, body: bytes, start: int, end: int) -> Iterator[Copy]:
    done = resume = at = start  # where the last copy ended in `body` and in `base`, and where the next probe is taken
    far_searches = _FAR_SEARCHES
    for _ in range(256 + (end - start) // 512):
        if at + _PROBE > end:
            return
        probe, gap = body[at : at + _PROBE], at - done
        source = _find_near(base, probe, resume + gap)  # as if the gap replaced as many bytes
        if source < 0:
            source = _find_near(base, probe, resume)  # as if it was inserted
        if source < 0 and far_searches and gap >= _SHORTEST_COPY and end - at > len(base) // 64:
            far_searches -= 1
            source = base.find(probe, max(0, resume - _FAR), resume + _FAR)
        if source >= 0:
            before = _agree_before(base, source, body, at, min(gap, source))
            after = _agree_after(base, source, body, at, min(end - at, len(base) - source))
            if before + after >= _SHORTEST_COPY:
                yield Copy(at - before, source - before, before + after)
                done = at = at + after
                resume = source + after
                continue
        at += max(_PROBE, gap // 2)


def _find_near(base: bytes, probe: bytes, place: int) -> int:
    ahead = base.find(probe, place, place + _NEAR)
    return ahead if ahead >= 0 else base.rfind(probe, max(0, place - _NEAR), place + _PROBE)


def _agree_after(base: bytes, source: int, body: bytes, at: int, limit: int) -> int:
    view = memoryview(body)
    return _extent(lambda low, high: base.startswith(view[at + low : at + high], source + low), limit)


def _agree_before(base: bytes, source: int, body: bytes, at: int, limit: int) -> int:
    view = memoryview(body)
    return _extent(lambda low, high: base.startswith(view[at - high : at - low], source - high), limit)


def _extent(agree: Callable[[int, int], bool], limit: int) -> int:
    """Counts the bytes that agree, up to `limit`: strides grow until one fails, and that one is bisected."""
    low, stride = 0, 64
    while agree(low, high := min(low + stride, limit)):
        if high == limit:
            return limit
        low, stride = high, min(stride * 4, _LONGEST_COMPARISON)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if agree(low, middle) else (low, middle)
    return low
