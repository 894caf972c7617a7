"""Checks the data file from outside before LMDB maps it.

LMDB trusts its pages, and checksums on records cannot help with that: a damaged offset can lead it past the end of the
file, which is SIGBUS, and a damaged header can make it serve the commit before the last as if it were the last.

`lmdb.verify` is too strict to stand here: it rejects a sound file in which a large value shrank within one commit.
"""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from playhead_proxy.store.directory import DATA_FILE
from playhead_proxy.store.errors import Damage

WALKED_UP_TO = 8 << 20
"""Walking every page takes milliseconds a megabyte, and opening a store must not slow with its size."""

# The layout of LMDB 0.9 on a 64-bit machine.
_HEADER = struct.Struct("=16xI20xI28xQQ32xQQQQ")
_PAGE = struct.Struct("=Q2xHHH")
_NODE = struct.Struct("=IHH")
_NUMBER = struct.Struct("=Q")
_BRANCH, _LEAF = 1, 2
_OVERFLOWS = 1
_NO_PAGE = 2**64 - 1
_MAGIC = 0xBEEFC0DE

_ATTEMPTS = 3


class _Header(NamedTuple):
    magic: int
    page_size: int
    free_lists: int
    free_root: int
    records: int
    root: int
    last_page: int
    commit: int


def check(file: int) -> None:
    """Takes no lock, so a fault counts only if nobody committed while it was being found."""
    for _ in range(_ATTEMPTS):
        headers = _headers(file)
        fault = _fault(file, headers)
        if fault is None:
            return
        if _headers(file) == headers:
            raise Damage(f"{DATA_FILE} {fault}")


def _headers(file: int) -> list[_Header]:
    """Those of the first two pages that are there. Commits overwrite them in turn."""
    headers: list[_Header] = []
    offset = 0
    while len(headers) < 2 and len(data := os.pread(file, _HEADER.size, offset)) == _HEADER.size:
        headers.append(_Header(*_HEADER.unpack(data)))
        offset = headers[0].page_size
    return headers


def _fault(file: int, headers: list[_Header]) -> str | None:
    length = os.fstat(file).st_size
    if headers and headers[0].magic != _MAGIC:
        return "does not start as an LMDB file does"
    if len(headers) < 2:
        return f"is truncated to {length:,} bytes"
    older, newer = sorted(headers, key=lambda header: header.commit)
    if newer.commit != older.commit + 1 or not 0 < newer.page_size == older.page_size:
        return "has two headers that contradict each other"
    needed = (newer.last_page + 1) * newer.page_size
    try:
        # A short file is not proof: LMDB does not write the last pages if it freed them in the commit that made them.
        if length < needed or length <= WALKED_UP_TO:
            _Walk(file, length, newer).check()
    except (Damage, struct.error) as error:
        return f"is truncated to {length:,} of {needed:,} bytes" if length < needed else f"has a broken page ({error})"
    return None


class _Walk:
    """Checks that every offset stays in its page, and that every page is in the file and has one use."""

    def __init__(self, file: int, length: int, header: _Header) -> None:
        self._file = file
        self._header = header
        self._size = header.page_size
        self._end = min(length // self._size, header.last_page + 1)
        self._used = {0, 1}

    def check(self) -> None:
        records = sum(1 for _ in self._values(self._header.root))
        free_lists = list(self._values(self._header.free_root))
        if (records, len(free_lists)) != (self._header.records, self._header.free_lists):
            raise Damage("the number of records is wrong")
        for offset, size in free_lists:
            data = os.pread(self._file, size, offset)
            [count] = _NUMBER.unpack_from(data)
            free = struct.unpack_from(f"={count}Q", data, _NUMBER.size)
            if not self._used.isdisjoint(free) or max(free, default=0) > self._header.last_page:
                raise Damage("a page that is not free is listed as free")

    def _values(self, root: int) -> Iterator[tuple[int, int]]:
        """Where in the file each value of a tree is, and its size."""
        pending = [] if root == _NO_PAGE else [root]
        while pending:
            number = pending.pop()
            self._use(number, 1)
            page = os.pread(self._file, self._size, number * self._size)
            own_number, kind, lower, upper = _PAGE.unpack_from(page)
            if own_number != number or kind not in (_BRANCH, _LEAF) or not _PAGE.size < lower <= upper:
                raise Damage(f"page {number} has a wrong header")
            for at in struct.unpack_from(f"={(lower - _PAGE.size) // 2}H", page, _PAGE.size):
                size, flags, key_size = _NODE.unpack_from(page, at)
                start = end = at + _NODE.size + key_size
                if kind == _BRANCH:
                    pending.append(flags << 32 | size)
                elif flags == _OVERFLOWS:
                    [first] = _NUMBER.unpack_from(page, start)
                    self._use(first, (_PAGE.size + size - 1) // self._size + 1)
                    yield first * self._size + _PAGE.size, size
                else:
                    end += size
                    yield number * self._size + start, size
                if at < upper or end > self._size or (kind == _LEAF and flags > _OVERFLOWS):
                    raise Damage(f"page {number} has a wrong entry")

    def _use(self, first: int, count: int) -> None:
        pages = range(first, first + count)
        if pages.stop > self._end or not self._used.isdisjoint(pages):
            raise Damage(f"page {first} is outside the file or used twice")
        self._used.update(pages)
