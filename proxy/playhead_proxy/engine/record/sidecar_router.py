"""All that a sidecar records. Its clients come and go, so runs begin with a request and end when they fall idle.

A request belongs to the run named by the SDK's stamp, an `X-Playhead-Run` header, the proxy URL's user or its
`traceparent`, in that order. One with none of them goes to the ambient run.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.record.pipeline import StoreWriter
from playhead_proxy.engine.record.recorder import Recorder
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.steps import LOOK_BACK, Block, Stamp
from playhead_proxy.model import Kind, Pins, Request, Run, Status, Step, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.related.prelude import Prelude
from playhead_proxy.related.runs import BACKGROUND_WORK_S, end_of, lenders
from playhead_proxy.related.values import RecentUsers, names_in

_AMBIENT = ""
_LONGEST_CUT = 3600.0
_LONGEST_SILENCE = 3600.0
"""Seconds after which a `playhead.run` block that has not ended is taken to have died."""


class SidecarRouter(RunRouter):
    def __init__(
        self, writer: StoreWriter, redactor: Redactor, template: Run, warn: Callable[[str], None], idle: float
    ) -> None:
        """`template` has the ambient runs' name, and the labels and pins that all runs get."""
        self.on_finished: Callable[[Run], None] = lambda _: None
        """Told once a run is on disk, and again whenever it has gained a late step."""
        self.on_lent_more: Callable[[Run], None] = lambda _: None
        """Told of a finished run whose background work may have gone to the ambient run since."""
        self.finished = 0
        self._last_ambient_step = 0.0
        self._idle = idle
        self._inbound: dict[Recorder, set[str]] = {}
        """The requests that the ingress is answering, each with the names that its user goes by."""
        self._visitors = RecentUsers()
        self._last_inbound = 0.0
        self._set_up = Prelude()
        """The part of the prelude that named runs take, which may each be a process of their own."""
        self._ended: dict[Recorder, tuple[Future[None], int | None]] = {}
        """Each with what writes its end, and how many steps it had when it was last reported."""
        # The next ambient run's id is known beforehand, so that a finished run can name it.
        self._last_ambient: list[str] = []
        self._next_ambient = new_id()
        super().__init__(writer, redactor, template, warn, ValueOrigins([]))

    def _start(self) -> None:
        pass

    @property
    def recorders(self) -> list[Recorder]:
        return list({*self._blocks.values(), *self._inbound, *self._ended})

    @property
    def open(self) -> list[Recorder]:
        return sorted((each for each in self.recorders if each not in self._ended), key=lambda each: each.run.started)

    @property
    def outside(self) -> Recorder:
        if _AMBIENT not in self._blocks:
            id, self._next_ambient = self._next_ambient, new_id()
            pins = self._pins(Pins(ambient=True, partial=True, neighbours=(*self._last_ambient, self._next_ambient)))
            self._last_ambient = [id]
            recorder = Recorder(self.workers, replace(self._run, id=id, started=time.time(), pins=pins), self._witness)
            recorder.kept = self._add_to_prelude
            self._blocks[_AMBIENT] = recorder
        return self._blocks[_AMBIENT]

    def _add_to_prelude(self, step: Step) -> None:
        self._last_ambient_step = time.time()
        self._set_up.add_if_set_up(step)
        # A model call is somebody's conversation, and so is a call that was made while requests were being answered.
        if step.kind is Kind.LLM or self._inbound or step.started < self._last_inbound:
            self._prelude.add_if_set_up(step)
        else:
            self._prelude.add(step)

    def _pins(self, more: Pins) -> Pins:
        return self._run.pins | Pins(sidecar=True, process_started=time.time() - LOOK_BACK) | more

    def _ambient_ids(self) -> tuple[str, ...]:
        return (*self._last_ambient * (_AMBIENT in self._blocks), self._next_ambient)

    def recorder_for(self, block: Block | None, name: str = "") -> Recorder:
        if block and block.id not in self._blocks:
            self._blocks[block.id] = self._inner(block.name, self._pins(Pins(prelude="")))
        return self._blocks[block.id] if block else self.named(name) if name else self.outside

    def named(self, name: str) -> Recorder:
        if (key := f"name {name}") not in self._blocks:
            run = Run(new_id(), name, time.time(), labels=self._run.labels, pins=self._pins(Pins()))
            self._blocks[key] = recorder = Recorder(self.workers, run, self._witness)
            recorder.carry(self._set_up)
            recorder.kept = self._set_up.add_if_set_up
        return self._blocks[key]

    def begin(self, request: Request, stamp: Stamp) -> Capture:
        return self._chosen(request, stamp).begin(request, stamp.parent)

    def _chosen(self, request: Request, stamp: Stamp) -> Recorder:
        if stamp.block or stamp.name:
            return self.recorder_for(stamp.block, stamp.name)
        key = f"trace {stamp.trace}"
        if key in self._blocks:
            return self._blocks[key]
        if len(self._inbound) == 1 and not stamp.trace:
            ((recorder, names),) = self._inbound.items()
            return self.outside if self._visitors.is_for_another(request, names, time.time()) else recorder
        if stamp.trace and not self._inbound:
            self._blocks[key] = self._inner(f"trace-{stamp.trace}", self._pins(Pins(neighbours=self._ambient_ids())))
            return self._blocks[key]
        return self.outside

    def open_inbound(self, name: str, trace_id: str) -> Recorder:
        """For a request that came through the ingress. Its calls may be told from others' only by their content."""
        recorder = self._inner(name, self._pins(Pins(partial=True, neighbours=self._ambient_ids())))
        self._inbound[recorder] = set()
        self._blocks[f"trace {trace_id}"] = recorder
        return recorder

    def begin_inbound(self, recorder: Recorder, request: Request) -> Capture:
        if recorder in self._inbound:
            self._inbound[recorder] = names_in(request)
        return recorder.begin(request, kind=Kind.INBOUND)

    def close_inbound(self, recorder: Recorder) -> None:
        self._last_inbound = time.time()
        self._visitors.leave(self._inbound.pop(recorder, set()), self._last_inbound)
        self.end(recorder, lingers=True)

    def _end_block(self, block: Block, ended: float) -> None:
        self.end(self.recorder_for(block), ended=ended, lingers=True)

    def end(
        self, recorder: Recorder, status: Status = Status.COMPLETE, ended: float | None = None, *, lingers: bool = False
    ) -> Future[None]:
        """Unless it `lingers`, the next request of its name starts a new run."""
        if not lingers:
            self._release(recorder)
        if recorder not in self._ended:
            self._ended[recorder] = recorder.finish(status, ended=ended), None
            self.finished += 1
        return self._ended[recorder][0]

    def _release(self, recorder: Recorder) -> None:
        for key in [key for key, each in self._blocks.items() if each is recorder]:
            del self._blocks[key]

    def sweep(self, now: float) -> None:
        """Ends idle runs, writes again what the store failed to take, and reports what is finished."""
        for key, recorder in list(self._blocks.items()):
            silence = 0 if recorder.has_open_requests or recorder in self._inbound else now - recorder.last_active
            if recorder.run.pins.is_block:
                if silence > _LONGEST_SILENCE:
                    recorder.stop_steps()
                    self.end(recorder, Status.INTERRUPTED, recorder.last_active)
            elif silence > self._idle or (key == _AMBIENT and now - recorder.run.started > _LONGEST_CUT):
                self.end(recorder, ended=recorder.last_active)
        for recorder in self.recorders:
            recorder.mend()
        self._redact_again()
        self._report(now)

    def _redact_again(self) -> None:
        """A run that may hold a late secret is rewritten once all of it is on disk, and before it is reported."""
        recorders = {each.run.id: each for each in self.recorders}
        for run_id in self.workers.late_secrets.suspects():
            if (recorder := recorders.get(run_id)) is None:
                self.workers.redact_again(run_id)
            elif recorder in self._ended and self._ended[recorder][0].done() and not recorder.is_busy:
                self._ended[recorder] = self.workers.redact_again(run_id), self._ended[recorder][1]

    def _report(self, now: float) -> None:
        suspects = self.workers.late_secrets.suspects()
        for recorder, (finishing, reported) in list(self._ended.items()):
            if not (finishing.done() and recorder.is_written) or (recorder.run.id in suspects and not recorder.is_busy):
                continue
            if reported != recorder.kept_steps:
                self._ended[recorder] = finishing, recorder.kept_steps
                self.on_finished(replace(recorder.run, step_count=recorder.steps))
            silence = now - recorder.last_active
            if not recorder.has_open_requests and silence > (
                _LONGEST_SILENCE if recorder.is_busy else BACKGROUND_WORK_S
            ):
                self._report_lent(recorder.run)
                del self._ended[recorder]
                self._release(recorder)
                self.feed.forget(recorder)

    def _report_lent(self, run: Run) -> None:
        if lenders(run) and self._last_ambient_step > end_of(run):
            self.on_lent_more(run)

    def close(self) -> None:
        """Blocks until every run is on disk, or has failed to get there."""
        at_work = {recorder for recorder in self.open if recorder.expects_replies}
        self.stop_steps()
        self.workers.settle()
        for recorder in self.open:
            was_cut_short = recorder.run.pins.is_block or recorder in self._inbound or recorder in at_work
            self.end(recorder, Status.INTERRUPTED if was_cut_short else Status.COMPLETE)
        self.workers.close()
        for recorder in self.recorders:
            recorder.mend()
        for run_id in self.workers.late_secrets.suspects():
            self.workers.redact_again(run_id)
        self.workers.writer.close()
        self._report(time.time())
        for recorder in self._ended:
            self._report_lent(recorder.run)
