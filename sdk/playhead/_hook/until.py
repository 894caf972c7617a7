"""After `--until`, the launcher ends the agent with SIGTERM. That is the replay's success, so it leaves quietly."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    signals: Any = sys.modules["_signal"]
    signals.signal(signals.SIGTERM, _leave)


def _leave(number: int, frame: object) -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue  # It is closed, or the signal came in the middle of a write.
    os._exit(0)
