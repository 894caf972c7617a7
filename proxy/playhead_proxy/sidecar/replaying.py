"""A sidecar that answers from one run. Each execution of the agent, told apart as runs are, has its own session."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from playhead_proxy.config.replay_options import Where
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.replay.report import Played
from playhead_proxy.engine.steps import Stamp, trace_of
from playhead_proxy.model import Json, Recording, Request
from playhead_proxy.server.handlers import ReplayHandler
from playhead_proxy.session.messages import report_lines, shortcomings
from playhead_proxy.session.options import resolve
from playhead_proxy.session.replay import ReplaySession
from playhead_proxy.sidecar.service import Metric, Service, SidecarConfig

_IDLE_S = 600.0
"""It is longer than while recording, because someone may be stepping through the agent."""
_MOST_EXECUTIONS = 1000
_UNNAMED = "ambient"
_NO_CUTS: dict[str, Any] = {"live": (), "stub": (), "fault": (), "until": None, "on_miss": "fail"}


@dataclass(slots=True)
class _Execution:
    name: str
    session: ReplaySession
    last_active: float = field(default_factory=time.time)


class ReplayingService(Service):
    mode = "replay"
    forwards = True
    """Any execution may be given a live step."""

    def __init__(
        self,
        config: SidecarConfig,
        recording: Recording,
        options: ResolvedOptions,
        relatives: Callable[[], Sequence[Recording]],
    ) -> None:
        super().__init__(config)
        self.handler = ReplayHandler(self, allow_hint="")  # `serve` has no --allow.
        self._recording, self._options, self._relatives = recording, options, relatives
        self._open: dict[str, _Execution] = {}
        self._past: Counter[str] = Counter()
        self._has_failed = False
        # This one reports a wrong option now, and spares the first request the reading of the run.
        self._spare: ReplaySession | None = self._session(self._options)
        self._steps = self._spare.coordinator.recording.steps
        for line in shortcomings(recording):
            self.warn(line)

    def _session(self, options: ResolvedOptions) -> ReplaySession:
        return ReplaySession(self._recording, options, None, relatives=self._relatives, say=self.warn)

    def _begin(self, key: str, name: str, session: ReplaySession) -> _Execution:
        self._spare = None
        session.coordinator.begins_now()
        if key in self._open or len(self._open) >= _MOST_EXECUTIONS:
            self._end(key if key in self._open else min(self._open, key=lambda each: self._open[each].last_active))
        self._open[key] = _Execution(name, session)
        return self._open[key]

    def _end(self, key: str) -> Callable[[], Json]:
        execution = self._open.pop(key)
        execution.session.coordinator.stop()
        # A sidecar does not start the agent, so it is for the deployment to keep that off the network.
        report, view = execution.session.report(isolation="none")
        self._has_failed |= execution.session.failed
        self._past.update(entry.outcome for entry in report.entries)
        *details, verdict = report_lines(report)
        for line in details:
            self.log("detail", line, name=execution.name)
        level = "warning" if report.diverged else "info"
        self.log("replayed", f"{verdict} ({execution.name})", level, name=execution.name, diverged=report.diverged)
        return view

    @cached_property
    def _spans_traces(self) -> bool:
        """If the recorded execution had several traces, a new trace is no sign of a new execution."""
        traces = {trace_of(step.input) for step in self._steps if isinstance(step.input, Request)}
        return len(traces) > 1 and not self._recording.run.pins.sidecar

    def replay_for(self, stamp: Stamp) -> ReplayCoordinator:
        traced = f"trace-{stamp.trace}" if stamp.trace and not self._spans_traces else _UNNAMED
        name = stamp.block.name if stamp.block else stamp.name or traced
        key = stamp.block.id if stamp.block else name
        if key not in self._open and (named := self._open.get(name)) and not named.session.coordinator.ledger.entries:
            self._open[key] = self._open.pop(name)  # It was set up through the control API.
        execution = self._open.get(key) or self._begin(key, name, self._spare or self._session(self._options))
        execution.last_active = time.time()
        return execution.session.coordinator

    def open_replays(self) -> list[ReplayCoordinator]:
        return [each.session.coordinator for each in self._open.values()]

    def close(self) -> None:
        for key in list(self._open):
            self._end(key)

    def sweep(self) -> None:
        oldest = time.time() - (self.config.idle or _IDLE_S)
        for key in [key for key, each in self._open.items() if each.last_active < oldest]:
            self._end(key)

    def problems(self) -> list[str]:
        return ["replay"] if self._has_failed or any(each.failed for each in self.open_replays()) else []

    def metrics(self) -> Iterator[Metric]:
        outcomes = self._past + Counter(entry.outcome for each in self.open_replays() for entry in each.ledger.entries)
        yield "playhead_steps_total", "Inputs answered.", outcomes.total()
        yield "playhead_misses_total", "Inputs that no recorded step matched.", outcomes[Played.MISS]
        yield "playhead_runs_open", "Executions being answered.", len(self._open)
        by_outcome = {f'{{outcome="{outcome}"}}': outcomes[outcome] for outcome in Played}
        yield "playhead_outcomes_total", "Inputs by outcome.", by_outcome

    def listed(self) -> list[Json]:
        return [self._summary(each) for each in self._open.values()]

    def _summary(self, execution: _Execution) -> Json:
        steps = len(execution.session.coordinator.ledger.entries)
        return {"name": execution.name, "source": self._recording.run.id, "steps": steps}

    def start_run(self, name: str, asked: dict[str, object]) -> Json:
        # Cut-points work together, so those that are asked for replace all of the sidecar's own.
        defaults = replace(self._options, **_NO_CUTS) if asked.keys() & _NO_CUTS else self._options
        options = resolve(defaults.with_values(asked, Where.CONTROL_API), self._options.rules)
        return self._summary(self._begin(name, name, self._session(options)))

    async def end_run(self, name: str) -> Json | None:
        key = next((key for key, each in self._open.items() if name in (key, each.name)), None)
        return None if key is None else self._end(key)()
