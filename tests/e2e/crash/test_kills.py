"""A hundred kills in all. They are spread over four stores, because each is followed by a check of its whole store."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.origin import stream

KILLS = 25


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", range(4))
def test_kills_under_load_lose_no_acknowledged_step(playhead, origin, seed):
    origin.on("/stream", stream(b"data: one\n\n", b"data: two\n\n"))
    driven = subprocess.run(
        [sys.executable, "-m", "tests.e2e.crash.kills", origin.url, playhead.store, str(KILLS), str(seed)],
        cwd=playhead.cwd,
        env=playhead.env | {"PYTHONPATH": str(Path(__file__).parents[3])},
        capture_output=True,
        text=True,
    )

    assert driven.returncode == 0, driven.stderr
    assert int(driven.stdout) >= KILLS
