"""The first two pages of the data file. Commits overwrite them in turn, and each names the roots of one snapshot."""

import os
import struct
from typing import NamedTuple

from playhead_proxy.store.errors import Damage

DATA_FILE = "data.mdb"

# The layout of LMDB 0.9 on a 64-bit machine.
_HEADER = struct.Struct("=16xI20xIHH5Q4xHH5QQQ")
_MAGIC = 0xBEEFC0DE
_KEY_FLAGS, _INTEGER_KEYS = 0x7E, 0x08
PAGE_SIZES = (4096, 8192, 16384, 32768)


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


def read(file: int, slot: int, page_size: int) -> Header:
    data = os.pread(file, _HEADER.size, slot * page_size)
    if len(data) < _HEADER.size:
        raise Damage(f"{DATA_FILE} is truncated to {os.fstat(file).st_size:,} bytes")
    magic, own_size, *fields = _HEADER.unpack(data)
    if magic != _MAGIC:
        raise Damage(f"{DATA_FILE} does not start as an LMDB file does")
    header = Header(own_size, Root(*fields[:7]), Root(*fields[7:14]), *fields[14:])
    if own_size not in PAGE_SIZES or header.records.flags or header.free_lists.flags & _KEY_FLAGS != _INTEGER_KEYS:
        raise Damage(f"{DATA_FILE} has a broken header")
    return header


def both(file: int) -> tuple[Header, Header]:
    first = read(file, 0, 0)
    return first, read(file, 1, first.page_size)


def of_commit(file: int, commit: int, page_size: int) -> Header | None:
    """None if a later commit has taken its place, or is doing so."""
    header = read(file, commit % 2, page_size)
    return header if header.commit == commit and header == read(file, commit % 2, page_size) else None
