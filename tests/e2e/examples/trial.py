"""Runs the examples' own tests, unchanged, against other versions of their agents."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from examples.incidents import Incident


@dataclass(frozen=True)
class Version:
    incident: Incident
    source: str


@dataclass(frozen=True)
class Observed:
    """One run of one test."""

    fixture: str
    error: str | None
    report: dict


def run(versions: Sequence[Version], environment: Mapping[str, str], *options: str) -> dict[Version, list[Observed]]:
    """All in one pytest process, because the providers' SDKs take longer to import than the tests to run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(Path(__file__).with_name("observer.py"), folder / "conftest.py")
        for number, version in enumerate(versions):
            copy = folder / f"version_{number}"
            shutil.copytree(version.incident.folder, copy, ignore=shutil.ignore_patterns("__pycache__", "faulty"))
            (copy / version.incident.fixed.name).write_text(version.source)
        command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "--import-mode=importlib", "--observed=seen.json"]
        command += ["--disable-plugin-autoload", "-p", "playhead_proxy.testing.plugin", *options]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        has_run = done.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        assert has_run and (folder / "seen.json").exists(), done.stdout + done.stderr
        seen = json.loads((folder / "seen.json").read_text())
    observed = {version: [] for version in versions}
    for each in seen:
        assert each["report"], f"a test could not be set up or torn down: {each['error']}"
        observed[versions[each.pop("version")]].append(Observed(**each))
    assert all({each.fixture for each in tests} == {"good", "incident"} for tests in observed.values())
    return observed
