"""Writes one run: its steps, its labels and pins, and the notes on what it lacks.

The event loop only submits work. Redacting and writing happen on the pipeline's thread.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

from playhead_proxy.engine.capture import STILL_OPEN, Capture
from playhead_proxy.engine.record.pipeline import Pipeline
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.sdk_steps import sdk_outcome, sdk_step
from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.insight.pins import ModelsPin
from playhead_proxy.model import (
    Call,
    FailureKind,
    Json,
    Kind,
    Message,
    Note,
    Outcome,
    Pins,
    Request,
    Response,
    Run,
    Status,
    Step,
    new_id,
)
from playhead_proxy.related.prelude import Prelude
from playhead_proxy.wire.decoding import answer_of, decode
from playhead_proxy.wire.llm import McpCall, ModelCall

logger = logging.getLogger(__name__)

GAP = "gap"
UNRECORDED = "unrecorded"

_SHORT_PROMPT = 8192


@dataclass(slots=True)
class _OpenRequest:
    method: str
    begun: Future[Step]
    client_messages: list[Future[Message]] = field(default_factory=list)


class Recorder:
    def __init__(self, pipeline: Pipeline, run: Run, origins: ValueOrigins, on_step: Callable[[Step], None]) -> None:
        """`on_step` is told of each finished step, on the pipeline's thread."""
        self._pipeline, self._origins, self._on_step = pipeline, origins, on_step
        self._writer, self._redactor = pipeline.writer, pipeline.redactor
        self.run = self._redacted_run(run)
        self.written = self._writer.put_run(self.run)
        """The write of the latest change to the run itself."""
        self.steps = 0
        self.stored_steps = 0
        self.last_active = time.time()
        self._requests: dict[Capture, _OpenRequest] = {}
        self._calls: dict[str, Future[Step]] = {}
        self._models = ModelsPin()
        self._last_start = 0.0
        self._lock = threading.Lock()
        self._gaps: dict[str, Future[None]] = {}
        self._unrecorded: set[str] = set()

    def begin(self, request: Request, parent: str | None = None, *, kind: Kind | None = None) -> Capture:
        """Begins an HTTP step. The step ends when the capture does."""
        self._last_start = started = max(time.time(), self._last_start + 1e-6)
        address = replace(request, target="/", headers=(), body=b"")
        outline = Step(new_id(), kind or Kind.HTTP, request.authority, started, address, parent=parent)

        def redacted() -> Step:
            return replace(http_step(request, started, self._redactor, parent, kind), id=outline.id)

        begun = self._begin(outline, redacted, size=len(request.body), can_wait=True)
        capture = Capture(self._end_request, self._redact_client_message)
        self._requests[capture] = _OpenRequest(request.method, begun)
        self._pipeline.follow(capture)
        return capture

    def begin_call(self, step: Step) -> None:
        # Even its name may quote a secret that is not known yet.
        outline = replace(step, name=step.kind.value, input=Call({}), outcome=None)
        self._calls[step.id] = self._begin(outline, partial(sdk_step, step, self._redactor))

    def _begin(
        self, outline: Step, redacted: Callable[[], Step], *, size: int = 0, can_wait: bool = False
    ) -> Future[Step]:
        """While redaction is behind, the step's `outline` is stored, so that a crash leaves a trace of the step."""
        self.steps += 1
        self._pipeline.steps += 1
        self.last_active = time.time()
        if self._pipeline.is_behind:
            self._writer.put_step(self.run.id, outline).add_done_callback(self._check)
        return self._pipeline.submit(lambda: self._write_beginning(redacted()), size=size, can_wait=can_wait)

    def _write_beginning(self, step: Step) -> Step:
        self._pipeline.late_secrets.note(self.run.id, step)
        self._origins.hidden(self._redactor.take_new_doubts())
        self._note_values(self._origins.in_input(step.input))
        # Nobody waits for this, and a quick step can then begin and end in one commit.
        self._writer.put_step(self.run.id, step, can_wait=True)
        return step

    async def confirm(self, capture: Capture) -> bool:
        """Waits for the store to take the beginning of this capture's step, and returns whether it did."""
        self._pipeline.hurry()
        try:
            # A client that hangs up cancels this wait, and must not cancel the step's redaction with it.
            step = await asyncio.shield(asyncio.wrap_future(self._requests[capture].begun))
            await asyncio.wrap_future(self._writer.put_step(self.run.id, step))
        except Exception as error:
            logger.debug("a step of run %s could not be stored: %s", self.run.id, type(error).__name__)
            return False
        return True

    def _redact_client_message(self, capture: Capture, message: Message) -> None:
        """Uses what is known now, since that is all that a replay will know when it checks this message."""
        redacted = self._pipeline.submit(partial(self._redactor.message, message), size=len(message.data))
        self._requests[capture].client_messages.append(redacted)

    def _end_request(self, capture: Capture, captured: Outcome) -> Future[None]:
        request = self._requests.pop(capture)
        self._pipeline.unfollow(capture)

        def redacted(step: Step) -> Outcome:
            said = [message.result() for message in request.client_messages]
            outcome = http_outcome(step, captured, self._redactor)
            if not isinstance(reply := outcome.result, Response) or not reply.messages:
                return outcome
            self._note_values(self._origins.in_text(b"\n".join(message.data for message in said)))
            in_turn = iter(said)
            messages = tuple(next(in_turn) if each.from_client else each for each in reply.messages)
            return replace(outcome, result=replace(reply, messages=messages))

        return self._end(request.begun, redacted, capture.size)

    def end_call(self, step_id: str, outcome: Outcome) -> Future[None] | None:
        """Returns None for a call that has been stopped already."""
        begun = self._calls.pop(step_id, None)
        return self._end(begun, lambda step: sdk_outcome(step, outcome, self._redactor)) if begun else None

    def _end(self, begun: Future[Step], redacted: Callable[[Step], Outcome], size: int = 0) -> Future[None]:
        """The result resolves once the step is on disk, or is known not to be."""
        self.last_active = time.time()
        settled: Future[None] = Future()
        settled.set_running_or_notify_cancel()

        def on_written(written: Future[None]) -> None:
            self.stored_steps += 1
            self._pipeline.note_write(written)
            self._check(written)

        def write() -> None:
            try:
                step = begun.result()
                outcome = redacted(step)  # That of a lost step is not kept, but it may hand out a secret too.
                written = self._write_ending(step, step.outcome or outcome)
            except Exception as error:
                self.crashed(error)
                settled.set_result(None)
            else:
                written.add_done_callback(on_written)
                written.add_done_callback(lambda _: settled.set_result(None))

        self._pipeline.submit(write, size=size)
        return settled

    def _write_ending(self, begun: Step, outcome: Outcome) -> Future[None]:
        step, failure = replace(begun, outcome=outcome), outcome.failure
        written = self._writer.put_step(self.run.id, step)
        logger.debug("run %s: %s step %s ended, failure: %s", self.run.id, step.kind, step.id, failure and failure.kind)
        self._pipeline.late_secrets.note(self.run.id, outcome)
        self._on_step(step)
        call = _meaning(step)
        self._pipeline.tools.add(step, call)
        if self._models.add(step, call):
            self.pin(Pins(models=self._models.pin))
        if failure and failure.kind is FailureKind.LOST:
            self.gap(f"{step.name} cannot be replayed: {failure.message}")
        elif failure and failure.kind is FailureKind.UNREACHABLE:
            is_untrusted = "certificate verify failed" in failure.message.lower()
            remedy = ". To trust a private authority, name its certificate in SSL_CERT_FILE." if is_untrusted else ""
            self._pipeline.warn(f"{step.name} could not be reached: {failure.message}{remedy}")
        return written

    def carry(self, prelude: Prelude) -> None:
        """Copies the prelude into this run, once the steps that ended before now have reached it."""

        def copy() -> None:
            steps, note = prelude.copy(self.run.started)
            if steps:
                for step in map(self._pipeline.late_secrets.cleaned, steps):
                    self._writer.put_step(self.run.id, step).add_done_callback(self._check)
                self._writer.put_note(self.run.id, note)

        self._pipeline.submit(copy).add_done_callback(self._check)

    @property
    def has_open_requests(self) -> bool:
        return bool(self._requests)

    @property
    def is_busy(self) -> bool:
        return bool(self._requests or self._calls)

    @property
    def expects_replies(self) -> bool:
        """Whether a step is open that will end by itself, as a subscription to events will not."""
        subscriptions = (capture.is_subscription(request.method) for capture, request in self._requests.items())
        return bool(self._calls) or not all(subscriptions)

    def stop_steps(self) -> None:
        """Ends the steps that are still going as `open`."""
        for capture in list(self._requests):
            capture.stop()
        for step_id in list(self._calls):
            self.end_call(step_id, Outcome(time.time(), None, STILL_OPEN))

    def finish(self, status: Status, exit_code: int | None = None, ended: float | None = None) -> Future[None]:
        """The result resolves once the store has been handed the change, behind the ended steps. See `written`."""
        moment = ended or time.time()

        def closed(run: Run) -> Run:
            return replace(run, status=status, ended=moment, exit_code=exit_code, step_count=self.steps)

        return self._pipeline.submit(partial(self._update, closed))

    def pin(self, pins: Pins) -> None:
        redacted = Pins.from_stored(self._redacted(pins.to_stored()))
        self._update(lambda run: replace(run, pins=run.pins | redacted))

    def label(self, labels: Mapping[str, str], started: float) -> None:
        self._update(lambda run: replace(run, labels={**run.labels, **labels}, started=min(run.started, started)))

    def _update(self, change: Callable[[Run], Run]) -> None:
        with self._lock:
            self.run = self._redacted_run(change(self.run))
            self.written = written = self._writer.put_run(self.run)
        written.add_done_callback(self._check)

    def _redacted_run(self, run: Run) -> Run:
        """It is redacted anew for each write, which would otherwise bring back a secret that was found late."""
        pins = replace(run.pins, extra=self._redacted(run.pins.extra)) if run.pins.extra else run.pins
        run = replace(run, name=self._redactor.text(run.name), labels=self._redactor.labels(run.labels), pins=pins)
        self._pipeline.late_secrets.note(run.id, run)
        return run

    def _check(self, written: Future[None]) -> None:
        if error := written.exception():
            self.crashed(error)

    def crashed(self, error: BaseException) -> None:
        self._pipeline.failures += 1
        self.gap(f"{type(error).__name__}: {error}")

    def gap(self, cause: str) -> None:
        """Notes on the run that something is missing from it."""
        cause = self._redactor.text(cause)
        with self._lock:
            if cause in self._gaps:
                return
            self._gaps[cause] = self._writer.put_note(self.run.id, Note(GAP, {"cause": cause}))
        self._pipeline.warn(f"the recording has a gap: {cause}")

    def unrecorded(self, address: str, why: str) -> None:
        """Notes on the run that the agent talked to this address in a way that could not be recorded."""
        if address not in self._unrecorded:
            self._unrecorded.add(address)
            self._note(UNRECORDED, {"address": address, "why": why})
            self._pipeline.warn(self._redactor.text(f"traffic to {address} is not recorded: {why}"))

    @property
    def has_notes(self) -> bool:
        return bool(self._gaps or self._unrecorded)

    def _note_values(self, notes: Iterable[tuple[str, list[str]]]) -> None:
        for kind, values in notes:
            self._note(kind, {"values": values})

    def _note(self, kind: str, data: Mapping[str, Json]) -> None:
        self._writer.put_note(self.run.id, Note(kind, self._redacted(data))).add_done_callback(self._check)

    def _redacted(self, data: Mapping[str, Json]) -> Mapping[str, Json]:
        redacted = self._redactor.value(data)
        assert isinstance(redacted, Mapping)
        return redacted

    def retry_writes(self) -> None:
        """Writes the run itself and its gaps again, if the store failed to take them."""
        with self._lock:
            if _has_failed(self.written):
                self.written = self._writer.put_run(self.run)
            for cause in [cause for cause, written in self._gaps.items() if _has_failed(written)]:
                self._gaps[cause] = self._writer.put_note(self.run.id, Note(GAP, {"cause": cause}))
                self._gaps[cause].add_done_callback(self._pipeline.note_write)

    @property
    def is_written(self) -> bool:
        return all(each.done() and not each.exception() for each in (self.written, *list(self._gaps.values())))


def _meaning(step: Step) -> ModelCall | McpCall | None:
    """Only the model is wanted of a prompt, and decoding a long history costs more than recording it."""
    if step.kind is Kind.LLM and isinstance(step.input, Request) and len(step.input.body) > _SHORT_PROMPT:
        return answer_of(step)
    return decode(step) if step.kind in (Kind.LLM, Kind.TOOL) else None


def _has_failed(written: Future[None]) -> bool:
    return written.done() and written.exception() is not None
