"""The hook does for a block of a running process what it does for a launched one."""

import sys

import pytest

from tests.harness.playhead import FAILED

TOOLS = """
import playhead

@playhead.boundary(name="declared")
def tool():
    return 1
"""
BLOCK = """
import playhead

with playhead.replay("last", live="declared") as replay:
    import tools

    tools.tool()
print([call.name for call in replay.calls()])
"""


def test_a_pinned_boundary_gives_way_to_one_that_the_source_declares(playhead):
    (playhead.cwd / "tools.py").write_text(TOOLS)
    playhead.record([sys.executable, "-c", "import tools; tools.tool()"], options=["--boundary", "tools:tool"])

    assert playhead.direct([sys.executable, "-c", BLOCK]).lines == ["['declared']"]


@pytest.mark.parametrize("before", ["", "import tools"], ids=["imported in the block", "imported before it"])
def test_a_pinned_boundary_that_was_renamed_stops_the_replay_before_its_body(playhead, before):
    (playhead.cwd / "tools.py").write_text("def wipe():\n    print('wiping')\n")
    playhead.record([sys.executable, "-c", "import tools; tools.wipe()"], options=["--boundary", "tools:wipe"])
    (playhead.cwd / "tools.py").write_text("def erase():\n    print('wiping')\n")
    block = f"{before}\nimport playhead\nwith playhead.replay('last'):\n    import tools\n    tools.erase()"

    result = playhead.spawn([sys.executable, "-c", block]).finish()

    assert (result.stdout, result.code) == ("", FAILED)
    assert "add no_boundary='tools:wipe'" in result.stderr
