"""The SDK's events, taken once each and in order, with any that are missing marked as a gap.

All that one command records: a run for each `playhead.run` block, and one for whatever happens outside them.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace

from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.record.pipeline import Pipeline, StoreWriter
from playhead_proxy.engine.record.recorder import Recorder
from playhead_proxy.engine.record.value_origins import ValueOrigins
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
_MOST_PROCESSES = 10_000


class Feed:
    def __init__(
        self,
        recorder_for: Callable[[Block | None, str], Recorder],
        end: Callable[[Block, float], None],
        redactor: Redactor,
    ) -> None:
        self._redactor = redactor
        self._recorder_for = recorder_for
        self._end = end
        self._calls: dict[str, Recorder] = {}
        self._last_seq: dict[str, int] = {}
        self._unfinished: dict[str, set[Recorder]] = {}
        """The open runs of each process that has not said goodbye."""

    def receive(self, process: str, numbered: Sequence[tuple[int, sdk_protocol.Event]]) -> list[Future[None]]:
        """Returns what must be done before the batch is acknowledged."""
        pending = []
        for seq, event in numbered:
            last = self._last_seq.pop(process, 0)
            self._last_seq[process] = max(seq, last)
            if seq <= last:
                continue
            runs = self._unfinished.setdefault(process, set())
            if seq > last + 1:
                self._gap(runs, f"the SDK dropped {count(seq - last - 1, 'event')}, which it could not send in time")
            pending += self._apply(event, runs)
            if isinstance(event, sdk_protocol.Bye):
                del self._unfinished[process]
        if len(self._last_seq) > _MOST_PROCESSES:
            self._last_seq.pop(oldest := next(iter(self._last_seq)))
            self._unfinished.pop(oldest, None)
        return pending

    def _apply(self, event: sdk_protocol.Event, runs: set[Recorder]) -> list[Future[None]]:
        if isinstance(event, sdk_protocol.Ended):
            recorder = self._calls.pop(event.id, None)
            return [recorder.end_call(event.id, event.outcome)] if recorder and recorder.awaits(event.id) else []
        if isinstance(event, sdk_protocol.Secrets):
            self._redactor.learn_from_process(event.variables, event.command)
        if isinstance(event, sdk_protocol.Missed | sdk_protocol.Secrets | sdk_protocol.Bye):
            return []
        name = event.run_name if isinstance(event, sdk_protocol.Began | sdk_protocol.Pinned) else ""
        runs.add(recorder := self._recorder_for(event.block, name))
        match event:
            case sdk_protocol.Began(_, step):
                self._calls[step.id] = recorder
                recorder.begin_call(step)
            case sdk_protocol.RunBegan(_, started, labels):
                recorder.label(labels, started)
            case sdk_protocol.RunEnded(block, ended):
                runs.discard(recorder)
                self._end(block, ended)
            case sdk_protocol.Pinned(_, pins):
                renamed = {f"agent_{name}" if name in _OWN_PINS else name: value for name, value in pins.items()}
                recorder.pin(Pins.from_stored(renamed))
        return []

    def _gap(self, runs: set[Recorder], cause: str) -> None:
        for recorder in [each for each in runs if each.run.status is Status.RECORDING] or [
            self._recorder_for(None, "")
        ]:
            recorder.gap(cause)

    def forget(self, recorder: Recorder) -> None:
        for runs in self._unfinished.values():
            runs.discard(recorder)
        self._calls = {id: each for id, each in self._calls.items() if each is not recorder}

    def close(self) -> None:
        """For when the agent has exited."""
        for runs in self._unfinished.values():
            self._gap(runs, "a process ended without sending its last SDK events")


class RunRouter:
    def __init__(
        self, writer: StoreWriter, redactor: Redactor, run: Run, warn: Callable[[str], None], witness: ValueOrigins
    ) -> None:
        """Returns once the run is on disk, or raises `StoreError`."""
        self.workers = Pipeline(writer, redactor, warn)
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
