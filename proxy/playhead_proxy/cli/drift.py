"""`playhead drift`, which tells where a provider changed the model behind a name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import option
from playhead_proxy.cli.style import Styled, block, line, print_json, when
from playhead_proxy.insight.drift import ModelChange, ModelHistory, SeenValue
from playhead_proxy.insight.drift import drift as find_drift
from playhead_proxy.model import Json, Run
from playhead_proxy.store import RunFilter, Store
from playhead_proxy.text import clip, count

_MOST = 3


@click.command()
@options.filters
@option("--fingerprints/--no-fingerprints", "Count a new fingerprint as a change.  [default: on]", default=True)
@option("--check", "Exit with 1 if a model or fingerprint changed.", "must_hold")
@options.as_json
@options.store
def drift(fingerprints: bool, must_hold: bool, as_json: bool, store: Path, **filters: Any) -> int:
    """Show where a provider changed the model behind a name.

    It also tells which runs ask for a floating name, such as one that ends in `-latest`.
    """
    with Store.open(store) as opened:
        found = find_drift(opened, filter(RunFilter(**filters).admits, opened.runs()), fingerprints=fingerprints)
    drifted = any(history.changes for history in found.histories)
    if as_json:
        left_out = {"replays": found.replays, "undated": found.undated}
        models = [_history(each) for each in found.histories]
        print_json({"drifted": drifted, "models": models, "left_out": left_out})
        return int(must_hold and drifted)
    if found.histories:
        _print_drift(found.histories)
    else:
        which = "matching run" if any(filters.values()) else "run"
        click.echo(f"No {which} in {store} has a model's answer to compare.", err=True)
    for number, noun in ((found.replays, "saved replay"), (found.undated, "undated import")):
        if number:
            click.echo(f"Left out {count(number, noun)}.", err=True)
    return int(must_hold and drifted)


def _history(history: ModelHistory) -> dict[str, Json]:
    return {
        "provider": history.provider,
        "asked": history.asked,
        "floating": history.floating or None,
        "runs": [run.id for run in history.runs],
        "served": _seen(history.served),
        "fingerprints": _seen(history.fingerprints),
        "rotates": history.rotates,
        "changes": [
            {
                "what": each.what,
                "old": each.old,
                "new": each.new,
                "before": each.before.id,
                "after": each.after.id,
                "at": each.after.started,
                "times": each.times,
            }
            for each in history.changes
        ],
    }


def _seen(values: Sequence[SeenValue]) -> Json:
    return [
        {"value": each.value, "runs": len(each.runs), "first": each.runs[0].id, "last": each.runs[-1].id}
        for each in values
    ]


def _print_drift(histories: Sequence[ModelHistory]) -> None:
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
