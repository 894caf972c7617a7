"""Treats the demo's output as a reader does: picks out the commands and pastes them into a shell."""

import subprocess
from collections.abc import Mapping
from pathlib import Path


def suggested_commands(output: str) -> list[str]:
    return [line for line in output.partition("Try next")[2].splitlines() if line.startswith(" " * 5)]


def paste(line: str, folder: Path, environment: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
