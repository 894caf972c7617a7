"""Zip files and gzip members inside a body, such as a folder that an agent uploads with its `.env` in it.

One that holds a secret or a placeholder is built anew, always in the same way, so that the recording's archive and the
replay's come out alike. Any other stays byte for byte.
"""

import gzip
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import islice
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from playhead_proxy.redact.placeholders import MARK
from playhead_proxy.wire.edits import Edit

type Change = Callable[[bytes], bytes]

LARGEST = 32 << 20
"""The most bytes that are unpacked from one archive."""

_GZIP = re.compile(rb"\x1f\x8b\x08[\0-\x1f]")
_ZIP_START, _ZIP_END, _ZIP_END_SIZE = b"PK\x03\x04", b"PK\x05\x06", 22
_MOST_GZIPS = 8


def may_be_in(data: bytes) -> bool:
    return b"\0" in data and (_ZIP_START in data or _GZIP.search(data) is not None)


def edits(data: bytes, change: Change) -> Iterator[Edit]:
    """`change` is given the content of each file."""
    if not may_be_in(data):
        return
    if 0 <= (start := data.find(_ZIP_START)) < (last := data.rfind(_ZIP_END)):
        end = last + _ZIP_END_SIZE + int.from_bytes(data[last + _ZIP_END_SIZE - 2 : last + _ZIP_END_SIZE], "little")
        if rebuilt := _zip(data[start:end], change):
            yield Edit(start, min(end, len(data)), rebuilt)
            return
    end = 0
    for found in islice(_GZIP.finditer(data), _MOST_GZIPS):
        if found.start() >= end and (member := _gunzip(memoryview(data)[found.start() :])):
            content, end = member[0], found.start() + member[1]
            if MARK in (changed := change(content)) or changed != content:
                yield Edit(found.start(), end, gzip.compress(changed, 6, mtime=0))


def _gunzip(data: memoryview) -> tuple[bytes, int] | None:
    """The content of the member that the data starts with, and that member's size."""
    reader = zlib.decompressobj(wbits=31)
    try:
        content = reader.decompress(data, LARGEST)
    except zlib.error:
        return None
    return (content, len(data) - len(reader.unused_data)) if reader.eof else None


def _zip(data: bytes, change: Change) -> bytes | None:
    try:
        with ZipFile(BytesIO(data)) as old:
            is_usual = all(entry.compress_type in (ZIP_STORED, ZIP_DEFLATED) for entry in old.infolist())
            if not is_usual or sum(entry.file_size for entry in old.infolist()) > LARGEST:
                return None
            contents = [(entry, old.open(entry).read(entry.file_size)) for entry in old.infolist()]
    except (BadZipFile, EOFError, OSError, RuntimeError, ValueError, struct.error, zlib.error):
        return None
    files = [(entry, content, change(content)) for entry, content in contents]
    if not any(MARK in changed or changed != content for _, content, changed in files):
        return None
    with ZipFile(buffer := BytesIO(), "w") as new:
        for entry, _, changed in files:
            new.writestr(entry, changed)
    return buffer.getvalue()
