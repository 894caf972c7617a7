import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.unit.store.conftest import path as path
from tests.unit.store.conftest import store as store
from tests.unit.store.conftest import writer as writer

PRELUDE = """
import os, sys
from dataclasses import replace
from pathlib import Path
from playhead_proxy.store import Store, StoreError, Writer
from tests.unit.store.samples import *
path = Path(sys.argv[1])
"""


@pytest.fixture
def spawn(path: Path) -> Iterator[Callable[..., subprocess.Popen[str]]]:
    """Runs Python code in a process of its own, with the samples imported and `path` set."""
    children = []

    def start(code: str, *arguments: str) -> subprocess.Popen[str]:
        command = [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(code), str(path), *arguments]
        root = Path(__file__).parents[3]
        children.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=root))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()
