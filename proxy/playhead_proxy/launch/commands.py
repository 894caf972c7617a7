"""What a run's pinned command says about the agent's code. A pin is data: nothing here runs or imports it."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import PurePath

from playhead_proxy.model import Json


def command_of(pins: Mapping[str, Json]) -> list[str]:
    command = pins.get("command")
    return [str(word) for word in command] if isinstance(command, list | tuple) else []


def script_of(pins: Mapping[str, Json]) -> str:
    """The name under which the run's `__main__` could be imported. Empty if that is not known."""
    for flag, word in pairwise(["", *command_of(pins)]):
        if flag == "-m":
            return word
        if word.endswith(".py"):
            return PurePath(word).stem
    return ""
