"""`playhead demo`: a trading agent that sometimes fails, recorded until it does, replayed offline, then fixed."""

from pathlib import Path


def run_demo(store: Path) -> int:
    """Runs the demo, with its runs in `store`. Returns 0 if it reproduced the failure and proved the fix, else 1."""
    # The agent is a module of this package, and must start without loading anything that tells the story.
    from playhead_proxy.demo.story import tell

    return tell(store)
