"""An LMDB transaction as an ordered table of checked records.

A damaged key does not fail a look-up: it misleads the search, which then finds nothing. Such a search always ends next
to the key that misled it, so absence is believed only once the records on both sides have passed their checksums.
"""

from collections.abc import Iterator
from mmap import PAGESIZE
from typing import Any

import lmdb

from playhead_proxy.store import codec
from playhead_proxy.store.errors import Damage


class Table:
    def __init__(self, transaction: "lmdb.Transaction[bytes]") -> None:
        self._transaction = transaction
        self.written = 0
        """About how many bytes of the file the records put so far take up."""

    def get(self, key: bytes) -> Any:
        """The record under `key`, or None."""
        record = self._transaction.get(key)
        if record is None:
            self._seek(key)
            return None
        return codec.unseal(key, record)

    def need(self, key: bytes) -> Any:
        """A record that another one refers to."""
        value = self.get(key)
        if value is None:
            raise Damage(f"record {key[:24].hex()} is missing")
        return value

    def put(self, key: bytes, value: object) -> None:
        self._transaction.put(key, self._sealed(key, value))

    def append(self, key: bytes, value: object) -> None:
        """As `put`, for a key that is likely the last of all. LMDB then fills its pages where it would halve them."""
        record = self._sealed(key, value)
        if not self._transaction.put(key, record, append=True):
            self._transaction.put(key, record)

    def delete(self, key: bytes) -> None:
        self._transaction.delete(key)

    def delete_all(self, prefix: bytes) -> None:
        cursor = self._transaction.cursor()
        while cursor.set_range(prefix) and cursor.key().startswith(prefix):
            cursor.delete()

    def scan(self, prefix: bytes, *, backward: bool = False) -> Iterator[Any]:
        """The records whose keys start with `prefix`, in the order of their keys."""
        if backward:
            stem = prefix.rstrip(b"\xff")
            cursor = self._seek(stem[:-1] + bytes([stem[-1] + 1]))
            found = cursor.prev() if cursor.key() else cursor.last()
        else:
            cursor = self._seek(prefix)
            found = bool(cursor.key())
        previous = None
        while found:
            key, record = cursor.item()
            if not key.startswith(prefix):
                codec.verify(key, record)
                return
            if previous is not None and not (key < previous if backward else key > previous):
                raise Damage("its records are out of order")
            yield codec.unseal(key, record)
            previous = key
            found = cursor.prev() if backward else cursor.next()

    def scan_exactly(self, prefix: bytes, expected: int, *, backward: bool = False) -> list[Any]:
        records = list(self.scan(prefix, backward=backward))
        if len(records) != expected:
            raise Damage(f"it has {len(records)} records under {prefix.hex()} where {expected} were written")
        return records

    def _sealed(self, key: bytes, value: object) -> bytes:
        record = codec.seal(key, value)
        size = len(key) + len(record)
        self.written += size if size < PAGESIZE // 2 else size + -size % PAGESIZE  # a large one has pages to itself
        return record

    def _seek(self, key: bytes) -> "lmdb.Cursor[bytes]":
        """A cursor on the first record from `key` onward, if there is one."""
        cursor = self._transaction.cursor()
        if cursor.prev() if cursor.set_range(key) else cursor.last():
            codec.verify(*cursor.item())
            if cursor.key() >= key:
                raise Damage("its records are out of order")
        if cursor.set_range(key):
            codec.verify(*cursor.item())
            if cursor.key() < key:
                raise Damage("its records are out of order")
        return cursor
