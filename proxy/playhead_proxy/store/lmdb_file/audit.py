"""Checks the data file as a whole: quickly before LMDB maps it, or by visiting every page.

`lmdb.verify` is too strict to stand here: it rejects a sound file in which a large value shrank within one commit.
"""

import os
import zlib
from contextlib import suppress

from playhead_proxy.store.errors import StoreDamage
from playhead_proxy.store.lmdb_file.tree import DATA_FILE, FreePages, Header, Tree, read_headers

WALKED_UP_TO = 1 << 20
"""Walking every page takes milliseconds a megabyte, and opening a store must not slow with its size."""

_ATTEMPTS = 3


def check(file: int) -> None:
    """Takes no lock, so a fault counts only if nobody committed while it was being found."""
    for _ in range(_ATTEMPTS):
        pair = read_headers(file)
        try:
            return _check(file)
        except StoreDamage:
            if read_headers(file) == pair:
                raise
    return None


def newest(file: int) -> Header:
    pair = read_headers(file)
    older, newer = sorted(pair, key=lambda header: header.commit)
    if newer.commit != older.commit + 1 or newer.page_size != older.page_size or pair[newer.commit % 2] != newer:
        raise StoreDamage(f"{DATA_FILE} has two headers that contradict each other")
    # One flipped bit can turn commit N into N - 2, which would hide it. But its free pages are still listed under N.
    if last_to_free(file, older) > newer.commit:
        raise StoreDamage(f"{DATA_FILE} has a header that hides its last commit")
    return newer


def last_to_free(file: int, header: Header) -> int:
    """Returns the commit that a header belongs to, going by its lists of free pages, or 0 if they do not tell."""
    with suppress(StoreDamage):
        for key, _ in Tree(file, header, header.free_lists).walk(b"\xff" * 8, backward=True):
            return int.from_bytes(key)
    return 0


def free_lists_checksum(file: int, header: Header) -> bytes:
    """A commit's lists of free pages have no checksum of their own."""
    checksum = zlib.crc32(repr(header).encode())
    for key, numbers in Tree(file, header, header.free_lists).walk(b""):
        checksum = zlib.crc32(numbers, zlib.crc32(key, checksum))
    return b"%d %08x\n" % (header.commit, checksum)


def check_pages(file: int, header: Header) -> None:
    """Each page must have exactly one use."""
    numbers = [0, 1, *FreePages(file, header)]
    for root in (header.records, header.free_lists):
        tree, entries = Tree(file, header, root), 0
        for page in tree.pages(tree.top):
            numbers.append(page.number)
            entries += len(page.places)
            for index in range(len(page.places)):
                numbers.extend(tree.overflow(page, index))
        if entries != root.entries:
            raise StoreDamage("the number of its records is wrong")
    if len(numbers) != header.last_page + 1 or any(n != number for n, number in enumerate(sorted(numbers))):
        raise StoreDamage("one of its pages has two uses, or none")


def _check(file: int) -> None:
    header = newest(file)
    length, needed = os.fstat(file).st_size, (header.last_page + 1) * header.page_size
    try:
        free = FreePages(file, header)
        # A short file is not proof: LMDB does not write the last pages if it freed them in the commit that made them.
        if not all(number in free for number in range(length // header.page_size, header.last_page + 1)):
            raise StoreDamage("pages are missing")
    except StoreDamage:
        if length < needed:
            raise StoreDamage(f"{DATA_FILE} is truncated to {length:,} of {needed:,} bytes") from None
        raise
    if 2 + header.records.pages + header.free_lists.pages + free.count != header.last_page + 1:
        raise StoreDamage(f"{DATA_FILE} has a header that does not account for its pages")
    if length <= WALKED_UP_TO:
        check_pages(file, header)
