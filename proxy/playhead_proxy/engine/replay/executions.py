"""A sidecar's replays. Each execution of the agent, told apart as runs are while recording, has a cursor of its own."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property

from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.replay.checks import judged
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.playback import Playback
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.replay.report import Report
from playhead_proxy.engine.steps import Stamp, trace_of
from playhead_proxy.model import Json, Request, Response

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
    ) -> None:
        """Raises `PlayheadError` if the options could have no effect on the run."""
        self.options = options
        self.on_finished: Callable[[Execution, Report], None] = lambda *_: None
        self.open: dict[str, Execution] = {}
        self.failed = False
        self._checks = expressions
        self._start = start
        self._idle = idle
        self._past: Counter[str] = Counter()
        self._spare: ReplayCoordinator | None = start(options)
        self.recording, self._say = self._spare.recording, self._spare.ledger.say
        self.has_heavy_replies = self._spare.has_heavy_replies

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

    @cached_property
    def _spans_traces(self) -> bool:
        """If the recorded execution had several traces, a new trace is no sign of a new execution."""
        traces = {trace_of(step.input) for step in self.recording.steps if isinstance(step.input, Request)}
        return len(traces) > 1 and not self.recording.run.pins.sidecar

    def _for(self, stamp: Stamp) -> ReplayCoordinator:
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
        self.failed |= replays.failed
        self._past.update(entry.outcome.value for entry in report.entries)
        self.on_finished(execution, report)
        return view

    def sweep(self, now: float) -> None:
        for key in [key for key, each in self.open.items() if now - each.last_active > self._idle]:
            self.end(key)

    def outcomes(self) -> Counter[str]:
        entries = (entry for each in self.open.values() for entry in each.replays.ledger.entries)
        return self._past + Counter(entry.outcome.value for entry in entries)

    def http(self, request: Request, stamp: Stamp) -> Playback | Response | Capture:
        return self._for(stamp).http(request, stamp)

    async def heavy_http(self, request: Request, stamp: Stamp) -> Playback | Response | Capture:
        return await self._for(stamp).heavy_http(request, stamp)

    async def call(self, began: sdk_protocol.Began) -> dict[str, Json]:
        return await self._for(Stamp(began.block, name=began.run_name)).call(began)

    def receive(self, process: str, numbered: Sequence[tuple[int, sdk_protocol.Event]]) -> list[Future[None]]:
        for _, event in numbered:
            if isinstance(event, sdk_protocol.Secrets):  # It may be the first that is heard of its execution.
                self._for(Stamp(event.block, name=event.run_name))
        for execution in self.open.values():
            execution.replays.receive(process, numbered)
        return []

    def allows(self, host: str, port: int) -> bool:
        return False

    def blocked(self, host: str, port: int | None, problem: str, remedy: str = "") -> None:
        self._for(Stamp()).blocked(host, port, problem)

    def crashed(self, error: BaseException) -> None:
        self.failed = True
        self._for(Stamp()).crashed(error)

    def stop(self) -> None:
        for execution in self.open.values():
            execution.replays.stop()
