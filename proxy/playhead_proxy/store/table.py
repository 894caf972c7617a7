"""A snapshot or a write transaction as an ordered table of checked records.

A damaged key does not fail a look-up: it misleads the search, which then finds nothing. Such a search always ends next
to the key that misled it, so absence is believed only once the records on both sides have passed their checksums.
"""

from collections.abc import Iterator
from itertools import islice
from mmap import PAGESIZE
from typing import Any, Protocol

from playhead_proxy.store import codec
from playhead_proxy.store.draft import Draft
from playhead_proxy.store.errors import Damage


class Source(Protocol):
    """Sealed records in the order of their keys."""

    def get(self, key: bytes) -> bytes | None: ...

    def onward(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        """From `key` on."""

    def before(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Those below `key`, the nearest first."""


class Table:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.written = 0
        """About how many bytes of the file the records put so far take up."""

    def get(self, key: bytes) -> Any:
        """The record under `key`, or None."""
        record = self._source.get(key)
        if record is None:
            _verify_first(self._source.before(key))
            _verify_first(self._source.onward(key))
            return None
        return codec.unseal(key, record)

    def need(self, key: bytes) -> Any:
        """A record that another one refers to."""
        value = self.get(key)
        if value is None:
            raise Damage(f"record {key[:24].hex()} is missing")
        return value

    def put(self, key: bytes, value: object) -> None:
        self._draft.put(key, self._sealed(key, value))

    def append(self, key: bytes, value: object) -> None:
        """As `put`, for a key that is likely the last of all. LMDB then fills its pages where it would halve them."""
        self._draft.append(key, self._sealed(key, value))

    def delete(self, key: bytes) -> None:
        self._draft.delete(key)

    def delete_all(self, prefix: bytes) -> None:
        self._draft.delete_all(prefix)

    def scan(self, prefix: bytes, *, backward: bool = False) -> Iterator[Any]:
        """The records whose keys start with `prefix`, in the order of their keys."""
        if backward:
            stem = prefix.rstrip(b"\xff")
            end = stem[:-1] + bytes([stem[-1] + 1])
            ahead, behind = self._source.before(end), self._source.onward(end)
        else:
            ahead, behind = self._source.onward(prefix), self._source.before(prefix)
        _verify_first(behind)
        for key, record in ahead:
            if not key.startswith(prefix):
                codec.verify(key, record)
                return
            yield codec.unseal(key, record)

    def scan_exactly(self, prefix: bytes, expected: int, *, backward: bool = False) -> list[Any]:
        records = list(self.scan(prefix, backward=backward))
        if len(records) != expected:
            raise Damage(f"it has {len(records)} records under {prefix.hex()} where {expected} were written")
        return records

    @property
    def _draft(self) -> Draft:
        assert isinstance(self._source, Draft), "a snapshot cannot be changed"
        return self._source

    def _sealed(self, key: bytes, value: object) -> bytes:
        record = codec.seal(key, value)
        size = len(key) + len(record)
        self.written += size if size < PAGESIZE // 2 else size + -size % PAGESIZE  # a large one has pages to itself
        return record


def _verify_first(records: Iterator[tuple[bytes, bytes]]) -> None:
    for key, record in islice(records, 1):
        codec.verify(key, record)
