"""Values that an instance took from its process, and that are different in the next one although the agent is not."""

from __future__ import annotations

import os
import re
import threading
import time
from typing import Any

_NAMES_A_TIME = re.compile(r"time|start|beg[iu]n|last|since|created|updated|t0|_at$|_ns$")
_NAMES_A_DEADLINE = re.compile(r"deadline|expir|until")
_NAMES_A_MEASUREMENT = re.compile(r"elapsed|latenc|took|timings|durations|(?:total|last)_(?:time|duration)")
_DAY = 86_400
_IMPORTED = time.monotonic()


def is_of_this_process(name: str, value: Any) -> bool:
    """Its id or a thread's, a reading of its monotonic clock, a time that it measured, or a deadline that it set."""
    cls = type(value)
    if cls is int:
        if value < 1 << 32:
            return name.endswith("pid") and value == os.getpid()
        if value in (threading.get_ident(), threading.main_thread().ident):
            return True
        # Milliseconds since 1970 are in this range soon after a machine has started.
        is_nanoseconds = not 1e12 < value < 4e12 or name.endswith("_ns")
        return value < 1 << 63 and is_nanoseconds and _is_reading(value / 1e9) and bool(_NAMES_A_TIME.search(name))
    if cls is float:
        if round(value, 4) == value:
            return False
        if _NAMES_A_DEADLINE.search(name):
            return _is_reading(value, _DAY) or _is_deadline(value)
        if _NAMES_A_MEASUREMENT.search(name) and round(value, 6) != value:
            return True
        # Few numbers have seven to nine decimals, but for a clock's, and for coordinates and weights, which are small.
        looks_so = value > 360 and round(value, 6) != round(value, 9) == value
        return _is_reading(value) and (looks_so or bool(_NAMES_A_TIME.search(name)))
    if cls is list and value and type(value[0]) is float and _NAMES_A_MEASUREMENT.search(name):
        return is_of_this_process(name, value[0])
    if cls.__name__ == cls.__module__ == "datetime" and value.microsecond and _NAMES_A_DEADLINE.search(name):
        return 1970 < value.year < 3000 and _is_deadline(value.timestamp())
    return False


def _is_reading(seconds: float, ahead: float = 0) -> bool:
    return _IMPORTED - 10 <= seconds <= time.monotonic() + ahead


def _is_deadline(moment: float) -> bool:
    return _IMPORTED - time.monotonic() <= moment - time.time() <= _DAY


def without_inherited(items: dict[Any, Any]) -> dict[Any, Any]:
    """Of a copy of the environment, what the agent has set in it. Any other dict is left as it is."""
    if type(path := items.get("PATH")) is not str or not path.endswith(os.environ.get("PATH", "\0")):
        return items
    return {
        name: value
        for name, value in items.items()
        if not (type(name) is type(value) is str and (name == "PYTEST_CURRENT_TEST" or os.environ.get(name) == value))
    }
