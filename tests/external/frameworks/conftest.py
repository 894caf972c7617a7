"""Agents built on real frameworks, run by a Python that has those frameworks and no Playhead.

`make test-frameworks` builds that environment from every requirements-*.txt here. FRAMEWORKS_PYTHON names another.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.external.frameworks.scripted import ScriptedModel
from tests.harness.origin import Origin
from tests.harness.playhead import Playhead

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def python() -> str:
    path = Path(os.environ.get("FRAMEWORKS_PYTHON") or ROOT / "build/frameworks/bin/python").absolute()
    if not path.exists():
        pytest.fail("The frameworks are not installed. Run these tests with `make test-frameworks`.")
    return str(path)


@pytest.fixture
def model(origin: Origin, playhead: Playhead) -> ScriptedModel:
    """Agents find its address in their environment. Pass `env=model.credentials` to those that may use it."""
    stand_in = ScriptedModel(origin)
    playhead.env.update(stand_in.address)
    return stand_in


@pytest.fixture
def copy_example(playhead: Playhead) -> Callable[[str], Path]:
    """Copies a folder of examples/frameworks into the working directory, where a test may edit it."""

    def copy(name: str) -> Path:
        leftovers = shutil.ignore_patterns("__pycache__", ".playhead", "node_modules")
        return shutil.copytree(ROOT / "examples/frameworks" / name, playhead.cwd, ignore=leftovers, dirs_exist_ok=True)

    return copy
