"""Runs one trial in a process of its own, since a replay takes over its process's signals and working folder."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.cases.command import files
from playhead_proxy.evals.executors import is_abandoned
from playhead_proxy.evals.results import Spent
from playhead_proxy.evals.variant import Variant
from playhead_proxy.model import Recording
from playhead_proxy.redact import Declared

TASK, DONE, STDOUT, STDERR = "task", "done", "stdout", "stderr"
"""The files in a trial's private folder."""

_TIME_TO_REPORT_S = 60.0
_POLL_S = 0.2
_running: set[subprocess.Popen[bytes]] = set()


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """Holds all that a trial needs, so that it can run on a machine with only Playhead and the agent's packages."""

    recording: Recording
    relatives: Sequence[Recording]
    command: Sequence[str]
    folder: Path | Mapping[str, files.File]
    """Where the agent runs, or the files to make that place from."""
    options: ResolvedOptions
    secrets: Declared
    """Those of the options' rules, and those that the run brings along."""
    variant: Variant
    timeout: float
    turns: int
    """The model calls after which the agent is taken to be in a loop."""
    calls: int = 0
    tokens: int = 0
    """This trial's share of the budget."""


@dataclass(frozen=True, slots=True)
class Done:
    observation: Observation | None
    """None if its share of the budget ran out."""
    spent: Spent
    guessed_tokens: int = 0


def perform(task: Task) -> Done:
    with tempfile.TemporaryDirectory(prefix="playhead-trial-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        cwd = task.folder if isinstance(task.folder, Path) else files.unpack(task.folder, folder / "agent")
        (folder / TASK).write_bytes(pickle.dumps(task))
        with (folder / STDOUT).open("wb") as stdout, (folder / STDERR).open("wb") as stderr:
            # Without -P, the agent's modules would come before Playhead's.
            words = [sys.executable, "-P", "-m", str(__package__), scratch, str(os.getpid())]
            child = subprocess.Popen(
                words, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )
        _running.add(child)
        try:
            deadline = time.monotonic() + task.timeout + _TIME_TO_REPORT_S
            while child.poll() is None and time.monotonic() < deadline and not is_abandoned():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_S)
        finally:
            _running.discard(child)
            _signal(child, signal.SIGKILL)
            child.wait()
        if not (folder / DONE).exists():
            raise PlayheadError(f"a trial's process ended with code {child.returncode} before it had a result")
        done: Done | PlayheadError = pickle.loads((folder / DONE).read_bytes())
    if isinstance(done, PlayheadError):
        raise done
    return done


def end_with(supervisor: int, folder: Path) -> None:
    """Runs on a thread of the trial's own process, which must not go on spending if its supervisor is killed."""
    while os.getppid() == supervisor:
        time.sleep(_POLL_S)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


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
