"""What a run's pinned command says about the agent's code. A pin is data: nothing here runs or imports it."""

from itertools import pairwise
from pathlib import PurePath

from playhead_proxy.model import Pins


def script_of(pins: Pins) -> str:
    """The name under which the run's `__main__` could be imported. Empty if that is not known."""
    for flag, word in pairwise(["", *(pins.command or ())]):
        if flag == "-m":
            return word
        if word.endswith(".py"):
            return PurePath(word).stem
    return ""
