"""One trial's process. It is given the folder that holds its task, and its supervisor's process id."""

import asyncio
import os
import pickle
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.report import Played
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.cases.command.interceptor import ModelCallInterceptor, departure
from playhead_proxy.evals.cases.command.trial import DONE, STDERR, STDOUT, TASK, Done, Task, end_with
from playhead_proxy.evals.results import Result, Spent
from playhead_proxy.launch.agent import Replayed, replaying
from playhead_proxy.model import Call, Kind, Note, Outcome, Recording, Value
from playhead_proxy.session import debug_log
from playhead_proxy.session.messages import STEERED
from playhead_proxy.session.redaction import build_redactor
from playhead_proxy.text import clip

_MOST_OUTPUT = 1 << 20


def main(folder: Path, supervisor: int) -> None:
    threading.Thread(target=end_with, args=(supervisor, folder), daemon=True).start()
    task: Task = pickle.loads((folder / TASK).read_bytes())
    done: Done | PlayheadError
    try:
        debug_log.start()
        done = _trial(task, folder)
    except PlayheadError as error:
        done = PlayheadError(str(error))
    (folder / DONE).write_bytes(pickle.dumps(done))


def _trial(task: Task, folder: Path) -> Done:
    interceptor = ModelCallInterceptor(task)

    def start_timer() -> None:
        asyncio.get_running_loop().call_later(task.timeout, _end_the_agent, interceptor, task.timeout)

    with replaying(
        task.recording,
        task.command,
        task.options,
        lambda: task.relatives,
        None,
        intercept=interceptor.intercept,
        on_start=start_timer,
    ) as replayed:
        if interceptor.fatal:
            raise interceptor.fatal
        budget = interceptor.budget
        spent = budget.spent + Spent(calls=budget.reserved)
        guessed = task.tokens - budget.tokens_left - spent.input_tokens - spent.output_tokens
        if interceptor.is_starved:
            return Done(None, spent, guessed)
        redactor = build_redactor(task.secrets)
        stdout, stderr = (redactor.text(_end_of(folder / name)) for name in (STDOUT, STDERR))
        view = {**replayed.view(), "exit_code": replayed.agent_code, "stdout": stdout}
        recording = _recording(replayed.session.as_run(replayed.code), task)
        has_asked = interceptor.has_chatted or (not _is_steered(task) and _ran_a_model(replayed.session.coordinator))
        settled = interceptor.settled or interceptor.paused or _settled(replayed, has_asked, stderr)
        return Done(Observation(recording, recording.steps, view, spent, settled), spent, guessed)


def _end_the_agent(interceptor: ModelCallInterceptor, seconds: float) -> None:
    interceptor.settle(Result.ERROR, f"the agent had not finished after {seconds:g} s (timeout)")
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()


def _settled(replayed: Replayed, has_asked: bool, stderr: str) -> tuple[Result, str] | None:
    lines = [line for line in stderr.splitlines() if line.strip()]
    if replayed.session.failed:
        return Result.ERROR, clip(
            next((line for line in lines if line.startswith("playhead: failed")), "Playhead failed"), 400
        )
    if miss := departure(replayed.session.coordinator):
        return Result.LEFT, clip(miss.summary(), 400)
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


def _ran_a_model(replay: ReplayCoordinator) -> bool:
    """Whether a boundary of kind `llm` ran, and was not itself answered from the recording."""
    ledger = replay.ledger
    steps = [(step, entry) for at, entry in enumerate(ledger.entries) if (step := ledger.transcript.step(at))]
    served = [step for step, entry in steps if entry.outcome not in (Played.LIVE, Played.CHANGED)]
    answered = {step.id for step in served} | {step.parent for step in served}
    return any(step.kind is Kind.LLM and isinstance(step.input, Call) and step.id not in answered for step, _ in steps)


def _is_steered(task: Task) -> bool:
    return bool(task.variant.steering or task.variant.endpoint)


def _recording(replay: Recording, task: Task) -> Recording:
    steps = [
        replace(step, outcome=Outcome(step.started, Value())) if step.kind is Kind.STATE else step
        for step in replay.steps
    ]
    steered = [Note(STEERED, {"variant": task.variant.name})] if _is_steered(task) else []
    return Recording(replay.run, steps, [*replay.notes, *steered])


def _end_of(file: Path) -> str:
    """Reads from the start of a line, so that no secret is cut in two."""
    with file.open("rb") as opened:
        if (size := opened.seek(0, os.SEEK_END)) > _MOST_OUTPUT:
            opened.seek(size - _MOST_OUTPUT)
            opened.readline()
        else:
            opened.seek(0)
        return opened.read(_MOST_OUTPUT).decode(errors="replace")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
