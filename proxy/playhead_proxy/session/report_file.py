"""The file that `--report` writes."""

import json
import os
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Json


def check(file: Path | None) -> None:
    """It is called before the agent runs, so that a wrong path does not cost a replay."""
    if file and (file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK)):
        raise PlayheadError(f"cannot write the report to {file}. Name a file in a folder that exists and is writable")


def write(file: Path, report: Json | bytes) -> None:
    try:
        file.write_bytes(report if isinstance(report, bytes) else json.dumps(report, indent=2).encode() + b"\n")
    except OSError as error:
        raise PlayheadError(f"cannot write the report to {file}: {error.strerror}") from None
