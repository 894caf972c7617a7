"""Stores bytes of any size in a run's blobs, and reads them back.

Each request of a conversation repeats the one before. So `bases` picks the earlier body that a new one continues,
`delta` finds what they share, and `pieces` lists the new body as slices of old and new blobs. Only the rest is stored.
"""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from cachetools import FIFOCache

from playhead_proxy.model import Call, Request
from playhead_proxy.store import keys
from playhead_proxy.store.bodies import delta, pieces
from playhead_proxy.store.bodies.bases import Base, choose
from playhead_proxy.store.bodies.pieces import Node
from playhead_proxy.store.catalog import Tally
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
    def __init__(self, table: Table, serial: int, tally: Tally, cache: WriteCache) -> None:
        self._table = table
        self._serial = serial
        self._tally = tally
        self._cache = cache
        cache.uncommitted.add(serial)

    def add_blob(self, value: object) -> int:
        number = self._tally.blobs
        self._table.append(keys.blob(self._serial, number), value)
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
