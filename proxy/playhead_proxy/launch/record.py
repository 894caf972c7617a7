"""`playhead record`: one agent, one run."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.isolation import process
from playhead_proxy.isolation.network import direct_connections
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Pins, Run, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.server.address import ANY_PORT, Address, listen, split_address
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.handlers import RecordHandler
from playhead_proxy.server.proxy import proxying
from playhead_proxy.session import FAILED, pins
from playhead_proxy.session.agent_env import AgentEnv, Listener, prepared, visible_environment
from playhead_proxy.session.boundaries import Boundaries, tool_warnings
from playhead_proxy.session.messages import say, say_recorded
from playhead_proxy.store import Store, Writer

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")


@dataclass(frozen=True, slots=True)
class Recorded:
    runs: Sequence[Run]
    """The command's own, and one for each `playhead.run` block. Its own is left out if it is empty."""
    agent_code: int
    failed: bool
    unguarded: Sequence[tuple[str, str]]
    """For each tool that will run for real in replay, that problem and its remedy."""

    @property
    def exit_code(self) -> int:
        return FAILED if self.failed else self.agent_code


def record(
    store: Store,
    command: Sequence[str],
    rules: Rules,
    *,
    name: str | None,
    labels: Mapping[str, str],
    boundaries: Sequence[str] = (),
) -> Recorded:
    process.check(command)
    wrapped = Boundaries(boundaries)
    visible = visible_environment()
    redactor = Redactor(visible, rules.secrets)
    witness = ValueOrigins([*command, *visible.values()])
    pinned = pins.gather(command, redactor) | Pins(boundaries=tuple(wrapped.specs) or None)
    run = Run(new_id(), name or _default_name(redactor.command(command)), time.time(), labels=labels, pins=pinned)
    with prepared(Authority.open(store.path)) as stage, Writer(store) as writer, asyncio.Runner() as runner:
        recordings = RunRouter(writer, redactor, run, say, witness)
        try:
            code = runner.run(_run(recordings, witness, wrapped, stage, command))
        except BaseException:
            recordings.finish(None, interrupted=True)
            if not any(recorder.steps for recorder in recordings.recorders):  # The agent never started.
                writer.remove(run.id)
            raise
        for complaint in wrapped.complaints():
            recordings.outside.gap(complaint)
        runs = recordings.finish(code, keep_if_empty=name is not None)
    warnings = list(tool_warnings(recordings.pipeline.tools.unguarded(), runs[0].pins))
    for problem, remedy in warnings:
        say(f"{problem}; {remedy}")
    say_recorded(runs)
    return Recorded(runs, code, recordings.failed, warnings)


async def _run(
    recordings: RunRouter, witness: ValueOrigins, wrapped: Boundaries, stage: AgentEnv, command: Sequence[str]
) -> int:
    recorder = recordings.outside
    reported = pins.Reported(recorder.pin)
    ports_named: set[int | None] = set()

    def went_round(address: str) -> None:
        ports_named.add(split_address(address)[1])
        recorder.unrecorded(address, "it went round the proxy")

    def sampled(address: str) -> None:
        # The hook knows a host's name; a sample shows only its address.
        catch_up()
        if split_address(address)[1] not in ports_named:
            went_round(address)

    def catch_up() -> None:
        stage.journal.read(listeners)

    listeners: dict[str, Listener] = {
        **reported.listeners,
        **wrapped.listeners,
        **witness.listeners,
        "direct": lambda fields: went_round(fields[0]),
    }
    with listen(ANY_PORT) as listener, listen(ANY_PORT) as control:
        ours = Address.of(listener), Address.of(control)
        environment = stage.environment(*ours) | pins.seed_variables(recorder.run.pins) | wrapped.variables
        async with proxying(RecordHandler(recordings, catch_up), listener, control, stage.authority):
            agent = process.start(command, environment | {"PLAYHEAD_MODE": "record"})
            async with direct_connections.watching(agent.pid, ours, sampled):
                code = await process.supervise(agent)
            catch_up()
    return code


def _default_name(command: Sequence[str]) -> str:
    """The script or module that the command runs, else the program."""
    for flag, word in pairwise(command):
        if flag == "-m" and "python" in command[0]:
            return word
        if flag != "-c" and word.endswith(_SCRIPTS) and "://" not in word:
            return Path(word).stem
    return Path(command[0]).name
