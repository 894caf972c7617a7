"""The SDK's events, taken once each and in order, with any that are missing marked as a gap."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

from playhead_proxy.engine import events
from playhead_proxy.engine.recorder import Recorder
from playhead_proxy.engine.stamp import Block
from playhead_proxy.model import Pins, Status
from playhead_proxy.redact import Redactor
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

    def receive(self, process: str, numbered: Sequence[tuple[int, events.Event]]) -> list[Future[None]]:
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
            if isinstance(event, events.Bye):
                del self._unfinished[process]
        if len(self._last_seq) > _MOST_PROCESSES:
            self._last_seq.pop(oldest := next(iter(self._last_seq)))
            self._unfinished.pop(oldest, None)
        return pending

    def _apply(self, event: events.Event, runs: set[Recorder]) -> list[Future[None]]:
        if isinstance(event, events.Ended):
            recorder = self._calls.pop(event.id, None)
            return [recorder.end_call(event.id, event.outcome)] if recorder and recorder.awaits(event.id) else []
        if isinstance(event, events.Secrets):
            self._redactor.learn_from_process(event.variables, event.command)
        if isinstance(event, events.Missed | events.Secrets | events.Bye):
            return []
        name = event.run_name if isinstance(event, events.Began | events.Pinned) else ""
        runs.add(recorder := self._recorder_for(event.block, name))
        match event:
            case events.Began(_, step):
                self._calls[step.id] = recorder
                recorder.begin_call(step)
            case events.RunBegan(_, started, labels):
                recorder.label(labels, started)
            case events.RunEnded(block, ended):
                runs.discard(recorder)
                self._end(block, ended)
            case events.Pinned(_, pins):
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
