"""What is stored of a run besides its steps: its labels and pins, and the notes on what it lacks.

Writes a run's steps. Each is redacted on its way to the store, and none of the work happens on the event loop.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from playhead_proxy.engine.capture import STILL_OPEN, Capture
from playhead_proxy.engine.record.pipeline import Pipeline, _StreamReader, is_used_as_it_arrives
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.sdk_steps import (
    as_http,
    as_http_outcome,
    is_from_middleware,
    is_inbound,
    redacted_call,
    redacted_outcome,
)
from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.insight.pins import ModelsPin
from playhead_proxy.model import (
    Call,
    Failure,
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
from playhead_proxy.related import prelude
from playhead_proxy.wire import bodies
from playhead_proxy.wire.decoding import answer_of, decode
from playhead_proxy.wire.llm import McpCall, ModelCall

GAP = "gap"
UNRECORDED = "unrecorded"


class RunRecord:
    def __init__(self, workers: Pipeline, run: Run) -> None:
        self._workers = workers
        self._writer, self._redactor, self._warn = workers.writer, workers.redactor, workers.warn
        self.run = replace(run, name=self._redactor.text(run.name), labels=self._redactor.labels(run.labels))
        workers.late_secrets.note(self.run.id, self.run)
        self._lock = threading.Lock()
        self._gaps: dict[str, Future[None]] = {}
        self._unrecorded: set[str] = set()
        self.written = self._writer.put_run(self.run)
        """Of the latest change to the run itself."""

    def _check(self, written: Future[None]) -> None:
        if error := written.exception():
            self.crashed(error)

    def crashed(self, error: BaseException) -> None:
        self._workers.failures += 1
        self.gap(f"{type(error).__name__}: {error}")

    def gap(self, cause: str) -> None:
        """Says on the run that something is missing from it."""
        cause = self._redactor.text(cause)
        with self._lock:
            if cause in self._gaps:
                return
            self._gaps[cause] = self._writer.put_note(self.run.id, Note(GAP, {"cause": cause}))
        self._warn(f"the recording has a gap: {cause}")

    def mend(self) -> None:
        """Writes again the run itself and its gaps, if the store failed to take them."""
        with self._lock:
            if _has_failed(self.written):
                self.written = self._writer.put_run(self.run)
            for cause in [cause for cause, written in self._gaps.items() if _has_failed(written)]:
                self._gaps[cause] = self._writer.put_note(self.run.id, Note(GAP, {"cause": cause}))
                self._gaps[cause].add_done_callback(self._workers.note_write)

    @property
    def is_written(self) -> bool:
        return all(each.done() and not each.exception() for each in (self.written, *list(self._gaps.values())))

    def unrecorded(self, address: str, why: str) -> None:
        """Says on the run that the agent talked to this address in a way that could not be recorded."""
        if address not in self._unrecorded:
            self._unrecorded.add(address)
            self.note(UNRECORDED, {"address": address, "why": why})
            self._warn(self._redactor.text(f"traffic to {address} is not recorded: {why}"))

    def note(self, kind: str, data: Mapping[str, Json]) -> None:
        self._writer.put_note(self.run.id, Note(kind, self._redacted(data))).add_done_callback(self._check)

    def pin(self, pins: Pins) -> None:
        redacted = Pins.from_stored(self._redacted(pins.to_stored()))
        self._update(lambda run: replace(run, pins=run.pins | redacted))

    def label(self, labels: Mapping[str, str], started: float) -> None:
        redacted = self._redactor.labels(labels)
        self._update(lambda run: replace(run, labels={**run.labels, **redacted}, started=min(run.started, started)))

    def _update(self, change: Callable[[Run], Run]) -> None:
        with self._lock:
            self.run = change(self.run)
            self.written = written = self._writer.put_run(self.run)
        written.add_done_callback(self._check)

    def _redacted(self, data: Mapping[str, Json]) -> Mapping[str, Json]:
        redacted = self._redactor.value(data)
        assert isinstance(redacted, Mapping)
        return redacted

    @property
    def has_notes(self) -> bool:
        return bool(self._gaps or self._unrecorded)


def _has_failed(written: Future[None]) -> bool:
    return written.done() and written.exception() is not None


_SHORT_PROMPT = 8192


class Recorder(RunRecord):
    def __init__(self, workers: Pipeline, run: Run, witness: ValueOrigins) -> None:
        super().__init__(workers, run)
        self._witness = witness
        self.steps = 0
        self.kept_steps = 0
        self.last_active = time.time()
        self.kept: Callable[[Step], None] = lambda _: None
        """Told of each finished step, on a worker's thread."""
        self._captures: dict[Capture, str] = {}
        """Each with its request's method."""
        self._calls: dict[str, Future[Step]] = {}
        self._models = ModelsPin()
        self._last_start = 0.0

    def _submit[T](self, work: Callable[[], T], *, is_heavy: bool = False) -> Future[T]:
        return self._workers.submit(work, self._check, is_heavy=is_heavy)

    def begin(self, request: Request, parent: str | None = None, *, kind: Kind | None = None) -> Capture:
        self._count()
        self._last_start = started = max(time.time(), self._last_start + 1e-6)
        prepare = partial(http_step, request, started, self._redactor, parent, kind)
        is_heavy = bodies.is_heavy(request.headers, len(request.body), [request.body])
        if is_heavy:
            # Its credentials must be known to the steps that overtake it.
            self._workers.hold_for(partial(self._redactor.request, replace(request, body=b"")))
        address = replace(request, target="/", headers=(), body=b"")
        step_id = self._hold_place(
            Step(new_id(), kind or Kind.HTTP, request.authority, started, address, parent=parent)
        )
        write = partial(self._write_beginning, lambda: replace(prepare(), id=step_id), is_heavy=is_heavy)
        begun = self._workers.submit(write, self._check, is_heavy=is_heavy, can_wait=True)
        sent: list[Future[Message]] = []
        capture = Capture(partial(self._end, begun, is_heavy, sent), partial(self._redact_sent, sent))
        self._captures[capture] = request.method
        capture.begun = partial(self._confirm, begun)
        self._workers.open[capture] = _StreamReader()
        return capture

    def _hold_place(self, bare: Step) -> str:
        """While redaction is held up, a step is stored without its content, so that a crash leaves a trace of it."""
        if self._workers.is_held:
            self._writer.put_step(self.run.id, bare).add_done_callback(self._check)
        return bare.id

    async def _confirm(self, begun: Future[Step]) -> None:
        """Raises unless the store has taken the step's beginning."""
        self._workers.hurry()
        step = await asyncio.wrap_future(begun)
        await asyncio.wrap_future(self._writer.put_step(self.run.id, step))

    def _count(self) -> None:
        self.steps += 1
        self._workers.steps += 1
        self.last_active = time.time()

    def _redact_sent(self, sent: list[Future[Message]], message: Message) -> None:
        """With what is known now, since that is all that a replay will know when it checks this message."""
        sent.append(self._submit(partial(self._redactor.message, message), is_heavy=len(message.data) > bodies.HEAVY))

    def _end(
        self, begun: Future[Step], is_heavy: bool, sent: list[Future[Message]], capture: Capture, captured: Outcome
    ) -> Future[None]:
        redacted: Future[None] = Future()

        def note_redacted(_: object = None) -> None:
            if not redacted.done():
                redacted.set_result(None)

        def finished(step: Step) -> Outcome:
            said = [message.result() for message in sent]
            outcome = http_outcome(step, captured, self._redactor)
            note_redacted()
            if not isinstance(outcome.result, Response) or not outcome.result.messages:
                return outcome
            self._note_values(self._witness.in_text(b"\n".join(message.data for message in said)))
            return replace(outcome, result=_with_client_messages(outcome.result, said))

        self._captures.pop(capture, None)
        self._workers.open.pop(capture, None)
        if not (is_heavy or capture.is_heavy):
            return self._ending(begun, finished)
        kept = self._ending(begun, finished, is_heavy=True)
        kept.add_done_callback(note_redacted)
        # Once the agent has the reply, it may send a token from it. No later step is redacted before that is known.
        capture.overdue = partial(self._workers.hold_until, redacted)
        if isinstance(reply := captured.result, Response) and (captured.failure or is_used_as_it_arrives(reply)):
            capture.overdue()
        return kept

    def begin_call(self, step: Step) -> None:
        self._count()
        # Even its name may quote a secret that is not known yet.
        self._hold_place(replace(step, name=step.kind.value, input=Call({}), outcome=None))
        prepare = partial(as_http if is_from_middleware(step) else redacted_call, step, self._redactor)
        self._calls[step.id] = self._submit(partial(self._write_beginning, prepare))

    def awaits(self, step_id: str) -> bool:
        return step_id in self._calls

    def end_call(self, step_id: str, outcome: Outcome) -> Future[None]:
        def finished(step: Step) -> Outcome:
            if is_inbound(step):
                return as_http_outcome(step, outcome, self._redactor)
            return redacted_outcome(outcome, self._redactor)

        return self._ending(self._calls.pop(step_id), finished)

    def _write_beginning(self, prepare: Callable[[], Step], *, is_heavy: bool = False) -> Step:
        step = prepare()
        self._workers.late_secrets.note(self.run.id, step.input)
        self._witness.hidden(self._redactor.take_new_doubts())
        self._note_values(self._witness.in_input(step.input))
        if is_heavy:
            self._writer.stage(self.run.id, step)
        # Nobody waits for this, and a quick step can then begin and end in one commit.
        self._writer.put_step(self.run.id, step, can_wait=True)
        return step

    def _note_values(self, notes: Iterable[tuple[str, list[str]]]) -> None:
        for kind, values in notes:
            self.note(kind, {"values": values})

    def _ending(
        self, begun: Future[Step], finished: Callable[[Step], Outcome], *, is_heavy: bool = False
    ) -> Future[None]:
        """Resolves once the step is on disk, or is known not to be."""
        self.last_active = time.time()
        kept: Future[None] = Future()
        kept.set_running_or_notify_cancel()

        def write() -> None:
            try:
                step = begun.result()
                step = replace(step, outcome=step.outcome or finished(step))
                if is_heavy:
                    self._writer.stage(self.run.id, step)
                written = self._write_ending(step)
            except Exception as error:
                self.crashed(error)
                kept.set_result(None)
            else:
                written.add_done_callback(self._check_step)
                written.add_done_callback(lambda _: kept.set_result(None))

        self._submit(write, is_heavy=is_heavy)
        return kept

    def _write_ending(self, step: Step) -> Future[None]:
        written = self._writer.put_step(self.run.id, step)
        if step.outcome:
            self._workers.late_secrets.note(self.run.id, step.outcome)
        self.kept(step)
        call = _meaning(step)
        self._workers.tools.add(step, call)
        if self._models.add(step, call):
            self.pin(Pins(models=self._models.pin))
        failure = step.outcome.failure if step.outcome else None
        if failure and failure.kind is FailureKind.LOST:
            self.gap(f"{step.name} cannot be replayed: {failure.message}")
        elif failure and failure.kind is FailureKind.UNREACHABLE:
            self._warn(f"{step.name} could not be reached: {failure.message}{_remedy(failure)}")
        return written

    def carry(self, outside: prelude.Prelude) -> None:
        """Copies the prelude into this run, once the steps that ended before now have reached it."""

        def copy() -> None:
            steps, note = outside.copy(self.run.started)
            if steps:
                for step in map(self._workers.late_secrets.cleaned, steps):
                    self._writer.put_step(self.run.id, step).add_done_callback(self._check)
                self._writer.put_note(self.run.id, note)

        self._submit(copy).add_done_callback(self._check)

    def _check_step(self, written: Future[None]) -> None:
        self.kept_steps += 1
        self._workers.note_write(written)
        self._check(written)

    @property
    def has_open_requests(self) -> bool:
        return bool(self._captures)

    @property
    def is_busy(self) -> bool:
        return bool(self._captures or self._calls)

    @property
    def expects_replies(self) -> bool:
        """Whether a step is open that will end by itself, as a subscription to events will not."""
        return bool(self._calls) or not all(each.is_subscription(method) for each, method in self._captures.items())

    def stop_steps(self) -> None:
        """Ends the steps that are still going as `open`."""
        for capture in list(self._captures):
            capture.stop()
        for step_id in list(self._calls):
            self.end_call(step_id, Outcome(time.time(), None, STILL_OPEN))

    def finish(self, status: Status, exit_code: int | None = None, ended: float | None = None) -> Future[None]:
        """Resolves once the change has been handed to the store, behind the steps that have ended. See `written`."""
        moment = ended or time.time()

        def closed(run: Run) -> Run:
            return replace(run, status=status, ended=moment, exit_code=exit_code, step_count=self.steps)

        return self._submit(partial(self._update, closed))


def _meaning(step: Step) -> ModelCall | McpCall | None:
    """Of a prompt only the model is wanted, and decoding a long history costs more than recording it."""
    if step.kind is Kind.LLM and isinstance(step.input, Request) and len(step.input.body) > _SHORT_PROMPT:
        return answer_of(step)
    return decode(step) if step.kind in (Kind.LLM, Kind.TOOL) else None


def _with_client_messages(response: Response, said: Iterable[Message]) -> Response:
    each = iter(said)
    return replace(response, messages=tuple(next(each) if old.from_client else old for old in response.messages))


def _remedy(failure: Failure) -> str:
    untrusted = "certificate verify failed" in failure.message.lower()
    return ". To trust a private authority, name its certificate in SSL_CERT_FILE." if untrusted else ""
