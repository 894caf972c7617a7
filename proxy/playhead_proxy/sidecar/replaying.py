"""A sidecar that answers from one run."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from playhead_proxy.engine.replay import checks
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.cuts import Cuts
from playhead_proxy.engine.replay.executions import Execution, Executions
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.replay.report import Played, Report
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.evidence import RunContext, zone_of
from playhead_proxy.model import Json, Recording
from playhead_proxy.redact import Redactor
from playhead_proxy.server import handlers
from playhead_proxy.session.agent_env import visible_environment
from playhead_proxy.session.messages import report_lines, shortcomings
from playhead_proxy.session.pins import zone
from playhead_proxy.sidecar import SidecarConfig
from playhead_proxy.sidecar.service import Series, Service
from playhead_proxy.wire.decoding import ASPECTS

_IDLE = 600.0
"""Longer than while recording: someone may be stepping through the agent."""
_LISTS = ("live", "fault", "check", "tolerate")
_OTHERS = {"until": str, "on_miss": str, "exact": bool, "partial": bool}


class ReplayingService(Service):
    mode = "replay"

    def __init__(
        self,
        config: SidecarConfig,
        recording: Recording,
        options: ResolvedOptions,
        expressions: Sequence[str],
        relatives: Callable[[], Sequence[Recording]],
    ) -> None:
        super().__init__(config)
        checks.validate(expressions)
        visible = visible_environment()

        def start(chosen: ResolvedOptions) -> ReplayCoordinator:
            live = RunContext(time.time(), zone_of(zone()), is_blind=True)
            redactor = Redactor(visible, chosen.rules.secrets)
            return ReplayCoordinator(recording, live, redactor, chosen, self.log.warn, relatives=relatives)

        self._executions = Executions(options, expressions, start, config.idle or _IDLE, on_finished=self._finished)
        self.handler = handlers.ReplayHandler(self._executions, allow_hint="")
        for line in shortcomings(recording):
            self.log.warn(line)

    def run(self) -> None:
        super().run()
        for key in list(self._executions.open):
            self._executions.end(key)

    def _finished(self, execution: Execution, report: Report) -> None:
        *details, verdict = report_lines(report)
        for line in details:
            self.log.event("detail", line, name=execution.name)
        level = "warning" if report.diverged else "info"
        self.log.event(
            "replayed", f"{verdict} ({execution.name})", level, name=execution.name, diverged=report.diverged
        )

    def sweep(self) -> None:
        self._executions.sweep(time.time())

    def problems(self) -> list[str]:
        return ["replay"] * self._executions.failed

    def series(self) -> Iterator[Series]:
        outcomes = self._executions.outcomes()
        yield Series("playhead_steps_total", "Inputs answered.", outcomes.total())
        yield Series("playhead_misses_total", "Inputs that no recorded step matched.", outcomes[Played.MISS])
        yield Series("playhead_runs_open", "Executions being answered.", len(self._executions.open))
        for outcome in Played:
            yield Series("playhead_outcomes_total", "Inputs by outcome.", outcomes[outcome], f'{{outcome="{outcome}"}}')

    def listed(self) -> list[Json]:
        return [self._summary(each) for each in self._executions.open.values()]

    def _summary(self, execution: Execution) -> Json:
        steps = len(execution.replays.ledger.entries)
        return {"name": execution.name, "source": self._executions.recording.run.id, "steps": steps}

    async def start_run(self, name: str, asked: dict[str, Any]) -> Json:
        for key, value in asked.items():
            is_list = key in _LISTS and isinstance(value, list) and all(isinstance(each, str) for each in value)
            if not (is_list or isinstance(value, _OTHERS.get(key, ()))):
                raise PlayheadError(
                    f"`{key}` is unknown or of the wrong type. {', '.join(_LISTS)} are lists of strings; "
                    "until and on_miss are strings; exact and partial are true or false"
                )
        checks.validate(asked.get("check", ()))
        if unknown := set(asked.get("tolerate", ())).difference(ASPECTS):
            raise PlayheadError(f"{min(unknown)!r} cannot be tolerated; {', '.join(ASPECTS)} can")
        options = self._executions.options
        options = replace(options, **{key: asked[key] for key in ("exact", "partial") if key in asked})
        if "tolerate" in asked:
            options = replace(options, rules=replace(options.rules, tolerate=frozenset(asked["tolerate"])))
        if cuts := {key: asked[key] for key in ("live", "fault", "until", "on_miss") if key in asked}:
            options = replace(options, cuts=Cuts.parse(**cuts))
        return self._summary(self._executions.begin(name, name, options, asked.get("check")))

    async def end_run(self, name: str) -> Json | None:
        key = self._executions.find(name)
        return None if key is None else self._executions.end(key)()
