from collections.abc import Callable

import pytest

from tests.harness.playhead import Playhead
from tests.unit.server.viewer.client import Viewer


@pytest.fixture
def start_viewer(playhead: Playhead) -> Callable[..., Viewer]:
    def start(*words: str) -> Viewer:
        process = playhead.start("ui", *words, "--listen", "127.0.0.1:0")
        return Viewer(*process.expect(r"(http://127\.0\.0\.1:\d+/)\?token=(\w+)(\S*)\n").groups(), process)

    return start


@pytest.fixture
def viewer(start_viewer: Callable[..., Viewer]) -> Viewer:
    """`playhead ui` on the test's store, which does not exist yet."""
    return start_viewer()
