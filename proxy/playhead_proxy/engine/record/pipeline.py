"""The one thread on which the steps of all of a process's runs are redacted, and handed to the store.

The invariant: **a secret that is seen in one reply is known to the redactor before any later step is redacted.**
An agent may take a token from a reply and send it on in a place where nothing marks it as a secret. Three things
keep it out of the store, and all are in `Pipeline.submit`:

1. Work is submitted from the event loop, as things happen, and one thread does it in that order. A reply that has
   ended is so redacted before any request that the agent makes afterwards.
2. A reply that is still arriving has no work queued yet, although the agent may be using its first lines. So ahead
   of each piece of work, the redactor reads what the open replies have brought since the last one.
3. Nothing overtakes, however large a body is. Later steps wait behind it, and `is_behind` tells the recorder to leave
   a trace of them on disk meanwhile.

A value that nothing shows to be a secret until after it was stored is beyond this. `LateSecrets` finds the runs that
may hold one, and `redact_again` rewrites them.
"""

import json
import logging
import re
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from threading import Event, Lock
from typing import Any, Protocol

from playhead_proxy.engine.capture import Capture
from playhead_proxy.model import (
    Call,
    Headers,
    Note,
    Outcome,
    Recording,
    Request,
    Response,
    Run,
    Step,
    header,
    media_type,
)
from playhead_proxy.redact import Redactor, heuristics, spellings
from playhead_proxy.redact.placeholders import PRIVATE_KEY
from playhead_proxy.redact.rewriting import edited
from playhead_proxy.redact.scan_cache import ScanCache
from playhead_proxy.wire import bodies, codings
from playhead_proxy.wire.llm import McpCall, ModelCall

logger = logging.getLogger(__name__)

_HEAD_START_S = 0.004
"""How long the event loop has the interpreter to itself, to forward a request."""
_LINE_BY_LINE = re.compile(r"event-stream|ndjson|jsonl|json-seq|stream\+json")
_MAX_LINE_BYTES = 4 * 1024 * 1024
# Frameworks dress up a handoff or a structured answer as a tool, but run none of the user's code for it.
_NOT_CODE = re.compile(r"transfer_(?:back_)?to_\w+|final_result\w*|final_answer|json_tool_call|json_output|[A-Z]\w*")
_MAX_BYTES = 8 << 20
"""The limit on distinct long words. The oldest are forgotten."""
_LONGEST_WORD = 4096
_PAGE_BYTES, _PAGE_SECONDS = 64 << 10, 1.0
_RECENT_S = 600.0
_MAX_WORDS, _MAX_RUNS, _MAX_SPANS = 100_000, 10_000, 64
_WORD_BYTES = bytes(byte if re.match(rb"[\w-]", bytes([byte])) else ord(" ") for byte in range(256))


class StoreWriter(Protocol):
    """The store's `Writer`, or something that stands in for one."""

    def put_run(self, run: Run) -> Future[None]: ...
    def put_step(self, run_id: str, step: Step, *, can_wait: bool = False) -> Future[None]: ...
    def put_note(self, run_id: str, note: Note) -> Future[None]: ...
    def rewrite(self, run_id: str, edit: Callable[[Recording], Recording]) -> Future[None]: ...
    def remove(self, run_id: str) -> Future[None]: ...
    def close(self) -> None: ...


class Pipeline:
    def __init__(
        self,
        writer: StoreWriter,
        redactor: Redactor,
        warn: Callable[[str], None],
        on_rewritten: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`on_rewritten` gets the id of each run that has been redacted again. It is called on the writer's thread."""
        self.writer, self.redactor, self.warn = writer, redactor, warn
        PRIVATE_KEY.keep()
        self.tools = ToolUse()
        self.late_secrets = LateSecrets(redactor)
        self.steps = 0
        self.failures = 0
        self.is_failing = False
        """Whether the latest step or gap failed to reach the store."""
        self._on_rewritten = on_rewritten
        self._thread = ThreadPoolExecutor(1, "playhead-record")
        self._open_replies: dict[Capture, _StreamReader] = {}
        self._large_work: Future[Any] | None = None
        self._has_more = Event()

    def follow(self, capture: Capture) -> None:
        self._open_replies[capture] = _StreamReader()

    def unfollow(self, capture: Capture) -> None:
        del self._open_replies[capture]

    def submit[T](self, work: Callable[[], T], *, size: int = 0, can_wait: bool = False) -> Future[T]:
        """`size` is that of the body. Work that `can_wait` gives the event loop a head start, unless more follows."""
        self.hurry()
        # A stream that overlaps no other step has no news here, and so is read only once, when it has ended.
        if news := [(reader, part) for capture, reader in self._open_replies.items() if (part := capture.news())]:
            self._thread.submit(self._learn_from, news)
        if can_wait:
            self._has_more = Event()
            self._thread.submit(self._has_more.wait, _HEAD_START_S)
        done = self._thread.submit(work)
        if size > bodies.HEAVY:
            self._large_work = done
        return done

    def hurry(self) -> None:
        """Ends the event loop's head start."""
        self._has_more.set()

    @property
    def is_behind(self) -> bool:
        """Whether new work would wait behind a large body."""
        return self._large_work is not None and not self._large_work.done()

    def _learn_from(self, news: Iterable[tuple["_StreamReader", Response]]) -> None:
        texts = []
        try:
            for reader, part in news:
                if not reader.has_begun:
                    self.redactor.response(replace(part, chunks=(), messages=()))
                texts += reader.texts(part)
            self.redactor.overhear(b"\n".join(texts))
        except Exception as error:
            self._fail(f"an open reply could not be searched for secrets, so later steps may hold one: {error!r}")

    def redact_again(self, run_id: str) -> Future[None]:
        """Rewrites a run that may hold a value which has since turned out to be a credential, after earlier writes."""
        from playhead_proxy.formats import safe

        def report(written: Future[None]) -> None:
            if error := written.exception():
                self._fail(
                    f"run {run_id} may hold a credential that was recognised late. See `playhead purge`: {error}"
                )
            else:
                self._on_rewritten(run_id)

        logger.debug("run %s is redacted again, for a credential that was recognised late", run_id)
        self.late_secrets.clear(run_id)
        written = self.writer.rewrite(run_id, lambda recording: safe.cleaned(recording, self.redactor))
        written.add_done_callback(report)
        return written

    def _fail(self, message: str) -> None:
        self.failures += 1
        self.warn(self.redactor.text(message))

    def note_write(self, written: Future[None]) -> None:
        self.is_failing = written.exception() is not None

    def settle(self) -> None:
        """Waits for the work that has been submitted so far."""
        self._thread.submit(lambda: None).result()

    def close(self) -> None:
        """Waits for all work, and takes no more."""
        self._thread.shutdown()


class _StreamReader:
    """Finds the parts of one open reply that an agent can use before the reply has ended."""

    def __init__(self) -> None:
        self.has_begun = False
        self._decoder: codings.Decoder | None = None
        self._unfinished = b""

    def texts(self, news: Response) -> list[bytes]:
        """Returns the origin's WebSocket messages, and the lines that these chunks complete."""
        if not self.has_begun and _LINE_BY_LINE.search(media_type(news.headers)):
            self._decoder = codings.Decoder(header(news.headers, "content-encoding"))
        self.has_begun = True
        try:
            content = self._decoder.feed(news.body, _MAX_LINE_BYTES) if self._decoder else b""
        except codings.Undecodable:
            logger.debug("an open reply is not in its declared coding, and is not read further")
            self._decoder, content = None, b""
        lines, _, rest = (self._unfinished + content).rpartition(b"\n")
        self._unfinished = rest[-_MAX_LINE_BYTES:]
        return [*(message.data for message in news.messages if not message.from_client), lines]


class LateSecrets:
    """Finds the runs that stored a value before anything showed it to be a credential. Any thread may use it.

    A token may go out in a body under a harmless name, and only later in an `Authorization` header. Searching every run
    for each new credential would cost too much. So the long words of all that is stored are noted, each once, with the
    time at which it was first seen. Only if a new credential is among them are the runs since then read again.
    """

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

    def note(self, run_id: str, stored: Run | Step | Outcome) -> None:
        """Takes what has been redacted, and is about to be written. Of a step it reads the beginning."""
        with self._lock:
            self._catch_up()
            self._last_written[run_id] = time.time()
            self._last_written.move_to_end(run_id)
            if len(self._last_written) > _MAX_RUNS:
                self._unread.discard(self._last_written.popitem(last=False)[0])
            for text in _texts(stored):
                if len(text) > bodies.HEAVY:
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


def _texts(stored: Run | Step | Outcome) -> Iterator[bytes]:
    match stored:
        case Run():
            yield json.dumps([stored.name, stored.labels, stored.pins.command, stored.pins.extra]).encode()
        case Step(input=Call() as call):
            yield json.dumps([stored.name, call.arguments]).encode()
        case Step(input=Request() as request):
            yield from (_head([request.target], request.headers), request.body)
        case Outcome(result=Response() as reply):
            yield from (_head([], reply.headers + reply.trailers), reply.body, *(each.data for each in reply.messages))
        case _:
            yield repr(stored).encode(errors="replace")


def _head(lines: Iterable[str], headers: Headers) -> bytes:
    return " ".join([*lines, *(value for _, value in headers)]).encode(errors="replace")


class ToolUse:
    """Finds the tools that a model asked for and that left no step. Their code will run for real in every replay."""

    def __init__(self) -> None:
        self._asked_for: dict[str, None] = {}
        self._recorded: set[str] = set()

    def add(self, step: Step, call: ModelCall | McpCall | None) -> None:
        if isinstance(call, ModelCall):
            self._asked_for |= dict.fromkeys(each.name for each in call.answer.tool_calls)
        elif call and call.tool:
            self._recorded.add(call.tool)
        elif isinstance(step.input, Call):
            self._recorded.add(step.name.rpartition(".")[2])

    def unguarded(self) -> list[str]:
        # MCP clients put the server's name before a tool's.
        names = (name for name in self._asked_for if name and not _NOT_CODE.fullmatch(name))
        return [name for name in names if not any(name == each or name.endswith(f"_{each}") for each in self._recorded)]
