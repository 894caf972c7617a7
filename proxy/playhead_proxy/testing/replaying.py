"""What came of a test's replays taken together: that of the whole run, and one for each step called alone.

One replay inside this process.
"""

import os
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from playhead import ReplayEnded, flush
from playhead_proxy.engine.replay import checks
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.report import FileChange, Report, report_view
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation.fences import GUARD
from playhead_proxy.isolation.files import in_process
from playhead_proxy.launch.replay import here, kept, miss_blocked, save
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.model import Json, Pins, Recording, Run, Step, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.related.prelude import relatives
from playhead_proxy.server.address import split_address
from playhead_proxy.server.handlers import ReplayHandler
from playhead_proxy.session import messages
from playhead_proxy.session.agent_env import visible_environment
from playhead_proxy.session.boundaries import Boundaries
from playhead_proxy.session.pins import gather, of_python, replayable, restored, restored_variables, script_of
from playhead_proxy.session.run_source import opened_run
from playhead_proxy.store import Store
from playhead_proxy.testing import divergence, one_step, proxy_thread, realtime, sessions
from playhead_proxy.testing.calls import Call, selected
from playhead_proxy.testing.options import Choices


class Account:
    def __init__(self, expressions: Sequence[str]) -> None:
        self.parts: list[ReplayCoordinator] = []
        self.refused: dict[FileChange, None] = {}
        self.unfenced: dict[str, None] = {}
        """A sentence on each command that was not started."""
        self.created: Callable[[], list[FileChange]] = list
        self._expressions = expressions

    def steps(self) -> list[tuple[Step | None, str]]:
        """Each with its outcome. A blocked connection is no step."""
        return [
            (part.ledger.transcript.step(number), entry.outcome.value)
            for part in self.parts
            for number, entry in enumerate(part.ledger.entries)
        ]

    def view(self, report: Report) -> dict[str, Json]:
        view = report_view(report, GUARD, [step for step, _ in self.steps()].__getitem__)
        return view | {"diverged": True} if self.unfenced else view

    def report(self) -> Report:
        reports = [part.report() for part in self.parts]
        first, *later = reports
        # Once a step has been called alone, the rest of the run is not expected.
        is_first_expected = not later or (self.parts[0].options.only is not None and bool(first.entries))
        report = Report(
            tuple(entry for each in reports for entry in each.entries),
            tuple(step for each in (reports if is_first_expected else later) for step in each.unplayed),
            tuple(name for each in reports for name in each.ignored),
            files=(*self.refused, *self.created()),
        )
        if self._expressions:
            return replace(report, failed_checks=tuple(checks.failures(self._expressions, self.view(report))))
        return report


class _Switchable(ReplayHandler):
    def switch(self, replays: ReplayCoordinator) -> None:
        self._source = replays


class Replay:
    """What `playhead.replay` and the `playhead` fixture give. It can still be read after the block."""

    is_recording = False

    def __init__(
        self, run: str | os.PathLike[str], choices: Choices, say: Callable[[str], None] = messages.say
    ) -> None:
        self._name, self._choices, self._say = os.fspath(run), choices, say
        held = ExitStack()
        # Nothing in it may lead back here, as all of the engine does, or this would never be collected.
        weakref.finalize(self, held.close)
        self._held = held
        reference = self._name if isinstance(run, str) else os.path.abspath(run)
        self._recording = held.enter_context(opened_run(choices.store, reference, choices.options.rules.secrets))
        self._is_stored = not os.path.isfile(reference)
        self._options = choices.options_for(self._recording)
        self._visible = visible_environment()
        self._redactor = Redactor(self._visible, self._options.rules.secrets)
        self._live = here(self._recording, [*sys.argv, *self._visible.values()])
        self._live.started = realtime.now()
        self._boundaries = Boundaries([*Boundaries.pinned(self._recording.run.pins), *choices.boundaries])
        self._account = Account(choices.checks)
        self._is_told_to_end = False
        self._catch_up: Callable[[], None] = lambda: None
        self._position = None if choices.step is None else one_step.position_of(self._recording, choices.step)
        self._open(self._position)

    def calls(self, name: str = "*") -> list[Call]:
        """The calls so far that the selector names, in the order in which they began."""
        return self._ask(lambda: selected([(step, outcome) for step, outcome in self._account.steps() if step], name))

    @property
    def report(self) -> dict[str, Any]:
        """What `--report` would write now."""
        return self._ask(lambda: self._account.view(self._account.report()))

    def call(self, function: Callable[..., Any] | str | None = None, /, step: str | None = None, **changes: Any) -> Any:
        """Calls today's function with a step's recorded arguments, and serves the calls that it made."""
        is_prepared = step is None and self._position is not None
        position = self._position
        if position is None or step is not None:
            if not (text := step or self._choices.step or (function and one_step.name_of(function))):
                raise PlayheadError("call() needs a function or a step")
            position = one_step.position_of(self._recording, text)
        if not is_prepared:
            self._ask(lambda: self._handler.switch(self._open(position)))
        self._position = None
        return one_step.call(function, self._recording.steps[position], changes)

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Catches whatever the agent raises when it is stopped after `until`, so that assertions can follow."""
        try:
            yield
        except BaseException as error:
            if not self.is_ended_by(error):
                raise

    def is_ended_by(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return all(map(self.is_ended_by, error.exceptions))
        is_agents = isinstance(error, Exception | SystemExit) and not isinstance(error, AssertionError)
        return isinstance(error, ReplayEnded) or (self._is_told_to_end and is_agents)

    @contextmanager
    def running(self) -> Iterator[None]:
        source = self._recording.run
        allowed = "\n".join(map(str, self._choices.isolation.allowed))
        variables = {"PLAYHEAD_MODE": "replay", "PLAYHEAD_GUARD": "1", "PLAYHEAD_ALLOW": allowed}
        variables |= self._boundaries.variables
        variables |= restored_variables(
            source, self._visible, self._options.rules.secrets, recorded_clock=self._choices.recorded_clock
        )
        if self._choices.recorded_clock:
            self._live.shift = RunContext.of(self._recording).started - realtime.now()
            variables["PLAYHEAD_CLOCK_SHIFT"] = repr(self._live.shift)
        messages.say_shortcomings(self._recording)
        with proxy_thread.reserved() as self._sidecar:
            writable = [*self._choices.isolation.write, self._sidecar.stage.folder]
            fence = in_process.ExistingFiles(writable, sessions[-1] if sessions else None)
            self._account.created = fence.created
            listeners = {
                **self._live.made.listeners,
                "blocked": self._blocked,
                "refused": self._refused,
                "unfenced": lambda fields: self._account.unfenced.setdefault(fields[0]),
            }
            self._catch_up = partial(self._sidecar.stage.journal.read, listeners | self._boundaries.listeners)
            self._handler = _Switchable(self._account.parts[0], self._catch_up)
            self._handler.forwards = self._options.cuts.go_live or bool(self._options.allowed)
            try:
                script = script_of(source.pins)
                with (
                    self._sidecar.serving(self._handler, variables, linger=0, script=script),
                    in_process.guarded(fence),
                ):
                    yield
            finally:
                self._catch_up()
                self._catch_up = lambda: None
                for complaint in self._boundaries.complaints():
                    self._say(complaint)
        self._keep()

    def findings(self, *, excused_from: float = float("inf")) -> list[str]:
        """Each way in which it has diverged so far. Steps recorded after `excused_from` are not due yet."""
        report = self._ask(self._account.report)
        due = tuple(each for each in report.unplayed if self._started(each.position) < excused_from)
        failed = ["Playhead itself failed. Its stderr has the cause."] * any(
            part.failed for part in self._account.parts
        )
        unfenced = [f"refused: {sentence}" for sentence in self._account.unfenced]
        return divergence.findings(replace(report, unplayed=due)) + unfenced + failed

    def verdict(self, findings: list[str]) -> str:
        return divergence.message(self._name, findings, self.pins)

    @property
    def pins(self) -> Pins:
        return self._recording.run.pins

    def _started(self, position: int) -> float:
        steps = self._recording.steps
        return steps[position].started if position < len(steps) else 0.0  # It may be one of a related run's.

    def _open(self, position: int | None) -> ReplayCoordinator:
        recording, options = self._recording, self._options
        family: Callable[[], list[Recording]] = list
        if position is not None:
            recording, options = one_step.narrowed(recording, options, position)
        elif self._is_stored:
            family = partial(relatives, self._held.enter_context(Store.open(self._choices.store)), recording.run)
        replays = ReplayCoordinator(
            recording,
            self._live,
            self._redactor,
            options,
            self._say,
            pins_now=_now,
            relatives=family,
            on_until=self._reached_until,
        )
        self._account.parts.append(replays)
        return replays

    def _reached_until(self, asks_for_more: bool) -> None:
        self._is_told_to_end |= asks_for_more

    def _blocked(self, fields: list[str]) -> None:
        miss_blocked(self._account.parts[-1], "permit it with allow={!r}", *split_address(fields[0]))

    def _refused(self, fields: list[str]) -> None:
        self._account.refused[FileChange(fields[0], fields[1], is_refused=True)] = None

    def _ask[T](self, question: Callable[[], T]) -> T:
        def informed() -> T:
            self._catch_up()
            return question()

        flush()
        return self._sidecar.ask(informed)

    def _keep(self) -> None:
        """A replay of a stored run that had news is saved beside it. One of a fixture leaves nothing behind."""
        report, source = self._account.report() if self._is_stored else None, self._recording.run
        if report and (report.diverged or report.ran_live):
            replays = self._account.parts[-1]
            pinned = gather(sys.argv, self._redactor) | restored(source.pins)
            pinned = replayable(pinned, source.pins, self._boundaries.specs, replays.options.rules.secrets)
            run = Run(new_id(), source.name, self._live.started, labels=source.labels, pins=pinned)
            save(self._choices.store, kept(run, replays, self._live))


def _now() -> Pins:
    return of_python(sys.version.split()[0], sys.path)
