"""Records for a sidecar. Its clients come and go, so runs begin with a request and end when they fall idle.

A request belongs to the run named by the SDK's stamp, an `X-Playhead-Run` header, the proxy URL's user or its
`traceparent`, in that order. One with none of them goes to the ambient run. A trace that overlapping requests to the
ingress have in common, as when one job asks on behalf of many users, counts as none.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from cachetools import TTLCache

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.record.pipeline import Pipeline, StoreWriter
from playhead_proxy.engine.record.recorder import Recorder
from playhead_proxy.engine.record.router import OUTSIDE, Router
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.steps import LOOK_BACK_S, Block, Stamp
from playhead_proxy.model import Kind, Pins, Request, Run, Status, Step, new_id
from playhead_proxy.redact import Redactor, is_credential_header
from playhead_proxy.related import values
from playhead_proxy.related.prelude import Prelude
from playhead_proxy.related.runs import BACKGROUND_WORK_S, end_of, lenders

logger = logging.getLogger(__name__)

_MAX_AMBIENT_RUN_S = 3600.0
_MAX_SILENCE_S = 3600.0
"""After this long, a `playhead.run` block that has not ended is taken to have died."""
_MAX_NAMES, _LARGEST_READ = 100_000, 16384


@dataclass(slots=True)
class _Ending:
    written: Future[None]
    reported_steps: int | None = None


class SidecarRouter(Router):
    def __init__(
        self,
        writer: StoreWriter,
        redactor: Redactor,
        run: Run,
        warn: Callable[[str], None],
        origins: ValueOrigins,
        *,
        idle: float,
        on_finished: Callable[[Run], None] = lambda _: None,
        on_lent_more: Callable[[Run], None] = lambda _: None,
        on_rewritten: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`run` has the ambient runs' name, and the labels and pins that all runs get.

        `on_finished` is told once a run is on disk, and again whenever it has gained a late step. `on_lent_more` is
        told of a finished run whose background work may have gone to the ambient run since. `on_rewritten` gets the id
        of a run that has been redacted again, on the writer's thread.
        """
        super().__init__(Pipeline(writer, redactor, warn, on_rewritten), run, origins)
        self._idle, self._on_finished, self._on_lent_more = idle, on_finished, on_lent_more
        self.finished = 0
        self._inbound: dict[Recorder, set[str]] = {}
        """The requests that the ingress is answering, each with the names that its user goes by."""
        self._websockets: set[Recorder] = set()
        """Those of them that may stay open for hours, so that a call is not theirs merely for being made meanwhile."""
        self._ended: dict[Recorder, _Ending] = {}
        self._just_left: TTLCache[str, None] = TTLCache(_MAX_NAMES, BACKGROUND_WORK_S)
        """The names of those whom it has just answered, so that their background work is not put into the next run."""
        self._shared_traces: TTLCache[str, None] = TTLCache(_MAX_NAMES, _MAX_SILENCE_S)
        self._last_inbound = self._last_ambient_step = 0.0
        self._set_up = Prelude()
        """The part of the prelude that named runs take, which may each be a process of their own."""
        # The next ambient run's id is known beforehand, so that a finished run can name it.
        self._last_ambient: tuple[str, ...] = ()
        self._next_ambient = new_id()

    @property
    def recorders(self) -> list[Recorder]:
        return list({*self._runs.values(), *self._inbound, *self._ended})

    @property
    def open(self) -> list[Recorder]:
        return sorted((each for each in self.recorders if each not in self._ended), key=lambda each: each.run.started)

    def _ambient(self) -> Recorder:
        if OUTSIDE not in self._runs:
            id, self._next_ambient = self._next_ambient, new_id()
            pins = self._pins(Pins(ambient=True, partial=True, neighbours=(*self._last_ambient, self._next_ambient)))
            self._last_ambient = (id,)
            run = replace(self.template, id=id, started=time.time(), pins=pins)
            self._runs[OUTSIDE] = Recorder(self.pipeline, run, self.origins, self._add_to_prelude)
        return self._runs[OUTSIDE]

    def _add_to_prelude(self, step: Step) -> None:
        self._last_ambient_step = time.time()
        self._set_up.add_if_set_up(step)
        # A model call is somebody's conversation, and so is a call that was made while requests were being answered.
        if step.kind is Kind.LLM or self._inbound or step.started < self._last_inbound:
            self.prelude.add_if_set_up(step)
        else:
            self.prelude.add(step)

    def _pins(self, more: Pins) -> Pins:
        return self.template.pins | Pins(sidecar=True, process_started=time.time() - LOOK_BACK_S) | more

    def _ambient_ids(self) -> tuple[str, ...]:
        return (*self._last_ambient, self._next_ambient) if OUTSIDE in self._runs else (self._next_ambient,)

    def recorder_for(self, block: Block | None, name: str = "") -> Recorder:
        if block is None:
            return self.named(name) if name else self._ambient()
        if block.id not in self._runs:
            self._runs[block.id] = self.open_inner(block.name, self._pins(Pins(prelude="")))
        return self._runs[block.id]

    def named(self, name: str) -> Recorder:
        if (key := f"name {name}") not in self._runs:
            run = Run(new_id(), name, time.time(), labels=self.template.labels, pins=self._pins(Pins()))
            self._runs[key] = Recorder(self.pipeline, run, self.origins, self._set_up.add_if_set_up)
            self._runs[key].carry(self._set_up)
        return self._runs[key]

    def route(self, request: Request, stamp: Stamp) -> Recorder:
        if stamp.block or stamp.name:
            return self.recorder_for(stamp.block, stamp.name)
        trace = "" if stamp.trace in self._shared_traces else stamp.trace
        if (key := f"trace {trace}") in self._runs:
            return self._runs[key]
        if len(self._inbound) == 1 and not (trace or self._websockets):
            ((recorder, names),) = self._inbound.items()
            is_for_another = self._just_left and any(name in self._just_left for name in _names_in(request) - names)
            return self.outside if is_for_another else recorder
        if trace and not self._inbound:
            self._runs[key] = self.open_inner(f"trace-{trace}", self._pins(Pins(neighbours=self._ambient_ids())))
            return self._runs[key]
        return self.outside

    def open_inbound(self, name: str, trace_id: str) -> Recorder:
        """Opens the run of a request to the ingress. Its calls may be told from others' only by their content."""
        recorder = self.open_inner(name, self._pins(Pins(partial=True, neighbours=self._ambient_ids())))
        if self._runs.get(f"trace {trace_id}") in self._inbound:
            self._shared_traces[trace_id] = None
        self._inbound[recorder] = set()
        self._runs[f"trace {trace_id}"] = recorder
        return recorder

    def begin_inbound(self, recorder: Recorder, request: Request) -> Capture:
        if recorder in self._inbound:
            self._inbound[recorder] = _names_in(request)
            if request.is_websocket:
                self._websockets.add(recorder)
        return recorder.begin(request, kind=Kind.INBOUND)

    def close_inbound(self, recorder: Recorder) -> None:
        self._last_inbound = time.time()
        self._websockets.discard(recorder)
        self._just_left.update(dict.fromkeys(self._inbound.pop(recorder, ())))
        self.end(recorder, lingers=True)

    def end_block(self, recorder: Recorder, ended: float) -> None:
        self.end(recorder, ended=ended, lingers=True)

    def end(
        self, recorder: Recorder, status: Status = Status.COMPLETE, ended: float | None = None, *, lingers: bool = False
    ) -> Future[None]:
        """Unless the run `lingers`, the next request of its name starts a new one."""
        if not lingers:
            self._release(recorder)
        if recorder not in self._ended:
            logger.debug("run %s ends as %s, with %d steps", recorder.run.id, status, recorder.steps)
            self._ended[recorder] = _Ending(recorder.finish(status, ended=ended))
            self.finished += 1
        return self._ended[recorder].written

    def _release(self, recorder: Recorder) -> None:
        for key in [key for key, each in self._runs.items() if each is recorder]:
            del self._runs[key]

    def sweep(self, now: float) -> None:
        """Ends idle runs, writes again what the store failed to take, and reports what is finished."""
        for key, recorder in list(self._runs.items()):
            silence = 0 if recorder.has_open_requests or recorder in self._inbound else now - recorder.last_active
            if recorder.run.pins.is_block:
                if silence > _MAX_SILENCE_S:
                    recorder.stop_steps()
                    self.end(recorder, Status.INTERRUPTED, recorder.last_active)
            elif silence > self._idle or (key == OUTSIDE and now - recorder.run.started > _MAX_AMBIENT_RUN_S):
                self.end(recorder, ended=recorder.last_active)
        for recorder in self.recorders:
            recorder.retry_writes()
        self._redact_again()
        self._report(now)

    def _redact_again(self) -> None:
        """A run that may hold a late secret is rewritten once all of it is on disk, and before it is reported."""
        recorders = {each.run.id: each for each in self.recorders}
        for run_id in self.pipeline.late_secrets.suspects():
            if (recorder := recorders.get(run_id)) is None:
                self.pipeline.redact_again(run_id)
            elif (ending := self._ended.get(recorder)) and ending.written.done() and not recorder.is_busy:
                ending.written = self.pipeline.redact_again(run_id)

    def _report(self, now: float) -> None:
        suspects = self.pipeline.late_secrets.suspects()
        for recorder, ending in list(self._ended.items()):
            awaits_rewrite = recorder.run.id in suspects and not recorder.is_busy
            if awaits_rewrite or not (ending.written.done() and recorder.is_written):
                continue
            if ending.reported_steps != recorder.stored_steps:
                ending.reported_steps = recorder.stored_steps
                self._on_finished(replace(recorder.run, step_count=recorder.steps))
            silence = now - recorder.last_active
            if not recorder.has_open_requests and silence > (_MAX_SILENCE_S if recorder.is_busy else BACKGROUND_WORK_S):
                self._report_lent(recorder.run)
                self._forget(recorder)

    def _forget(self, recorder: Recorder) -> None:
        """Lets go of a run that will get no more events."""
        del self._ended[recorder]
        self._release(recorder)
        for runs in self._unfinished.values():
            runs.discard(recorder)
        self._calls = {id: each for id, each in self._calls.items() if each is not recorder}

    def _report_lent(self, run: Run) -> None:
        if lenders(run) and self._last_ambient_step > end_of(run):
            self._on_lent_more(run)

    def close(self) -> None:
        """Blocks until every run is on disk, or has failed to get there."""
        at_work = {recorder for recorder in self.open if recorder.expects_replies}
        self.stop_steps()
        self.pipeline.settle()
        for recorder in self.open:
            was_cut_short = recorder.run.pins.is_block or recorder in self._inbound or recorder in at_work
            self.end(recorder, Status.INTERRUPTED if was_cut_short else Status.COMPLETE)
        self.pipeline.close()
        for recorder in self.recorders:
            recorder.retry_writes()
        for run_id in self.pipeline.late_secrets.suspects():
            self.pipeline.redact_again(run_id)
        self.pipeline.writer.close()
        self._report(time.time())
        for recorder in self._ended:
            self._report_lent(recorder.run)


def _names_in(request: Request) -> set[str]:
    """Returns the credentials, cookies and user names of a request that has not been redacted."""
    brief = request if len(request.body) <= _LARGEST_READ else replace(request, body=b"")
    credentials = {value for name, value in request.headers if is_credential_header(name.lower())}
    return credentials | values.sent(Step("", Kind.HTTP, "", 0, brief)).personal
