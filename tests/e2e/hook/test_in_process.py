"""The hook does for a block of a running process what it does for a launched one."""

import sys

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
