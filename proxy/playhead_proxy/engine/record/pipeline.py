"""Tools that a model asked for and that left no step. Their code will run for real in every replay.

Lets redaction learn from replies that are still arriving, whose tokens the agent may already be using.

What the runs of one process share: the threads on which exchanges are redacted, and the writer.
"""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from threading import Event
from typing import Any, Protocol

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.record.late_secrets import LateSecrets
from playhead_proxy.engine.turns import in_brief_turns
from playhead_proxy.model import Call, Note, Recording, Response, Run, Step, header, media_type
from playhead_proxy.redact import Redactor
from playhead_proxy.redact.placeholders import PRIVATE_KEY
from playhead_proxy.wire import codings
from playhead_proxy.wire.llm import McpCall, ModelCall

# Frameworks dress up a handoff or a structured answer as a tool, but run none of the user's code for it.
_NOT_CODE = re.compile(r"transfer_(?:back_)?to_\w+|final_result\w*|final_answer|json_tool_call|json_output|[A-Z]\w*")


class ToolUse:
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


_LINE_BY_LINE = re.compile(r"event-stream|ndjson|jsonl|json-seq|stream\+json")
_MOST_BYTES = 4 * 1024 * 1024


def is_used_as_it_arrives(reply: Response) -> bool:
    return bool(reply.messages or _LINE_BY_LINE.search(media_type(reply.headers)))


class _StreamReader:
    """Follows one reply."""

    def __init__(self) -> None:
        self.has_begun = False
        self._decoder: codings.Decoder | None = None
        self._unfinished = b""

    def texts(self, news: Response) -> list[bytes]:
        """The origin's messages, and the lines that these chunks complete."""
        if not self.has_begun and _LINE_BY_LINE.search(media_type(news.headers)):
            self._decoder = codings.Decoder(header(news.headers, "content-encoding"))
        self.has_begun = True
        return [*(message.data for message in news.messages if not message.from_client), self._lines(news.body)]

    def _lines(self, data: bytes) -> bytes:
        try:
            content = self._decoder.feed(data, _MOST_BYTES) if self._decoder else b""
        except codings.Undecodable:
            self._decoder, content = None, b""
        lines, _, rest = (self._unfinished + content).rpartition(b"\n")
        self._unfinished = rest[-_MOST_BYTES:]
        return lines


def overhear(news: Iterable[tuple[_StreamReader, Response]], redactor: Redactor) -> None:
    texts = []
    for listener, part in news:
        if not listener.has_begun:
            redactor.response(replace(part, chunks=(), messages=()))
        texts += listener.texts(part)
    redactor.overhear(b"\n".join(texts))


_HEAD_START = 0.004
"""Seconds that the event loop has the interpreter to itself, to forward a request."""


class StoreWriter(Protocol):
    """The store's `Writer`, or something that stands in for one."""

    def put_run(self, run: Run) -> Future[None]: ...
    def put_step(self, run_id: str, step: Step, *, can_wait: bool = False) -> Future[None]: ...
    def stage(self, run_id: str, step: Step) -> None: ...
    def put_note(self, run_id: str, note: Note) -> Future[None]: ...
    def rewrite(self, run_id: str, edit: Callable[[Recording], Recording]) -> Future[None]: ...
    def remove(self, run_id: str) -> Future[None]: ...
    def close(self) -> None: ...


class Pipeline:
    def __init__(self, writer: StoreWriter, redactor: Redactor, warn: Callable[[str], None]) -> None:
        self.writer = writer
        self.redactor = redactor
        self.warn = warn
        PRIVATE_KEY.keep()
        self.tools = ToolUse()
        self.late_secrets = LateSecrets(redactor)
        self.steps = 0
        self.failures = 0
        self.is_failing = False
        """Whether the latest step or gap failed to reach the store."""
        self.open: dict[Capture, _StreamReader] = {}
        # One thread, so that a secret met in one exchange is known by the next.
        self._in_order = ThreadPoolExecutor(1, "playhead-record")
        self._aside = ThreadPoolExecutor(2, "playhead-record-large")
        self._overheard: list[Future[Any]] = []
        self._hold: Future[None] | None = None
        self._has_more = Event()

    def submit[T](
        self, work: Callable[[], T], check: Callable[[Future[None]], None], *, is_heavy: bool, can_wait: bool = False
    ) -> Future[T]:
        """Redaction first catches up with the open replies. A stream that overlaps nothing is so read only once.

        Work that `can_wait` gives the event loop a head start, unless more work comes behind it.
        """
        self.hurry()
        if news := [(listener, part) for capture, listener in self.open.items() if (part := capture.news())]:
            self._overheard = [self._in_order.submit(overhear, news, self.redactor)]
            self._overheard[0].add_done_callback(check)
        if not is_heavy:
            if can_wait:
                self._has_more = Event()
                self._in_order.submit(self._has_more.wait, _HEAD_START)
            return self._in_order.submit(work)
        return self._aside.submit(_after, self._overheard, work)

    def hold_until(self, done: Future[None]) -> None:
        """All later work waits for this, which must have been submitted already."""
        self._hold = self._in_order.submit(done.result)
        self._overheard = [self._hold]

    def hold_for(self, quick: Callable[[], object]) -> None:
        """All later work waits for this, heavy work too."""
        self.hurry()
        self._overheard = [self._in_order.submit(quick)]

    @property
    def is_held(self) -> bool:
        return self._hold is not None and not self._hold.done()

    def hurry(self) -> None:
        self._has_more.set()

    def redact_again(self, run_id: str) -> Future[None]:
        """For a run that may hold a value which has since turned out to be a credential. It follows earlier writes."""
        from playhead_proxy.formats import safe

        def check(written: Future[None]) -> None:
            if error := written.exception():
                self.failures += 1
                self.warn(f"run {run_id} may hold a credential that was recognised late. See `playhead purge`: {error}")

        self.late_secrets.clear(run_id)
        written = self.writer.rewrite(run_id, lambda recording: safe.cleaned(recording, self.redactor))
        written.add_done_callback(check)
        return written

    def note_write(self, written: Future[None]) -> None:
        self.is_failing = written.exception() is not None

    def settle(self) -> None:
        """Waits for the work that has been given so far. Nothing large may follow."""
        self._aside.shutdown()
        self._in_order.submit(lambda: None).result()

    def close(self) -> None:
        """Waits for all work."""
        self._aside.shutdown()
        self._in_order.shutdown()


def _after[T](earlier: Iterable[Future[Any]], work: Callable[[], T]) -> T:
    wait(earlier)
    return in_brief_turns(work)
