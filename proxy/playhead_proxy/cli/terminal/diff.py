"""Prints two runs compared: the first real difference, what changed around them, and how their steps line up."""

from itertools import groupby

from playhead_proxy.cli.terminal.style import Styled, line, marked, when
from playhead_proxy.insight.diff import Agreement, Diff, Pair
from playhead_proxy.model import Run
from playhead_proxy.text import clip, count

_MARKS = {
    Agreement.SAME: Styled("=", "faint"),
    Agreement.CHANGED: Styled("~", "warning"),
    Agreement.ONLY_LEFT: Styled("-", "error"),
    Agreement.ONLY_RIGHT: Styled("+", "good"),
}
_MOST_SHOWN = 6


def print_diff(left: Run, right: Run, diff: Diff, *, everything: bool) -> None:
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
