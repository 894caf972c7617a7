"""One record's bytes: a CRC-32 of its key and of all that follows, a byte for the coding, then CBOR or zstd of CBOR.

A record holds JSON's types and byte strings, nothing else. That is checked on the way in, so that whatever was written
can be read, and no tag is honoured on the way out but those for big integers and for text that is not valid UTF-8.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cbor2

from playhead_proxy.store.errors import Damage, Refusal
from playhead_proxy.wire.zstd import zstd

MAX_DEPTH = 300

_PLAIN, _ZSTD = b"\x00", b"\x01"
_WORTH_COMPRESSING = 160
_SURROGATE_TEXT = 0x504C4159  # "PLAY"; a private tag around UTF-8 in which surrogates are encoded like any character
_AS_THEY_ARE = frozenset({int, float, bool, bytes, type(None)})


class _Tags(dict[int, Callable[[Any, bool], Any]]):
    def __missing__(self, tag: int) -> Callable[[Any, bool], Any]:
        raise Damage(f"a record holds the CBOR tag {tag}")


_TAGS = _Tags(
    {
        2: lambda data, _: int.from_bytes(data),
        3: lambda data, _: -1 - int.from_bytes(data),
        _SURROGATE_TEXT: lambda data, _: data.decode("utf-8", "surrogatepass"),
    }
)


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def encode(value: object) -> bytes:
    return cbor2.dumps(_checked(value, MAX_DEPTH))


def decode(data: bytes) -> Any:
    try:
        return cbor2.loads(data, semantic_decoders=_TAGS)
    except cbor2.CBORDecodeError as error:
        raise Damage(f"a record cannot be decoded ({error})") from error


def seal(key: bytes, value: object) -> bytes:
    data = encode(value)
    packed = zstd.compress(data) if len(data) >= _WORTH_COMPRESSING else data
    content = _ZSTD + packed if len(packed) < len(data) else _PLAIN + data
    return _checksum(key, content) + content


def verify(key: bytes, record: bytes) -> None:
    if len(record) < 6 or record[:4] != _checksum(key, record[4:]):
        raise Damage(f"record {key[:24].hex()} fails its checksum")


def unseal(key: bytes, record: bytes) -> Any:
    verify(key, record)
    try:
        return decode(zstd.decompress(record[5:]) if record[4:5] == _ZSTD else record[5:])
    except zstd.ZstdError as error:
        raise Damage(f"record {key[:24].hex()} cannot be decompressed") from error


def _checksum(key: bytes, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key)).to_bytes(4)


def _checked(value: object, room: int) -> object:
    """`value` in the few types that cbor2 writes without a tag of its own choosing."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, str):
        return _text(value)
    if not room:  # cbor2 would encode it, and then be unable to decode it
        raise Refusal(f"cannot keep a value nested more than {MAX_DEPTH} levels deep. Record a flatter one.")
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, list | tuple | Sequence):
        return [_checked(item, room - 1) for item in value]
    if isinstance(value, Mapping):
        return {_text(name): _checked(item, room - 1) for name, item in value.items()}
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    raise Refusal(f"cannot keep a value of type {type(value).__name__}. Convert it to one of JSON's types.")


def _text(text: object) -> object:
    if not isinstance(text, str):
        raise Refusal(f"cannot keep a mapping with a key of type {type(text).__name__}. Convert its keys to strings.")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return cbor2.CBORTag(_SURROGATE_TEXT, utf8(text))
    return str.__str__(text)
