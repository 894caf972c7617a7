"""A divergence in words."""

import os
import sys

from playhead_proxy.engine.replay.report import Report
from playhead_proxy.model import Pins
from playhead_proxy.text import clip, count, printable

_MOST_SHOWN = 10
# Read before a replay sets the variable for child processes.
_SETTING = os.environ.get("PYTHONHASHSEED", "")
HASH_SEED = int(_SETTING) if _SETTING.isdecimal() and not sys.flags.ignore_environment else None


def findings(report: Report) -> list[str]:
    found = ["miss: " + "\n".join(entry.miss.lines()) for entry in report.entries if entry.miss]
    found += [
        f"unplayed: step {step.position + 1}, {clip(step.name, 200)}, was never asked for" for step in report.overdue
    ]
    found += [
        f"refused: the test would have {file.change} {file.path}; let it with write={file.path!r}"
        for file in report.refused
    ]
    return found + [f"check failed: {failure}" for failure in report.failed_checks]


def message(name: str, found: list[str], pins: Pins) -> str:
    lines = [f"the replay of {name} diverged", *found[:_MOST_SHOWN]]
    if (more := len(found) - _MOST_SHOWN) > 0:
        lines.append(f"and {count(more, 'more finding')}")
    if any(each.startswith("miss: ") for each in found):
        seed, effect = pins.hash_seed, "If the order of a set is what differs,"
        if pins.unseeded:
            lines.append(f"{effect} set PYTHONHASHSEED and record again: the run was made without it.")
        elif seed is not None and seed != HASH_SEED:
            lines.append(f"{effect} start Python with PYTHONHASHSEED={seed}: a running process cannot take it over.")
    return printable("\n".join(lines), keep="\n")
