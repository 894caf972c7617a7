"""Finds the runs that stored a value before anything showed it to be a credential, so that they are redacted again.

A token may go out in a body under a harmless name, and only later in an `Authorization` header. Searching every run for
each new credential would cost too much. So the long words of all that is stored are noted, each once, with the time at
which it was first seen. Only if a new credential is among them are the runs that were written since then read again.
"""

import json
import re
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from threading import Lock

from playhead_proxy.model import Call, Headers, Outcome, Request, Response, Run, Step
from playhead_proxy.redact import Redactor, heuristics, spellings
from playhead_proxy.redact.rewriting import edited
from playhead_proxy.redact.scan_cache import ScanCache
from playhead_proxy.wire.bodies import HEAVY

_MAX_BYTES = 8 << 20
"""The limit on distinct long words. The oldest are forgotten."""

_LONGEST_WORD = 4096
_PAGE_BYTES, _PAGE_SECONDS = 64 << 10, 1.0
_RECENT_S = 600.0
_MAX_WORDS, _MAX_RUNS, _MAX_SPANS = 100_000, 10_000, 64
_WORD_BYTES = bytes(byte if re.match(rb"[\w-]", bytes([byte])) else ord(" ") for byte in range(256))


class LateSecrets:
    """It is safe to use from several threads."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._lock = Lock()
        self._scan_cache = ScanCache(self._add_words, lambda _: None)
        self._words: set[bytes] = set()
        self._pages: deque[tuple[float, bytearray]] = deque()
        self._size = 0
        self._last_written: OrderedDict[str, float] = OrderedDict()
        self._unread: set[str] = set()
        """The runs with a body too large to note, which any new credential may be in."""
        self._suspects: set[str] = set()
        self._spans: deque[tuple[float, float]] = deque(maxlen=_MAX_SPANS)
        """From when each late secret was first stored until it was known."""

    def note(self, run_id: str, stored: Run | Request | Call | Outcome) -> None:
        """Takes what has been redacted, and is about to be written."""
        with self._lock:
            self._catch_up()
            self._last_written[run_id] = time.time()
            self._last_written.move_to_end(run_id)
            if len(self._last_written) > _MAX_RUNS:
                self._unread.discard(self._last_written.popitem(last=False)[0])
            for text in _texts(stored):
                if len(text) > HEAVY:
                    self._unread.add(run_id)
                else:
                    self._scan_cache.read(text)

    def suspects(self) -> set[str]:
        """The ids of the runs that may hold a credential."""
        with self._lock:
            self._catch_up()
            return set(self._suspects)

    def clear(self, run_id: str) -> None:
        with self._lock:
            self._suspects.discard(run_id)

    def cleaned(self, step: Step) -> Step:
        """Takes any late secret out of a step that was redacted some time ago, and is to be copied to another run."""
        with self._lock:
            self._catch_up()
            ended = step.outcome.ended if step.outcome else step.started
            is_suspect = any(first - _PAGE_SECONDS <= ended and step.started <= known for first, known in self._spans)
        return edited(step, self._redactor) if is_suspect else step

    def _catch_up(self) -> None:
        for secret in self._redactor.take_news():
            if heuristics.is_word(secret):  # It is not searched for in prose.
                continue
            self._suspects |= self._unread
            self._unread = set()
            if (first := self._first_seen(secret)) is not None:
                self._spans.append((first, time.time()))
                self._suspects.update(run_id for run_id, last in self._last_written.items() if last >= first)

    def _first_seen(self, secret: bytes) -> float | None:
        """Escaping leaves a secret's longest word as it is. One with no long word is sought in the recent runs."""
        own, *encoded = (_longest_word(each) for each in (secret, *spellings.in_base64(secret)))
        if len(own) < heuristics.SHORTEST:
            return time.time() - _RECENT_S
        words = {own, *(each for each in encoded if len(each) >= heuristics.SHORTEST)}
        return next((since for since, page in self._pages if any(word in page for word in words)), None)

    def _add_words(self, text: bytes) -> None:
        words = set(text.translate(_WORD_BYTES).split()) - self._words
        if not (new := [word for word in words if heuristics.SHORTEST <= len(word) <= _LONGEST_WORD]):
            return
        if len(self._words) > _MAX_WORDS:
            self._words.clear()
        self._words.update(new)
        now = self._last_written[next(reversed(self._last_written))]
        if not self._pages or len(self._pages[-1][1]) > _PAGE_BYTES or now - self._pages[-1][0] > _PAGE_SECONDS:
            self._pages.append((now, bytearray()))
        self._pages[-1][1].extend(joined := b" ".join([*new, b""]))
        self._size += len(joined)
        while self._size > _MAX_BYTES:
            self._size -= len(self._pages.popleft()[1])


def _longest_word(text: bytes) -> bytes:
    return max(text.translate(_WORD_BYTES).split(), key=len, default=b"")


def _texts(stored: Run | Request | Call | Outcome) -> Iterator[bytes]:
    match stored:
        case Run():
            yield json.dumps([stored.name, stored.labels, stored.pins.command]).encode()
        case Call():
            yield json.dumps(stored.arguments).encode()
        case Request():
            yield from (_head([stored.target], stored.headers), stored.body)
        case Outcome(result=Response() as reply):
            yield from (_head([], reply.headers), reply.body, *(message.data for message in reply.messages))
        case _:
            yield repr(stored).encode(errors="replace")


def _head(lines: Iterable[str], headers: Headers) -> bytes:
    return " ".join([*lines, *(value for _, value in headers)]).encode(errors="replace")
