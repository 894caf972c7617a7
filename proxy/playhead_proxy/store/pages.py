"""Checks the data file from outside before LMDB maps it.

LMDB trusts its pages, and checksums on records cannot help with that: a damaged offset can lead it past the end of the
file, which is SIGBUS, and a damaged header can make it serve the commit before the last as if it were the last.
"""

import os
import struct
from pathlib import Path
from typing import NamedTuple

import lmdb.verify

from playhead_proxy.store.errors import Damage

WALKED_UP_TO = 8 << 20
"""Walking every page takes a few milliseconds a megabyte, and opening a store must not slow with its size."""

_HEADER = struct.Struct("=16xI20xI92xQQ")  # a meta page of 64-bit LMDB 0.9
_MAGIC = 0xBEEFC0DE
_ATTEMPTS = 3


class _Header(NamedTuple):
    magic: int
    page_size: int
    last_page: int
    commit: int


def check(path: Path, file: int) -> None:
    """Takes no lock, so a fault counts only if nobody committed while it was being found."""
    for _ in range(_ATTEMPTS):
        headers = _headers(file)
        fault = _fault(path, os.fstat(file).st_size, headers)
        if fault is None:
            return
        if _headers(file) == headers:
            raise Damage(f"{path.name} {fault}")


def _headers(file: int) -> list[_Header]:
    """Those of the first two pages that are there. Commits overwrite them in turn."""
    headers: list[_Header] = []
    offset = 0
    while len(headers) < 2 and len(data := os.pread(file, _HEADER.size, offset)) == _HEADER.size:
        headers.append(_Header(*_HEADER.unpack(data)))
        offset = headers[0].page_size
    return headers


def _fault(path: Path, length: int, headers: list[_Header]) -> str | None:
    if headers and headers[0].magic != _MAGIC:
        return "does not start as an LMDB file does"
    if len(headers) < 2:
        return f"is truncated to {length:,} bytes"
    older, newer = sorted(headers, key=lambda header: header.commit)
    if newer.commit != older.commit + 1 or newer.page_size != older.page_size:
        return "has two headers that contradict each other"
    needed = (newer.last_page + 1) * newer.page_size
    # A short file is not proof: LMDB does not write the last pages if it freed them in the commit that made them.
    if length < needed:
        return _walk(path) and f"is truncated to {length:,} of {needed:,} bytes"
    return _walk(path) if length <= WALKED_UP_TO else None


def _walk(path: Path) -> str | None:
    try:
        problems = lmdb.verify.verify(str(path), subdir=False)  # type: ignore[no-untyped-call]
    except (lmdb.verify.VerifyError, struct.error) as error:
        problems = [error]
    return f"has a broken page ({problems[0]})" if problems else None
