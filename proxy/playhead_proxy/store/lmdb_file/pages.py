"""Parses one page of the data file, with every offset checked.

The first two pages are headers. Commits overwrite them in turn, and each names the roots of one snapshot.
"""

import operator
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from playhead_proxy.store.errors import StoreDamage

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
PAGE_HEADER = _PAGE.size
NO_PAGE = 2**64 - 1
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


def read_header(file: int, slot: int, page_size: int) -> Header:
    data = os.pread(file, _HEADER.size, slot * page_size)
    if len(data) < _HEADER.size:
        raise StoreDamage(f"{DATA_FILE} is truncated to {os.fstat(file).st_size:,} bytes")
    magic, own_size, *fields = _HEADER.unpack(data)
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


@lru_cache(maxsize=512)
def parse_page(data: bytes, number: int, *, integer_keys: bool = False) -> Page:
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
    if own_number != number or kind not in (_BRANCH, _LEAF) or not PAGE_HEADER < lower <= upper or lower % 2:
        raise StoreDamage(f"page {number} has a wrong header")
    page, ends = Page(number, [], [], []), {}
    for at in struct.unpack_from(f"={(lower - PAGE_HEADER) // 2}H", data, PAGE_HEADER):
        low, flags, key_size = _NODE.unpack_from(data, at)
        end = at + _NODE.size + key_size
        page.keys.append(data[at + _NODE.size : end])
        if kind == _BRANCH:
            page.children.append(flags << 32 | low)
        elif flags == _ON_OTHER_PAGES:
            page.places.append((_NUMBER.unpack_from(data, end)[0] * size + PAGE_HEADER, low))
            end += _NUMBER.size
        else:
            page.places.append((number * size + end, low))
            end += size if flags else low
        ends[at] = end + end % 2
    return page, len(ends) == len(page.keys) and {upper, *ends.values()} == {*ends, size}


def overflow_length(data: bytes, number: int) -> int:
    """Returns how many pages the large value that starts on this one takes up."""
    own_number, kind, length = _OVERFLOW_PAGE.unpack_from(data)
    if own_number != number or kind != _OVERFLOW:
        raise StoreDamage(f"page {number} has a wrong header")
    return int(length)


def scavenge(data: bytes, number: int) -> Iterator[tuple[bytes, Place]]:
    """Yields whatever could be an entry of a leaf, however broken the page is. Only a checksum can tell if it is."""
    own_number, kind, lower, upper = _PAGE.unpack_from(data)
    if kind != _LEAF and (own_number != number or kind in (_BRANCH, _OVERFLOW)):
        return
    # Between `lower` and `upper` lie entries that were deleted, and their checksums still hold.
    for at in {at for at in memoryview(data)[PAGE_HEADER : lower & ~1].cast("H") if at >= upper}:
        with suppress(struct.error):
            size, flags, key_size = _NODE.unpack_from(data, at)
            end = at + _NODE.size + key_size
            if 0 < key_size <= _LONGEST_KEY and flags <= _ON_OTHER_PAGES:
                start = _NUMBER.unpack_from(data, end)[0] * len(data) + PAGE_HEADER if flags else None
                yield data[end - key_size : end], (start or number * len(data) + end, size)


def guess_page_size(file: int) -> int:
    """Returns the size at which most pages start with their own number. It serves a file with no header left."""

    def fitting(size: int) -> int:
        return sum(os.pread(file, _NUMBER.size, number * size) == _NUMBER.pack(number) for number in range(2, 200))

    return max(PAGE_SIZES, key=fitting)
