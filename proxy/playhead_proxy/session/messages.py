"""What Playhead tells the user: lines on stderr, because stdout is the agent's, and the file of `--report`."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from playhead_proxy.engine.record.recorder import GAP, UNRECORDED
from playhead_proxy.engine.replay.report import ChangeKind, Played, Report, Unplayed
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.explain import Adaptation
from playhead_proxy.model import Json, Recording, Run, Status
from playhead_proxy.text import before_and_after, clip, count, printable

STEERED = "steered"
"""The kind of a note on a trial whose model calls were changed after the agent had made them."""

_MOST_SHOWN = 10
_CACHE = re.compile(r"/(\.cache|\.(pytest|mypy|ruff)_cache|\.npm|node-compile-cache)(/|$)")


def say(message: str) -> None:
    prefix = "playhead:"
    # Nobody listening is no reason to stop recording.
    with suppress(OSError, ValueError, AttributeError):
        if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
            prefix = f"\x1b[1;36m{prefix}\x1b[0m"
        sys.stderr.write(f"{prefix} {printable(message, keep='\n')}\n")
        sys.stderr.flush()


def first_few(lines: Sequence[str], noun: str, lead: str = "", remedy: str = "") -> list[str]:
    """Gives the first lines, and then one that counts the rest."""
    more = len(lines) - _MOST_SHOWN
    return [*lines[:_MOST_SHOWN], f"{lead}and {count(more, f'more {noun}')}{remedy}"] if more > 0 else list(lines)


def recorded_line(run: Run) -> str:
    return f"recorded {count(run.step_count, 'step')} as {run.id} ({printable(run.name)})"


def shortcomings(recording: Recording) -> Iterator[str]:
    """Says what the run is known to lack, before anyone relies on a replay of it."""
    run = recording.run
    if run.status is not Status.COMPLETE:
        state = "is still recording" if run.status is Status.RECORDING else "was interrupted"
        yield f"run {run.id} {state}, so it may lack its last steps"
    for note in recording.notes:
        if note.kind == GAP:
            yield printable(f"run {run.id} has a gap: {note.data.get('cause')}")
        elif note.kind == STEERED:
            yield printable(
                f"the model's answers in run {run.id} are to its calls as {note.data.get('variant')} changed them"
            )
        elif note.kind == UNRECORDED:
            yield printable(f"traffic to {note.data.get('address')} is not in the run: {note.data.get('why')}")


def report_lines(report: Report) -> Iterator[str]:
    """The last line is the verdict."""
    lines = list(_adaptations(report))
    if report.ignored:
        lines.append(clip(f"ignored: {', '.join(dict.fromkeys(report.ignored))}", 400))
    lines += first_few([unplayed_line(step) for step in report.overdue], "step", "unplayed: ")
    for entry in report.entries:
        if entry.outcome in (Played.LIVE, Played.CHANGED, Played.INJECTED):
            step_number = "" if entry.position is None else f"step {entry.position + 1}, "
            lines.append(f"{entry.outcome}: {step_number}{clip(entry.name, 200)}")
    lines += _file_lines(report)
    lines += [f"check failed: {failure}" for failure in report.failed_checks]
    return map(printable, [*lines, verdict(report)])


def unplayed_line(step: Unplayed) -> str:
    return f"unplayed: step {step.position + 1}, {printable(clip(step.name, 200))}, was never asked for"


def verdict(report: Report) -> str:
    numbers = {outcome.value: report.count(outcome) for outcome in Played}
    numbers |= {"unplayed": len(report.overdue), "skipped": len(report.skipped), "ignored": len(report.ignored)}
    tally = [count(n, word, "misses" if word == Played.MISS else word) for word, n in numbers.items() if n]
    tally = tally or ["no steps"]
    if report.refused:
        tally.append(count(len(report.refused), "refused write"))
    is_faithful = all(entry.outcome in (Played.EXACT, Played.ADAPTED) for entry in report.entries)
    result = "the replay diverged" if report.diverged else "replayed faithfully" if is_faithful else "replayed"
    return f"{result}: {', '.join(tally)}"


def _file_lines(report: Report) -> Iterator[str]:
    discarded = [file for file in report.files if not file.is_refused]
    for change in (ChangeKind.DELETED, ChangeKind.CHANGED, ChangeKind.CREATED):
        paths = [file.path for file in discarded if file.change == change]
        if names := [_short(path) for path in paths if not _CACHE.search(path) and "/.git/" not in path]:
            more = f", and {len(names) - _MOST_SHOWN:,} more" if len(names) > _MOST_SHOWN else ""
            yield f"discarded: the agent {change} {', '.join(names[:_MOST_SHOWN])}{more}"
    for repository in dict.fromkeys(file.path.partition("/.git/")[0] for file in discarded if "/.git/" in file.path):
        yield f"discarded: the agent's changes to {_short(repository + '/.git')}"
    refusal = "refused: the agent would have {} {}; let it with --write {}"
    refusals = [refusal.format(file.change, file.path, shlex.quote(file.path)) for file in report.refused]
    yield from first_few(refusals, "write", "refused: ")


def _short(path: str) -> str:
    with suppress(OSError):  # The working folder may be gone.
        return clip(path.removeprefix(os.path.join(os.getcwd(), "")), 200)
    return path


def _adaptations(report: Report) -> Iterator[str]:
    """Gives one line for each place and reason, since a history repeats its clocks and ids in every later step."""
    groups: dict[tuple[str, str], list[tuple[int, Adaptation]]] = {}
    first_path: dict[tuple[str, str], str] = {}
    for entry in report.entries:
        for each in entry.adaptations:
            path = first_path.setdefault((each.recorded, each.actual), re.sub(r"\[\d+\]", "[*]", each.path))
            groups.setdefault((each.reason, path), []).append(((entry.position or 0) + 1, each))
    for (step, first), *others in groups.values():
        change = before_and_after(first.recorded, first.actual)
        more = f", and {count(len(others), 'more time')}" if others else ""
        yield f"adapted: step {step}, {first.path}: {first.reason}, {change}{more}"


def check_report_file(file: Path | None) -> None:
    """It is called before the agent runs, so that a wrong path does not cost a replay."""
    if file and (file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK)):
        raise PlayheadError(f"cannot write the report to {file}. Name a file in a folder that exists and is writable")


def write_report_file(file: Path, report: Json | bytes) -> None:
    try:
        file.write_bytes(report if isinstance(report, bytes) else json.dumps(report, indent=2).encode() + b"\n")
    except OSError as error:
        raise PlayheadError(f"cannot write the report to {file}: {error.strerror}") from None
