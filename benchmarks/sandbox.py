"""What the file sandbox adds to a replay: the same command in a namespace, with the sandbox and without, in turn."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.table import print_table
from playhead_proxy.isolation.fences import FileFence
from playhead_proxy.isolation.network.namespace import Namespace

_ROUNDS = 20
_WRITER = "for n in range(100): open(str(n), 'w').close()"


def main() -> None:
    rows = []
    for name, command in (("`true`", ["true"]), ("creates 100 files", [sys.executable, "-IS", "-c", _WRITER])):
        pairs = [(_seconds(command, sandboxed=False), _seconds(command, sandboxed=True)) for _ in range(_ROUNDS)]
        without, added = [plain for plain, _ in pairs], [sandboxed - plain for plain, sandboxed in pairs]
        rows.append([name, *(f"{statistics.median(each) * 1000:.0f} ms" for each in (without, added))])
    print_table(["the agent", "in a namespace alone", "added by the sandbox"], rows)


def _seconds(command: Sequence[str], *, sandboxed: bool) -> float:
    """From making the namespace until the agent's files have been compared and removed."""
    started = time.perf_counter()
    with ExitStack() as resources:
        stage, cwd = (Path(resources.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        resources.callback(os.chdir, Path.cwd())
        os.chdir(cwd)
        namespace = resources.enter_context(Namespace.create([], stage))
        fence = FileFence(namespace.helper, resources, [], [], stage) if sandboxed else None
        if fence and not fence.is_sandbox:
            sys.exit(f"this machine gives no sandbox: {fence.why_no_sandbox}")
        namespace.helper.become(command, os.environ).wait()
        if fence:
            fence.finish(None)
    return time.perf_counter() - started
