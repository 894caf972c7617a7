"""`playhead demo` records a trading agent until it fails, replays the failure offline, and proves a fix.

`story` runs the real command line on `agent` and `fixed_agent`, whose model and broker are `standin`. Nothing leaves
loopback. Recorded runs pin the agents' module names and their boundaries' source, so neither may change.
"""

from pathlib import Path


def run_demo(store: Path) -> int:
    """Runs the demo, with its runs in `store`. Returns 0 if it reproduced the failure and proved the fix, else 1."""
    # The agent is a module of this package, and must start without loading anything that tells the story.
    from playhead_proxy.demo.story import Story

    return Story(store).tell()
