"""Values that are known to be secret, found wherever and however they are written.

Searching for each spelling of each value would slow down with every value learnt. Instead the text is sampled, eight
bytes in every sixteen, and the samples are looked up in an index of the spellings' pieces.
"""

import re
import sys
from base64 import b64decode, b64encode
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from threading import Lock
from typing import NamedTuple

from playhead_proxy.redact import looks, spellings
from playhead_proxy.redact.placeholders import CORES, MARK, NUMBER, has_placeholder, neutral, placeholder
from playhead_proxy.wire.edits import Edit, apply, disjoint

MOST_LEARNT = 512
MOST_SHORT_LEARNT = 16
"""Values too short for the index cost one search each."""
MOST_AT_ONCE = 64
LONGEST_LEARNT = 8192

_SAMPLE, _STRIDE = 8, 16
_INDEXABLE = _SAMPLE + _STRIDE - 1
_RECENT_BODIES, _RECENT_BYTES = 8, 1 << 20
_IS_BASE64 = bytes(ord("x") if re.match(rb"[\w+/-]", bytes([byte])) else ord(" ") for byte in range(256))
_DIGITS_BEFORE = re.compile(rb"(?<=\d)|(?<=\d\.)")
_DIGITS_AFTER = re.compile(rb"\.?\d")


class _Needle(NamedTuple):
    text: bytes
    secret: bytes
    is_base64: bool


class Known:
    """Safe to use from several threads."""

    def __init__(self, permanent: Iterable[bytes]) -> None:
        self._lock = Lock()
        self._index: dict[int, set[_Needle]] = {}
        self._short: set[_Needle] = set()
        self._permanent = frozenset(secret for secret in permanent if secret not in MARK)
        self._learnt: tuple[OrderedDict[bytes, None], OrderedDict[bytes, None]] = (OrderedDict(), OrderedDict())
        self._recent: deque[bytes] = deque(maxlen=_RECENT_BODIES)
        # A dummy inside base64 must come out as the secret that it stands for does.
        for secret in (*self._permanent, *CORES):
            self._add(secret)

    def note_public(self, body: bytes) -> None:
        """Note a request body as it was stored. What it shows in the clear will not be learnt.

        A password that the user typed into a prompt may come back in a tool call. Only the recording sees it there, so
        learning it would redact the prompt in the recording's later requests and not in the replay's.
        """
        if body:
            with self._lock:
                self._recent.append(body[-_RECENT_BYTES:])

    def learn(self, secrets: Iterable[bytes]) -> bool:
        """Remember the distinctive ones, forgetting those not met for longest. True if any was new."""
        tried = added = 0
        for secret in dict.fromkeys(secrets):
            if len(secret) > LONGEST_LEARNT or not looks.is_distinctive(secret) or has_placeholder(secret):
                continue
            if secret.strip(b'"\\') != secret:
                continue  # It would also match where a JSON string starts or ends.
            is_short = len(secret) < _INDEXABLE
            learnt = self._learnt[is_short]
            with self._lock:
                if secret in learnt:
                    learnt.move_to_end(secret)
                elif secret not in self._permanent and tried < MOST_AT_ONCE:
                    tried += 1
                    if any(secret in body for body in self._recent):
                        continue
                    added += 1
                    learnt[secret] = None
                    self._add(secret)
                    if len(learnt) > (MOST_SHORT_LEARNT if is_short else MOST_LEARNT):
                        self._remove(learnt.popitem(last=False)[0])
        return added > 0

    def find(self, data: bytes) -> list[Edit]:
        if len(data) < looks.SHORTEST:
            return []
        samples = memoryview(data)[: len(data) // _SAMPLE * _SAMPLE].cast("Q")[:: _STRIDE // _SAMPLE]
        with self._lock:
            candidates = self._short.union(*(self._index[piece] for piece in self._index.keys() & samples))
        present = [needle for needle in candidates if needle.text in data]
        edits = [edit for needle in present if not needle.is_base64 for edit in _occurrences(data, needle)]
        if encoded := [needle for needle in present if needle.is_base64]:
            for edit in _in_base64(data, encoded):
                # A secret in the clear may adjoin the base64, and so come through its re-encoding.
                leaks = any(needle.text in edit.replacement for needle in present if not needle.is_base64)
                edits.append(edit._replace(replacement=MARK) if leaks else edit)
        return edits

    def _add(self, secret: bytes) -> None:
        for needle in _needles(secret):
            if len(needle.text) < _INDEXABLE:
                self._short.add(needle)
            for piece in _pieces(needle.text):
                self._index.setdefault(piece, set()).add(needle)

    def _remove(self, secret: bytes) -> None:
        for needle in _needles(secret):
            self._short.discard(needle)
            for piece in _pieces(needle.text):
                self._index[piece].discard(needle)
                if not self._index[piece]:
                    del self._index[piece]


def _needles(secret: bytes) -> list[_Needle]:
    return [
        *(_Needle(text, secret, False) for text in spellings.escaped(secret) if secret not in CORES),
        *(_Needle(text, secret, True) for text in spellings.in_base64(secret)),
    ]


def _pieces(text: bytes) -> set[int]:
    """Wherever `text` stands, one of these is sampled. They come from its end, since keys tend to start alike."""
    if len(text) < _INDEXABLE:
        return set()
    tail = text[-_INDEXABLE:]
    return {int.from_bytes(tail[start : start + _SAMPLE], sys.byteorder) for start in range(_STRIDE)}


def dummy(secret: bytes) -> bytes:
    return NUMBER if secret.isdigit() else placeholder(secret)


def _occurrences(data: bytes, needle: _Needle) -> Iterator[Edit]:
    replacement = dummy(needle.secret)
    end = 0
    while (start := data.find(needle.text, end)) >= 0:
        end = start + len(needle.text)
        in_number = replacement == NUMBER and (_DIGITS_BEFORE.match(data, start) or _DIGITS_AFTER.match(data, end))
        if not in_number:
            yield Edit(start, end, replacement, needle.secret)


def _in_base64(data: bytes, needles: list[_Needle]) -> Iterator[Edit]:
    """Each run of base64 that holds a secret is decoded, redacted and encoded again, so it still decodes."""
    mask = data.translate(_IS_BASE64) + b" "
    runs: dict[tuple[int, int], _Needle] = {}
    for needle in sorted(needles):
        end = 0
        while (hit := data.find(needle.text, end)) >= 0:
            start, end = mask.rfind(b" ", 0, hit) + 1, mask.find(b" ", hit)
            runs.setdefault((start, end), needle)
    plain = [_Needle(secret, secret, False) for secret in {needle.secret for needle in needles} - {*CORES}]
    for (start, end), needle in runs.items():
        # The run may begin with characters that are not part of the base64, such as the `n` of `\n`.
        for begin in range(start + data.endswith(b"\\", 0, start), start + 5):
            decoded = _decode(data[begin:end])
            if needle.secret in decoded:
                break
        else:
            if needle.secret not in CORES:
                yield Edit(start + data.endswith(b"\\", 0, start), end, MARK)
            continue
        redacted = apply(decoded, disjoint(edit for one in plain for edit in _occurrences(decoded, one)))
        redacted = neutral(redacted.decode("latin-1")).encode("latin-1")
        if redacted != decoded:
            yield _encoded_like(data, begin, end, redacted)


def _decode(run: bytes) -> bytes:
    return b64decode((run[:-1] if len(run) % 4 == 1 else run) + b"==", b"-_")


def _encoded_like(data: bytes, start: int, end: int, content: bytes) -> Edit:
    run = data[start:end]
    encoded = b64encode(content, b"-_" if b"-" in run or b"_" in run else None)
    padding = min(data[end : end + 2].count(b"=") if data.startswith(b"=", end) else 0, -len(run) % 4)
    return Edit(start, end + padding, encoded if padding or len(run) % 4 == 0 else encoded.rstrip(b"="))
