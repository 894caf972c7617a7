"""A cache with a bound on its memory.

What a writer remembers of the runs that it is writing, so as not to store anything twice.

Forgetting is always safe: it costs time or space, never data. Remembering a blob that was rolled back is not, so each
transaction works on a copy, which replaces the original only once it has been committed.

Bytes of any size, into a run's blobs and back.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from playhead_proxy.model import Call, Request, Response
from playhead_proxy.store import keys
from playhead_proxy.store.bodies import delta
from playhead_proxy.store.bodies.bases import Base, choose
from playhead_proxy.store.bodies.pieces import BLOB_SIZE, Node, Piece, fold, literal, splice
from playhead_proxy.store.catalog import Tally
from playhead_proxy.store.table import Table


class Recent[K: Hashable, V]:
    """A mapping that drops its oldest entries while they weigh more than `limit`. The newest always stays.

    Several threads may `get` and `put` at once.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._weight = 0
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: K, value: V, weight: int) -> None:
        with self._lock:
            self.drop(key)
            while self._entries and self._weight + weight > self._limit:
                self.drop(next(iter(self._entries)))
            self._entries[key] = (value, weight)
            self._weight += weight

    def drop(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            self._weight -= entry[1]

    def drop_where(self, condition: Callable[[K], bool]) -> None:
        for key in list(filter(condition, self._entries)):
            self.drop(key)

    def copy(self) -> Self:
        twin = type(self)(self._limit)
        twin._weight, twin._entries = self._weight, self._entries.copy()
        return twin


BASES_PER_RUN = 128
BODY_BYTES = 64 << 20
_PIECES = 250_000
_BEGUN_BYTES = 256 << 20
_STAGED_STEPS = 4


@dataclass(frozen=True, slots=True)
class OpenStep:
    """The input of a step that has not ended, and the blob that it was written to."""

    input: Request | Call
    blob: int


@dataclass(frozen=True, slots=True)
class Staged:
    """The first `size` bytes of a body, written ahead of its step."""

    source: Request | Response
    pieces: tuple[Piece, ...]
    size: int
    is_whole: bool


@dataclass(frozen=True, slots=True)
class WriteCache:
    """Each key is, or starts with, a run's serial."""

    bases: Recent[int, tuple[Base, ...]] = field(default_factory=lambda: Recent(_PIECES))
    bodies: Recent[tuple[int, Base], bytes] = field(default_factory=lambda: Recent(BODY_BYTES))
    begun: Recent[tuple[int, str], OpenStep] = field(default_factory=lambda: Recent(_BEGUN_BYTES))
    staged: Recent[tuple[int, str], Staged] = field(default_factory=lambda: Recent(_STAGED_STEPS))

    def copy(self) -> "WriteCache":
        return WriteCache(self.bases.copy(), self.bodies.copy(), self.begun.copy(), self.staged.copy())

    def add_base(self, serial: int, base: Base, body: bytes, *, instead_of: Base | None) -> None:
        before = self.bases.get(serial) or ()
        after = (base, *(other for other in before if other is not instead_of))[:BASES_PER_RUN]
        for dropped in set(before).difference(after):
            self.bodies.drop((serial, dropped))
        self.bases.put(serial, after, sum(len(other.pieces) + 16 for other in after))
        if len(body) <= BODY_BYTES:
            self.bodies.put((serial, base), body, len(body))

    def forget(self, serial: int) -> None:
        self.bases.drop(serial)
        self.bodies.drop_where(lambda key: key[0] == serial)
        self.begun.drop_where(lambda key: key[0] == serial)
        self.staged.drop_where(lambda key: key[0] == serial)


type Stored = bytes | Sequence[Node]
"""What a record holds in place of a body: the body itself if it is short."""

_WORTH_SHARING = 512
_LARGEST_JOINED = 512 << 10


class BodyWriter:
    def __init__(self, table: Table, serial: int, tally: Tally, memory: WriteCache) -> None:
        self._table = table
        self._serial = serial
        self._tally = tally
        self._memory = memory

    def add_blob(self, value: object) -> int:
        number = self._tally.blobs
        self._table.append(keys.blob(self._serial, number), value)
        self._tally.blobs += 1
        return number

    def whole(self, body: bytes) -> Stored:
        """For a body that is not expected to recur."""
        if len(body) <= BLOB_SIZE:
            return body
        return fold(literal(body, self.add_blob), {}, self.add_blob)[0]

    def shared(self, body: bytes) -> Stored:
        """For a body that may repeat much of an earlier one, and be repeated in turn."""
        if len(body) < _WORTH_SHARING:
            return body
        base = choose(self._memory.bases.get(self._serial) or (), body)
        copies = list(delta.copies(self._recall(base), body)) if base else []
        spliced = splice(body, copies, base.pieces if base else (), self.add_blob)
        nodes, groups = fold(spliced, base.groups if base else {}, self.add_blob)
        superseded = base if base and base.is_superseded(copies) else None
        self._memory.add_base(self._serial, Base.of(body, spliced, groups), body, instead_of=superseded)
        return nodes

    def _recall(self, base: Base) -> bytes:
        body = self._memory.bodies.get((self._serial, base))
        return body or BodyReader(self._table, self._serial, Recent(1 << 20)).body(base.pieces)


class BodyReader:
    def __init__(self, table: Table, serial: int, cache: Recent[int, Any]) -> None:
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
        self._cache.put(~number, joined, 500 + len(joined))
        return [joined]

    def _cached_blob(self, number: int) -> Any:
        blob = self._cache.get(number)
        if blob is None:
            blob = self.blob(number)
            if isinstance(blob, bytes):
                blob = memoryview(blob)  # to be sliced without a copy
            self._cache.put(number, blob, 500 + len(blob) * (1 if isinstance(blob, memoryview) else 150))
        return blob
