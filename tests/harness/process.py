"""A child process that a test can talk to, signal and wait for, and that never outlives the test."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 45
"""Seconds after which a wait counts as a hang. No passing test waits this long."""


def eventually[T](probe: Callable[[], T], failure: Callable[[], str] = lambda: "it never happened") -> T:
    """The first true value that the probe gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        assert time.monotonic() < deadline, failure()
        time.sleep(0.02)
    return value


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def lines(self) -> list[str]:
        return self.stdout.splitlines()

    def __str__(self) -> str:
        return f"exit code {self.code}\n--- stdout\n{self.stdout}--- stderr\n{self.stderr}"


class Process:
    def __init__(self, command: Sequence[str], *, cwd: Path, env: Mapping[str, str], logs: Path) -> None:
        # Files, since a pipe would block a talkative child and stay open for as long as any orphan held it.
        folder = Path(tempfile.mkdtemp(dir=logs))
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._child = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, start_new_session=True
            )
        self._ended = False

    @property
    def stdout(self) -> str:
        return self._stdout.read_text("utf-8", "backslashreplace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text("utf-8", "backslashreplace")

    def expect(self, pattern: str) -> re.Match[str]:
        """Wait until the pattern shows on stdout or stderr."""

        def search() -> re.Match[str] | None:
            running = self._child.poll() is None
            found = re.search(pattern, self.stdout + self.stderr)
            assert found or running, f"ended without printing {pattern!r}: {self._so_far()}"
            return found

        return eventually(search, lambda: f"never printed {pattern!r}: {self._so_far()}")

    def type(self, text: str) -> None:
        self._child.stdin.write(text.encode())
        self._child.stdin.flush()

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def signal_group(self, number: int) -> None:
        os.killpg(self._child.pid, number)

    def wait(self) -> Result:
        """Wait for the exit, with stdin still open."""
        eventually(lambda: self._child.poll() is not None, lambda: f"never exited: {self._so_far()}")
        self.end()
        return self._so_far()

    def finish(self, stdin: str = "") -> Result:
        with suppress(BrokenPipeError), self._child.stdin as pipe:
            pipe.write(stdin.encode())
        return self.wait()

    def end(self) -> None:
        """Kill the process and whatever it left in its group."""
        if self._ended:
            return
        self._ended = True
        with suppress(ProcessLookupError, PermissionError):
            self.signal_group(signal.SIGKILL)
        self._child.wait()
        with suppress(BrokenPipeError):
            self._child.stdin.close()

    def _so_far(self) -> Result:
        return Result(self._child.returncode, self.stdout, self.stderr)
