"""Values that are known to be secret, found wherever and however they are written.

A text is sampled at a fixed stride, and the samples are looked up among the pieces of every spelling of every secret.
So the cost does not grow with the number of secrets.
"""

import logging
import re
import sys
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping
from threading import Lock
from typing import Literal, NamedTuple

from cachetools import FIFOCache

from playhead_proxy.redact import heuristics, spellings
from playhead_proxy.redact.placeholders import MARK, TAGGED, dummy, sized, tagged
from playhead_proxy.redact.scan_cache import ScanCache, union
from playhead_proxy.wire.edits import Edit, apply, disjoint

logger = logging.getLogger(__name__)

MOST_LEARNT = 1024
MOST_AT_ONCE = 512

_RECENT_BODIES, _RECENT_BYTES = 8, 1 << 20
_SAYS_PASSWORD = re.compile(
    rb"(?i)(?:pass(?:word|wd|phrase|code)|pwd)(?: (?:for|of) \S{1,40})?(?:\W{1,4}(?:is|was|to|now)){0,2}\W{1,8}\Z"
)
_DIGITS_BEFORE = re.compile(rb"(?<=\d)|(?<=\d\.)")
_DIGITS_AFTER = re.compile(rb"\.?\d")


class Needle(NamedTuple):
    text: bytes
    secret: bytes
    stand_in: bytes
    is_base64: bool = False
    is_word: bool = False
    """An ordinary word, which is the secret only where the text calls it one."""


class _NeedleIndex:
    """Tells which needles a text may hold, by looking at a word of `size` bytes in every `stride`."""

    def __init__(self, word: Literal["I", "Q"], size: int, stride: int, few: int = 0) -> None:
        """It is quicker to search for `few` needles than to sample a text."""
        self._word, self._size, self._stride, self._few = word, size, stride, few
        self._by_piece: dict[int, set[Needle]] = {}
        self.shortest = size + stride - 1
        self.needles: set[Needle] = set()

    def add(self, needle: Needle) -> None:
        self.needles.add(needle)
        for piece in self._pieces(needle.text):
            self._by_piece.setdefault(piece, set()).add(needle)

    def remove(self, needle: Needle) -> None:
        self.needles.discard(needle)
        for piece in self._pieces(needle.text):
            self._by_piece[piece].discard(needle)
            if not self._by_piece[piece]:
                del self._by_piece[piece]

    def candidates(self, data: bytes) -> set[Needle]:
        if len(self.needles) <= self._few:
            return self.needles
        words = memoryview(data)[: len(data) // self._size * self._size].cast(self._word)
        pieces = self._by_piece.keys() & words[:: self._stride // self._size]
        return {needle for piece in pieces for needle in self._by_piece[piece]}

    def _pieces(self, text: bytes) -> set[int]:
        """Wherever `text` stands, one of these is sampled. They come from its end, since keys tend to start alike."""
        tail = text[-self.shortest :]
        return {int.from_bytes(tail[start : start + self._size], sys.byteorder) for start in range(self._stride)}


class KnownSecrets:
    """The secrets of the environment and those learnt from traffic. Threads may share it."""

    def __init__(self, searchable: Iterable[bytes], certain: Iterable[bytes], declared: Iterable[bytes] = ()) -> None:
        """All of these are kept for good. What is only `certain` is not searched for, but is `in` this.

        What the user `declared` is searched for in prose even if it is an ordinary word.
        """
        self._lock = Lock()
        self._long, self._short = _NeedleIndex("Q", size=8, stride=16), _NeedleIndex("I", size=4, stride=4, few=32)
        self._with_commas: set[Needle] = set()
        self.version = 0
        """Rises with every change to what is known."""
        self._cache = ScanCache(self._present, union)
        self._certain = frozenset(certain)
        self.permanent = frozenset(secret for secret in searchable if secret not in MARK)
        self._learnt: OrderedDict[bytes, bytes] = OrderedDict()
        self._unsearched: FIFOCache[bytes, None] = FIFOCache(MOST_LEARNT)
        self._recent: deque[bytes] = deque(maxlen=_RECENT_BODIES)
        self._declared = frozenset(declared)
        self._news = {is_doubtful: deque[bytes](maxlen=MOST_LEARNT) for is_doubtful in (False, True)}
        for secret in self.permanent:
            # A run may have been recorded when nothing said for sure that this value was a secret.
            self._add([*self._needles(secret, dummy(secret)), Needle(tagged(secret), b"", dummy(secret))])

    def __contains__(self, value: object) -> bool:
        return value in self._certain or value in self._unsearched

    def note_public(self, body: bytes) -> None:
        """Notes a request body as it was stored. A doubtful value that it shows in the clear will not be learnt."""
        end = body[-_RECENT_BYTES:]
        with self._lock:
            if end and end not in self._recent:
                self._recent.append(end)

    def learn(self, stand_ins: Mapping[bytes, bytes]) -> tuple[bool, set[bytes]]:
        """Returns whether any secret was new, and those that were refused as public.

        A secret keeps its first stand-in, which is what a replayed agent has. Those not met for longest are forgotten.
        """
        public: set[bytes] = set()
        added = 0
        for secret, stand_in in stand_ins.items():
            with self._lock:
                if secret in self._learnt:
                    self._learnt.move_to_end(secret)
                elif secret in self.permanent or added + len(public) >= MOST_AT_ONCE:
                    continue
                elif TAGGED.fullmatch(stand_in) and any(secret in body for body in self._recent):
                    public.add(secret)
                else:
                    added += 1
                    self._keep(secret, stand_in)
        return added > 0, public

    def _keep(self, secret: bytes, stand_in: bytes) -> None:
        self._learnt[secret] = stand_in
        self._news[bool(TAGGED.fullmatch(stand_in))].append(secret)
        if len(self._learnt) > MOST_LEARNT:
            logger.debug("More than %d secrets are known, so the least recent one is forgotten.", MOST_LEARNT)
            for needle in self._needles(*self._learnt.popitem(last=False)):
                self._index_for(needle).remove(needle)
                self._with_commas.discard(needle)
        self._add(self._needles(secret, stand_in))

    def alias(self, value: bytes, stand_in: bytes) -> None:
        """Learns a value that Playhead itself gave to the agent for a recorded placeholder."""
        with self._lock:
            if len(value) >= heuristics.SHORTEST and value not in self._learnt:
                self._keep(value, stand_in)

    def take_news(self, *, doubtful: bool) -> list[bytes]:
        """The credentials, or else the doubtful values, that have been learnt since this was last asked."""
        with self._lock:
            return [self._news[doubtful].popleft() for _ in range(len(self._news[doubtful]))]

    def remember(self, secrets: Iterable[bytes]) -> bool:
        """Remembers secrets that would turn up in text by chance, without searching for them. True if any was new."""
        with self._lock:
            new = dict.fromkeys(secret for secret in secrets if secret not in self)
            self._unsearched.update(new)
            self.version += bool(new)
        return bool(new)

    def searched(self) -> list[bytes]:
        with self._lock:
            return [*self.permanent, *self._learnt]

    def originals(self) -> dict[bytes, bytes]:
        """The value behind each tagged placeholder."""
        with self._lock:
            return {stand_in: value for value, stand_in in self._learnt.items() if TAGGED.fullmatch(stand_in)}

    def at_the_end(self, data: bytes) -> Iterator[Edit]:
        """The start of a secret, in data that was cut short."""
        with self._lock:
            needles = [each for each in self._long.needles | self._short.needles if each.secret and not each.is_word]
        for needle in needles:
            start = max(0, len(data) - len(needle.text)) - 1
            while (start := data.find(needle.text[: heuristics.SHORTEST], start + 1)) >= 0:
                if needle.text.startswith(data[start:]) and not needle.stand_in.startswith(data[start:]):
                    yield Edit(start, len(data), MARK)
                    break

    def find(self, data: bytes, *, with_sizes: bool = False) -> list[Edit]:
        """`with_sizes` notes the original's size on the placeholders inside base64."""
        if len(data) < heuristics.SHORTEST:
            return []
        with self._lock:
            cache, spanning = self._cache, list(self._with_commas)
        present = cache.read(data).union(needle for needle in spanning if needle.text in data)
        edits = [edit for needle in present if not needle.is_base64 for edit in _occurrences(data, needle)]
        if encoded := [needle for needle in present if needle.is_base64]:
            secrets = {needle.secret for needle in present if needle.secret and not needle.is_word}
            forms = secrets.union(*map(spellings.in_base64, secrets))
            for edit in _in_base64(data, encoded, with_sizes):
                # The secret may also adjoin the base64, in the clear or at another alignment, and so come through.
                left = spellings.unfolded(edit.replacement)
                leaks = any(form in left for form in forms)
                edits.append(edit._replace(replacement=MARK) if leaks else edit)
        return edits

    def _present(self, data: bytes) -> set[Needle]:
        if not (self._long.needles or self._short.needles):
            return set()
        joined = spellings.unfolded(data)
        with self._lock:
            candidates = self._long.candidates(data) | self._short.candidates(data)
            folded = () if len(joined) == len(data) else self._long.candidates(joined) | self._short.candidates(joined)
        in_base64 = {needle for needle in folded if needle.is_base64 and needle.text in joined}
        return in_base64.union(needle for needle in candidates if needle.text in data)

    def _index_for(self, needle: Needle) -> _NeedleIndex:
        return self._long if len(needle.text) >= self._long.shortest else self._short

    def _add(self, needles: Iterable[Needle]) -> None:
        for needle in needles:
            self._index_for(needle).add(needle)
            if b"," in needle.text:
                self._with_commas.add(needle)
        # What has been read so far was searched for other secrets.
        self._cache = ScanCache(self._present, union)
        self.version += 1

    def _needles(self, secret: bytes, stand_in: bytes) -> list[Needle]:
        is_word = heuristics.is_word(secret) and secret not in self._declared
        return [
            *(Needle(text, secret, stand_in, False, is_word) for text in spellings.escaped(secret)),
            *(Needle(text, secret, stand_in, True, is_word) for text in spellings.in_base64(secret)),
        ]


def _occurrences(data: bytes, needle: Needle) -> Iterator[Edit]:
    replacement = needle.stand_in
    for start in spellings.places(data, needle.text):
        end = start + len(needle.text)
        in_number = replacement.isdigit() and (_DIGITS_BEFORE.match(data, start) or _DIGITS_AFTER.match(data, end))
        is_prose = needle.is_word and not _SAYS_PASSWORD.search(data, max(0, start - 80), start)
        if not (in_number or is_prose):
            yield Edit(start, end, replacement, needle.secret)


def _in_base64(data: bytes, needles: list[Needle], with_sizes: bool) -> Iterator[Edit]:
    """Each run of base64 that holds a secret is decoded, redacted and encoded again, so it still decodes."""
    plain = {each._replace(text=each.secret, is_base64=False) for each in needles}
    forms = {form: lead for each in plain for form, lead in spellings.in_base64(each.secret).items()}
    for run in spellings.base64_runs(data, forms):
        content = run.content
        if edits := disjoint(edit for each in plain for edit in _occurrences(content, each)):
            yield run.holding(apply(content, [sized(edit, content) for edit in edits] if with_sizes else edits))
        elif not (any(each.secret in content for each in plain) or all(each.is_word for each in plain)):
            yield Edit(run.start, run.end, MARK)  # It was cut, and holds all of a secret but its first or last byte.
