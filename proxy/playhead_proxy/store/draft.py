"""A write transaction. Only LMDB can write, so the pages that it is about to follow are checked first.

What it has changed so far is in memory, copied from pages that were checked. The rest are those of the last commit.
"""

from collections.abc import Iterator

import lmdb

from playhead_proxy.store.tree import LAST_KEY, Link, Tree


class Draft:
    def __init__(self, transaction: "lmdb.Transaction[bytes]", committed: Tree) -> None:
        self._transaction = transaction
        self._committed = committed
        self._surveyed: Link | None = None

    def get(self, key: bytes) -> bytes | None:
        self._committed.locate(key)
        return self._transaction.get(key)

    def onward(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        self._check_around(key)
        cursor = self._transaction.cursor()
        found = cursor.set_range(key)
        while found:
            self._check_around(cursor.key())
            yield cursor.item()
            found = cursor.next()

    def before(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        self._check_around(key)
        cursor = self._transaction.cursor()
        found = cursor.prev() if cursor.set_range(key) else cursor.last()
        while found:
            self._check_around(cursor.key())
            yield cursor.item()
            found = cursor.prev()

    def put(self, key: bytes, record: bytes) -> None:
        self._committed.locate(key)
        self._transaction.put(key, record)

    def append(self, key: bytes, record: bytes) -> None:
        self._committed.locate(LAST_KEY)
        if not self._transaction.put(key, record, append=True):
            self.put(key, record)

    def delete(self, key: bytes) -> None:
        self._check_around(key)
        self._transaction.delete(key)

    def delete_all(self, prefix: bytes) -> None:
        self._check_around(prefix)
        cursor = self._transaction.cursor()
        while cursor.set_range(prefix) and cursor.key().startswith(prefix):
            self._check_around(cursor.key())
            cursor.delete()

    def _check_around(self, key: bytes) -> None:
        """A cursor steps onto the next page, and a page that a deletion leaves nearly empty is merged with it."""
        self._committed.locate(key)
        if not (self._surveyed and self._surveyed.low <= key < self._surveyed.high):
            self._surveyed = self._committed.check_around(key)
