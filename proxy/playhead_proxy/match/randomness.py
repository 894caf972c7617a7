"""The randomness that an agent's processes drew, and whether a text was spelt from it.

Few ids come from a function that the start-up hook can name. But nearly all are random bytes or fractions, written in
one of a few encodings and alphabets. So the hook reports the draws, and each is spelt here in all the usual ways.
A text that stands in one of those spellings was made in this run, since a constant could not.
"""

import hashlib
import re
import threading
from base64 import b32encode, b64encode, urlsafe_b64encode
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from string import ascii_lowercase as _LOWER
from string import ascii_uppercase as _UPPER
from string import digits as _DIGITS

_ALPHABETS = (
    _DIGITS,
    _DIGITS + "abcdef",
    "1234567890abcdef",
    _LOWER,
    _LOWER + _UPPER,
    _UPPER + _LOWER,
    _DIGITS + _LOWER,
    _LOWER + _DIGITS,
    _DIGITS + _UPPER + _LOWER,
    _DIGITS + _LOWER + _UPPER,
    _UPPER + _LOWER + _DIGITS,
    _LOWER + _UPPER + _DIGITS,
    _UPPER + _LOWER + _DIGITS + "-_",
    "_-" + _DIGITS + _LOWER + _UPPER,  # nanoid for Python
    "useandom-26T198340PX75pxJACKVERYMINDBUSHWOLF_GQZbfghjklqvwyzrict",  # nanoid for JavaScript
    "0123456789abcdefghjkmnpqrstvwxyz",  # Crockford's base 32
)
_HEX = re.compile(r"[0-9a-f]+")
_UUID = re.compile(r"[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12}")
_LONGEST_ID = 64
"""A draw of more bytes than this is a pool, from which many ids are cut."""
_KEPT = 1 << 17
"""The latest draws that are kept, and the characters kept of each spelling."""
_THREADS = 256
_ODDS = 4096
"""A text counts only if the odds against its standing in a spelling by chance are at least this."""


class Draws:
    def __init__(self) -> None:
        self.is_watched = False
        """Whether the hook has reported at all."""
        self._unspelt: deque[Sequence[str]] = deque(maxlen=_KEPT)
        self._spellings: dict[str, str] = {}
        self._chosen: dict[str, str] = {}
        self._starts: set[str] = set()
        self._lock = threading.Lock()

    def add(self, fields: Sequence[str]) -> None:
        """Takes a line of the journal: `bytes` in hex, a `fraction`, a `text`, or what a thread has `chosen`."""
        self.is_watched = True
        if len(fields) > 1:
            self._unspelt.append(fields)
            if fields[0] in ("bytes", "text"):
                self._starts.add(fields[1][:8])

    def may_start(self, value: str) -> bool:
        """A quick test for a hexadecimal id, of which a request may hold thousands."""
        return value[:8].lower() in self._starts

    def __contains__(self, value: str) -> bool:
        lower = value.lower()
        if _UUID.fullmatch(lower):  # Its version and variant overwrite some of the bits before these.
            value = lower = lower[-11:]
        size = 10 if value.isdecimal() else 16 if _HEX.fullmatch(lower) else 32
        most = size ** min(len(value), 16) // _ODDS
        forms = {value, lower, value[::-1]}
        with self._lock:
            self._spell()
            texts = [*self._spellings.values(), *self._chosen.values()]
        return any(form in text for text in texts if len(text) <= most for form in forms)

    def _spell(self) -> None:
        new: dict[str, list[str]] = {}
        while self._unspelt:
            form, value, *thread = self._unspelt.popleft()
            if thread:
                self._chosen[thread[0]] = (self._chosen.pop(thread[0], "") + value)[-4096:]
                if len(self._chosen) > _THREADS:
                    del self._chosen[next(iter(self._chosen))]
                continue
            with suppress(ValueError, IndexError, OverflowError):  # The agent can write anything to the journal.
                for name, text in _spellings(form, value):
                    new.setdefault(name, []).append(text)
        for name, texts in new.items():
            self._spellings[name] = (self._spellings.get(name, "") + "".join(texts))[-_KEPT:]


def _spellings(form: str, value: str) -> Iterator[tuple[str, str]]:
    if form == "bytes":
        yield from _of_bytes(bytes.fromhex(value))
    elif form == "fraction":
        yield from _of_fraction(*value.split(" "))
    else:
        yield "text", value
        yield "text without dashes", value.replace("-", "")
        yield from _digests(value.encode(errors="replace"))
        if _UUID.fullmatch(value):
            data = bytes.fromhex(value.replace("-", ""))
            yield from (*_encodings(data), *_digests(data), *_digests(data.hex().encode()))


def _of_bytes(data: bytes) -> Iterator[tuple[str, str]]:
    yield "hex", data.hex()
    if len(data) <= _LONGEST_ID:
        yield "little-endian hex", data[::-1].hex()
        yield from _encodings(data)
        yield from _digests(data)
    for name, table, rejected in _tables():
        yield name, data.translate(table, rejected).decode()


def _encodings(data: bytes) -> Iterator[tuple[str, str]]:
    yield "base64", b64encode(data).decode()
    yield "base64url", urlsafe_b64encode(data).decode()
    yield "base32", b32encode(data).decode().lower()


def _digests(data: bytes) -> Iterator[tuple[str, str]]:
    for name in ("md5", "sha1", "sha256"):
        yield name, hashlib.new(name, data, usedforsecurity=False).hexdigest()


@cache
def _tables() -> list[tuple[str, bytes, bytes]]:
    """For each alphabet, the ways from a byte to a letter: by remainder or by low bits, with the bytes passed over."""
    tables = []
    for alphabet in _ALPHABETS:
        size, letters = len(alphabet), alphabet.encode()
        mask = (1 << (size - 1).bit_length()) - 1
        remainders = bytes(letters[byte % size] for byte in range(256))
        tables.append((f"remainder {alphabet}", remainders, b""))
        if mask + 1 != size:
            tables.append((f"unbiased remainder {alphabet}", remainders, bytes(range(256 - 256 % size, 256))))
            rejected = bytes(byte for byte in range(256) if byte & mask >= size)
            tables.append((f"mask {alphabet}", bytes(letters[(byte & mask) % size] for byte in range(256)), rejected))
    return tables


def _of_fraction(number: str, *digits: str) -> Iterator[tuple[str, str]]:
    """`digits` are those after its point, as JavaScript writes them in a few bases."""
    fraction = float(number)
    yield from ((f"digits {at}", each) for at, each in enumerate(digits))
    for alphabet in _ALPHABETS:
        yield f"fraction {alphabet}", alphabet[int(fraction * len(alphabet))]
