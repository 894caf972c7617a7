"""What Playhead says while an agent runs. It all goes to stderr: stdout is the agent's."""

import os
import sys
from contextlib import suppress

from playhead_proxy.engine.recorder import GAP, UNRECORDED
from playhead_proxy.engine.report import Played, Report
from playhead_proxy.model import Recording, Run, Status
from playhead_proxy.text import clip, count, printable

_UNPLAYED_SHOWN = 10


def say(message: str) -> None:
    prefix = "playhead:"
    # Nobody listening is no reason to stop recording.
    with suppress(OSError, ValueError):
        if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
            prefix = f"\x1b[1;36m{prefix}\x1b[0m"
        sys.stderr.write(f"{prefix} {printable(message, keep='\n')}\n")
        sys.stderr.flush()


def say_recorded(run: Run) -> None:
    say(f"recorded {count(run.step_count, 'step')} as {run.id} ({printable(run.name)})")


def say_shortcomings(recording: Recording) -> None:
    """What the run is known to lack, before anyone relies on a replay of it."""
    run = recording.run
    if run.status is not Status.COMPLETE:
        state = "is still recording" if run.status is Status.RECORDING else "was interrupted"
        say(f"run {run.id} {state}, so it may lack its last steps")
    for note in recording.notes:
        if note.kind == GAP:
            say(printable(f"run {run.id} has a gap: {note.data.get('cause')}"))
        elif note.kind == UNRECORDED:
            say(printable(f"traffic to {note.data.get('address')} is not in the run: {note.data.get('why')}"))


def say_report(report: Report) -> None:
    for step in report.unplayed[:_UNPLAYED_SHOWN]:
        say(f"unplayed: step {step.position + 1}, {printable(clip(step.name, 200))}, was never asked for")
    if (more := len(report.unplayed) - _UNPLAYED_SHOWN) > 0:
        say(f"unplayed: and {count(more, 'more step')}")
    tally = [f"{report.count(Played.EXACT):,} exact"]
    if misses := report.count(Played.MISS):
        tally.append(count(misses, "miss", "misses"))
    if report.unplayed:
        tally.append(f"{len(report.unplayed):,} unplayed")
    say(f"{'the replay diverged' if report.diverged else 'replayed faithfully'}: {', '.join(tally)}")
