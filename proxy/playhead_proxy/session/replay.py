"""One replay: of a command, of a test, or of one execution behind a sidecar."""

import logging
import os
import socket
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from playhead_addons import protocol
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.replay import checks
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.replay.report import FileChange, Report, report_view
from playhead_proxy.engine.steps import Stamp
from playhead_proxy.match.evidence import MADE, RunContext, zone_of
from playhead_proxy.match.explain import Reason
from playhead_proxy.model import Json, Note, Pins, Recording, Request, Run, Status, Step, new_id
from playhead_proxy.server.address import Address, split_address
from playhead_proxy.server.handlers import ALLOW_HINT, ReplayHandler
from playhead_proxy.session import messages, pins
from playhead_proxy.session.agent_env import AgentEnv
from playhead_proxy.session.boundaries import Boundaries
from playhead_proxy.session.options import for_run, for_step
from playhead_proxy.session.redaction import build_redactor, visible_environment
from playhead_proxy.store import KEEP, Store, StoreError, Writer

logger = logging.getLogger(__name__)

type Interceptor = Callable[[ReplayCoordinator, Request, protocol.Observer], protocol.Verdict | None]
"""May answer a request that is about to go out live, in its origin's place."""


class ReplaySession:
    """Usually it has one coordinator. A test that calls steps one by one gets another for each."""

    def __init__(
        self,
        recording: Recording,
        options: ResolvedOptions,
        agent: AgentEnv | None,
        *,
        relatives: Callable[[], Sequence[Recording]] = tuple,
        step: int | None = None,
        say: Callable[[str], None] = messages.say,
        on_until: Callable[[bool], None] = lambda _: None,
        intercept: Interceptor = lambda *_: None,
    ) -> None:
        """Raises `PlayheadError` for an option that could have no effect on the run."""
        self.recording = recording
        self.options = options = for_run(recording, options)
        self.forwards = options.forwards
        self.coordinators: list[ReplayCoordinator] = []
        self._agent, self._relatives, self._say, self._on_until = agent, relatives, say, on_until
        self._visible = visible_environment()
        self.redactor = build_redactor(options.rules.secrets, self._visible)
        self._reported = pins.Reported(agent)
        self._is_child = agent is not None and not agent.is_this_process
        command = agent.command if agent and self._is_child else ()
        self.redactor.command(command)  # It learns the credentials there, as it did while recording.
        self._boundaries = Boundaries.for_replay(recording.run.pins, command, options.boundaries, options.no_boundary)
        self._live = self._live_context()
        self._allow_hint = ALLOW_HINT if self._is_child else "permit it with allow={!r}"
        self.begin(step)
        self.handler = ReplayHandler(
            self,
            agent.journal.read if agent else lambda: None,
            holds_after_until=self._is_child,  # A process that is about to be ended should see no error first.
            intercept=lambda request, observer: intercept(self.coordinator, request, observer),
            allow_hint=self._allow_hint,
        )
        if agent:
            agent.journal.listen(self._boundaries.listeners, self._live.made.listeners)
            agent.journal.listen({"blocked": lambda fields: self.note_blocked(*split_address(fields[0]))})
            for line in messages.shortcomings(recording):
                say(line)

    def _live_context(self) -> RunContext:
        if self._agent is None:
            return RunContext(time.time(), zone_of(pins.zone()), is_blind=True)
        folders = os.getcwd(), str(Path.home()), tempfile.gettempdir()
        given = "\n".join([*self._agent.arguments, *self._visible.values()])
        return RunContext(time.time(), RunContext.of(self.recording).zone, 0, *folders, given=given)

    def begin(self, step: int | None) -> None:
        """Answers all later inputs from the whole run, or from the inside of the step at this position."""
        recording, options, relatives = self.recording, self.options, self._relatives
        logger.debug("replaying run %s, of %d steps; one step alone: %s", recording.run.id, len(recording.steps), step)
        if step is not None:
            (recording, options), relatives = for_step(recording, options, step), tuple
        coordinator = ReplayCoordinator(
            recording,
            self._live,
            self.redactor,
            options,
            self._say,
            # The command and the commit of a test are not those of the run, and would explain no miss.
            pins_now=self._pins_now if self._is_child else lambda: self._reported.pins,
            relatives=relatives,
            on_until=self._on_until,
        )
        self.coordinators.append(coordinator)

    @property
    def coordinator(self) -> ReplayCoordinator:
        return self.coordinators[-1]

    def replay_for(self, stamp: Stamp) -> ReplayCoordinator:
        return self.coordinator

    def open_replays(self) -> list[ReplayCoordinator]:
        return [self.coordinator]

    def environment(self, listener: socket.socket, control: socket.socket, temp: str | None = None) -> dict[str, str]:
        """Gives the whole environment of an agent that starts now. `temp` is its own temporary folder, if any."""
        assert self._agent
        self._live.temp = temp or self._live.temp
        is_recorded_clock = self.options.clock == "recorded"
        ours = {"PLAYHEAD_MODE": "replay"} | self._boundaries.variables
        ours |= pins.restored_variables(
            self.recording.run, self._visible, self.options.rules.secrets, recorded_clock=is_recorded_clock
        )
        if is_recorded_clock:
            self._live.shift = RunContext.of(self.recording).started - time.time()
            self._reported.pins |= Pins(clock_shift=self._live.shift)
            ours["PLAYHEAD_CLOCK_SHIFT"] = repr(self._live.shift)
        return self._agent.environment(Address.of(listener), Address.of(control)) | ours

    def note_blocked(self, host: str, port: int | None) -> None:
        """Counts a connection that isolation stopped as a miss."""
        address = host if host.startswith("/") else str(Address(host, port)) if port else f"{host}:PORT"
        self.coordinator.blocked(host, port, "went round the proxy, and was blocked", self._allow_hint.format(address))

    def finish(self) -> None:
        """Hears the last of an agent that has ended."""
        assert self._agent
        self._agent.journal.read()
        for complaint in self._boundaries.complaints():
            self._say(complaint)

    @property
    def failed(self) -> bool:
        """Whether Playhead itself failed."""
        return any(each.failed for each in self.coordinators)

    def step(self, number: int) -> Step | None:
        """Gives the step of a report's entry as it really went. A blocked connection has none."""
        for each in self.coordinators:
            if number < len(each.ledger.entries):
                break
            number -= len(each.ledger.entries)
        return each.ledger.transcript.step(number)

    def report(self, isolation: str, files: Sequence[FileChange] = ()) -> tuple[Report, Callable[[], dict[str, Json]]]:
        """Gives the report so far, with the checks applied, and a function that gives it as JSON."""
        first, *later = reports = [each.report() for each in self.coordinators]
        # Once a step has been called alone, the rest of the run is not expected.
        is_first_expected = not later or (self.coordinators[0].options.only is not None and bool(first.entries))
        report = Report(
            tuple(entry for each in reports for entry in each.entries),
            tuple(step for each in (reports if is_first_expected else later) for step in each.unplayed),
            tuple(name for each in reports for name in each.ignored),
            files=tuple(files),
        )
        if self.options.check:
            failed = checks.failures(self.options.check, report_view(report, isolation, self.step))
            report = replace(report, failed_checks=tuple(failed))
        logger.debug("run %s, isolation %s: %s", self.recording.run.id, isolation, messages.verdict(report))
        return report, partial(report_view, report, isolation, self.step)

    def _pins_now(self) -> Pins:
        assert self._agent
        was = self.recording.run.pins
        restored = Pins(
            hash_seed=was.hash_seed, random_seed=was.random_seed, timezone=was.timezone, utc_offset=was.utc_offset
        )
        return pins.gather(self._agent.arguments, self.redactor) | self._reported.pins | restored

    def as_run(self, exit_code: int | None = None) -> Recording:
        """Gives the replay as a run, with the evidence that explains its fresh ids in a diff or a further replay."""
        source, ledger = self.recording.run, self.coordinator.ledger
        pinned = pins.replayable(self._pins_now(), source.pins, self._boundaries.specs, self.options.rules.secrets)
        labels = {name: value for name, value in source.labels.items() if name != KEEP}
        run = Run(new_id(), source.name, self._live.started, Status.COMPLETE, time.time(), labels, pinned)
        steps = list(ledger.transcript)
        adaptations = (each for entry in ledger.entries for each in entry.adaptations)
        made = {each.actual for each in adaptations if each.reason in (Reason.FRESH_ID, Reason.PLACE)}
        origins = ValueOrigins(self._live.given.split("\n"), self._live.made)
        noted = [Note(kind, {"values": values}) for step in steps for kind, values in origins.in_input(step.input)]
        notes = [Note(MADE, {"values": sorted(made)}), *noted]
        return Recording(replace(run, exit_code=exit_code, source=source.id), steps, notes)

    def save_if_new(self, store: Path, report: Report, exit_code: int | None = None) -> None:
        """Saves the replay as a run of its own, if it diverged or ran anything live."""
        if not (report.diverged or any(each.ran_live for each in self.coordinators)):
            return
        replay = self.as_run(exit_code)
        try:
            with Store.open(store, create=True) as opened, Writer(opened) as writer:
                writer.put_recording(replay).result()
        except StoreError as error:
            messages.say(f"this replay was not saved: {error}")
        else:
            logger.debug("saved the replay as run %s", replay.run.id)
            messages.say(f"saved this replay as {replay.run.id}")
