"""One trial's process. It is given the folder that holds its task, and its supervisor's process id."""

import asyncio
import os
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.report import Played
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.cases.command.interceptor import ModelCallInterceptor
from playhead_proxy.evals.cases.command.supervision import DONE, STDERR, STDOUT, TASK, end_with
from playhead_proxy.evals.cases.command.task import Done, Task
from playhead_proxy.evals.results import Result, Spent
from playhead_proxy.launch.replay import Replayed, replaying
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Call, Kind, Note, Outcome, Recording, Step, Value
from playhead_proxy.redact import Redactor
from playhead_proxy.server.handlers import ReplayHandler
from playhead_proxy.session.agent_env import visible_environment
from playhead_proxy.session.messages import STEERED
from playhead_proxy.text import clip

_MOST_OUTPUT = 1 << 20


def main(folder: Path, supervisor: int) -> None:
    threading.Thread(target=end_with, args=(supervisor, folder), daemon=True).start()
    task: Task = pickle.loads((folder / TASK).read_bytes())
    done: Done | PlayheadError
    try:
        done = _trial(task, folder)
    except PlayheadError as error:
        done = PlayheadError(str(error))
    (folder / DONE).write_bytes(pickle.dumps(done))


def _trial(task: Task, folder: Path) -> Done:
    steersman = ModelCallInterceptor(task, lambda replays: _departure(replays) is not None)
    played: list[ReplayCoordinator] = []

    def handler(replays: ReplayCoordinator, before_each: Callable[[], None]) -> ReplayHandler:
        played.append(replays)
        asyncio.get_running_loop().call_later(task.timeout, _end_the_agent, steersman, task.timeout)
        return steersman.handler(replays, before_each)

    launch = replace(task.launch, handler=handler)
    with replaying(task.recording, task.command, task.options, launch, lambda: task.relatives, None) as replayed:
        if steersman.fatal:
            raise steersman.fatal
        budget = steersman.budget
        spent = budget.spent + Spent(calls=budget.reserved)
        guessed = task.tokens - budget.tokens_left - spent.input_tokens - spent.output_tokens
        if steersman.is_starved:
            return Done(None, spent, guessed)
        redactor = Redactor(visible_environment(), task.options.rules.secrets)
        stdout, stderr = (redactor.text(_end_of(folder / name)) for name in (STDOUT, STDERR))
        view = replayed.view()
        assert isinstance(view, Mapping)
        view = {**view, "exit_code": replayed.agent_code, "stdout": stdout}
        recording = _recording(replayed.as_run(), task)
        has_asked = steersman.has_chatted or (not _is_steered(task) and _ran_a_model(played[0]))
        settled = steersman.settled or steersman.paused or _settled(replayed, _departure(played[0]), has_asked, stderr)
        return Done(Observation(recording, recording.steps, view, spent, settled), spent, guessed)


def _end_the_agent(steersman: ModelCallInterceptor, seconds: float) -> None:
    steersman.settle(Result.ERROR, f"the agent had not finished after {seconds:g} s (timeout)")
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()


def _departure(replays: ReplayCoordinator) -> Miss | None:
    """A snapshot holds what the model said, so here it may differ. The agent goes on after one that does."""
    for number, entry in enumerate(replays.ledger.entries):
        if entry.miss and not ((step := replays.ledger.transcript.step(number)) and step.kind is Kind.STATE):
            return entry.miss
    return None


def _settled(replayed: Replayed, departure: Miss | None, has_asked: bool, stderr: str) -> tuple[Result, str] | None:
    lines = [line for line in stderr.splitlines() if line.strip()]
    if replayed.failed:
        return Result.ERROR, clip(
            next((line for line in lines if line.startswith("playhead: failed")), "Playhead failed"), 400
        )
    if departure:
        return Result.LEFT, clip(departure.summary(), 400)
    if refused := replayed.report.refused:
        return Result.ERROR, clip(f"the agent was refused a write to {refused[0].path}; let it with --write", 400)
    last = next((line for line in reversed(lines) if not line.startswith("playhead:")), "")
    exited = clip(f"the agent exited with code {replayed.agent_code}: {last}".removesuffix(": "), 400)
    if not has_asked:
        why = (
            exited if replayed.agent_code else "if its call is served, name that or the boundary around it under `live`"
        )
        return Result.ERROR, f"no live model was asked; {why}"
    return (Result.FAILED, exited) if replayed.agent_code else None


def _ran_a_model(replays: ReplayCoordinator) -> bool:
    """Whether a boundary of kind `llm` ran, and was not itself answered from the recording."""
    ledger = replays.ledger
    steps = [(step, entry) for at, entry in enumerate(ledger.entries) if (step := ledger.transcript.step(at))]
    served = [step for step, entry in steps if entry.outcome not in (Played.LIVE, Played.CHANGED)]
    answered = {step.id for step in served} | {step.parent for step in served}
    return any(step.kind is Kind.LLM and isinstance(step.input, Call) and step.id not in answered for step, _ in steps)


def _is_steered(task: Task) -> bool:
    return bool(task.variant.steering or task.variant.endpoint)


def _recording(replay: Recording, task: Task) -> Recording:
    steps = [_as_recorded(step) if step.kind is Kind.STATE else step for step in replay.steps]
    return Recording(
        replay.run, steps, [*replay.notes, *[Note(STEERED, {"variant": task.variant.name})] * _is_steered(task)]
    )


def _as_recorded(snapshot: Step) -> Step:
    return replace(snapshot, outcome=Outcome(snapshot.started, Value()))


def _end_of(file: Path) -> str:
    """From the start of a line, so that no secret is cut in two."""
    with file.open("rb") as opened:
        if (size := opened.seek(0, os.SEEK_END)) > _MOST_OUTPUT:
            opened.seek(size - _MOST_OUTPUT)
            opened.readline()
        else:
            opened.seek(0)
        return opened.read(_MOST_OUTPUT).decode(errors="replace")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
