"""AWS's binary event stream, `application/vnd.amazon.eventstream`.

A frame is its total length, its headers' length, a CRC of those two, the headers, the payload, and a CRC of it all.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from zlib import crc32

type HeaderValue = bool | int | bytes | str

_PRELUDE = struct.Struct(">III")
_OVERHEAD = _PRELUDE.size + 4
_MOST_HEADER_BYTES = 128 * 1024
_TRUE, _FALSE, _BYTES, _STRING, _UUID = 0, 1, 6, 7, 9
_INTEGER_SIZES = {2: 1, 3: 2, 4: 4, 5: 8, 8: 8}  # Type 8 is a time in milliseconds.

WRAPPED = re.compile(rb'("bytes"\s*+:\s*+")([A-Za-z0-9+/]++={0,2})(?=")')
"""Bedrock wraps each of the model's own events in base64."""


@dataclass(frozen=True, slots=True)
class Frame:
    headers: Mapping[str, HeaderValue]
    payload: bytes
    raw_headers: bytes
    start: int
    end: int


def frames(body: bytes) -> Iterator[Frame]:
    """The whole, undamaged frames that `body` starts with. Whatever follows the last one's `end` is not a frame."""
    start = 0
    while len(body) - start >= _OVERHEAD:
        total, headers_size, checksum = _PRELUDE.unpack_from(body, start)
        end = start + total
        if checksum != crc32(body[start : start + 8]) or total < _OVERHEAD + headers_size or end > len(body):
            return
        if headers_size > _MOST_HEADER_BYTES or crc32(body[start : end - 4]) != int.from_bytes(body[end - 4 : end]):
            return
        content = body[start + _PRELUDE.size : end - 4]
        try:
            headers = dict(_decode_headers(content[:headers_size]))
        except (ValueError, IndexError):
            return
        yield Frame(headers, content[headers_size:], content[:headers_size], start, end)
        start = end


def build(headers: Mapping[str, str] | bytes, payload: bytes) -> bytes:
    """One frame, from string headers or from another frame's `raw_headers`."""
    if not isinstance(headers, bytes):
        headers = b"".join(_encode_header(name.encode(), value.encode()) for name, value in headers.items())
    lengths = struct.pack(">II", _OVERHEAD + len(headers) + len(payload), len(headers))
    frame = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)


def _encode_header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + bytes([_STRING]) + len(value).to_bytes(2) + value


def _decode_headers(raw: bytes) -> Iterator[tuple[str, HeaderValue]]:
    position = 0

    def take(size: int) -> bytes:
        nonlocal position
        position += size
        if position > len(raw):
            raise ValueError("a header runs past the end")
        return raw[position - size : position]

    while position < len(raw):
        name = take(take(1)[0]).decode()
        kind = take(1)[0]
        if kind in (_TRUE, _FALSE):
            yield name, kind == _TRUE
        elif kind in _INTEGER_SIZES:
            yield name, int.from_bytes(take(_INTEGER_SIZES[kind]), signed=True)
        elif kind in (_BYTES, _STRING):
            value = take(int.from_bytes(take(2)))
            yield name, value.decode(errors="replace") if kind == _STRING else value
        elif kind == _UUID:
            yield name, take(16)
        else:
            raise ValueError(f"unknown header type {kind}")
