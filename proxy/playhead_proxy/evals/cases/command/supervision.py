"""Runs one trial in a process of its own, since a replay takes over its process's signals and working folder."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.cases.command import files
from playhead_proxy.evals.cases.command.task import Done, Task
from playhead_proxy.evals.executors import is_abandoned

TASK, DONE, STDOUT, STDERR = "task", "done", "stdout", "stderr"
"""The files in a trial's private folder."""

_TIME_TO_REPORT = 60.0
_HEARTBEAT = 0.2
_running: set[subprocess.Popen[bytes]] = set()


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
            deadline = time.monotonic() + task.timeout + _TIME_TO_REPORT
            while child.poll() is None and time.monotonic() < deadline and not is_abandoned():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_HEARTBEAT)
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
    """For a thread of the trial's own process, which must not go on spending if its supervisor is killed."""
    while os.getppid() == supervisor:
        time.sleep(_HEARTBEAT)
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
