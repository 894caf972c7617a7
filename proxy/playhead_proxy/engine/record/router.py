"""Chooses the run that each input is recorded in, and takes the SDK's events once each and in order."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace

from playhead_proxy.engine.record.pipeline import Pipeline, StoreWriter
from playhead_proxy.engine.record.recorder import Recorder
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.sdk_protocol import Batch, Began, Bye, Ended, Event, Pinned, RunBegan, RunEnded, Secrets
from playhead_proxy.engine.steps import Block, Stamp
from playhead_proxy.model import Pins, Request, Run, Status, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.related.prelude import Prelude
from playhead_proxy.text import count

# What Playhead itself reads back from a run's pins. The agent's own pins may not replace them.
_OWN_PINS = frozenset(
    "boundaries clock_shift command credentials cwd hash_seed home imported neighbours partial prelude "  # noqa: SIM905
    "process_started random_seed sidecar temp timezone utc_offset".split()
)
_MAX_PROCESSES = 10_000

OUTSIDE = ""


class Router(ABC):
    """What the router of a command and that of a sidecar have in common."""

    def __init__(self, pipeline: Pipeline, run: Run, origins: ValueOrigins) -> None:
        """`run` is the model for `outside`, and has the labels that every run gets."""
        self.pipeline, self.template, self.origins = pipeline, run, origins
        self.prelude = Prelude()
        self._runs: dict[str, Recorder] = {}
        """By `OUTSIDE`, a block's id or, in a sidecar, `name NAME` and `trace ID`."""
        self._calls: dict[str, Recorder] = {}
        self._last_seq: dict[str, int] = {}
        self._unfinished: dict[str, set[Recorder]] = {}
        """The open runs of each process that has not said goodbye."""

    @property
    def outside(self) -> Recorder:
        """The recorder of whatever belongs to no other run."""
        return self.recorder_for(None)

    @property
    def recorders(self) -> list[Recorder]:
        return list(self._runs.values())

    @abstractmethod
    def recorder_for(self, block: Block | None, name: str = "") -> Recorder:
        """`name` is what the process calls the run that it is in, outside any block."""

    @abstractmethod
    def end_block(self, recorder: Recorder, ended: float) -> None: ...

    def route(self, request: Request, stamp: Stamp) -> Recorder:
        return self.recorder_for(stamp.block, stamp.name)

    @property
    def failed(self) -> bool:
        return self.pipeline.failures > 0

    def open_inner(self, name: str, pins: Pins) -> Recorder:
        """Opens one of the runs of a long-lived process. It starts with a copy of that process's prelude."""
        run = Run(new_id(), name, time.time(), labels=self.template.labels, pins=pins)
        recorder = Recorder(self.pipeline, run, self.origins.anew(), self.prelude.add_if_set_up)
        recorder.carry(self.prelude)
        return recorder

    def stop_steps(self) -> None:
        for recorder in self.recorders:
            recorder.stop_steps()

    def receive(self, batch: Batch, run_name: str = "") -> list[Future[None]]:
        """Returns the writes that must be done before the batch is acknowledged. Missing events leave a gap."""
        pending = []
        for event in batch.events:
            seq, last = event.seq or 0, self._last_seq.pop(batch.process, 0)
            self._last_seq[batch.process] = max(seq, last)
            if seq <= last:
                continue
            runs = self._unfinished.setdefault(batch.process, set())
            if seq > last + 1:
                self._gap(runs, f"the SDK dropped {count(seq - last - 1, 'event')}, which it could not send in time")
            if written := self._apply(event, runs, run_name):
                pending.append(written)
            if isinstance(event, Bye):
                del self._unfinished[batch.process]
        if len(self._last_seq) > _MAX_PROCESSES:
            self._last_seq.pop(oldest := next(iter(self._last_seq)))
            self._unfinished.pop(oldest, None)
        return pending

    def _apply(self, event: Event, runs: set[Recorder], run_name: str) -> Future[None] | None:
        if isinstance(event, Began | Pinned | RunBegan):
            runs.add(recorder := self.recorder_for(event.block, run_name))
        match event:
            case Began():
                self._calls[event.id] = recorder
                recorder.begin_call(event.step)
            case Ended() if began_in := self._calls.pop(event.id, None):
                return began_in.end_call(event.id, event.outcome)
            case RunBegan():
                recorder.label({name: str(value) for name, value in (event.labels or {}).items()}, event.time)
            case RunEnded():
                runs.discard(recorder := self.recorder_for(event.block))
                self.end_block(recorder, event.time)
            case Pinned():
                pins = {f"agent_{name}" if name in _OWN_PINS else name: value for name, value in event.pins.items()}
                recorder.pin(Pins.from_stored(pins))
            case Secrets():
                self.pipeline.redactor.learn_from_process(event.variables or {}, event.command or ())
        return None

    def _gap(self, runs: set[Recorder], cause: str) -> None:
        for recorder in [each for each in runs if each.run.status is Status.RECORDING] or [self.outside]:
            recorder.gap(cause)


class RunRouter(Router):
    """Records one command: a run for each `playhead.run` block, and one for whatever happens outside them."""

    def __init__(
        self,
        writer: StoreWriter,
        redactor: Redactor,
        run: Run,
        warn: Callable[[str], None],
        origins: ValueOrigins,
        *,
        one_run: bool = False,
    ) -> None:
        """Returns once the run is on disk, or raises `StoreError`. With `one_run`, blocks make no runs of their own."""
        super().__init__(Pipeline(writer, redactor, warn), run, origins)
        self._is_one_run = one_run
        self._runs[OUTSIDE] = Recorder(self.pipeline, run, origins, self.prelude.add)
        self.outside.written.result()

    def recorder_for(self, block: Block | None, name: str = "") -> Recorder:
        if block is None or self._is_one_run:
            return self._runs[OUTSIDE]
        if block.id not in self._runs:
            outer = self.outside.run
            pins = replace(outer.pins, models=None) | Pins(prelude=outer.id, process_started=outer.started)
            self._runs[block.id] = self.open_inner(block.name, pins)
        return self._runs[block.id]

    def end_block(self, recorder: Recorder, ended: float) -> None:
        if recorder is not self.outside:
            recorder.finish(Status.COMPLETE, ended=ended)

    def finish(self, exit_code: int | None, *, interrupted: bool = False, keep_if_empty: bool = True) -> list[Run]:
        """Blocks until every run is on disk, or raises `StoreError`."""
        self.stop_steps()
        for runs in self._unfinished.values():
            self._gap(runs, "a process ended without sending its last SDK events")
        self.pipeline.settle()
        outside, *blocks = kept = self.recorders
        for recorder in blocks:
            if recorder.run.status is Status.RECORDING:
                recorder.finish(Status.INTERRUPTED)
        outside.finish(Status.INTERRUPTED if interrupted else Status.COMPLETE, exit_code)
        self.pipeline.close()
        for recorder in kept:
            recorder.retry_writes()
            recorder.written.result()
        wait(list(map(self.pipeline.redact_again, self.pipeline.late_secrets.suspects())))
        if blocks and not (outside.steps or outside.has_notes or keep_if_empty):
            self.pipeline.writer.remove(kept.pop(0).run.id).result()
        return [replace(recorder.run, step_count=recorder.steps) for recorder in kept]
