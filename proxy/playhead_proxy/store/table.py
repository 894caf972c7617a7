"""An ordered table of checked records: a snapshot, a write transaction, or what is left of a damaged file.

A record is a CRC-32 of its key and of all that follows, a byte for the coding, then CBOR or zstd of CBOR. It holds
JSON's types and byte strings, nothing else. That is checked on the way in, so that whatever was written can be read,
and no tag is honoured on the way out but those for big integers and for text that is not valid UTF-8.

A damaged key does not fail a look-up: it misleads the search, which then finds nothing. Such a search always ends next
to the key that misled it, so absence is believed only once the records on both sides have passed their checksums.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import cbor2

from playhead_proxy.store.errors import StoreDamage, StoreRefusal
from playhead_proxy.wire.codings import zstd

MAX_DEPTH = 300

_PLAIN, _ZSTD = b"\x00", b"\x01"
_WORTH_COMPRESSING = 160
_SURROGATE_TEXT = 0x504C4159  # "PLAY"; a private tag around UTF-8 in which surrogates are encoded like any character
_AS_THEY_ARE = frozenset({int, float, bool, bytes, type(None)})


class _Tags(dict[int, Callable[[Any, bool], Any]]):
    def __missing__(self, tag: int) -> Callable[[Any, bool], Any]:
        raise StoreDamage(f"a record holds the CBOR tag {tag}")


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
        raise StoreDamage(f"a record cannot be decoded ({error})") from error


def seal(key: bytes, value: object) -> bytes:
    data = encode(value)
    packed = zstd.compress(data) if len(data) >= _WORTH_COMPRESSING else data
    content = _ZSTD + packed if len(packed) < len(data) else _PLAIN + data
    return _checksum(key, content) + content


def verify_record(key: bytes, record: bytes) -> None:
    if len(record) < 6 or record[:4] != _checksum(key, record[4:]):
        raise StoreDamage(f"record {key[:24].hex()} fails its checksum")


def unseal(key: bytes, record: bytes) -> Any:
    verify_record(key, record)
    try:
        return decode(zstd.decompress(record[5:]) if record[4:5] == _ZSTD else record[5:])
    except zstd.ZstdError as error:
        raise StoreDamage(f"record {key[:24].hex()} cannot be decompressed") from error


def _checksum(key: bytes, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key)).to_bytes(4)


def _checked(value: object, room: int) -> object:
    """Returns `value` in the few types that cbor2 writes without a tag of its own choosing."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, str):
        return _text(value)
    if not room:  # cbor2 would encode it, and then be unable to decode it
        raise StoreRefusal(f"cannot keep a value nested more than {MAX_DEPTH} levels deep. Record a flatter one.")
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
    raise StoreRefusal(f"cannot keep a value of type {type(value).__name__}. Convert it to one of JSON's types.")


def _text(text: object) -> object:
    if not isinstance(text, str):
        raise StoreRefusal(
            f"cannot keep a mapping with a key of type {type(text).__name__}. Convert its keys to strings."
        )
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return cbor2.CBORTag(_SURROGATE_TEXT, utf8(text))
    return str.__str__(text)


class Table(ABC):
    @abstractmethod
    def sealed(self, key: bytes) -> bytes | None:
        """Returns the record under `key` as it is stored."""

    @abstractmethod
    def walk(self, key: bytes, *, backward: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """Yields the keys and sealed records from `key` on or, going backward, those below it."""

    def get(self, key: bytes) -> Any:
        """Returns the record under `key`, or None."""
        if (record := self.sealed(key)) is not None:
            return unseal(key, record)
        self._verify_beside(key, backward=True)
        self._verify_beside(key, backward=False)
        return None

    def need(self, key: bytes) -> Any:
        """Returns a record that another one refers to, so that its absence is damage."""
        value = self.get(key)
        if value is None:
            raise StoreDamage(f"record {key[:24].hex()} is missing")
        return value

    def scan(self, prefix: bytes, *, below: bytes | None = None) -> Iterator[Any]:
        """Yields the records whose keys start with `prefix`, in order, or else backward from the key `below`."""
        self._verify_beside(below or prefix, backward=not below)
        for key, record in self.walk(below or prefix, backward=bool(below)):
            if not key.startswith(prefix):
                verify_record(key, record)
                return
            yield unseal(key, record)

    def scan_exactly(self, prefix: bytes, expected: int) -> list[Any]:
        records = list(self.scan(prefix))
        if len(records) != expected:
            raise StoreDamage(f"it has {len(records)} records under {prefix.hex()} where {expected} were written")
        return records

    def _verify_beside(self, key: bytes, *, backward: bool) -> None:
        for neighbour, record in islice(self.walk(key, backward=backward), 1):
            verify_record(neighbour, record)
