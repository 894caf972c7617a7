"""All that one proxy records: a run for each `playhead.run` block, and one for whatever happens outside them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from playhead_proxy.engine import events
from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.recorder import Recorder
from playhead_proxy.engine.stamp import Block, Stamp
from playhead_proxy.engine.witness import Witness
from playhead_proxy.engine.workers import Workers
from playhead_proxy.insight.prelude import PRELUDE, Prelude
from playhead_proxy.model import Request, Run, Status, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.store import Writer
from playhead_proxy.text import count

# What Playhead itself reads back from a run's pins. The agent's own pins may not replace them.
_OWN_PINS = frozenset(
    "boundaries clock_shift command credentials cwd hash_seed home imported prelude process_started random_seed temp "  # noqa: SIM905
    "timezone utc_offset".split()
)


class Recordings:
    def __init__(
        self, writer: Writer, redactor: Redactor, run: Run, warn: Callable[[str], None], witness: Witness
    ) -> None:
        """Returns once the run is on disk, or raises `StoreError`."""
        self._writer = writer
        self._warn = warn
        self._witness = witness
        self._workers = Workers(redactor)
        self.outside = Recorder(writer, self._workers, run, warn, witness)
        self.outside.written.result()
        self._prelude = Prelude()
        self.outside.kept = self._prelude.add
        self._blocks: dict[str, Recorder] = {}
        self._calls: dict[str, Recorder] = {}
        self._last_seq: dict[str, int] = {}
        self._unfinished: dict[str, set[Recorder]] = {}
        """The runs of each process that has not said goodbye."""

    @property
    def recorders(self) -> list[Recorder]:
        return [self.outside, *self._blocks.values()]

    @property
    def failed(self) -> bool:
        return any(recorder.failed for recorder in self.recorders)

    def _recorder(self, block: Block | None) -> Recorder:
        if block is None:
            return self.outside
        if block.id not in self._blocks:
            outer = self.outside.run
            pins = {name: value for name, value in outer.pins.items() if name != "models"}
            pins |= {PRELUDE: outer.id, "process_started": outer.started}
            run = Run(new_id(), block.name, time.time(), labels=outer.labels, pins=pins)
            self._blocks[block.id] = Recorder(self._writer, self._workers, run, self._warn, self._witness.anew())
            self._blocks[block.id].carry(self._prelude)
        return self._blocks[block.id]

    def begin(self, request: Request, stamp: Stamp) -> Capture:
        return self._recorder(stamp.block).begin(request, stamp.parent)

    def receive(self, process: str, numbered: Sequence[tuple[int, events.Event]]) -> list[Future[None]]:
        """Returns what must be done before the batch is acknowledged."""
        pending = []
        for seq, event in numbered:
            last = self._last_seq.get(process, 0)
            if seq <= last:
                continue
            self._last_seq[process] = seq
            runs = self._unfinished.setdefault(process, set())
            if seq > last + 1:
                self._gap(runs, f"the SDK dropped {count(seq - last - 1, 'event')}, which it could not send in time")
            if isinstance(event, events.Bye):
                del self._unfinished[process]
            elif isinstance(event, events.Ended):
                if recorder := self._calls.pop(event.id, None):
                    pending.append(recorder.end_call(event.id, event.outcome))
            elif not isinstance(event, events.Missed):
                runs.add(recorder := self._recorder(event.block))
                self._apply(event, recorder)
        return pending

    def _apply(
        self, event: events.Began | events.RunBegan | events.RunEnded | events.Pinned, recorder: Recorder
    ) -> None:
        match event:
            case events.Began(_, step):
                self._calls[step.id] = recorder
                recorder.begin_call(step)
            case events.RunBegan(_, started, labels):
                recorder.label(labels, started)
            case events.RunEnded(_, ended):
                recorder.finish(Status.COMPLETE, ended=ended)
            case events.Pinned(_, pins):
                recorder.pin({f"agent_{name}" if name in _OWN_PINS else name: value for name, value in pins.items()})

    def _gap(self, runs: set[Recorder], cause: str) -> None:
        for recorder in [each for each in runs if each.run.status is Status.RECORDING] or [self.outside]:
            recorder.gap(cause)

    def stop_steps(self) -> None:
        for recorder in self.recorders:
            recorder.stop_steps()
        self._calls.clear()

    def finish(self, exit_code: int | None, *, interrupted: bool = False, keep_if_empty: bool = True) -> list[Run]:
        """Blocks until every run is on disk, or raises `StoreError`."""
        self.stop_steps()
        for runs in self._unfinished.values():
            self._gap(runs, "a process ended without sending its last SDK events")
        self._workers.settle()
        for recorder in self._blocks.values():
            if recorder.run.status is Status.RECORDING:
                recorder.finish(Status.INTERRUPTED)
        self.outside.finish(Status.INTERRUPTED if interrupted else Status.COMPLETE, exit_code)
        self._workers.close()
        kept = self.recorders
        for recorder in kept:
            recorder.written.result()
        if self._blocks and not (self.outside.steps or self.outside.has_notes or keep_if_empty):
            self._writer.remove(kept.pop(0).run.id).result()
        return [replace(recorder.run, step_count=recorder.steps) for recorder in kept]
