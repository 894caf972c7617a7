"""A body as a list of pieces, each a slice of a blob. Blobs belong to one run and never change.

A piece always points at literal bytes, never at another body, so there is no chain of deltas to follow. But the list
grows with a conversation, and storing it whole for each step would be quadratic again. So it is cut into groups at
places that depend on the pieces alone; a group is a blob too, and the next body shares those that did not change.
Groups are grouped likewise, until the list is short.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from playhead_proxy.store.bodies.delta import Copy

type Piece = tuple[int, int, int]
"""A blob's number, and where the slice starts and ends in it."""
type Node = Piece | int
"""A piece, or the number of a blob that lists more nodes."""
type Groups = Mapping[tuple[Node, ...], int]
type AddBlob = Callable[[object], int]

BLOB_SIZE = 64 << 10
_USUAL_GROUP = 12
_LARGEST_GROUP = 64


def literal(data: bytes, add: AddBlob) -> list[Piece]:
    return splice(data, (), (), add)


def splice(body: bytes, copies: Iterable[Copy], base: Sequence[Piece], add: AddBlob) -> list[Piece]:
    """Returns the pieces of `body`: those of `base` where it copies from there, and new blobs for all the rest."""
    copies = [*copies, Copy(len(body), 0, 0)]
    view = memoryview(body)
    starts = [0, *(copy.at + copy.length for copy in copies)]
    rest = [view[start : copy.at] for start, copy in zip(starts, copies, strict=False)]
    new = _Slicer(_store(rest, add))
    old = _Slicer(base)
    pieces: list[Piece] = []
    used = 0
    for gap, copy in zip(rest, copies, strict=True):
        _extend(pieces, new.slice(used, len(gap)))
        _extend(pieces, old.slice(copy.source, copy.length))
        used += len(gap)
    return pieces


def fold(pieces: Sequence[Piece], known: Groups, add: AddBlob) -> tuple[list[Node], Groups]:
    """Returns a short list of nodes for `pieces`, and the groups under it. Those in `known` are not added again."""
    nodes: list[Node] = list(pieces)
    groups: dict[tuple[Node, ...], int] = {}
    while len(nodes) > 2 * _USUAL_GROUP:
        parents: list[Node] = []
        start = 0
        for end in _group_ends(nodes):
            group = tuple(nodes[start:end])
            number = known.get(group)
            groups[group] = number = add(group) if number is None else number
            parents.append(number)
            start = end
        if not parents:
            break
        nodes = parents + nodes[start:]
    return nodes, groups


def _group_ends(nodes: Sequence[Node]) -> Iterator[int]:
    chosen = [end for end, digest in enumerate(map(hash, zip(nodes)), 1) if not digest % _USUAL_GROUP]
    start = 0
    for end in [*chosen, len(nodes) + 1]:
        while end - start > _LARGEST_GROUP:
            yield (start := start + _LARGEST_GROUP)
        if start + 1 < end <= len(nodes):
            yield (start := end)


def _store(parts: Iterable[memoryview], add: AddBlob) -> list[Piece]:
    """Packs `parts` end to end into new blobs."""
    pieces: list[Piece] = []
    blob = b""
    for part in parts:
        while part:
            room = BLOB_SIZE - len(blob)
            blob, part = blob + part[:room], part[room:]
            if len(blob) == BLOB_SIZE:
                pieces.append((add(blob), 0, BLOB_SIZE))
                blob = b""
    return [*pieces, (add(blob), 0, len(blob))] if blob else pieces


def _extend(pieces: list[Piece], more: list[Piece]) -> None:
    if pieces and more and (pieces[-1][0], pieces[-1][2]) == more[0][:2]:
        number, start, _ = pieces.pop()
        more[0] = (number, start, more[0][2])
    pieces += more


class _Slicer:
    """Cuts a list of pieces as if it were the bytes that it stands for."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces = pieces
        self._offsets = [0, *accumulate([end - start for _, start, end in pieces])]

    def slice(self, offset: int, length: int) -> list[Piece]:
        if not length:
            return []
        first = bisect_right(self._offsets, offset) - 1
        after = bisect_right(self._offsets, offset + length - 1)
        cut = list(self._pieces[first:after])
        number, start, end = cut[0]
        cut[0] = (number, start + offset - self._offsets[first], end)
        number, start, end = cut[-1]
        cut[-1] = (number, start, end - (self._offsets[after] - offset - length))
        return cut
