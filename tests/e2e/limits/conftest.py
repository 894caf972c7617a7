import sys

import pytest

from tests.e2e.limits.lowered import LOWERED


@pytest.fixture
def lowered(playhead, monkeypatch):
    """`playhead`, with limits that are cheap to pass."""

    def start(*words, env=None):
        return playhead.spawn([sys.executable, "-c", LOWERED, *words], env=env)

    monkeypatch.setattr(playhead, "start", start)
    return playhead
