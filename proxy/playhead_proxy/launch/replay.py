"""`playhead replay`: one agent, answered from one run."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from playhead_proxy.engine.replayer import Options, Replayer
from playhead_proxy.launch import pins, process
from playhead_proxy.launch.environment import visible_environment
from playhead_proxy.launch.exits import DIVERGED, FAILED
from playhead_proxy.launch.stage import Stage, staged
from playhead_proxy.launch.voice import say, say_report, say_shortcomings
from playhead_proxy.model import Recording, Run, Status, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.server.address import ANY_PORT, Address, listen
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.handlers import Replaying
from playhead_proxy.server.proxy import proxying
from playhead_proxy.store import Store, StoreError, Writer


def replay(store: Path, recording: Recording, command: Sequence[str], options: Options) -> int:
    visible = visible_environment()
    redactor = Redactor(visible)
    replayer = Replayer(recording, redactor, options, say)
    source, started = recording.run, time.time()
    say_shortcomings(recording)
    with staged(Authority.existing(store)) as stage:
        code = asyncio.run(_run(replayer, stage, command, pins.restored_variables(source.pins, visible)))
    report = replayer.report()
    say_report(report)
    if report.diverged:
        pinned = pins.gather(command, redactor) | pins.restored(source.pins)
        run = Run(new_id(), source.name, started, labels=source.labels, pins=pinned, exit_code=code, source=source.id)
        _save(store, Recording(replace(run, status=Status.COMPLETE, ended=time.time()), list(replayer.steps())))
    return FAILED if replayer.failed else DIVERGED if report.diverged else code


async def _run(replayer: Replayer, stage: Stage, command: Sequence[str], restored: Mapping[str, str]) -> int:
    with listen(ANY_PORT) as listener:
        environment = {**stage.environment(Address.of(listener)), **restored}
        async with proxying(Replaying(replayer), listener, stage.authority):
            return await process.supervise(process.start(command, environment))


def _save(store: Path, replayed: Recording) -> None:
    try:
        with Store.open(store, create=True) as opened, closing(Writer(opened)) as writer:
            writer.put_recording(replayed).result()
    except StoreError as error:
        say(f"this replay was not saved: {error}")
    else:
        say(f"saved this replay as {replayed.run.id}")
