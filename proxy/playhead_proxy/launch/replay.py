"""`playhead replay`: one agent, answered from one run."""

import asyncio
import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from playhead_proxy.engine import checks
from playhead_proxy.engine.replayer import Options
from playhead_proxy.engine.replays import Replays
from playhead_proxy.engine.report import Report
from playhead_proxy.insight.prelude import relatives
from playhead_proxy.launch import inbound, pins, process, reports
from playhead_proxy.launch.boundaries import Boundaries
from playhead_proxy.launch.confinement import Confinement, Isolation, confined
from playhead_proxy.launch.environment import visible_environment
from playhead_proxy.launch.exits import DIVERGED, FAILED
from playhead_proxy.launch.journal import Listener
from playhead_proxy.launch.stage import Stage, staged
from playhead_proxy.launch.voice import say, say_report, say_shortcomings
from playhead_proxy.match.evidence import MADE, Side
from playhead_proxy.match.explain import Reason
from playhead_proxy.model import Json, Note, Recording, Run, Status, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.server.address import Address, split_address
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.handlers import Replaying
from playhead_proxy.server.proxy import proxying
from playhead_proxy.store import Store, StoreError, Writer

_AFTER_UNTIL = 1.0
"""Seconds in which the agent may take in the last step's result, if it asks for nothing more."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    """How to run the agent, and what to make of the result."""

    isolation: Isolation = field(default_factory=Isolation)
    recorded_clock: bool = False
    boundaries: Sequence[str] = ()
    """Besides those that the run was recorded with."""
    waived: Sequence[str] = ()
    """Those of the run's that are not to be applied."""
    checks: Sequence[str] = ()
    report_file: Path | None = None
    request: inbound.Inbound | None = None
    """Where to send the request that started the run."""


@dataclass(frozen=True, slots=True)
class Replayed:
    report: Report
    isolation: str
    agent_code: int
    failed: bool

    @property
    def exit_code(self) -> int:
        return FAILED if self.failed else DIVERGED if self.report.diverged else self.agent_code


def here(recording: Recording, given: Sequence[str]) -> Side:
    """This machine as the live side of a replay that starts now. `given` is what the agent is handed from outside."""
    folders = os.getcwd(), str(Path.home()), tempfile.gettempdir()
    return Side(time.time(), Side.of(recording).zone, 0, *folders, given="\n".join(given))


def replay(store: Path, recording: Recording, command: Sequence[str], options: Options, launch: Launch) -> Replayed:
    process.check(command)
    reports.check(launch.report_file)
    checks.validate(launch.checks)
    inbound.check(recording, launch.request, launch.isolation.addresses)
    source = recording.run
    visible = visible_environment()
    redactor = Redactor(visible, options.rules.secrets)
    redactor.command(command)  # It learns the credentials there, as it did while recording.
    boundaries = Boundaries.for_replay(source.pins, command, launch.boundaries, launch.waived)
    variables = {"PLAYHEAD_MODE": "replay", **boundaries.variables}
    variables |= pins.restored_variables(source.pins, visible, options.rules.secrets)
    live = here(recording, [*command, *visible.values()])
    reported = pins.Reported()

    def pins_now() -> dict[str, Json]:
        return pins.gather(command, redactor) | reported.pins | pins.restored(source.pins)

    with Store.open(store) as opened:
        options = replace(options, allowed=launch.isolation.addresses)
        family = partial(relatives, opened, source)
        replays = Replays(recording, live, redactor, options, say, pins_now=pins_now, relatives=family)
        say_shortcomings(recording)
        with (
            closing(replays.ledger.transcript),
            staged(Authority.existing(store)) as stage,
            confined(launch.isolation, stage.folder) as confinement,
            asyncio.Runner() as runner,
        ):
            listeners = {**reported.listeners, **boundaries.listeners, "made": lambda fields: live.made.add(fields[0])}
            if launch.recorded_clock:
                reported.pins["clock_shift"] = live.shift = Side.of(recording).started - time.time()
                variables["PLAYHEAD_CLOCK_SHIFT"] = repr(live.shift)
            code = runner.run(_run(replays, stage, confinement, listeners, command, variables, launch.request))
            for complaint in boundaries.complaints():
                say(complaint)
            report, view = judged(replays, confinement.strength, launch.checks)
            say_report(report)
            if report.diverged or replays.ran_live:
                run = Run(new_id(), source.name, live.started, labels=source.labels, pins=pins_now(), exit_code=code)
                save(store, run, replays)
            if launch.report_file:
                reports.write(launch.report_file, view())
    return Replayed(report, confinement.strength, 0 if replays.has_ended else code, replays.failed)


def judged(replays: Replays, isolation: str, expressions: Sequence[str]) -> tuple[Report, Callable[[], Json]]:
    """The report with its checks applied, and what gives it as JSON."""
    return checks.judged(replays.report(), isolation, replays.ledger.transcript.step, expressions)


async def _run(
    replays: Replays,
    stage: Stage,
    confinement: Confinement,
    listeners: Mapping[str, Listener],
    command: Sequence[str],
    variables: Mapping[str, str],
    request: inbound.Inbound | None,
) -> int:
    def blocked(host: str, port: int | None) -> None:
        allow = host if host.startswith("/") else str(Address(host, port)) if port else f"{host}:PORT"
        replays.blocked(
            host, port, "went round the proxy, and was blocked", f"let the agent reach it with --allow {allow}"
        )

    catch_up = partial(stage.journal.read, {**listeners, "blocked": lambda fields: blocked(*split_address(fields[0]))})
    environment = {**stage.environment(Address.of(confinement.listener), Address.of(confinement.control)), **variables}
    if any(cut.flag == "--until" for cut in replays.options.cuts.cuts):
        environment["PLAYHEAD_UNTIL"] = "1"
    handler = Replaying(replays, catch_up, holds_after_until=True)
    async with (
        proxying(handler, confinement.listener, confinement.control, stage.authority),
        confinement.watching(blocked),
    ):
        dial = request and confinement.dialer(request.address)
        agent = confinement.start(command, environment)

        def end(asks_for_more: bool) -> None:
            asyncio.get_running_loop().call_later(0 if asks_for_more else _AFTER_UNTIL, process.end, agent)

        replays.on_until = end
        code = await (inbound.drive(request, dial, replays, agent) if request and dial else process.supervise(agent))
    catch_up()
    return code


def save(store: Path, run: Run, replays: Replays) -> None:
    """Keeps a replay as a run of its own."""
    entries = replays.ledger.entries
    # So that a diff with the recording can explain these values as the replay did.
    made = {
        each.actual for entry in entries for each in entry.adaptations if each.reason in (Reason.FRESH_ID, Reason.PLACE)
    }
    run = replace(run, status=Status.COMPLETE, ended=time.time(), source=replays.recording.run.id)
    try:
        with Store.open(store, create=True) as opened, Writer(opened) as writer:
            writer.put_recording(
                Recording(run, list(replays.ledger.transcript), [Note(MADE, {"values": sorted(made)})])
            ).result()
    except StoreError as error:
        say(f"this replay was not saved: {error}")
    else:
        say(f"saved this replay as {run.id}")
