"""`playhead record`: one agent, one run."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

from playhead_proxy.engine.recorder import Recorder
from playhead_proxy.launch import pins, process
from playhead_proxy.launch.environment import visible_environment
from playhead_proxy.launch.exits import FAILED
from playhead_proxy.launch.stage import Stage, staged
from playhead_proxy.launch.voice import say, say_recorded
from playhead_proxy.model import Run, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.server.address import ANY_PORT, Address, listen
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.handlers import Recording
from playhead_proxy.server.proxy import proxying
from playhead_proxy.store import Store, Writer

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")


def record(store: Store, command: Sequence[str], *, name: str | None, labels: Mapping[str, str]) -> int:
    process.check(command)
    redactor = Redactor(visible_environment())
    pinned = pins.gather(command, redactor)
    run = Run(new_id(), name or _default_name(redactor.command(command)), time.time(), labels=labels, pins=pinned)
    with staged(Authority.open(store.path)) as stage, closing(Writer(store)) as writer, asyncio.Runner() as runner:
        recorder = Recorder(writer, redactor, run, say)
        code = None
        try:
            code = runner.run(_run(recorder, stage, command))
        finally:
            say_recorded(recorder.finish(code, interrupted=code is None))
    return FAILED if recorder.failed else code


async def _run(recorder: Recorder, stage: Stage, command: Sequence[str]) -> int:
    def python_started(fields: list[str]) -> None:
        if "python" not in recorder.run.pins:
            recorder.pin(pins.of_python(fields[0], fields[1:]))

    catch_up = partial(stage.journal.read, {"python": python_started})
    with listen(ANY_PORT) as listener:
        environment = stage.environment(Address.of(listener)) | pins.seed_variables(recorder.run.pins)
        async with proxying(Recording(recorder, catch_up), listener, stage.authority):
            code = await process.supervise(process.start(command, environment))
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
