"""Writes one run. Everything is redacted on its way to the store, and none of the work happens on the event loop."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.overhearing import Listener, overhear
from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.engine.witness import Witness
from playhead_proxy.insight.models import Models
from playhead_proxy.model import (
    Failure,
    FailureKind,
    Json,
    Message,
    Note,
    Outcome,
    Request,
    Response,
    Run,
    Status,
    Step,
)
from playhead_proxy.redact import Redactor
from playhead_proxy.store import Writer

GAP = "gap"
UNRECORDED = "unrecorded"

_HEAVY = 2 * 1024 * 1024
"""Work on a body of more bytes than this is kept out of the way of other exchanges."""


class Recorder:
    def __init__(
        self, writer: Writer, redactor: Redactor, run: Run, warn: Callable[[str], None], witness: Witness
    ) -> None:
        """Returns once the run is on disk, or raises `StoreError`."""
        self._writer = writer
        self._redactor = redactor
        self._warn = warn
        self._witness = witness
        self.run = redacted_run(run, redactor)
        self.steps = 0
        self.failed = False
        """Whether something that should be in the store is not."""
        # One thread, so that a secret met in one exchange is known by the next.
        self._in_order = ThreadPoolExecutor(1, "playhead-record")
        self._aside = ThreadPoolExecutor(2, "playhead-record-large")
        self._open: dict[Capture, Listener] = {}
        self._overheard: list[Future[None]] = []
        self._models = Models()
        self._last_start = 0.0
        self._lock = threading.Lock()
        self._gaps: list[str] = []
        self._unrecorded: set[str] = set()
        writer.put_run(self.run).result()

    def begin(self, request: Request) -> Capture:
        self.steps += 1
        self._last_start = max(time.time(), self._last_start + 1e-6)
        begun = self._submit(len(request.body), partial(self._write_beginning, request, self._last_start))
        sent: list[Future[Message]] = []
        capture = Capture(partial(self._end, begun, len(request.body), sent), partial(self._redact_sent, sent))
        self._open[capture] = Listener()
        return capture

    def _submit[T](self, size: int, work: Callable[[], T]) -> Future[T]:
        """Redaction first catches up with the open replies. A stream that overlaps nothing is so read only once."""
        if news := [(listener, part) for capture, listener in self._open.items() if (part := capture.news())]:
            self._overheard = [self._in_order.submit(overhear, news, self._redactor)]
            self._overheard[0].add_done_callback(self._check)
        if size <= _HEAVY:
            return self._in_order.submit(work)
        return self._aside.submit(_after, self._overheard, work)

    def _redact_sent(self, sent: list[Future[Message]], message: Message) -> None:
        """With what is known now, since that is all that a replay will know when it checks this message."""
        sent.append(self._submit(len(message.data), partial(self._redactor.message, message)))

    def _write_beginning(self, request: Request, started: float) -> Step:
        step = http_step(request, started, self._redactor)
        assert isinstance(step.input, Request)
        self._note_values(self._witness.in_request(step.input))
        self._writer.put_step(self.run.id, step)
        return step

    def _note_values(self, notes: Iterable[tuple[str, list[str]]]) -> None:
        for kind, values in notes:
            self.note(kind, {"values": values})

    def _end(
        self, begun: Future[Step], request_size: int, sent: list[Future[Message]], capture: Capture, outcome: Outcome
    ) -> Future[None]:
        self._open.pop(capture, None)
        kept: Future[None] = Future()
        kept.set_running_or_notify_cancel()
        self._submit(max(request_size, capture.size), partial(self._write_ending, begun, sent, outcome, kept))
        return kept

    def _write_ending(
        self, begun: Future[Step], sent: list[Future[Message]], outcome: Outcome, kept: Future[None]
    ) -> None:
        try:
            step = begun.result()
            said = [message.result() for message in sent]
            outcome = step.outcome or http_outcome(step, outcome, self._redactor)
            if isinstance(outcome.result, Response) and outcome.result.messages:
                outcome = replace(outcome, result=_with_client_messages(outcome.result, said))
                self._note_values(self._witness.in_text(b"\n".join(message.data for message in said)))
            step = replace(step, outcome=outcome)
            written = self._writer.put_step(self.run.id, step)
            if self._models.add(step):
                self.pin({"models": self._models.pin})
        except Exception as error:
            self.crashed(error)
            kept.set_result(None)
            return
        if outcome.failure and outcome.failure.kind is FailureKind.LOST:
            self.gap(f"{step.name} cannot be replayed: {outcome.failure.message}")
        elif outcome.failure and outcome.failure.kind is FailureKind.UNREACHABLE:
            self._warn(f"{step.name} could not be reached: {outcome.failure.message}{_remedy(outcome.failure)}")
        written.add_done_callback(self._check)
        written.add_done_callback(lambda _: kept.set_result(None))

    def _check(self, written: Future[None]) -> None:
        if error := written.exception():
            self.crashed(error)

    def crashed(self, error: BaseException) -> None:
        self.failed = True
        self.gap(f"{type(error).__name__}: {error}")

    def gap(self, cause: str) -> None:
        """Says on the run that something is missing from it."""
        cause = self._redactor.text(cause)
        with self._lock:
            if cause in self._gaps:
                return
            self._gaps.append(cause)
        self._warn(f"the recording has a gap: {cause}")
        self._writer.put_note(self.run.id, Note(GAP, {"cause": cause}))

    def unrecorded(self, address: str, why: str) -> None:
        """Says on the run that the agent talked to this address in a way that could not be recorded."""
        if address not in self._unrecorded:
            self._unrecorded.add(address)
            self.note(UNRECORDED, {"address": address, "why": why})
            self._warn(self._redactor.text(f"traffic to {address} is not recorded: {why}"))

    def note(self, kind: str, data: Mapping[str, Json]) -> None:
        note = Note(kind, _redacted_map(data, self._redactor))
        self._writer.put_note(self.run.id, note).add_done_callback(self._check)

    def pin(self, pins: Mapping[str, Json]) -> None:
        redacted = _redacted_map(pins, self._redactor)
        with self._lock:
            self.run = replace(self.run, pins={**self.run.pins, **redacted})
            written = self._writer.put_run(self.run)
        written.add_done_callback(self._check)

    def stop_steps(self) -> None:
        """Ends the steps that are still going as `open`."""
        for capture in list(self._open):
            capture.stop()

    def finish(self, exit_code: int | None, *, interrupted: bool = False) -> Run:
        """Blocks until the whole run is on disk, or raises `StoreError`."""
        self.stop_steps()
        self._in_order.shutdown()
        self._aside.shutdown()
        status = Status.INTERRUPTED if interrupted else Status.COMPLETE
        self.run = replace(self.run, status=status, ended=time.time(), exit_code=exit_code, step_count=self.steps)
        self._writer.put_run(self.run).result()
        return self.run


def redacted_run(run: Run, redactor: Redactor) -> Run:
    labels = redactor.labels(run.labels)
    return replace(run, name=redactor.text(run.name), labels=labels)


def _after[T](earlier: Iterable[Future[None]], work: Callable[[], T]) -> T:
    wait(earlier)
    return work()


def _with_client_messages(response: Response, said: Iterable[Message]) -> Response:
    each = iter(said)
    return replace(response, messages=tuple(next(each) if old.from_client else old for old in response.messages))


def _redacted_map(data: Mapping[str, Json], redactor: Redactor) -> Mapping[str, Json]:
    redacted = redactor.value(data)
    assert isinstance(redacted, Mapping)
    return redacted


def _remedy(failure: Failure) -> str:
    untrusted = "certificate verify failed" in failure.message.lower()
    return ". To trust a private authority, name its certificate in SSL_CERT_FILE." if untrusted else ""
