"""A Bloom filter of the fragments of a run's words. It may wrongly say that a text is there, but never that it is not.

It sees what `insight.search` sees: each text in lower case, as it is and unescaped once and twice. Three bytes are the
shortest fragment. Five-byte ones tell order numbers apart, where a few hundred ids would use up every three digits.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b

from playhead_proxy.insight.search import step_texts, unescaped
from playhead_proxy.model import Run, Step

_BITS_A_FRAGMENT = 8
_PROBES = 4
_SLICE = 4096
# By the bytes in a run's distinct words: which fragments are worth their time. A run with more is always a candidate.
_WIDEST = ((256 << 10, 5), (4 << 20, 3))
_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))


class BloomFilterBuilder:
    """Collects a run's words, a step at a time."""

    def __init__(self, run: Run) -> None:
        self._clauses: set[int] = set()
        self._words: set[bytes] = set()
        self._size = 0
        self._add([run.name, *(f"{name}={value}" for name, value in run.labels.items())])

    def add(self, step: Step) -> None:
        if self._size <= _WIDEST[-1][0]:
            self._add(step_texts(step))

    def build(self, pause: Callable[[], None]) -> bytes:
        widest = next((width for size, width in _WIDEST if self._size <= size), 0)
        fragments: set[bytes] = set()
        for word in self._words if widest else ():
            for start in range(0, len(word), _SLICE):
                fragments.update(_fragments(word[start : start + _SLICE + widest], widest))
                pause()
        bits = bytearray(len(fragments) * _BITS_A_FRAGMENT // 8 + 8)
        for number, fragment in enumerate(fragments):
            for bit in _probes(fragment, len(bits) * 8):
                bits[bit >> 3] |= 1 << (bit & 7)
            if number % _SLICE == 0:
                pause()
        content = bytes([widest]) + bits
        return zlib.crc32(content).to_bytes(4) + content

    def _add(self, texts: Iterable[str]) -> None:
        for text in texts:
            # A request repeats its conversation. No word or escape spans a comma, so only new clauses need reading.
            clauses = {hash(clause): clause for clause in text.split(",")}
            unseen = clauses.keys() - self._clauses
            self._clauses |= unseen
            fresh = ",".join(clauses[each] for each in unseen)
            for reading in {fresh, once := unescaped(fresh), unescaped(once)}:
                words = _words(reading) - self._words
                self._words |= words
                self._size += sum(map(len, words))


def can_narrow(text: str) -> bool:
    return any(len(word) >= 3 for word in _words(text))


def may_hold(stored: bytes, text: str) -> bool:
    """A damaged filter may hold anything."""
    if len(stored) < 6 or zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
        return True
    widest, bits = stored[4], stored[5:]
    fragments = (fragment for word in _words(text) for fragment in _fragments(word, widest))
    return all(bits[bit >> 3] >> (bit & 7) & 1 for each in fragments for bit in _probes(each, len(bits) * 8))


def _words(text: str) -> set[bytes]:
    return set(text.lower().encode(errors="surrogatepass").translate(_SEPARATORS).split())


def _fragments(word: bytes, widest: int) -> Iterator[bytes]:
    return (word[at : at + width] for width in (3, 5) if width <= widest for at in range(len(word) - width + 1))


def _probes(fragment: bytes, size: int) -> list[int]:
    hashed = int.from_bytes(blake2b(fragment, digest_size=4 * _PROBES).digest())
    return [(hashed >> 32 * probe & 0xFFFFFFFF) % size for probe in range(_PROBES)]
