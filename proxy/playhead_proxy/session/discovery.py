"""A file for each process that is recording or replaying, by which its descendants can find the run.

An ancestor's environment usually says as much. It does not when the run began after the process did, as in a test.
"""

import json
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil


def publish(variables: Mapping[str, str]) -> None:
    with suppress(OSError):
        _folder().mkdir(mode=0o700, exist_ok=True)
        if _is_private():
            text = json.dumps({"started": psutil.Process().create_time(), "variables": dict(variables)})
            draft = _folder() / f"{os.getpid()}.new"
            draft.write_text(text)
            draft.replace(_folder() / str(os.getpid()))


def publish_more(variables: Mapping[str, str]) -> None:
    publish(read(psutil.Process()) | dict(variables))


def withdraw() -> None:
    with suppress(OSError):
        if _is_private():
            (_folder() / str(os.getpid())).unlink()


def read(process: psutil.Process) -> dict[str, str]:
    """Empty if it has none. One that was left by an earlier process with the same id does not count."""
    with suppress(OSError, ValueError, KeyError, psutil.Error):
        if _is_private():
            content = json.loads((_folder() / str(process.pid)).read_text())
            # Start times are reckoned from the boot time, which moves a little when the clock is set.
            if abs(content["started"] - process.create_time()) < 5:
                return dict(content["variables"])
    return {}


def _folder() -> Path:
    """Not under TMPDIR or HOME, which a server may be given other values of, or none."""
    return Path("/tmp") / f"playhead-runs-{os.getuid()}"


def _is_private() -> bool:
    found = _folder().lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077
