"""Runs the real command line many times, each in a fork of this process, which has done the imports once.

The caller must be a process of its own, with no other thread running.
"""

import gc
import os
import pkgutil
import re
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TextIO

from playhead_proxy.cli import main


def preload() -> None:
    for name in ("playhead_addons", "playhead_proxy"):
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if not re.search(r"__main__|\.(demo|testing|evals|viewer|otlp)\b", module.name):
                import_module(module.name)
    gc.freeze()


@contextmanager
def _forked(*words: str) -> Iterator[tuple[int, TextIO]]:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.dup2(writing, 1)
        os.dup2(writing, 2)
        sys.argv = ["playhead", *words]
        try:
            main()
        except Exception:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.close(writing)
    with open(reading) as output:
        yield child, output


def printed(*words: str) -> str:
    with _forked(*words) as (child, output):
        said = output.read()
    os.waitpid(child, 0)
    return said


@contextmanager
def sidecar(*options: str) -> Iterator[str]:
    """Gives the proxy's URL, and ends the sidecar with SIGKILL. Raises ChildProcessError if it ended by itself."""
    with _forked("serve", *options, "--listen", "127.0.0.1:0", "--control", "127.0.0.1:0") as (child, output):
        said = ""
        try:
            while not (ready := re.search(r"proxy (http://[\d.:]+)", said)):
                if not (line := output.readline()):
                    raise ChildProcessError(said)
                said += line
            yield ready[1]
        finally:
            os.kill(child, signal.SIGKILL)
            _, status = os.waitpid(child, 0)
        if os.waitstatus_to_exitcode(status) != -signal.SIGKILL:
            raise ChildProcessError(said + output.read())
