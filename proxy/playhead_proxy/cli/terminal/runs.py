"""A list of runs, and the heading of one."""

import shlex
from collections.abc import Sequence
from datetime import datetime

from playhead_proxy.cli.terminal.ink import Ink, duration, line, marked
from playhead_proxy.insight.search import Found
from playhead_proxy.model import Recording, Run, Status
from playhead_proxy.text import clip, count, printable

_STATUS_STYLES = {Status.COMPLETE: "good", Status.RECORDING: "told", Status.INTERRUPTED: "warning"}
_NAME = 40


def print_runs(runs: Sequence[tuple[Run, Found | None]]) -> None:
    width = max(len("NAME"), *(len(clip(printable(run.name), _NAME)) for run, _ in runs))
    line(Ink(f"{'ID':16}  {'NAME':{width}}  {'STARTED':19}  {'STATUS':11}  STEPS  LABELS", "strong"))
    for run, found in runs:
        line(
            f"{run.id:16}  {clip(printable(run.name), _NAME):{width}}  {when(run)}  ",
            Ink(f"{run.status:11}", _STATUS_STYLES[run.status]),
            f"  {run.step_count:5}  {_labels(run)}",
        )
        if found and found.index:
            line(Ink(f"    step {found.index}  ", "faint"), *marked(found.excerpt))


def print_heading(recording: Recording) -> None:
    run = recording.run
    facts = [count(len(recording.steps), "step")]
    facts += [duration(run.ended - run.started)] if run.ended else []
    facts += [] if run.exit_code is None else [f"exit code {run.exit_code}"]
    line(Ink(run.name, "strong"), Ink(f"  {run.id}  ", "faint"), _labels(run))
    line(f"{when(run)}, ", Ink(run.status, _STATUS_STYLES[run.status]), f", {', '.join(facts)}")
    if run.pins.command:
        line(Ink(clip("$ " + shlex.join(run.pins.command), 300), "faint"))
    for note in recording.notes:
        if note.kind in ("gap", "unrecorded"):
            line(Ink(f"{note.kind}: {': '.join(map(str, note.data.values()))}", "warning"))


def when(run: Run) -> str:
    return datetime.fromtimestamp(run.started).strftime("%Y-%m-%d %H:%M:%S")


def _labels(run: Run) -> str:
    words = [f"{name}={value}" for name, value in run.labels.items()]
    return " ".join([*words, f"(replay of {run.source})"] if run.source else words)
