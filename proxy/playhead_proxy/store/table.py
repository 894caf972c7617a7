"""A snapshot or a write transaction, as an ordered table of checked records.

A record is a CRC-32 of its key and of all that follows, a byte for the coding, then CBOR or zstd of CBOR. It holds
JSON's types and byte strings, nothing else. That is checked on the way in, so that whatever was written can be read,
and no tag is honoured on the way out but those for big integers and for text that is not valid UTF-8.

A damaged key does not fail a look-up: it misleads the search, which then finds nothing. Such a search always ends next
to the key that misled it, so absence is believed only once the records on both sides have passed their checksums.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from mmap import PAGESIZE
from typing import Any, Protocol

import cbor2

from playhead_proxy.store.errors import StoreDamage, StoreRefusal
from playhead_proxy.store.lmdb_file.tree import WriteTransaction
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


class RecordSource(Protocol):
    """Sealed records in the order of their keys."""

    def get(self, key: bytes) -> bytes | None: ...

    def onward(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yields the records from `key` on."""

    def before(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yields the records below `key`, the nearest first."""


class Table:
    def __init__(self, source: RecordSource) -> None:
        self._source = source
        self.written = 0
        """About how many bytes of the file the records put so far take up."""

    def get(self, key: bytes) -> Any:
        """Returns the record under `key`, or None."""
        record = self._source.get(key)
        if record is None:
            _verify_first(self._source.before(key))
            _verify_first(self._source.onward(key))
            return None
        return unseal(key, record)

    def need(self, key: bytes) -> Any:
        """Returns a record that another one refers to, so that its absence is damage."""
        value = self.get(key)
        if value is None:
            raise StoreDamage(f"record {key[:24].hex()} is missing")
        return value

    def put(self, key: bytes, value: object) -> None:
        self._transaction.put(key, self._sealed(key, value))

    def append(self, key: bytes, value: object) -> None:
        """Puts a key that is likely the last of all. LMDB then fills its pages where it would halve them."""
        self._transaction.append(key, self._sealed(key, value))

    def delete(self, key: bytes) -> None:
        self._transaction.delete(key)

    def delete_all(self, prefix: bytes) -> None:
        self._transaction.delete_all(prefix)

    def scan(self, prefix: bytes, *, backward: bool = False) -> Iterator[Any]:
        """Yields the records whose keys start with `prefix`, in the order of their keys."""
        if backward:
            stem = prefix.rstrip(b"\xff")
            end = stem[:-1] + bytes([stem[-1] + 1])
            ahead, behind = self._source.before(end), self._source.onward(end)
        else:
            ahead, behind = self._source.onward(prefix), self._source.before(prefix)
        _verify_first(behind)
        for key, record in ahead:
            if not key.startswith(prefix):
                verify_record(key, record)
                return
            yield unseal(key, record)

    def scan_exactly(self, prefix: bytes, expected: int, *, backward: bool = False) -> list[Any]:
        records = list(self.scan(prefix, backward=backward))
        if len(records) != expected:
            raise StoreDamage(f"it has {len(records)} records under {prefix.hex()} where {expected} were written")
        return records

    @property
    def _transaction(self) -> WriteTransaction:
        assert isinstance(self._source, WriteTransaction), "a snapshot cannot be changed"
        return self._source

    def _sealed(self, key: bytes, value: object) -> bytes:
        record = seal(key, value)
        size = len(key) + len(record)
        self.written += size if size < PAGESIZE // 2 else size + -size % PAGESIZE  # a large one has pages to itself
        return record


def _verify_first(records: Iterator[tuple[bytes, bytes]]) -> None:
    for key, record in islice(records, 1):
        verify_record(key, record)
