"""One snapshot's B-tree, read from the file without LMDB.

LMDB trusts its pages: a damaged offset can lead it out of its map, which is a fatal signal, or to an outdated page
whose records still pass their checksums. Here each page is checked as a search reaches it, so the cost does not grow
with the store. The caller keeps the snapshot from being overwritten, by holding an LMDB transaction.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from typing import NamedTuple

from playhead_proxy.store import pages
from playhead_proxy.store.errors import Damage
from playhead_proxy.store.headers import DATA_FILE, Header, Root
from playhead_proxy.store.pages import NO_PAGE, PAGE_HEADER, Page, Place

LAST_KEY = b"\xff" * 512
_CACHED_PAGES = 512
_DEEPEST = 32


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
            raise Damage(f"{DATA_FILE} has a broken header")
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
        page = pages.parse(data, link.number, integer_keys=self._integer_keys)
        keys = page.keys[1:] if page.children else page.keys
        is_in_range = link.low <= keys[0] and keys[-1] < link.high if keys else self._integer_keys
        if not is_in_range or bool(page.children) != bool(link.height):
            raise Damage(f"page {link.number} does not belong where it is linked")
        if len(self._pages) >= _CACHED_PAGES:
            self._pages.clear()
        self._pages[link] = page
        return page

    def place(self, leaf: Page, index: int) -> Place:
        self.overflow(leaf, index)
        return leaf.places[index]

    def overflow(self, leaf: Page, index: int) -> range:
        """The pages that a value has to itself, if it is large."""
        offset, size = leaf.places[index]
        first = offset // self.header.page_size
        if first == leaf.number:
            return range(0)
        length = pages.overflow_length(self._read_page(first, PAGE_HEADER), first)
        if PAGE_HEADER + size > length * self.header.page_size or first + length > self.header.last_page + 1:
            raise Damage(f"page {first} has a wrong length")
        return range(first, first + length)

    def value(self, place: Place) -> bytes:
        offset, size = place
        data = os.pread(self._file, size, offset)
        if len(data) < size:
            raise Damage(f"{DATA_FILE} is truncated to {os.fstat(self._file).st_size:,} bytes")
        return data

    def _read_page(self, number: int, size: int) -> bytes:
        if not 2 <= number <= self.header.last_page or number in self._free:
            raise Damage(f"page {number} is linked but not in use")
        return self.value((number * self.header.page_size, size))

    def _leaf(self, link: Link, key: bytes) -> Page:
        while (page := self.page(link)).children:
            link = link.child(page, bisect_right(page.keys, key, 1) - 1)
        return page

    def _leaves(self, link: Link | None, key: bytes, *, backward: bool) -> Iterator[Page]:
        """The leaf where `key` belongs, then those to one side of it."""
        if link is None:
            return
        page = self.page(link)
        if not page.children:
            yield page
            return
        start = bisect_right(page.keys, key, 1) - 1
        for index in range(start, -1, -1) if backward else range(start, len(page.children)):
            yield from self._leaves(link.child(page, index), key, backward=backward)
