"""A case that runs the agent, with the model live and everything else served.

A replay takes over its process's signals and working folder, so each trial is a `Task` for a process of its own, here
or on a worker. `trial_process` is that process's program. It never makes more model calls than its share of the
budget, and it ends when its supervisor does.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from playhead_proxy.config.replay_options import ReplayOptions, Where
from playhead_proxy.engine.replay.cuts import Cut
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.budget import Budget, Stopped
from playhead_proxy.evals.cases import Observation, agent_files
from playhead_proxy.evals.client import check_resendable
from playhead_proxy.evals.executors import Executor, is_abandoned
from playhead_proxy.evals.results import Spent
from playhead_proxy.evals.suite import Case, Command
from playhead_proxy.evals.variant import Variant
from playhead_proxy.launch import inbound
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Kind, Recording, Request, Step
from playhead_proxy.session.messages import shortcomings
from playhead_proxy.session.options import resolve
from playhead_proxy.session.replay import ReplaySession

TASK, DONE, STDOUT, STDERR = "task", "done", "stdout", "stderr"
"""These are the files in a trial's private folder."""
POLL_S = 0.2

_RETRIES = 16
"""A trial is allowed this many calls besides one for each turn."""
_TIME_TO_REPORT_S = 60.0
_running: set[subprocess.Popen[bytes]] = set()


@dataclass(frozen=True, slots=True)
class Task:
    """Holds all that a trial needs, so that it can run on a machine with only Playhead and the agent's packages."""

    recording: Recording
    relatives: Sequence[Recording]
    options: ResolvedOptions
    command: Sequence[str]
    folder: Path | bytes
    """The agent runs in this folder, or in one that is made from this archive."""
    timeout: float
    turns: int
    variant: Variant
    calls: int = 0
    tokens: int = 0
    """These are the trial's share of the budget."""


type Done = tuple[Observation | None, Spent, int]
"""This is what a trial saw (None if its share ran out), what it spent, and the tokens that had to be guessed."""


class CommandCase:
    first_step = 1

    def __init__(
        self, case: Case, command: Command, runs: Sequence[Recording], rules: Rules, flags: ReplayOptions, on: Executor
    ) -> None:
        """`runs` are the case's run and its relatives. The case adds its own options to the command line's `flags`."""
        source, *relatives = (replace(each, steps=list(each.steps)) for each in runs)
        calls = [(number, step) for number, step in enumerate(source.steps, 1) if step.kind is Kind.LLM]
        if not calls:
            raise PlayheadError("its run has no model call, so every trial would be the same replay")
        hosted = [step.name for number, step in calls if check_resendable(step, number, hosted_tools=case.hosted_tools)]
        options = flags.with_values(command.options, Where.REPLAY)
        live = (*options.live, *dict.fromkeys(hosted), "kind:llm")
        # With a live model, the agent need not do all that it did.
        options = resolve(replace(options, live=live, partial=True), rules)
        inbound.request_for(source, options)
        # The session reports a cut that could have no effect, before any call is paid for.
        self._secrets = ReplaySession(source, options, None, relatives=lambda: relatives).options.rules.secrets
        self._requests = {step.input.url: step.input for _, step in calls if isinstance(step.input, Request)}
        self._executor = on
        folder = agent_files.packed(command) if on.is_remote else command.cwd
        turns = case.max_turns or 3 * len(calls) + 10
        self._task = Task(source, relatives, options, command.words, folder, case.timeout, turns, Variant())
        stubs = [cut.stub for cut in options.cuts if cut.stub]
        self.identity = repr((source.run.id, len(source.steps), stubs, agent_files.digest(command, self._secrets)))

    def prepare(self, variant: Variant) -> Iterator[str]:
        if variant.changes_calls and not self._requests:
            raise PlayheadError(f"{variant.name} can change only a model call over HTTP, and its run has none")
        for request in self._requests.values():
            self._executor.check_ready(variant.question(request, self._secrets, is_agents=True))
        recording = self._task.recording
        return chain(shortcomings(recording), _served_calls(recording.steps, self._task.options.cuts))

    def observe(self, variant: Variant, budget: Budget) -> Observation:
        calls, spent, guessed = budget.reserve(self._task.turns + _RETRIES), Spent(), 0
        try:
            task = replace(self._task, variant=variant, calls=calls, tokens=budget.tokens_left)
            seen, spent, guessed = self._executor.run(_supervise, task)
        finally:
            budget.settle(calls, spent, guessed)
        if seen is None:
            budget.settle(budget.reserve(), Spent())  # It raises if the cap is the reason.
            raise Stopped(f"one trial took {calls} calls, mostly to be told to wait")
        return seen


def _served_calls(steps: Sequence[Step], cuts: Sequence[Cut]) -> Iterator[str]:
    live = [cut.selector.resolved(steps) for cut in cuts if cut.is_live]
    served_by: dict[str | None, str] = {}
    for step in steps:
        if outer := served_by.get(step.parent):
            served_by[step.id] = outer
            if step.kind is Kind.LLM:
                yield f"the model calls inside {outer} are not made, unless you name it under `live`"
        elif step.kind is not Kind.INBOUND and not any(each.selects(step) for each in live):
            served_by[step.id] = step.name


def _supervise(task: Task) -> Done:
    with tempfile.TemporaryDirectory(prefix="playhead-trial-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        cwd = task.folder if isinstance(task.folder, Path) else agent_files.unpack(task.folder, folder / "agent")
        (folder / TASK).write_bytes(pickle.dumps(task))
        # Without -P, the agent's modules would come before Playhead's.
        words = [sys.executable, "-P", "-m", f"{__package__}.trial_process", scratch, str(os.getpid())]
        with (folder / STDOUT).open("wb") as stdout, (folder / STDERR).open("wb") as stderr:
            child = subprocess.Popen(
                words, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )
        _running.add(child)
        try:
            deadline = time.monotonic() + task.timeout + _TIME_TO_REPORT_S
            while child.poll() is None and time.monotonic() < deadline and not is_abandoned():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(POLL_S)
        finally:
            _running.discard(child)
            _signal(child, signal.SIGKILL)
            child.wait()
        if not (folder / DONE).exists():
            raise Stopped(f"a trial's process ended with code {child.returncode} before it had a result")
        done: Done | PlayheadError = pickle.loads((folder / DONE).read_bytes())
    if isinstance(done, PlayheadError):
        raise done
    return done


def end_all() -> None:
    """Ends the trials that are under way on this machine."""
    for child in list(_running):
        _signal(child, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)
        _signal(child, signal.SIGKILL)


def _signal(child: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)
