"""Prints, for each model that runs asked for, what answered, and where that changed."""

from collections.abc import Sequence

from playhead_proxy.cli.terminal.style import Styled, block, line, when
from playhead_proxy.insight.drift import ModelChange, ModelHistory
from playhead_proxy.model import Run
from playhead_proxy.text import clip, count

_MOST = 3


def print_drift(histories: Sequence[ModelHistory]) -> None:
    for history in histories:
        line(
            Styled(history.asked, "strong"), Styled(f"  {history.provider}, {count(len(history.runs), 'run')}", "faint")
        )
        served = [f"{each.value} ({count(len(each.runs), 'run')})" for each in history.served]
        block(2, "served", _some(served) or "the replies do not say")
        if history.fingerprints:
            rotating = f"rotates; {count(len(history.fingerprints), 'fingerprint')}: " if history.rotates else ""
            block(2, "backend", rotating + _some([each.value for each in history.fingerprints]))
        if history.floating:
            block(2, Styled("floating", "warning"), history.floating)
            block(2, "used by", _some(list(dict.fromkeys(clip(run.name, 40) for run in history.runs))))
        for what in ("model", "fingerprint"):
            changes = [change for change in history.changes if change.what == what]
            if len(changes) > _MOST:
                block(2, "", f"{count(len(changes) - _MOST, f'earlier {what} change')}; --json lists all", "faint")
            for change in changes[-_MOST:]:
                _print_change(change)
        line()
    changes_in_all = sum(len(history.changes) for history in histories)
    floating = count(sum(bool(history.floating) for history in histories), "floating name")
    found = Styled(count(changes_in_all, "change"), "error") if changes_in_all else Styled("No change seen", "good")
    line(found, f", {floating}.")


def _print_change(change: ModelChange) -> None:
    again = f" ({change.times:,} times)" if change.times > 1 else ""
    block(2, Styled("changed", "error"), f"{change.what} {_some(change.old)} → {_some(change.new)}{again}")
    sides = {"last old": change.before, "first new": change.after}
    for label, run in ({"within": change.after} if change.before is change.after else sides).items():
        block(4, label, _named(run))


def _named(run: Run) -> str:
    return f"{run.id}  {when(run)}  {clip(run.name, 26)}"


def _some(texts: Sequence[str]) -> str:
    """Lists the last few, and counts the others."""
    return ", ".join(texts[-_MOST:]) + (f" and {len(texts) - _MOST:,} earlier" if len(texts) > _MOST else "")
