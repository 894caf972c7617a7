"""`playhead diff`: the first real difference between two runs, what changed around them, and how their steps pair."""

from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import option
from playhead_proxy.cli.style import Styled, line, marked, print_json, when
from playhead_proxy.config.settings import with_rules_of
from playhead_proxy.insight.diff import Agreement, Diff, Pair, diff
from playhead_proxy.model import Run
from playhead_proxy.text import clip, count

_MARKS = {
    Agreement.SAME: Styled("=", "faint"),
    Agreement.CHANGED: Styled("~", "warning"),
    Agreement.ONLY_LEFT: Styled("-", "error"),
    Agreement.ONLY_RIGHT: Styled("+", "good"),
}
_MOST_SHOWN = 6


@click.command("diff")
@options.run("left")
@options.run("right")
@option("--all", "Show every difference in full, not just the first.", "everything")
@options.as_json
@options.store
def compare(left: str, right: str, everything: bool, as_json: bool, store: Path) -> int:
    """Show where two runs first really differ, and which pins changed.

    Clocks, newly made ids and folders do not count. The exit code is 1 if the runs differ.
    """
    with options.opened_run(store, left) as a, options.opened_run(store, right) as b:
        found = diff(a, b, with_rules_of(a, options.settings().rules))
    if as_json:
        print_json({"left": a.run.id, "right": b.run.id, "differ": found.first is not None, **asdict(found)})
    else:
        _print_diff(a.run, b.run, found, everything=everything)
    return int(found.first is not None)


def _print_diff(left: Run, right: Run, diff: Diff, *, everything: bool) -> None:
    if diff.first is None:
        line(Styled(f"The runs agree in {count(len(diff.pairs), 'step')}.", "good"))
    else:
        first = diff.pairs[diff.first]
        numbers = " / ".join(dict.fromkeys(str(number) for number in (first.left, first.right) if number))
        line(Styled(f"First difference: step {numbers}, {clip(first.name, 200)}", "strong"))
        _print_changes(first, 2, everything)
    line()
    for mark, run in ((_MARKS[Agreement.ONLY_LEFT], left), (_MARKS[Agreement.ONLY_RIGHT], right)):
        line(mark, f" {run.id}  {run.name}  ", Styled(when(run), "faint"))
    if diff.pins:
        line()
        line(Styled("Changed pins", "strong"))
        for pin in diff.pins:
            line(Styled(f"  {pin}", "faint" if pin.name.endswith("_seed") else "plain"))
    if diff.first is not None:
        line()
        line(Styled("Steps", "strong"))
        _print_alignment(diff, everything)


def _print_alignment(diff: Diff, everything: bool) -> None:
    for is_same, group in groupby(diff.pairs, lambda pair: pair.status is Agreement.SAME):
        pairs = list(group)
        if is_same and len(pairs) > 3:
            line(Styled(f"  = {count(len(pairs), 'step')} agree", "faint"))
            continue
        for pair in pairs:
            places = ", ".join(dict.fromkeys(f"{change.side} {change.path}" for change in pair.changes))
            numbers = f" {pair.left or '':>4} {pair.right or '':>4}  "
            where = Styled(f"  {clip(places, 100)}" if places else "", "faint")
            line("  ", _MARKS[pair.status], numbers, clip(pair.name, 100), where)
            if everything and pair.changes:
                _print_changes(pair, 6, everything)


def _print_changes(pair: Pair, indent: int, everything: bool) -> None:
    margin = " " * indent
    if not pair.changes:
        line(margin, f"Only the {'first' if pair.left else 'second'} run has this step.")
    changes = sorted(pair.changes, key=lambda change: change.is_minor)
    for change in changes if everything else changes[:_MOST_SHOWN]:
        line(margin, Styled(f"{change.side} ", "faint"), clip(change.path, 200))
        line(margin, "  ", _MARKS[Agreement.ONLY_LEFT], " ", *marked(change.left, "error"))
        line(margin, "  ", _MARKS[Agreement.ONLY_RIGHT], " ", *marked(change.right, "good"))
    if not everything and len(changes) > _MOST_SHOWN:
        line(margin, Styled(f"and {len(changes) - _MOST_SHOWN} more; --all shows them", "faint"))
