"""`playhead replay`: one agent, answered from one run."""

import asyncio
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.replay.checks import judged, validate
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.replay.report import Report
from playhead_proxy.isolation import process
from playhead_proxy.isolation.fences import Fences, Isolation, check_keep_folder, isolated
from playhead_proxy.launch import inbound
from playhead_proxy.match.evidence import MADE, RunContext
from playhead_proxy.match.explain import Reason
from playhead_proxy.model import Json, Note, Pins, Recording, Run, Status, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.related.prelude import relatives
from playhead_proxy.server.address import Address, split_address
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.handlers import ReplayHandler
from playhead_proxy.server.proxy import proxying
from playhead_proxy.session import DIVERGED, FAILED, pins
from playhead_proxy.session.agent_env import AgentEnv, Listener, prepared, visible_environment
from playhead_proxy.session.boundaries import Boundaries
from playhead_proxy.session.messages import say, say_report, say_shortcomings
from playhead_proxy.session.report_file import check, write
from playhead_proxy.store import Store, StoreError, Writer

_AFTER_UNTIL = 1.0
"""Seconds in which the agent may take in the last step's result, if it asks for nothing more."""
_HANDLER = partial(ReplayHandler, holds_after_until=True)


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
    keep_files: Path | None = None
    """The folder in which to save what the agent wrote."""
    request: inbound.Inbound | None = None
    """Where to send the request that started the run."""
    handler: Callable[[ReplayCoordinator, Callable[[], None]], ReplayHandler] = _HANDLER


@dataclass(frozen=True, slots=True)
class Replayed:
    report: Report
    isolation: str
    agent_code: int
    failed: bool
    ran_live: bool
    view: Callable[[], Json]
    as_run: Callable[[], Recording]
    """This and `view` work only inside `replaying`."""
    has_file_guard_only: bool = False
    """Neither a sandbox nor Landlock stopped the writes of programs that load no hook."""

    @property
    def exit_code(self) -> int:
        return FAILED if self.failed else DIVERGED if self.report.diverged else self.agent_code


def here(recording: Recording, given: Sequence[str]) -> RunContext:
    """This machine as the live side of a replay that starts now. `given` is what the agent is handed from outside."""
    folders = os.getcwd(), str(Path.home()), tempfile.gettempdir()
    return RunContext(time.time(), RunContext.of(recording).zone, 0, *folders, given="\n".join(given))


def replay(
    store: Path, recording: Recording, command: Sequence[str], options: ResolvedOptions, launch: Launch
) -> Replayed:
    check(launch.report_file)
    with (
        Store.open(store) as opened,
        replaying(
            recording, command, options, launch, partial(relatives, opened, recording.run), Authority.existing(store)
        ) as replayed,
    ):
        say_report(replayed.report)
        if replayed.report.diverged or replayed.ran_live:
            save(store, replayed.as_run())
        if launch.report_file:
            write(launch.report_file, replayed.view())
    return replayed


@contextmanager
def replaying(
    recording: Recording,
    command: Sequence[str],
    options: ResolvedOptions,
    launch: Launch,
    family: Callable[[], Sequence[Recording]],
    authority: Authority | None,
) -> Iterator[Replayed]:
    """Runs the agent to its end, and then gives what came of it."""
    process.check(command)
    validate(launch.checks)
    check_keep_folder(launch.keep_files)
    inbound.check(recording, launch.request, launch.isolation.addresses)
    source = recording.run
    visible = visible_environment()
    redactor = Redactor(visible, options.rules.secrets)
    redactor.command(command)  # It learns the credentials there, as it did while recording.
    boundaries = Boundaries.for_replay(source.pins, command, launch.boundaries, launch.waived)
    variables = {"PLAYHEAD_MODE": "replay", **boundaries.variables}
    variables |= pins.restored_variables(source, visible, options.rules.secrets, recorded_clock=launch.recorded_clock)
    live = here(recording, [*command, *visible.values()])
    reported = pins.Reported()

    def pins_now() -> Pins:
        return pins.gather(command, redactor) | reported.pins | pins.restored(source.pins)

    def as_run() -> Recording:
        pinned = pins.replayable(pins_now(), source.pins, boundaries.specs, options.rules.secrets)
        return kept(
            Run(new_id(), source.name, live.started, labels=source.labels, pins=pinned, exit_code=code), replays, live
        )

    options = replace(options, allowed=launch.isolation.addresses)
    agents: list[subprocess.Popen[bytes]] = []

    def end(asks_for_more: bool) -> None:
        asyncio.get_running_loop().call_later(0 if asks_for_more else _AFTER_UNTIL, process.end, agents[0])

    replays = ReplayCoordinator(
        recording, live, redactor, options, say, pins_now=pins_now, relatives=family, on_until=end
    )
    say_shortcomings(recording)
    with (
        closing(replays.ledger.transcript),
        prepared(authority) as stage,
        isolated(launch.isolation, stage.folder) as confinement,
        asyncio.Runner() as runner,
    ):
        say(confinement.description)
        listeners = {**reported.listeners, **boundaries.listeners, **live.made.listeners}
        listeners["refused"] = confinement.files.note_refusal
        live.temp = confinement.files.variables.get("TMPDIR", live.temp)
        if launch.recorded_clock:
            live.shift = RunContext.of(recording).started - time.time()
            reported.pins |= Pins(clock_shift=live.shift)
            variables["PLAYHEAD_CLOCK_SHIFT"] = repr(live.shift)
        code = runner.run(_run(replays, stage, confinement, listeners, command, variables, launch, agents))
        for complaint in boundaries.complaints():
            say(complaint)
        report = replace(replays.report(), files=confinement.files.finish(launch.keep_files))
        report, view = judged(report, confinement.strength, replays.ledger.transcript.step, launch.checks)
        agent_code = 0 if replays.has_ended else code
        yield Replayed(
            report,
            confinement.strength,
            agent_code,
            replays.failed,
            replays.ran_live,
            view,
            as_run,
            confinement.files.is_guard_only,
        )


async def _run(
    replays: ReplayCoordinator,
    stage: AgentEnv,
    confinement: Fences,
    listeners: Mapping[str, Listener],
    command: Sequence[str],
    variables: Mapping[str, str],
    launch: Launch,
    agents: list[subprocess.Popen[bytes]],
) -> int:
    blocked = partial(miss_blocked, replays, "let the agent reach it with --allow {}")
    catch_up = partial(stage.journal.read, {**listeners, "blocked": lambda fields: blocked(*split_address(fields[0]))})
    environment = {**stage.environment(Address.of(confinement.listener), Address.of(confinement.control)), **variables}
    if any(cut.flag == "--until" for cut in replays.options.cuts.cuts):
        environment["PLAYHEAD_UNTIL"] = "1"
    handler, request = launch.handler(replays, catch_up), launch.request
    async with (
        proxying(handler, confinement.listener, confinement.control, stage.authority),
        confinement.watching(blocked),
    ):
        dial = request and confinement.dialer(request.address)
        agents.append(agent := confinement.start(command, environment))
        code = await (inbound.drive(request, dial, replays, agent) if request and dial else process.supervise(agent))
    catch_up()
    return code


def miss_blocked(replays: ReplayCoordinator, remedy: str, host: str, port: int | None) -> None:
    """Counts a connection that isolation stopped. `remedy` is a format string, given the address to allow."""
    address = host if host.startswith("/") else str(Address(host, port)) if port else f"{host}:PORT"
    replays.blocked(host, port, "went round the proxy, and was blocked", remedy.format(address))


def kept(run: Run, replays: ReplayCoordinator, live: RunContext) -> Recording:
    """A replay as a run of its own, with the evidence that explains its fresh ids in a diff or a further replay."""
    steps = list(replays.ledger.transcript)
    adaptations = (each for entry in replays.ledger.entries for each in entry.adaptations)
    made = {each.actual for each in adaptations if each.reason in (Reason.FRESH_ID, Reason.PLACE)}
    witness = ValueOrigins(live.given.split("\n"), live.made)
    noted = [Note(kind, {"values": values}) for step in steps for kind, values in witness.in_input(step.input)]
    run = replace(run, status=Status.COMPLETE, ended=time.time(), source=replays.recording.run.id)
    return Recording(run, steps, [Note(MADE, {"values": sorted(made)}), *noted])


def save(store: Path, replay: Recording) -> None:
    try:
        with Store.open(store, create=True) as opened, Writer(opened) as writer:
            writer.put_recording(replay).result()
    except StoreError as error:
        say(f"this replay was not saved: {error}")
    else:
        say(f"saved this replay as {replay.run.id}")
