"""One snapshot's B-tree and its free pages, with every offset checked, and a write transaction on top of that.

The first two pages are headers. Commits overwrite them in turn, and each names the roots of one snapshot. Each other
page is checked as a search reaches it, so the cost does not grow with the store. The caller keeps the snapshot from
being overwritten, by holding an LMDB transaction.
"""

import operator
import os
import struct
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import lmdb

from playhead_proxy.store.errors import StoreDamage
from playhead_proxy.store.table import Table, seal

DATA_FILE = "data.mdb"

_HEADER = struct.Struct("=16xI20xIHH5Q4xHH5QQQ")
_MAGIC = 0xBEEFC0DE
_KEY_FLAGS, _INTEGER_KEYS = 0x7E, 0x08
PAGE_SIZES = (4096, 8192, 16384, 32768)
_PAGE = struct.Struct("=Q2xHHH")
_OVERFLOW_PAGE = struct.Struct("=Q2xHI")
_NODE = struct.Struct("=IHH")
_NUMBER = struct.Struct("=Q")
_BRANCH, _LEAF, _OVERFLOW = 1, 2, 4
_ON_OTHER_PAGES = 1
_LONGEST_KEY = 511
_PAGE_HEADER = _PAGE.size
_NO_PAGE = 2**64 - 1
_CACHED_PAGES = 512
_DEEPEST = 32
_SHORT_LIST = 256
LAST_KEY = b"\xff" * (_LONGEST_KEY + 1)

type Place = tuple[int, int]
"""Where in the file a value starts, and its size."""


class Root(NamedTuple):
    """What a header says of one B-tree."""

    flags: int
    depth: int
    branch_pages: int
    leaf_pages: int
    overflow_pages: int
    entries: int
    page: int

    @property
    def pages(self) -> int:
        return self.branch_pages + self.leaf_pages + self.overflow_pages


class Header(NamedTuple):
    page_size: int
    free_lists: Root
    records: Root
    last_page: int
    commit: int


def read_at(file: int, place: Place) -> bytes:
    offset, size = place
    data = os.pread(file, size, offset)
    if len(data) < size:
        raise StoreDamage(f"{DATA_FILE} is truncated to {os.fstat(file).st_size:,} bytes")
    return data


def read_header(file: int, slot: int, page_size: int) -> Header:
    magic, own_size, *fields = _HEADER.unpack(read_at(file, (slot * page_size, _HEADER.size)))
    if magic != _MAGIC:
        raise StoreDamage(f"{DATA_FILE} does not start as an LMDB file does")
    header = Header(own_size, Root(*fields[:7]), Root(*fields[7:14]), *fields[14:])
    if own_size not in PAGE_SIZES or header.records.flags or header.free_lists.flags & _KEY_FLAGS != _INTEGER_KEYS:
        raise StoreDamage(f"{DATA_FILE} has a broken header")
    return header


def read_headers(file: int) -> tuple[Header, Header]:
    first = read_header(file, 0, 0)
    return first, read_header(file, 1, first.page_size)


def header_of_commit(file: int, commit: int, page_size: int) -> Header | None:
    """Returns None if a later commit has taken its place, or is doing so."""
    header = read_header(file, commit % 2, page_size)
    return header if header.commit == commit and header == read_header(file, commit % 2, page_size) else None


class Page(NamedTuple):
    """A branch has `children`, and its first key means nothing. A leaf has `places`."""

    number: int
    keys: list[bytes]
    children: list[int]
    places: list[Place]


@lru_cache(maxsize=_CACHED_PAGES)
def _parse_page(data: bytes, number: int, *, integer_keys: bool = False) -> Page:
    """Pages are cached by content, since most of those that one snapshot visits are the same in the next."""
    try:
        page, is_tight = _split(data, number)
    except struct.error:
        raise StoreDamage(f"page {number} has an offset that leads out of it") from None
    if integer_keys and sys.byteorder == "little":
        page.keys[:] = [key[::-1] for key in page.keys]
    keys = page.keys[1:] if page.children else page.keys
    if not is_tight or not all(map(operator.lt, keys, keys[1:])):
        raise StoreDamage(f"page {number} has a wrong entry")
    return page


def _split(data: bytes, number: int) -> tuple[Page, bool]:
    """Returns the page, and whether its entries fill the space set aside for them exactly, as LMDB keeps them."""
    own_number, kind, lower, upper = _PAGE.unpack_from(data)
    size = len(data)
    if own_number != number or kind not in (_BRANCH, _LEAF) or not _PAGE_HEADER < lower <= upper or lower % 2:
        raise StoreDamage(f"page {number} has a wrong header")
    page, ends = Page(number, [], [], []), {}
    for at in struct.unpack_from(f"={(lower - _PAGE_HEADER) // 2}H", data, _PAGE_HEADER):
        low, flags, key_size = _NODE.unpack_from(data, at)
        end = at + _NODE.size + key_size
        page.keys.append(data[at + _NODE.size : end])
        if kind == _BRANCH:
            page.children.append(flags << 32 | low)
        elif flags == _ON_OTHER_PAGES:
            page.places.append((_NUMBER.unpack_from(data, end)[0] * size + _PAGE_HEADER, low))
            end += _NUMBER.size
        else:
            page.places.append((number * size + end, low))
            end += size if flags else low
        ends[at] = end + end % 2
    return page, len(ends) == len(page.keys) and {upper, *ends.values()} == {*ends, size}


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


class Tree(Table):
    def __init__(self, file: int, header: Header, root: Root, free: Container[int] = ()) -> None:
        self.header = header
        self.top = None if root.page == _NO_PAGE else Link(root.page, root.depth - 1)
        if root.depth > _DEEPEST or bool(self.top) != bool(root.depth):
            raise StoreDamage(f"{DATA_FILE} has a broken header")
        self._file = file
        self._integer_keys = bool(root.flags)
        self._free = free
        self._pages: dict[Link, Page] = {}

    def sealed(self, key: bytes) -> bytes | None:
        place = self.locate(key)
        return place and read_at(self._file, place)

    def walk(self, key: bytes, *, backward: bool = False) -> Iterator[tuple[bytes, bytes]]:
        for leaf in (page for page in self.pages(self.top, key, backward=backward) if page.places):
            start = bisect_left(leaf.keys, key)
            for index in reversed(range(start)) if backward else range(start, len(leaf.keys)):
                yield leaf.keys[index], read_at(self._file, self._place(leaf, index))

    def locate(self, key: bytes) -> Place | None:
        if self.top is None:
            return None
        leaf = self._leaf(self.top, key)
        index = bisect_left(leaf.keys, key)
        return self._place(leaf, index) if index < len(leaf.keys) and leaf.keys[index] == key else None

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
        page = _parse_page(data, link.number, integer_keys=self._integer_keys)
        keys = page.keys[1:] if page.children else page.keys
        is_in_range = link.low <= keys[0] and keys[-1] < link.high if keys else self._integer_keys
        if not is_in_range or bool(page.children) != bool(link.height):
            raise StoreDamage(f"page {link.number} does not belong where it is linked")
        if len(self._pages) >= _CACHED_PAGES:
            self._pages.clear()
        self._pages[link] = page
        return page

    def overflow(self, leaf: Page, index: int) -> range:
        """Returns the pages that a value has to itself, if it is large."""
        offset, size = leaf.places[index]
        first = offset // self.header.page_size
        if first == leaf.number:
            return range(0)
        own_number, kind, length = _OVERFLOW_PAGE.unpack(self._read_page(first, _PAGE_HEADER))
        if own_number != first or kind != _OVERFLOW:
            raise StoreDamage(f"page {first} has a wrong header")
        if _PAGE_HEADER + size > length * self.header.page_size or first + length > self.header.last_page + 1:
            raise StoreDamage(f"page {first} has a wrong length")
        return range(first, first + length)

    def pages(self, link: Link | None, key: bytes = b"", *, backward: bool = False) -> Iterator[Page]:
        """Yields the pages on the way from `link` to `key`, and then all those to one side of it."""
        if link is None:
            return
        yield (page := self.page(link))
        if page.children:
            start = bisect_right(page.keys, key, 1) - 1
            for index in range(start, -1, -1) if backward else range(start, len(page.children)):
                yield from self.pages(link.child(page, index), key, backward=backward)

    def _place(self, leaf: Page, index: int) -> Place:
        self.overflow(leaf, index)  # for its checks
        return leaf.places[index]

    def _read_page(self, number: int, size: int) -> bytes:
        if not 2 <= number <= self.header.last_page or number in self._free:
            raise StoreDamage(f"page {number} is linked but not in use")
        return read_at(self._file, (number * self.header.page_size, size))

    def _leaf(self, link: Link, key: bytes) -> Page:
        while (page := self.page(link)).children:
            link = link.child(page, bisect_right(page.keys, key, 1) - 1)
        return page


class FreePages:
    """The pages that a snapshot does not use. LMDB lists them in a B-tree of their own, by the commit that freed them.

    Each list is in descending order. Long ones are searched in place, so loading them costs next to nothing.
    """

    def __init__(self, file: int, header: Header) -> None:
        self.count = 0
        self._few: set[int] = set()
        self._long: list[Sequence[int]] = []
        lists = newest = 0
        for key, data in Tree(file, header, header.free_lists).walk(b""):
            lists, newest = lists + 1, int.from_bytes(key)
            self._add(data, header.last_page)
        if lists != header.free_lists.entries or (header.commit > 1 and newest != header.commit):
            raise StoreDamage("its lists of free pages are not those of its last commit")

    def __contains__(self, number: object) -> bool:
        if number in self._few:
            return True
        return isinstance(number, int) and any(_holds(numbers, number) for numbers in self._long)

    def __iter__(self) -> Iterator[int]:
        return chain(self._few, *self._long)

    def _add(self, data: bytes, last_page: int) -> None:
        words = memoryview(data)[: len(data) - len(data) % _NUMBER.size].cast("Q")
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


def scavenge(data: bytes, number: int) -> Iterator[tuple[bytes, Place]]:
    """Yields whatever could be an entry of a leaf, however broken the page is. Only a checksum can tell if it is."""
    own_number, kind, lower, upper = _PAGE.unpack_from(data)
    if kind != _LEAF and (own_number != number or kind in (_BRANCH, _OVERFLOW)):
        return
    # Between `lower` and `upper` lie entries that were deleted, and their checksums still hold.
    for at in {at for at in memoryview(data)[_PAGE_HEADER : lower & ~1].cast("H") if at >= upper}:
        with suppress(struct.error):
            size, flags, key_size = _NODE.unpack_from(data, at)
            end = at + _NODE.size + key_size
            if 0 < key_size <= _LONGEST_KEY and flags <= _ON_OTHER_PAGES:
                start = _NUMBER.unpack_from(data, end)[0] * len(data) + _PAGE_HEADER if flags else None
                yield data[end - key_size : end], (start or number * len(data) + end, size)


def guess_page_size(file: int) -> int:
    """Returns the size at which most pages start with their own number. It serves a file with no header left."""

    def fitting(size: int) -> int:
        return sum(os.pread(file, _NUMBER.size, number * size) == _NUMBER.pack(number) for number in range(2, 200))

    return max(PAGE_SIZES, key=fitting)


def snapshot(file: int, header: Header) -> Tree:
    """Returns the records of the commit that `header` describes."""
    return Tree(file, header, header.records, FreePages(file, header))


class WriteTable(Table):
    """Only LMDB can write, so the pages that it is about to follow are checked first.

    What it has changed so far is in memory, copied from pages that were checked. The rest are those of the last commit.
    """

    def __init__(self, transaction: "lmdb.Transaction[bytes]", committed: Tree) -> None:
        self.written = 0
        """About how many bytes of the file the records put so far take up."""
        self._transaction = transaction
        self._committed = committed
        self._surveyed: Link | None = None

    def sealed(self, key: bytes) -> bytes | None:
        self._committed.locate(key)
        return self._transaction.get(key)

    def walk(self, key: bytes, *, backward: bool = False) -> Iterator[tuple[bytes, bytes]]:
        self._check_around(key)
        cursor = self._transaction.cursor()
        found = cursor.set_range(key)
        if backward:
            found = cursor.prev() if found else cursor.last()
        while found:
            self._check_around(cursor.key())
            yield cursor.item()
            found = cursor.prev() if backward else cursor.next()

    def put(self, key: bytes, value: object, *, likely_last: bool = False) -> None:
        """If a key is `likely_last` of all, LMDB is asked to append it, and so fills pages that it would halve."""
        record = seal(key, value)
        size, page_size = len(key) + len(record), self._committed.header.page_size
        self.written += size if size < page_size // 2 else size + -size % page_size  # a large one has pages to itself
        if likely_last:
            self._committed.locate(LAST_KEY)
            if self._transaction.put(key, record, append=True):
                return
        self._committed.locate(key)
        self._transaction.put(key, record)

    def delete(self, key: bytes) -> None:
        self._check_around(key)
        self._transaction.delete(key)

    def delete_all(self, prefix: bytes) -> None:
        self._check_around(prefix)
        cursor = self._transaction.cursor()
        while cursor.set_range(prefix) and cursor.key().startswith(prefix):
            self.delete(cursor.key())

    def _check_around(self, key: bytes) -> None:
        """A cursor steps onto the next page, and a page that a deletion leaves nearly empty is merged with it."""
        self._committed.locate(key)
        if not (self._surveyed and self._surveyed.low <= key < self._surveyed.high):
            self._surveyed = self._committed.check_around(key)
