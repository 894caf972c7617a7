"""One snapshot's B-tree and its free pages, and a write transaction on top of that snapshot.

Each page is checked as a search reaches it, so the cost does not grow with the store. The caller keeps the snapshot
from being overwritten, by holding an LMDB transaction.
"""

import operator
import os
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import lmdb

from playhead_proxy.store.errors import StoreDamage
from playhead_proxy.store.lmdb_file import pages
from playhead_proxy.store.lmdb_file.pages import DATA_FILE, NO_PAGE, PAGE_HEADER, Header, Page, Place, Root

LAST_KEY = b"\xff" * 512
_CACHED_PAGES = 512
_DEEPEST = 32
_NUMBER_SIZE = 8
_SHORT_LIST = 256


class Link(NamedTuple):
    """A page as its parent sees it: how far above the leaves it is, and the range that its keys are in."""

    number: int
    height: int
    low: bytes = b""
    high: bytes = LAST_KEY

    def child(self, page: Page, index: int) -> "Link":
        low = page.keys[index] if index else self.low
        high = page.keys[index + 1] if index + 1 < len(page.keys) else self.high
        return Link(page.children[index], self.height - 1, low, high)


class Tree:
    def __init__(self, file: int, header: Header, root: Root, free: Container[int] = ()) -> None:
        self.header = header
        self.top = None if root.page == NO_PAGE else Link(root.page, root.depth - 1)
        if root.depth > _DEEPEST or bool(self.top) != bool(root.depth):
            raise StoreDamage(f"{DATA_FILE} has a broken header")
        self._file = file
        self._integer_keys = bool(root.flags)
        self._free = free
        self._pages: dict[Link, Page] = {}

    def get(self, key: bytes) -> bytes | None:
        found = self.locate(key)
        return None if found is None else self.value(found)

    def onward(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        for leaf in self._leaves(self.top, key, backward=False):
            for index in range(bisect_left(leaf.keys, key), len(leaf.keys)):
                yield leaf.keys[index], self.value(self.place(leaf, index))

    def before(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        for leaf in self._leaves(self.top, key, backward=True):
            for index in reversed(range(bisect_left(leaf.keys, key))):
                yield leaf.keys[index], self.value(self.place(leaf, index))

    def locate(self, key: bytes) -> Place | None:
        if self.top is None:
            return None
        leaf = self._leaf(self.top, key)
        index = bisect_left(leaf.keys, key)
        return self.place(leaf, index) if index < len(leaf.keys) and leaf.keys[index] == key else None

    def check_around(self, key: bytes) -> Link | None:
        """Checks the pages beside those on the way to `key`, and returns the link to its leaf."""
        link = self.top
        while link and link.height:
            page = self.page(link)
            index = bisect_right(page.keys, key, 1) - 1
            for beside in range(max(index - 1, 0), min(index + 2, len(page.keys))):
                self._leaf(link.child(page, beside), b"")
                self._leaf(link.child(page, beside), LAST_KEY)
            link = link.child(page, index)
        return link

    def page(self, link: Link) -> Page:
        if page := self._pages.get(link):
            return page
        data = self._read_page(link.number, self.header.page_size)
        page = pages.parse_page(data, link.number, integer_keys=self._integer_keys)
        keys = page.keys[1:] if page.children else page.keys
        is_in_range = link.low <= keys[0] and keys[-1] < link.high if keys else self._integer_keys
        if not is_in_range or bool(page.children) != bool(link.height):
            raise StoreDamage(f"page {link.number} does not belong where it is linked")
        if len(self._pages) >= _CACHED_PAGES:
            self._pages.clear()
        self._pages[link] = page
        return page

    def place(self, leaf: Page, index: int) -> Place:
        self.overflow(leaf, index)
        return leaf.places[index]

    def overflow(self, leaf: Page, index: int) -> range:
        """Returns the pages that a value has to itself, if it is large."""
        offset, size = leaf.places[index]
        first = offset // self.header.page_size
        if first == leaf.number:
            return range(0)
        length = pages.overflow_length(self._read_page(first, PAGE_HEADER), first)
        if PAGE_HEADER + size > length * self.header.page_size or first + length > self.header.last_page + 1:
            raise StoreDamage(f"page {first} has a wrong length")
        return range(first, first + length)

    def value(self, place: Place) -> bytes:
        offset, size = place
        data = os.pread(self._file, size, offset)
        if len(data) < size:
            raise StoreDamage(f"{DATA_FILE} is truncated to {os.fstat(self._file).st_size:,} bytes")
        return data

    def _read_page(self, number: int, size: int) -> bytes:
        if not 2 <= number <= self.header.last_page or number in self._free:
            raise StoreDamage(f"page {number} is linked but not in use")
        return self.value((number * self.header.page_size, size))

    def _leaf(self, link: Link, key: bytes) -> Page:
        while (page := self.page(link)).children:
            link = link.child(page, bisect_right(page.keys, key, 1) - 1)
        return page

    def _leaves(self, link: Link | None, key: bytes, *, backward: bool) -> Iterator[Page]:
        """Yields the leaf where `key` belongs, then those to one side of it."""
        if link is None:
            return
        page = self.page(link)
        if not page.children:
            yield page
            return
        start = bisect_right(page.keys, key, 1) - 1
        for index in range(start, -1, -1) if backward else range(start, len(page.children)):
            yield from self._leaves(link.child(page, index), key, backward=backward)


class FreePages:
    """The pages that a snapshot does not use. LMDB lists them in a B-tree of their own, by the commit that freed them.

    Each list is in descending order. Long ones are searched in place, so loading them costs next to nothing.
    """

    def __init__(self, file: int, header: Header) -> None:
        self.count = 0
        self._few: set[int] = set()
        self._long: list[Sequence[int]] = []
        lists = newest = 0
        for key, data in Tree(file, header, header.free_lists).onward(b""):
            lists, newest = lists + 1, int.from_bytes(key)
            self._add(data, header.last_page)
        if lists != header.free_lists.entries or (header.commit > 1 and newest != header.commit):
            raise StoreDamage("its lists of free pages are not those of its last commit")

    def __contains__(self, number: object) -> bool:
        if number in self._few:
            return True
        return isinstance(number, int) and any(_holds(numbers, number) for numbers in self._long)

    def __iter__(self) -> Iterator[int]:
        yield from self._few
        for numbers in self._long:
            yield from numbers

    def _add(self, data: bytes, last_page: int) -> None:
        words = memoryview(data)[: len(data) - len(data) % _NUMBER_SIZE].cast("Q")
        if not words or words[0] >= len(words):
            raise StoreDamage("a list of its free pages has a wrong length")
        numbers = words[1 : 1 + words[0]]
        if numbers and not 2 <= numbers[-1] <= numbers[0] <= last_page:
            raise StoreDamage("a page that it does not have is listed as free")
        self.count += len(numbers)
        if len(numbers) <= _SHORT_LIST:
            self._few.update(numbers)
        else:
            self._long.append(numbers)


def _holds(descending: Sequence[int], number: int) -> bool:
    index = bisect_left(descending, -number, key=operator.neg)
    return index < len(descending) and descending[index] == number


class WriteTransaction:
    """Only LMDB can write, so the pages that it is about to follow are checked first.

    What it has changed so far is in memory, copied from pages that were checked. The rest are those of the last commit.
    """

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
