"""Treats the demo's output as a reader does: picks out the commands and pastes them into a shell."""

import subprocess
from collections.abc import Mapping
from pathlib import Path


def commands(output: str) -> list[str]:
    return [line for line in output.splitlines() if line.startswith(" " * 5)]


def suggested_commands(output: str) -> list[str]:
    """Those under the last heading, but for the viewer, which runs until it is stopped."""
    return [line for line in commands(output.partition("Try next")[2]) if " ui " not in line]


def paste(line: str, folder: Path, environment: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
