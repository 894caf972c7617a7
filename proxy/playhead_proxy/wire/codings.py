"""Undoes and redoes content codings (gzip, deflate, br, zstd, aws-chunked), chunk by chunk."""

import re
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd


type _Inflate = Callable[[bytes, int], bytes]
"""Takes the next chunk and the most bytes that it may give back."""

MOST_CODINGS = 5
"""The most codings on one body. Each may expand to the limit, so their number multiplies the work."""

_GZIP, _ZLIB, _RAW_DEFLATE = 31, 15, -15
_COMPRESSIONS = ("gzip", "deflate", "zstd", "br")
_ERRORS = (zlib.error, brotli.error, zstd.ZstdError)
_INVALID = b"\xff" * 8
"""No block of any of the compressions can start so."""
_SLICE = 4096
_MOST_FED = 64 << 10
_AWS_CHUNK_HEAD = re.compile(rb"([0-9a-fA-F]{1,16})(?:;[^\r\n]{0,512})?\r\n")


class Undecodable(ValueError):
    """The coding is unknown, or the bytes are not in it."""


class TooLarge(ValueError):
    """Its message names the limit."""

    @classmethod
    def past(cls, limit: int) -> "TooLarge":
        return cls(f"a body was larger than the limit of {limit >> 20} MiB")


def decode(chunks: Sequence[bytes], coding: str, limit: int) -> list[bytes]:
    """Returns what each chunk adds to the content. A body that was cut short decodes as far as it goes."""
    decoded = list(chunks)
    if len(names := _names(coding)) > MOST_CODINGS:
        raise TooLarge(f"a body had more than the limit of {MOST_CODINGS} content codings")
    for name in reversed(names):
        decoded = _undo(name, decoded, limit)
    return decoded


def encode(chunks: Sequence[bytes], coding: str, *, whole: bool) -> list[bytes]:
    """Compresses each chunk so that it can be decoded on arrival. A body that is not `whole` gets no ending."""
    encoded = list(chunks)
    for name in _names(coding):
        compress = _compressor(name)
        encoded = [compress(chunk, whole and number == len(chunks)) for number, chunk in enumerate(encoded, 1)]
    return encoded


class Decoder:
    """Decodes a compressed body while it arrives."""

    def __init__(self, coding: str) -> None:
        self._names = _names(coding)[::-1]
        self._stages: list[_Inflate] = []
        self._held = b""

    def feed(self, data: bytes, most: int) -> bytes:
        """Returns what `data` adds to the content. Past about `most` bytes, the rest is lost."""
        for index, name in enumerate(self._names):
            if not data:
                break
            if index == len(self._stages):
                data, self._held = self._held + data, b""
                if name == "deflate" and len(data) < 2:  # It takes two bytes to tell which of its forms this is.
                    self._held = data
                    return b""
                self._stages.append(_inflater(name, data[:2]))
            try:
                data = self._stages[index](data, most)
            except _ERRORS as error:
                raise Undecodable(f"not valid {name}: {error}") from None
        return data


@dataclass(frozen=True, slots=True)
class Salvaged:
    content: bytes
    coding: str
    """The compressions that were undone."""
    is_damaged: bool

    def rebuilt(self, content: bytes) -> bytes:
        """Returns a body with other content, which fails to decode if this one did."""
        (encoded,) = encode([content], self.coding, whole=not self.is_damaged)
        return encoded + _INVALID if self.is_damaged else encoded


def salvage(body: bytes, coding: str, limit: int) -> Salvaged:
    """Returns all that the most lenient reader could get from `body`. Unknown or untrue codings are passed over."""
    undone: list[str] = []
    is_damaged = False
    for name in reversed(_names(coding)):
        if name not in _COMPRESSIONS:
            continue
        content, failed = _until_damage(name, body, [*range(0, len(body), _SLICE), len(body)], limit)
        if failed is not None:
            # A call that fails gives back nothing, so the last slice is fed again, a byte at a time.
            content, _ = _until_damage(name, body, [0, *range(max(failed, 2), failed + _SLICE + 1)], limit)
        if content:
            body, undone, is_damaged = content, [name, *undone], is_damaged or failed is not None
    return Salvaged(body, ", ".join(undone), is_damaged)


def _until_damage(name: str, body: bytes, cuts: Sequence[int], limit: int) -> tuple[bytes, int | None]:
    """Returns the content, and the start of the slice that failed."""
    decoder = Decoder(name)
    content = bytearray()
    for start, end in pairwise(cuts):
        try:
            content += decoder.feed(body[start:end], limit - len(content))
        except Undecodable:
            return bytes(content), start
        if len(content) >= limit:
            break
    return bytes(content), None


def _names(coding: str) -> list[str]:
    names = (name.strip().lower() for name in coding.split(","))
    return ["gzip" if name == "x-gzip" else name for name in names if name not in ("", "identity")]


def _undo(name: str, chunks: list[bytes], limit: int) -> list[bytes]:
    if name == "aws-chunked":
        return [_aws_payload(b"".join(chunks)), *(b"" for _ in chunks[1:])]
    if name not in _COMPRESSIONS:
        raise Undecodable(f"unknown content coding {name!r}")
    decoder, decoded, room = Decoder(name), [], limit
    for chunk in chunks:
        decoded.append(decoder.feed(chunk, room + 1))
        room -= len(decoded[-1])
        if room < 0:
            raise TooLarge.past(limit)
    return decoded


def _inflater(name: str, start: bytes) -> _Inflate:
    match name:
        case "gzip":
            return _members(lambda: zlib.decompressobj(_GZIP))
        case "deflate":
            # Servers disagree on whether "deflate" has zlib's header, and clients accept both.
            wrapped = len(start) == 2 and start[0] & 0x0F == 8 and int.from_bytes(start) % 31 == 0
            return _members(lambda: zlib.decompressobj(_ZLIB if wrapped else _RAW_DEFLATE))
        case "zstd":
            return _members(zstd.ZstdDecompressor)
        case "br":
            decompressor = brotli.Decompressor()
            return lambda data, most: bytes(decompressor.process(data, output_buffer_limit=most)) if data else b""
    raise Undecodable(f"unknown content coding {name!r}")


def _members(start: Callable[[], "zlib._Decompress | zstd.ZstdDecompressor"]) -> _Inflate:
    """A body may be several compressed members, one after another."""
    current = start()

    def inflate(data: bytes, most: int) -> bytes:
        nonlocal current
        pieces: list[bytes] = []
        # In slices, because all that follows a member's end is copied.
        for offset in range(0, len(data), _MOST_FED):
            rest = data[offset : offset + _MOST_FED]
            while rest and most > 0:
                if current.eof:
                    if not (rest := rest.lstrip(b"\0\r\n")):
                        break
                    current = start()
                pieces.append(current.decompress(rest, most))
                most -= len(pieces[-1])
                rest = current.unused_data if current.eof else b""
        return b"".join(pieces)

    return inflate


def _aws_payload(body: bytes) -> bytes:
    """Returns the data alone: chunk signatures and trailing checksums follow from it and from the credentials."""
    pieces: list[bytes] = []
    position = 0
    while head := _AWS_CHUNK_HEAD.match(body, position):
        size = int(head[1], 16)
        if size == 0:
            return b"".join(pieces)
        pieces.append(body[head.end() : head.end() + size])
        position = min(head.end() + size + 2, len(body))
    raise Undecodable("not valid aws-chunked framing")


def _compressor(name: str) -> Callable[[bytes, bool], bytes]:
    """Returns a function that takes the next chunk, and whether that ends the body."""
    match name:
        case "gzip" | "deflate":
            stream = zlib.compressobj(1, wbits=_GZIP if name == "gzip" else _ZLIB)
            return lambda data, last: stream.compress(data) + stream.flush(zlib.Z_FINISH if last else zlib.Z_SYNC_FLUSH)
        case "zstd":
            packer = zstd.ZstdCompressor(1)
            return lambda data, last: packer.compress(data, packer.FLUSH_FRAME if last else packer.FLUSH_BLOCK)
        case "br":
            writer = brotli.Compressor(quality=1)
            return lambda data, last: bytes(writer.process(data) + (writer.finish() if last else writer.flush()))
    raise Undecodable(f"cannot apply content coding {name!r}")
