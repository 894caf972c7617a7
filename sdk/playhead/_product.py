"""`playhead.replay`, which the full product supplies through the entry point `testing` of the group `playhead`."""

from __future__ import annotations

import functools
import os
from importlib.metadata import entry_points
from typing import Any


def replay(run: str | os.PathLike[str], /, *arguments: Any, **options: Any) -> Any:
    """`with playhead.replay(RUN, ...)` replays a run in this process. It needs the full product, not only the SDK."""
    return _testing().replay(run, *arguments, **options)


@functools.cache
def _testing() -> Any:
    for entry_point in entry_points(group="playhead", name="testing"):
        return entry_point.load()
    raise ImportError(
        "playhead.replay() needs the full product, and only the SDK is installed. "
        "Uninstall playhead-sdk and install playhead (Python 3.12+)."
    )
