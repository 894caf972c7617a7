"""A sidecar's replays. Each execution of the agent, told apart as runs are while recording, has a cursor of its own."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from playhead_proxy.engine.replay.checks import judged
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.replay.report import Report
from playhead_proxy.engine.steps import Stamp, trace_of
from playhead_proxy.model import Json, Request

_UNNAMED = "ambient"
ISOLATION = "none"
"""A sidecar does not start the agent, so it is for the deployment to keep that off the network."""

_MOST = 1000


@dataclass(slots=True)
class Execution:
    name: str
    replays: ReplayCoordinator
    checks: Sequence[str]
    last_active: float = field(default_factory=time.time)


class Executions:
    forwards = True
    """Any execution may be given a live step."""

    def __init__(
        self,
        options: ResolvedOptions,
        expressions: Sequence[str],
        start: Callable[[ResolvedOptions], ReplayCoordinator],
        idle: float,
        *,
        on_finished: Callable[[Execution, Report], None],
    ) -> None:
        """Raises `PlayheadError` if the options could have no effect on the run."""
        self.options = options
        self._on_finished = on_finished
        self.open: dict[str, Execution] = {}
        self._has_failed = False
        self._checks = expressions
        self._start = start
        self._idle = idle
        self._past: Counter[str] = Counter()
        self._spare: ReplayCoordinator | None = start(options)
        self.recording = self._spare.recording

    def begin(
        self, key: str, name: str, options: ResolvedOptions | None = None, expressions: Sequence[str] | None = None
    ) -> Execution:
        spare, self._spare = self._spare, None
        replays = spare if spare and options is None else self._start(options or self.options)
        replays.begins_now()
        if key in self.open or len(self.open) >= _MOST:
            self.end(key if key in self.open else min(self.open, key=lambda each: self.open[each].last_active))
        self.open[key] = Execution(name, replays, self._checks if expressions is None else expressions)
        return self.open[key]

    @property
    def failed(self) -> bool:
        return self._has_failed or any(each.failed for each in self.open_replays())

    @cached_property
    def _spans_traces(self) -> bool:
        """If the recorded execution had several traces, a new trace is no sign of a new execution."""
        traces = {trace_of(step.input) for step in self.recording.steps if isinstance(step.input, Request)}
        return len(traces) > 1 and not self.recording.run.pins.sidecar

    def replay_for(self, stamp: Stamp) -> ReplayCoordinator:
        traced = f"trace-{stamp.trace}" if stamp.trace and not self._spans_traces else _UNNAMED
        name = stamp.block.name if stamp.block else stamp.name or traced
        key = stamp.block.id if stamp.block else name
        if key not in self.open and stamp.block and name in self.open and not self.open[name].replays.ledger.entries:
            self.open[key] = self.open.pop(name)  # It was set up through the control API.
        execution = self.open.get(key) or self.begin(key, name)
        execution.last_active = time.time()
        return execution.replays

    def find(self, name: str) -> str | None:
        return next((key for key, each in self.open.items() if name in (key, each.name)), None)

    def end(self, key: str) -> Callable[[], Json]:
        """Returns what gives the report as JSON, which must be called at once or not at all."""
        execution = self.open.pop(key)
        replays = execution.replays
        replays.stop()
        report, view = judged(replays.report(), ISOLATION, replays.ledger.transcript.step, execution.checks)
        self._has_failed |= replays.failed
        self._past.update(entry.outcome.value for entry in report.entries)
        self._on_finished(execution, report)
        return view

    def sweep(self, now: float) -> None:
        for key in [key for key, each in self.open.items() if now - each.last_active > self._idle]:
            self.end(key)

    def outcomes(self) -> Counter[str]:
        entries = (entry for each in self.open.values() for entry in each.replays.ledger.entries)
        return self._past + Counter(entry.outcome.value for entry in entries)

    def open_replays(self) -> list[ReplayCoordinator]:
        return [each.replays for each in self.open.values()]
