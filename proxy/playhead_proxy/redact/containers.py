"""Bodies whose content the rules cannot read as it lies: compressed, in wide characters, in frames or in an archive.

One that holds a secret is opened, redacted and built anew, always in the same way, so that the recording's and the
replay's come out alike. Any other stays byte for byte. A function gives None for a body that is not of its kind.
"""

import gzip
import logging
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import islice
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from playhead_proxy.redact.placeholders import MARK
from playhead_proxy.wire import codings, streams
from playhead_proxy.wire.bodies import BODY_LIMIT
from playhead_proxy.wire.edits import Edit

logger = logging.getLogger(__name__)

type Redact = Callable[[bytes], bytes]

LARGEST_ARCHIVE = 32 << 20
"""The most bytes that are unpacked from one archive."""

_GZIP = re.compile(rb"\x1f\x8b\x08[\0-\x1f]")
_ZIP_START, _ZIP_END, _ZIP_END_SIZE = b"PK\x03\x04", b"PK\x05\x06", 22
_MOST_GZIPS = 8

# A byte order mark, or the zero bytes of two ASCII characters.
_WIDE = (
    (re.compile(rb"\xff\xfe\0\0|[\t-~]\0\0\0[\t-~]\0\0\0"), "utf-32-le"),
    (re.compile(rb"\0\0\xfe\xff|\0\0\0[\t-~]\0\0\0[\t-~]"), "utf-32-be"),
    (re.compile(rb"\xff\xfe|[\t-~]\0[\t-~]\0"), "utf-16-le"),
    (re.compile(rb"\xfe\xff|\0[\t-~]\0[\t-~]"), "utf-16-be"),
)


def in_compressed(body: bytes, coding: str, redact: Redact) -> list[Edit] | None:
    """Opens a body that is still compressed because it is damaged or oddly labelled. A damaged one stays damaged."""
    salvaged = codings.salvage(body, coding, BODY_LIMIT)
    if not salvaged.coding or salvaged.content == body or (redacted := redact(salvaged.content)) == salvaged.content:
        return None
    return [Edit(0, len(body), salvaged.rebuilt(redacted))]


def in_wide_text(body: bytes, redact: Redact) -> list[Edit] | None:
    if not (encoding := next((name for start, name in _WIDE if start.match(body)), None)):
        return None
    text = body.decode(encoding, "ignore").encode()
    if (redacted := redact(text)) == text:
        return None
    return [Edit(0, len(body), redacted.decode(errors="replace").encode(encoding))]


def in_frames(body: bytes, redact: Redact) -> list[Edit] | None:
    """Opens AWS's event stream. Its checksums tell it from other bodies, so the Content-Type is not needed."""
    edits = []
    end = 0
    for frame in streams.aws_frames(body):
        end = frame.end
        payload, headers = frame.payload, frame.raw_headers
        if (event := streams.unwrapped(payload)) != payload and (redacted := redact(event)) != event:
            payload = streams.rewrapped(payload, redacted)
        payload = redact(payload)
        for value in frame.headers.values():
            data = value.encode() if isinstance(value, str) else value
            if isinstance(data, bytes) and (redacted := redact(data)) != data:
                headers = headers.replace(_sized(data), _sized(redacted[:0xFFFF]))
        if (headers, payload) != (frame.raw_headers, frame.payload):
            edits.append(Edit(frame.start, end, streams.build_aws_frame(headers, payload)))
    if not end:
        return None
    if (tail := redact(body[end:])) != body[end:]:
        edits.append(Edit(end, len(body), tail))
    return edits


def _sized(value: bytes) -> bytes:
    return len(value).to_bytes(2) + value


def may_hold_archive(data: bytes) -> bool:
    return _ZIP_START in data or _GZIP.search(data) is not None


def in_archives(data: bytes, redact: Redact) -> Iterator[Edit]:
    """Opens zip files and gzip members inside a body, such as an uploaded folder. `redact` is given each file."""
    if 0 <= (start := data.find(_ZIP_START)) < (last := data.rfind(_ZIP_END)):
        end = last + _ZIP_END_SIZE + int.from_bytes(data[last + _ZIP_END_SIZE - 2 : last + _ZIP_END_SIZE], "little")
        if rebuilt := _zip(data[start:end], redact):
            yield Edit(start, min(end, len(data)), rebuilt)
            return
    end = 0
    for found in islice(_GZIP.finditer(data), _MOST_GZIPS):
        if found.start() < end:
            continue
        reader = zlib.decompressobj(wbits=31)
        try:
            content = reader.decompress(memoryview(data)[found.start() :], LARGEST_ARCHIVE)
        except zlib.error:
            continue
        if reader.eof:
            end = len(data) - len(reader.unused_data)
            if MARK in (changed := redact(content)) or changed != content:
                yield Edit(found.start(), end, gzip.compress(changed, 6, mtime=0))


def _zip(data: bytes, redact: Redact) -> bytes | None:
    try:
        with ZipFile(BytesIO(data)) as old:
            is_usual = all(entry.compress_type in (ZIP_STORED, ZIP_DEFLATED) for entry in old.infolist())
            if not is_usual or sum(entry.file_size for entry in old.infolist()) > LARGEST_ARCHIVE:
                return None
            contents = [(entry, old.open(entry).read(entry.file_size)) for entry in old.infolist()]
    except (BadZipFile, EOFError, OSError, RuntimeError, ValueError, struct.error, zlib.error) as error:
        logger.debug("What looked like a zip file could not be opened (%s), so it stays.", type(error).__name__)
        return None
    files = [(entry, content, redact(content)) for entry, content in contents]
    if not any(MARK in changed or changed != content for _, content, changed in files):
        return None
    with ZipFile(buffer := BytesIO(), "w") as new:
        for entry, _, changed in files:
            new.writestr(entry, changed)
    return buffer.getvalue()
