"""`playhead replay`: one agent, answered from one run."""

import asyncio
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from playhead_proxy.engine.replayer import Options, Replayer
from playhead_proxy.engine.report import Played, Report, report_view
from playhead_proxy.launch import pins, process, reports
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


@dataclass(frozen=True, slots=True)
class Replayed:
    report: Report
    isolation: str
    agent_code: int
    failed: bool

    @property
    def exit_code(self) -> int:
        return FAILED if self.failed else DIVERGED if self.report.diverged else self.agent_code


def replay(
    store: Path,
    recording: Recording,
    command: Sequence[str],
    options: Options,
    isolation: Isolation,
    *,
    recorded_clock: bool = False,
    report_file: Path | None = None,
) -> Replayed:
    process.check(command)
    reports.check(report_file)
    source = recording.run
    visible = visible_environment()
    redactor = Redactor(visible, options.rules.secrets)
    redactor.command(command)  # It learns the credentials there, as it did while recording.
    variables = {"PLAYHEAD_MODE": "replay", **pins.restored_variables(source.pins, visible, options.rules.secrets)}
    given = "\n".join([*command, *visible.values()])
    live = Side(
        time.time(), Side.of(recording).zone, 0, os.getcwd(), str(Path.home()), tempfile.gettempdir(), given=given
    )
    reported = pins.Reported()

    def pins_now() -> dict[str, Json]:
        return pins.gather(command, redactor) | reported.pins | pins.restored(source.pins)

    options = replace(options, allowed=isolation.addresses)
    replayer = Replayer(recording, live, redactor, options, say, pins_now)
    say_shortcomings(recording)
    with (
        closing(replayer.transcript),
        staged(Authority.existing(store)) as stage,
        confined(isolation, stage.folder) as confinement,
        asyncio.Runner() as runner,
    ):
        listeners = {**reported.listeners, "made": lambda fields: live.made.add(fields[0])}
        if recorded_clock:
            live.shift = source.started - time.time()
            reported.pins["clock_shift"] = live.shift
            variables["PLAYHEAD_CLOCK_SHIFT"] = repr(live.shift)
        code = runner.run(_run(replayer, stage, confinement, listeners, command, variables))
        replayed = Replayed(replayer.report(), confinement.strength, code, replayer.failed)
        say_report(replayed.report)
        if replayed.report.diverged or replayed.report.count(Played.LIVE):
            run = Run(
                new_id(), source.name, live.started, Status.COMPLETE, time.time(), source.labels, pins_now(), code
            )
            _save(store, Recording(replace(run, source=source.id), list(replayer.transcript), [_made(replayed.report)]))
        if report_file:
            reports.write(report_file, report_view(replayed.report, replayed.isolation, replayer.transcript.step))
    return replayed


async def _run(
    replayer: Replayer,
    stage: Stage,
    confinement: Confinement,
    listeners: Mapping[str, Listener],
    command: Sequence[str],
    variables: Mapping[str, str],
) -> int:
    def blocked(host: str, port: int | None) -> None:
        allow = host if host.startswith("/") else str(Address(host, port)) if port else f"{host}:PORT"
        problem = "went round the proxy, and was blocked"
        replayer.blocked(host, port, problem, f"let the agent reach it with --allow {allow}")

    catch_up = partial(stage.journal.read, {**listeners, "blocked": lambda fields: blocked(*split_address(fields[0]))})
    environment = {**stage.environment(Address.of(confinement.listener)), **variables}
    async with (
        proxying(Replaying(replayer, catch_up), confinement.listener, stage.authority),
        confinement.watching(blocked),
    ):
        code = await process.supervise(confinement.start(command, environment))
    catch_up()
    return code


def _made(report: Report) -> Note:
    """So that a diff with the recording can explain these values as the replay did."""
    adaptations = (each for entry in report.entries for each in entry.adaptations)
    return Note(
        MADE,
        {"values": sorted({each.actual for each in adaptations if each.reason in (Reason.FRESH_ID, Reason.PLACE)})},
    )


def _save(store: Path, replayed: Recording) -> None:
    try:
        with Store.open(store, create=True) as opened, Writer(opened) as writer:
            writer.put_recording(replayed).result()
    except StoreError as error:
        say(f"this replay was not saved: {error}")
    else:
        say(f"saved this replay as {replayed.run.id}")
