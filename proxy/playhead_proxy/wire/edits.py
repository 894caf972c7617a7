"""Bytes are edited in place, so everything around a secret or a renamed id stays as it was."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from playhead_proxy.model import Chunk


class Edit(NamedTuple):
    start: int
    end: int
    replacement: bytes
    secret: bytes = b""
    """The decoded value, if it is worth looking for elsewhere."""


def disjoint(edits: Iterable[Edit]) -> list[Edit]:
    """Sorts the edits, and joins those that overlap under the replacement of the leftmost and longest."""
    result: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if not result or edit.start >= result[-1].end:
            result.append(edit)
        elif edit.end > result[-1].end:
            result[-1] = result[-1]._replace(end=edit.end)
    return result


def shifted(edits: Iterable[Edit], offset: int) -> Iterator[Edit]:
    for edit in edits:
        yield edit._replace(start=edit.start + offset, end=edit.end + offset)


def apply(data: bytes, edits: Sequence[Edit]) -> bytes:
    """`edits` must be disjoint."""
    if not edits:
        return data
    pieces = []
    position = 0
    for edit in edits:
        pieces += [data[position : edit.start], edit.replacement]
        position = edit.end
    return b"".join([*pieces, data[position:]])


def moved(offsets: Iterable[int], edits: Sequence[Edit]) -> Iterator[int]:
    """Yields where ascending offsets are after `edits`. One inside an edit stays inside its replacement."""
    index = growth = 0
    for offset in offsets:
        while index < len(edits) and edits[index].end <= offset:
            growth += len(edits[index].replacement) - (edits[index].end - edits[index].start)
            index += 1
        if index < len(edits) and edits[index].start < offset:
            start, end, replacement, _ = edits[index]
            yield start + growth + max(1, (offset - start) * len(replacement) // (end - start))
        else:
            yield offset + growth


def cut_like(chunks: Sequence[Chunk], body: bytes, passes: list[list[Edit]]) -> tuple[Chunk, ...]:
    """Cuts the edited body into the chunks that it came in."""
    ends = list(accumulate(len(chunk.data) for chunk in chunks))
    for edits in passes:
        ends = list(moved(ends, edits))
    spans = zip(chunks, pairwise([0, *ends]), strict=True)
    return tuple(Chunk(chunk.at, body[start:end]) for chunk, (start, end) in spans if start < end)
