"""`playhead drift`, which tells where a provider changed the model behind a name."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.terminal.style import print_json
from playhead_proxy.model import Json
from playhead_proxy.store import Store
from playhead_proxy.text import count

if TYPE_CHECKING:
    from playhead_proxy.insight.drift import ModelHistory, SeenValue


@click.command()
@options.filters
@click.option(
    "--fingerprints/--no-fingerprints", default=True, help="Count a new fingerprint as a change.  [default: on]"
)
@click.option("--check", "must_hold", is_flag=True, help="Exit with 1 if a model or fingerprint changed.")
@options.as_json
@options.store
def drift(
    since: float | None,
    until: float | None,
    labels: tuple[str, ...],
    fingerprints: bool,
    must_hold: bool,
    as_json: bool,
    store: Path,
) -> int:
    """Show where a provider changed the model behind a name.

    It also tells which runs ask for a floating name, such as one that ends in `-latest`.
    """
    from playhead_proxy.cli.terminal.drift import print_drift
    from playhead_proxy.insight.drift import drift
    from playhead_proxy.remote.catalog import RunFilter

    with Store.open(store) as opened:
        found = drift(opened, filter(RunFilter(since, until, labels).admits, opened.runs()), fingerprints=fingerprints)
    drifted = any(history.changes for history in found.histories)
    if as_json:
        left_out = {"replays": found.replays, "undated": found.undated}
        models = [_history(each) for each in found.histories]
        print_json({"drifted": drifted, "models": models, "left_out": left_out})
        return int(must_hold and drifted)
    if found.histories:
        print_drift(found.histories)
    else:
        which = "matching run" if since or until or labels else "run"
        click.echo(f"No {which} in {store} has a model's answer to compare.", err=True)
    for number, noun in ((found.replays, "saved replay"), (found.undated, "undated import")):
        if number:
            click.echo(f"Left out {count(number, noun)}.", err=True)
    return int(must_hold and drifted)


def _history(history: "ModelHistory") -> dict[str, Json]:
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


def _seen(values: Sequence["SeenValue"]) -> Json:
    return [
        {"value": each.value, "runs": len(each.runs), "first": each.runs[0].id, "last": each.runs[-1].id}
        for each in values
    ]


COMMANDS = (drift,)
