"""`playhead record`: one agent, one run."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from playhead_proxy.engine.recorder import Recorder
from playhead_proxy.engine.witness import Witness
from playhead_proxy.launch import connections, pins, process
from playhead_proxy.launch.environment import visible_environment
from playhead_proxy.launch.exits import FAILED
from playhead_proxy.launch.journal import Listener
from playhead_proxy.launch.stage import Stage, staged
from playhead_proxy.launch.voice import say, say_recorded
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Run, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.server.address import ANY_PORT, Address, listen, split_address
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.handlers import Recording
from playhead_proxy.server.proxy import proxying
from playhead_proxy.store import Store, Writer

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")


@dataclass(frozen=True, slots=True)
class Recorded:
    run: Run
    exit_code: int


def record(
    store: Store, command: Sequence[str], rules: Rules, *, name: str | None, labels: Mapping[str, str]
) -> Recorded:
    process.check(command)
    visible = visible_environment()
    redactor = Redactor(visible, rules.secrets)
    witness = Witness([*command, *visible.values()])
    pinned = pins.gather(command, redactor)
    run = Run(new_id(), name or _default_name(redactor.command(command)), time.time(), labels=labels, pins=pinned)
    with staged(Authority.open(store.path)) as stage, Writer(store) as writer, asyncio.Runner() as runner:
        recorder = Recorder(writer, redactor, run, say, witness)
        code = None
        try:
            code = runner.run(_run(recorder, witness, stage, command))
        finally:
            run = recorder.finish(code, interrupted=code is None)
            say_recorded(run)
    return Recorded(run, FAILED if recorder.failed else code)


async def _run(recorder: Recorder, witness: Witness, stage: Stage, command: Sequence[str]) -> int:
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
        "made": lambda fields: witness.made(fields[0]),
        "direct": lambda fields: went_round(fields[0]),
    }
    with listen(ANY_PORT) as listener:
        proxy = Address.of(listener)
        environment = stage.environment(proxy) | pins.seed_variables(recorder.run.pins) | {"PLAYHEAD_MODE": "record"}
        async with proxying(Recording(recorder, catch_up), listener, stage.authority):
            agent = process.start(command, environment)
            async with connections.watching(agent.pid, proxy, sampled):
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
