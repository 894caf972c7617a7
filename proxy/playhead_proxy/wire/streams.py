"""Reads streamed replies: server-sent events, AWS's binary event stream, and the text that a model sends in pieces.

An AWS frame is its total length, its headers' length, a CRC of those two, the headers, the payload, and a CRC of it
all.

Text in pieces is found and edited as the whole that its reader will join. That needs no provider's dialect: pieces
belong together when they have one field name and one index.
"""

import re
import struct
from base64 import b64decode, b64encode
from bisect import bisect_right
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from zlib import crc32

from playhead_proxy.model import Response
from playhead_proxy.wire.edits import Edit, apply, cut_like, disjoint, shifted

type HeaderValue = bool | int | bytes | str
_PRELUDE = struct.Struct(">III")
_OVERHEAD = _PRELUDE.size + 4
_MOST_HEADER_BYTES = 128 * 1024
_TRUE, _FALSE, _BYTES, _STRING, _UUID = 0, 1, 6, 7, 9
_INTEGER_SIZES = {2: 1, 3: 2, 4: 4, 5: 8, 8: 8}  # Type 8 is a time in milliseconds.
WRAPPED_EVENT = re.compile(rb'("bytes"\s*+:\s*+")([A-Za-z0-9+/]++={0,2})(?=")')
"""Bedrock wraps each of the model's own events in base64."""
type Find = Callable[[bytes], Iterable[Edit]]
type _Piece = tuple[int, int, int]
"""An event's number, and where in that event the piece starts and ends."""
_PIECE = re.compile(
    rb'"(arguments|completion|content|delta|generation|input|outputText|partial_json|reasoning|reasoning_content'
    rb'|refusal|response|text|thinking|tool_plan|transcript)": ?"((?:[^"\\]++|\\.)++)"'
)
_INDEX = re.compile(rb'"(?:index|output_index|content_index|contentBlockIndex)": ?(\d++)')
_TYPE = re.compile(rb'"type": ?"([\w.]++)"')
_NEXT_OBJECT = re.compile(rb"\}[ \r]*+,?[ \r]*+\n\s*+,?\s*+\{")


@dataclass(frozen=True, slots=True)
class SseEvent:
    data: str
    name: str = ""


def sse_events(body: bytes) -> Iterator[SseEvent]:
    """Unlike a browser, this also gives a last event that no blank line ends: it may be whole, or show a cut."""
    name, lines = b"", list[bytes]()
    # Split as bytes: `str.splitlines` also splits at U+2028 and others, which JSON leaves unescaped.
    for line in [*body.removeprefix(BOM_UTF8).splitlines(), b""]:
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif not line:
            if lines:
                yield SseEvent(b"\n".join(lines).decode(errors="replace"), name.decode(errors="replace"))
            name, lines = b"", []


@dataclass(frozen=True, slots=True)
class AwsFrame:
    headers: Mapping[str, HeaderValue]
    payload: bytes
    raw_headers: bytes
    start: int
    end: int


def aws_frames(body: bytes) -> Iterator[AwsFrame]:
    """Yields the whole, undamaged frames that `body` starts with. What follows the last one's `end` is not a frame."""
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
        yield AwsFrame(headers, content[headers_size:], content[:headers_size], start, end)
        start = end


def build_aws_frame(headers: Mapping[str, str] | bytes, payload: bytes) -> bytes:
    """Builds one frame, from string headers or from another frame's `raw_headers`."""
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


def texts(response: Response) -> Iterator[bytes]:
    """Yields the reply's content as it lies, then each text that it streams in pieces. JSON escapes are left in."""
    events = _Events(response)
    yield from events.contents if events.frames else [b"".join(events.contents)]
    for pieces in events.channels():
        yield events.joined(pieces)


def edited(response: Response, find: Find, *, split_only: bool = False) -> Response:
    """Applies what `find` finds in the content, and in each streamed text even where it spans pieces.

    With `split_only`, only the texts that come in several pieces are searched.
    """
    events = _Events(response)
    edits = [[] if split_only else list(find(content)) for content in events.contents]
    for pieces in events.channels():
        starts = [0, *accumulate(end - start for _, start, end in pieces)]
        for edit in find(events.joined(pieces)):
            first, last = bisect_right(starts, edit.start) - 1, bisect_right(starts, edit.end - 1) - 1
            for index in range(first, last + 1) if last > first or split_only else ():
                event, start, end = pieces[index]
                # The first piece gets the whole replacement, which is then whole for every reader.
                span = max(start, start + edit.start - starts[index]), min(end, start + edit.end - starts[index])
                edits[event].append(Edit(*span, edit.replacement if index == first else b""))
    return events.with_edits([disjoint(each) for each in edits]) if any(edits) else response


class _Events:
    """A reply's WebSocket messages, AWS frames or lines."""

    def __init__(self, response: Response) -> None:
        self._response = response
        self._body = body = response.body
        self.frames = list(aws_frames(body))
        if response.messages:
            self.contents = [b"" if message.from_client else message.data for message in response.messages]
        elif self.frames:
            self.contents = [unwrapped(frame.payload) for frame in self.frames]
        else:
            self.contents = body.splitlines(keepends=True) if _is_stream(body) else [body]

    def channels(self) -> Iterator[list[_Piece]]:
        channels: dict[tuple[bytes, ...], list[_Piece]] = defaultdict(list)
        for number, content in enumerate(self.contents if len(self.contents) > 1 else ()):
            # Some servers leave out an index that is 0.
            place = b",".join([b"", *_INDEX.findall(content)]).replace(b",0", b",").rstrip(b",")
            # A realtime session streams its sound and its transcript side by side, both as `delta`.
            kind = _TYPE.search(content)
            for found in _PIECE.finditer(content):
                channel = found[1], place, kind[1] if kind and found[1] == b"delta" else b""
                channels[channel].append((number, *found.span(2)))
        return (pieces for pieces in channels.values() if len(pieces) > 1)

    def joined(self, pieces: list[_Piece]) -> bytes:
        return b"".join(self.contents[event][start:end] for event, start, end in pieces)

    def with_edits(self, edits: list[list[Edit]]) -> Response:
        response = self._response
        if response.messages:
            pairs = zip(response.messages, edits, strict=True)
            return replace(response, messages=tuple(replace(old, data=apply(old.data, each)) for old, each in pairs))
        whole: list[Edit] = []
        if self.frames:
            for frame, content, each in zip(self.frames, self.contents, edits, strict=True):
                if each:
                    payload = rewrapped(frame.payload, apply(content, each))
                    whole.append(Edit(frame.start, frame.end, build_aws_frame(frame.raw_headers, payload)))
        else:
            for offset, each in zip(accumulate(map(len, self.contents), initial=0), edits, strict=False):
                whole += shifted(each, offset)
        return replace(response, chunks=cut_like(response.chunks, apply(self._body, whole), [whole]), verbatim=None)


def _is_stream(body: bytes) -> bool:
    if b"\n" not in body:
        return False
    return body.startswith(b"data:") or b"\ndata:" in body or _NEXT_OBJECT.search(body) is not None


def unwrapped(payload: bytes) -> bytes:
    """Returns the model's own event in a frame's payload, if Bedrock has wrapped it, else the payload."""
    found = WRAPPED_EVENT.search(payload)
    return b64decode(found[2]) if found and len(found[2]) % 4 == 0 else payload


def rewrapped(payload: bytes, content: bytes) -> bytes:
    found = WRAPPED_EVENT.search(payload)
    if not found or len(found[2]) % 4:
        return content
    return payload[: found.start(2)] + b64encode(content) + payload[found.end(2) :]
