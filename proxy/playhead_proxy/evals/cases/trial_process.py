"""The program of one trial of a command. It is given the folder that holds its task, and its supervisor's process id.

It replays the agent as `playhead replay` does, and stands between the agent and its model. There it applies the
variant, keeps to the budget, and waits out rate limits.
"""

import asyncio
import os
import pickle
import shutil
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from playhead_addons import protocol
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.report import Played
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.budget import Budget, Stopped
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.cases.command import DONE, POLL_S, STDERR, STDOUT, TASK, Done, Task
from playhead_proxy.evals.client import ModelClient, send
from playhead_proxy.evals.pool import in_thread
from playhead_proxy.evals.results import Result, Spent
from playhead_proxy.launch.replay import Replayed, replaying
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Call, Chunk, Kind, Note, Outcome, Recording, Request, Response, Value
from playhead_proxy.session import debug_log
from playhead_proxy.session.messages import STEERED
from playhead_proxy.text import clip, count
from playhead_proxy.wire.bodies import decoded_request
from playhead_proxy.wire.decoding import kind_of
from playhead_proxy.wire.finish_reasons import is_pause
from playhead_proxy.wire.providers import route_of

_MOST_OUTPUT = 1 << 20
_ENDED = b'{"error": {"message": "Playhead has ended this trial."}, "message": "Playhead has ended this trial."}'
_HEADERS = (("content-type", "application/json"), ("content-length", str(len(_ENDED))), ("x-should-retry", "false"))
_REFUSAL = Outcome(0, Response(422, _HEADERS, (Chunk(0, _ENDED),), "Playhead has ended this trial"))


class CommandTrial:
    def __init__(self, task: Task) -> None:
        self._task, self._budget, self._turns = task, Budget(task.calls, task.tokens), 0
        self._settled: tuple[Result, str] | None = None
        self._paused: tuple[Result, str] | None = None
        """This is the result if the agent never resumes the turn that the provider has paused."""
        self._error: PlayheadError | Stopped | None = None
        self._has_chatted = False
        """Whether any call was answered that was not for embeddings."""

    def run(self, folder: Path) -> Done:
        task, budget = self._task, self._budget
        replay = partial(replaying, task.recording, task.command, task.options, lambda: task.relatives, None)
        with replay(intercept=self._intercept, on_start=self._start_timer) as replayed:
            if isinstance(self._error, PlayheadError):
                raise self._error
            spent = budget.spent + Spent(calls=budget.reserved)
            return None if self._error else self._observation(replayed, folder, spent), spent, budget.guessed_tokens

    def _settle(self, result: Result, reason: str) -> None:
        self._settled = self._settled or (result, reason)

    def _start_timer(self) -> None:
        def end_the_agent() -> None:
            self._settle(Result.ERROR, f"the agent had not finished after {self._task.timeout:g} s (timeout)")
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()

        asyncio.get_running_loop().call_later(self._task.timeout, end_the_agent)

    def _intercept(
        self, replay: ReplayCoordinator, request: Request, observer: protocol.Observer
    ) -> protocol.Verdict | None:
        async def answer(client: protocol.Client) -> None:
            try:
                outcome = await self._ask(replay, plain)
            except asyncio.CancelledError:
                self._settle(Result.ERROR, "the agent gave up waiting for the model")
                observer.failed("client", "")
                raise
            if isinstance(reply := outcome.result, Response):
                for each in (observer, client):
                    each.head(reply.status, reply.reason, reply.headers, "HTTP/1.1")
                    for chunk in reply.chunks:
                        each.data(chunk.data)
            if outcome.failure:
                observer.failed("origin", outcome.failure.message)
            else:
                await observer.end(())
                client.end(())

        is_model_call = request.method == "POST" and kind_of(plain := decoded_request(request)) is Kind.LLM
        return protocol.Play(answer) if is_model_call else None

    async def _ask(self, replay: ReplayCoordinator, request: Request) -> Outcome:
        """Refuses the call once the trial's result is known, since more calls would only cost money."""
        task, attempts = self._task, list[Outcome]()
        self._turns += 1
        if self._settled or self._error or _departure(replay):
            return _REFUSAL
        if self._turns > task.turns:
            self._settle(Result.FAILED, f"the agent made more than {count(task.turns, 'model call')} (max_turns)")
            return _REFUSAL
        client = ModelClient(self._budget, partial(send, on_outcome=attempts.append))
        try:
            question = task.variant.question(request, replay.options.rules.secrets, task.timeout, is_agents=True)
            reply = await asyncio.wrap_future(in_thread(partial(client.ask, question)))
        except (PlayheadError, Stopped) as error:
            self._error = self._error or error
            return _REFUSAL
        self._has_chatted |= (route := route_of(request)) is not None and route.dialect != "embeddings"
        if reply.error and is_pause(reply.answer.finish_reason):
            self._paused = Result.ERROR, reply.error
        elif reply.error:
            self._settle(Result.ERROR, reply.error)
        elif self._paused and reply.resumes:
            self._paused = None
        return attempts[-1]

    def _observation(self, replayed: Replayed, folder: Path, spent: Spent) -> Observation:
        session, variant = replayed.session, self._task.variant
        # Only the session's redactor knows the secrets that the agent was given along the way.
        stdout, stderr = (session.redactor.text(_tail(folder / name)) for name in (STDOUT, STDERR))
        view = {**replayed.view(), "exit_code": replayed.agent_code, "stdout": stdout}
        saved = session.as_run(replayed.code)
        steps = [
            replace(step, outcome=Outcome(step.started, Value())) if step.kind is Kind.STATE else step
            for step in saved.steps
        ]
        steered = [Note(STEERED, {"variant": variant.name})] if variant.changes_calls else []
        has_asked = self._has_chatted or (not variant.changes_calls and _ran_a_model(replayed))
        settled = self._settled or self._paused or _result_of(replayed, has_asked, stderr)
        return Observation(Recording(saved.run, steps, [*saved.notes, *steered]), steps, view, spent, settled)


def _result_of(replayed: Replayed, has_asked: bool, stderr: str) -> tuple[Result, str] | None:
    """Returns the result and its reason, unless the checks are to decide."""
    lines = [line for line in stderr.splitlines() if line.strip()]
    if replayed.session.failed:
        said = next((line for line in lines if line.startswith("playhead: failed")), "Playhead failed")
        return Result.ERROR, clip(said, 400)
    if miss := _departure(replayed.session.coordinator):
        return Result.LEFT, clip(miss.summary(), 400)
    if refused := replayed.report.refused:
        return Result.ERROR, clip(f"the agent was refused a write to {refused[0].path}; let it with --write", 400)
    last = next((line for line in reversed(lines) if not line.startswith("playhead:")), "")
    exited = clip(f"the agent exited with code {replayed.agent_code}: {last}".removesuffix(": "), 400)
    if not has_asked:
        advice = "if its call is served, name that or the boundary around it under `live`"
        return Result.ERROR, f"no live model was asked; {exited if replayed.agent_code else advice}"
    return (Result.FAILED, exited) if replayed.agent_code else None


def _departure(replay: ReplayCoordinator) -> Miss | None:
    """Finds the first miss. A snapshot's does not count: it holds what the model said, which may differ here."""
    for number, entry in enumerate(replay.ledger.entries):
        if entry.miss and not ((step := replay.ledger.transcript.step(number)) and step.kind is Kind.STATE):
            return entry.miss
    return None


def _ran_a_model(replayed: Replayed) -> bool:
    """Whether a boundary of kind `llm` ran, and was not itself answered from the recording."""
    steps = [(step, entry) for at, entry in enumerate(replayed.report.entries) if (step := replayed.session.step(at))]
    served = [step for step, entry in steps if entry.outcome not in (Played.LIVE, Played.CHANGED)]
    answered = {step.id for step in served} | {step.parent for step in served}
    return any(step.kind is Kind.LLM and isinstance(step.input, Call) and step.id not in answered for step, _ in steps)


def _tail(file: Path) -> str:
    """Reads the end of the file from the start of a line, so that no secret is cut in two."""
    with file.open("rb") as opened:
        if opened.seek(max(0, file.stat().st_size - _MOST_OUTPUT)):
            opened.readline()
        return opened.read(_MOST_OUTPUT).decode(errors="replace")


def main(folder: Path, supervisor: int) -> None:
    def end_with_the_supervisor() -> None:
        """The trial must not go on spending if its supervisor is killed."""
        while os.getppid() == supervisor:
            time.sleep(POLL_S)
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    in_thread(end_with_the_supervisor)
    done: Done | PlayheadError
    try:
        debug_log.start()
        done = CommandTrial(pickle.loads((folder / TASK).read_bytes())).run(folder)
    except PlayheadError as error:
        done = PlayheadError(str(error))
    (folder / DONE).write_bytes(pickle.dumps(done))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
