"""`playhead demo`: a trading agent that sometimes fails, recorded until it does, then replayed offline."""

from pathlib import Path


def run_demo(store: Path) -> int:
    """Runs the demo, keeping its runs in `store`. Returns 0 if the replay reproduced the failure, else 1."""
    # The agent is a module of this package, and must start without loading anything that tells the story.
    from playhead_proxy.demo.story import tell

    return tell(store)
