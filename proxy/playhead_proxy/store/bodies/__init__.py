"""Stores bytes of any size in a run's blobs, and reads them back.

Each request of a conversation repeats the one before. So `choose` picks the earlier body that a new one continues,
`delta` finds what they share, and `pieces` lists the new body as slices of old and new blobs. Only the rest is stored.

Many conversations may share a run, so each earlier body is known by a few short marks. Some are spread over it, to
estimate how much of it recurs. The others come from its newest text, which tells it from conversations with the same
system prompt and tools.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from operator import itemgetter
from typing import Any, NamedTuple

from cachetools import FIFOCache

from playhead_proxy.model import Call, Request
from playhead_proxy.store import keys
from playhead_proxy.store.bodies import delta, pieces
from playhead_proxy.store.bodies.pieces import Groups, Node, Piece
from playhead_proxy.store.catalog import Tally
from playhead_proxy.store.lmdb_file.tree import WriteTable
from playhead_proxy.store.table import Table

type Stored = bytes | Sequence[Node]
"""What a record holds in place of a body: the body itself if it is short."""

BASES_PER_RUN = 128
BODY_BYTES = 64 << 20
_PIECES = 250_000
_OPEN_STEP_BYTES = 257 << 20
_READ_CACHE_BYTES = 32 << 20
_WORTH_SHARING = 512
_LARGEST_JOINED = 512 << 10
_MARK = 48
_SPREAD_MARKS = 4
_NEW_MARKS = 3
_DRIFT = 256
_FAR_SEARCH_BYTES = 32 << 20


class Mark(NamedTuple):
    offset: int
    text: bytes


@dataclass(frozen=True, slots=True, eq=False)
class Base:
    """A body that is in the store, without its bytes. Its first mark is the newest."""

    length: int
    pieces: Sequence[Piece]
    groups: Groups
    marks: Sequence[Mark]

    @classmethod
    def of(cls, body: bytes, pieces: Sequence[Piece], groups: Groups) -> "Base":
        lengths = [end - start for _, start, end in pieces]
        newest = sorted(zip(map(itemgetter(0), pieces), lengths, accumulate(lengths), strict=True), reverse=True)
        middles = (end - (length + _MARK + 1) // 2 for _, length, end in newest if length >= 2 * _MARK)
        new = list(islice(middles, _NEW_MARKS))
        spread = [(len(body) - _MARK) * (2 * n + 1) // (2 * _SPREAD_MARKS) for n in range(_SPREAD_MARKS)]
        return cls(len(body), pieces, groups, [Mark(at, body[at : at + _MARK]) for at in new + spread])

    def is_superseded(self, copies: Sequence[delta.Copy]) -> bool:
        """Tells whether a body with these copies from it will serve later bodies as well as it would."""
        return sum(copy.length for copy in copies) > 0.9 * self.length and any(
            0 <= self.marks[0].offset - copy.source < copy.length for copy in copies
        )


def choose(bases: Sequence[Base], body: bytes) -> Base | None:
    """Returns the most promising of `bases`, which are in order of age, newest first."""
    # The usual case, seen with one comparison for each: the body only adds a little to one of them.
    continued = (base for base in bases if body.startswith(base.marks[0].text, base.marks[0].offset))
    best = max(continued, key=lambda base: base.length, default=None)
    if best and best.length <= len(body) and _shared_in_place(best, body) >= 0.8 * len(body):
        return best
    best, most = None, 0.0
    for base in bases:
        if min(base.length, len(body)) > most and (shared := _shared_in_place(base, body)) > most:
            best, most = base, shared
    if best is None or most < 0.75 * len(body):
        # A history that is trimmed at the front moves, so marks have to be sought everywhere.
        for base in bases[: _FAR_SEARCH_BYTES // (_NEW_MARKS * len(body))]:
            if base.length > most and base.marks[0].text in body:
                shared = min(base.length, len(body)) * sum(mark.text in body for mark in base.marks) / len(base.marks)
                if shared > most:
                    best, most = base, shared
    return best or next(iter(bases), None)


def _shared_in_place(base: Base, body: bytes) -> float:
    """Estimates it from the marks that are about as far from the start of `body`, or from its end, as they were."""
    growth = len(body) - base.length
    found = 0
    for offset, text in base.marks:
        for place in (offset, offset + growth):
            if place >= 0 and body.find(text, max(0, place - _DRIFT), place + _DRIFT) >= 0:
                found += 1
                break
    return min(base.length, len(body)) * found / len(base.marks)


class OpenStep(NamedTuple):
    """The input of a step that has not ended, and the blob that it was written to."""

    input: Request | Call
    blob: int

    def weight(self) -> int:
        return (16 << 10) + (len(self.input.body) if isinstance(self.input, Request) else 0)


class WriteCache:
    """What a writer remembers of the runs that it is writing, by their serials, so as not to store anything twice.

    Forgetting is always safe: it costs time or space, never data. Remembering a blob that was rolled back is not, so
    the runs that a failed transaction wrote to are forgotten before the next one.
    """

    def __init__(self) -> None:
        self.bases = FIFOCache[int, tuple[Base, ...]](
            _PIECES, lambda bases: sum(len(each.pieces) + 16 for each in bases)
        )
        self.bodies = FIFOCache[tuple[int, Base], bytes](BODY_BYTES, len)
        self.open_steps = FIFOCache[tuple[int, str], OpenStep](_OPEN_STEP_BYTES, OpenStep.weight)
        self.uncommitted: set[int] = set()

    def add_base(self, serial: int, base: Base, body: bytes, *, instead_of: Base | None) -> None:
        before = self.bases.pop(serial, ())
        after = (base, *(other for other in before if other is not instead_of))[:BASES_PER_RUN]
        for dropped in set(before).difference(after):
            self.bodies.pop((serial, dropped), None)
        while after and self.bases.getsizeof(after) > _PIECES:
            after = after[:-1]
        self.bases[serial] = after
        if len(body) <= BODY_BYTES:
            self.bodies[serial, base] = body

    def forget(self, serial: int) -> None:
        self.bases.pop(serial, None)
        caches: list[FIFOCache[Any, Any]] = [self.bodies, self.open_steps]
        for cache in caches:
            for key in [key for key in cache if key[0] == serial]:
                del cache[key]

    def forget_uncommitted(self) -> None:
        while self.uncommitted:
            self.forget(self.uncommitted.pop())


class BodyWriter:
    def __init__(self, table: WriteTable, serial: int, tally: Tally, cache: WriteCache) -> None:
        self._table = table
        self._serial = serial
        self._tally = tally
        self._cache = cache
        cache.uncommitted.add(serial)

    def add_blob(self, value: object) -> int:
        number = self._tally.blobs
        self._table.put(keys.blob(self._serial, number), value, likely_last=True)
        self._tally.blobs += 1
        return number

    def whole(self, body: bytes) -> Stored:
        """Stores a body that is not expected to recur."""
        if len(body) <= pieces.BLOB_SIZE:
            return body
        return pieces.fold(pieces.literal(body, self.add_blob), {}, self.add_blob)[0]

    def shared(self, body: bytes) -> Stored:
        """Stores a body that may repeat much of an earlier one, and be repeated in turn."""
        if len(body) < _WORTH_SHARING:
            return body
        base = choose(self._cache.bases.get(self._serial, ()), body)
        copies = list(delta.copies(self._recall(base), body)) if base else []
        spliced = pieces.splice(body, copies, base.pieces if base else (), self.add_blob)
        nodes, groups = pieces.fold(spliced, base.groups if base else {}, self.add_blob)
        superseded = base if base and base.is_superseded(copies) else None
        self._cache.add_base(self._serial, Base.of(body, spliced, groups), body, instead_of=superseded)
        return nodes

    def _recall(self, base: Base) -> bytes:
        body = self._cache.bodies.get((self._serial, base))
        return body or BodyReader(self._table, self._serial, BlobCache()).body(base.pieces)


class BlobCache:
    """The blobs of one run that were read last. Any thread may use it."""

    def __init__(self) -> None:
        self._blobs = FIFOCache[int, Any](
            _READ_CACHE_BYTES, lambda blob: 500 + len(blob) * (150 if isinstance(blob, list) else 1)
        )
        self._lock = threading.Lock()

    def get(self, number: int) -> Any:
        try:
            return self._blobs[number]
        except KeyError:
            return None

    def put(self, number: int, blob: Any) -> None:
        with self._lock:
            self._blobs[number] = blob


class BodyReader:
    def __init__(self, table: Table, serial: int, cache: BlobCache) -> None:
        self._table = table
        self._serial = serial
        self._cache = cache

    def blob(self, number: int) -> Any:
        return self._table.need(keys.blob(self._serial, number))

    def body(self, stored: Stored) -> bytes:
        return stored if isinstance(stored, bytes) else b"".join(self._slices(stored))

    def _slices(self, nodes: Sequence[Node]) -> list[bytes]:
        slices: list[bytes] = []
        for node in nodes:
            if isinstance(node, int):
                slices += self._group(node)
            else:
                number, start, end = node
                slices.append(self._cached_blob(number)[start:end])
        return slices

    def _group(self, number: int) -> list[bytes]:
        """The next bodies have most of this one's groups. One that recurs is kept joined, under a key of its own."""
        if joined := self._cache.get(~number):
            return [joined]
        is_new = self._cache.get(number) is None
        slices = self._slices(self._cached_blob(number))
        if is_new or sum(map(len, slices)) > _LARGEST_JOINED:
            return slices
        joined = b"".join(slices)
        self._cache.put(~number, joined)
        return [joined]

    def _cached_blob(self, number: int) -> Any:
        blob = self._cache.get(number)
        if blob is None:
            blob = self.blob(number)
            if isinstance(blob, bytes):
                blob = memoryview(blob)  # to be sliced without a copy
            self._cache.put(number, blob)
        return blob
