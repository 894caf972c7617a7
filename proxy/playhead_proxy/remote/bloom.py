"""A Bloom filter of the fragments of a run's words. It may wrongly say that a text is there, but never that it is not.

It sees what `insight.search` sees: each text in lower case, as it is and unescaped once and twice. Three bytes are the
shortest fragment. Five-byte ones tell order numbers apart, where a few hundred ids would use up every three digits.
"""

import zlib
from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import chain

from playhead_proxy.insight.search import step_texts, unescaped
from playhead_proxy.model import Recording

_BITS_A_FRAGMENT = 8
_PROBES = 4
_SLICE = 4096
# By the bytes in a run's distinct words: which fragments are worth their time. A run with more is always a candidate.
_WIDEST = ((256 << 10, 5), (4 << 20, 3))
_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))


def build(recording: Recording, pause: Callable[[], None] = lambda: None) -> bytes:
    """`pause` is called between small amounts of work."""
    words, size = set[bytes](), 0
    for text in _new_texts(recording):
        for reading in {text, once := unescaped(text), unescaped(once)}:
            new = _words(reading) - words
            words |= new
            size += sum(map(len, new))
        if size > _WIDEST[-1][0]:
            break
    widest = next((width for most, width in _WIDEST if size <= most), 0)
    fragments: set[bytes] = set()
    for word in words if widest else ():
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


def _new_texts(recording: Recording) -> Iterator[str]:
    """A request repeats its conversation. No word or escape spans a comma, so only new clauses need reading."""
    run, seen = recording.run, set[int]()
    labels = (f"{name}={value}" for name, value in run.labels.items())
    for text in chain([run.name], labels, chain.from_iterable(map(step_texts, recording.steps))):
        clauses = {hash(clause): clause for clause in text.split(",")}
        unseen = clauses.keys() - seen
        seen |= unseen
        yield ",".join(clauses[each] for each in unseen)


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
