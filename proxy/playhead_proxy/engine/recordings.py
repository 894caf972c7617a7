"""All that one command records: a run for each `playhead.run` block, and one for whatever happens outside them."""

import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import replace

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.feed import Feed
from playhead_proxy.engine.recorder import Recorder
from playhead_proxy.engine.stamp import Block, Stamp
from playhead_proxy.engine.witness import Witness
from playhead_proxy.engine.workers import Sink, Workers
from playhead_proxy.insight.prelude import Prelude
from playhead_proxy.model import Pins, Request, Run, Status, new_id
from playhead_proxy.redact import Redactor


class Recordings:
    def __init__(
        self, writer: Sink, redactor: Redactor, run: Run, warn: Callable[[str], None], witness: Witness
    ) -> None:
        """Returns once the run is on disk, or raises `StoreError`."""
        self.workers = Workers(writer, redactor, warn)
        self.feed = Feed(self.recorder_for, self._end_block, redactor)
        self._run = run
        self._witness = witness
        self._prelude = Prelude()
        self._blocks: dict[str, Recorder] = {}
        self._start()

    def _start(self) -> None:
        self._outside = Recorder(self.workers, self._run, self._witness)
        self._outside.kept = self._prelude.add
        self._outside.written.result()

    @property
    def outside(self) -> Recorder:
        return self._outside

    @property
    def recorders(self) -> list[Recorder]:
        return [self.outside, *self._blocks.values()]

    @property
    def failed(self) -> bool:
        return self.workers.failures > 0

    def recorder_for(self, block: Block | None, name: str = "") -> Recorder:
        """A `name` counts only in a sidecar."""
        if block is None:
            return self.outside
        if block.id not in self._blocks:
            outer = self.outside.run
            pins = replace(outer.pins, models=None) | Pins(prelude=outer.id, process_started=outer.started)
            self._blocks[block.id] = self._inner(block.name, pins)
        return self._blocks[block.id]

    def _inner(self, name: str, pins: Pins) -> Recorder:
        """A run of a long-lived process, which shares that process's prelude."""
        recorder = Recorder(
            self.workers, Run(new_id(), name, time.time(), labels=self._run.labels, pins=pins), self._witness.anew()
        )
        recorder.carry(self._prelude)
        recorder.kept = self._prelude.add_if_set_up
        return recorder

    def _end_block(self, block: Block, ended: float) -> None:
        self.recorder_for(block).finish(Status.COMPLETE, ended=ended)

    def begin(self, request: Request, stamp: Stamp) -> Capture:
        return self.recorder_for(stamp.block).begin(request, stamp.parent)

    def stop_steps(self) -> None:
        for recorder in self.recorders:
            recorder.stop_steps()

    def finish(self, exit_code: int | None, *, interrupted: bool = False, keep_if_empty: bool = True) -> list[Run]:
        """Blocks until every run is on disk, or raises `StoreError`."""
        self.stop_steps()
        self.feed.close()
        self.workers.settle()
        for recorder in self._blocks.values():
            if recorder.run.status is Status.RECORDING:
                recorder.finish(Status.INTERRUPTED)
        self.outside.finish(Status.INTERRUPTED if interrupted else Status.COMPLETE, exit_code)
        self.workers.close()
        kept = self.recorders
        for recorder in kept:
            recorder.mend()
            recorder.written.result()
        wait(list(map(self.workers.redact_again, self.workers.late_secrets.suspects())))
        if self._blocks and not (self.outside.steps or self.outside.has_notes or keep_if_empty):
            self.workers.writer.remove(kept.pop(0).run.id).result()
        return [replace(recorder.run, step_count=recorder.steps) for recorder in kept]
