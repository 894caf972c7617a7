"""The real time, whatever the agent or `--clock recorded` does to the time module."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any


def _real(function: Any) -> Any:
    return getattr(function, "__wrapped__", function)


# A library that freezes time also replaces each module's own reference to a clock. It does not look inside a partial.
now: Callable[[], float] = (
    partial(_real(time.clock_gettime), time.CLOCK_REALTIME) if hasattr(time, "clock_gettime") else partial(time.time)
)
sleep: Callable[[float], None] = partial(time.sleep)
