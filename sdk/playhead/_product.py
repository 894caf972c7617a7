"""What the SDK knows of the full product, which may or may not be installed beside it."""

from __future__ import annotations

import importlib
import os
from typing import Any

from playhead._errors import warn_once


def replay(run: str | os.PathLike[str], /, *arguments: Any, **options: Any) -> Any:
    """`with playhead.replay(RUN, ...)` replays a run in this process. It needs the full product, not only the SDK."""
    try:
        testing = importlib.import_module("playhead_proxy.testing")
    except ModuleNotFoundError as error:
        if error.name != "playhead_proxy":
            raise
        raise ImportError(
            "playhead.replay() needs the full product, and only the SDK is installed. "
            "Uninstall playhead-sdk and install playhead (Python 3.12+)."
        ) from None
    return testing.replay(run, *arguments, **options)


def warn_if_installed_twice() -> None:
    """Reads a folder's listing only where the product lies beside this package, and never without a sidecar."""
    folder = os.path.dirname(os.path.dirname(__file__))
    if not os.path.isdir(os.path.join(folder, "playhead_proxy")):
        return
    if any(entry.startswith("playhead_sdk-") and entry.endswith(".dist-info") for entry in os.listdir(folder)):
        warn_once(
            "installed twice",
            "both playhead and playhead-sdk are installed, and they own the same files. "
            "Uninstall both, then install one",
        )
