"""`playhead verify`, which checks a store and can salvage a damaged one."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import PATH, option
from playhead_proxy.cli.style import named, print_json
from playhead_proxy.store import VerifyResult, verify
from playhead_proxy.text import count, printable

_FAULTS_SHOWN = 10


@click.command("verify")
@options.as_json
@option("--salvage DIR", "Also copy what is undamaged to a new store in DIR.", type=PATH)
@options.store
def verify_(as_json: bool, salvage: Path | None, store: Path) -> int:
    """Check every page and every step in the store. The exit code is 1 if any is damaged."""
    salvage = salvage and salvage.expanduser()
    verdict = verify(store, salvage=salvage)
    if as_json:
        damaged = [
            {"id": run.id, "name": run.name, "losses": [asdict(loss) for loss in losses]}
            for run, losses in verdict.damaged
        ]
        found = {"sound": verdict.is_sound, "runs": verdict.runs, "steps": verdict.steps, "faults": verdict.faults}
        print_json(found | {"damaged": damaged, "salvaged": salvage and str(salvage)})
    else:
        for line in _as_text(verdict, store, salvage):
            click.echo(printable(line))
    return 0 if verdict.is_sound else 1


def _as_text(verdict: VerifyResult, store: Path, salvage: Path | None) -> Iterable[str]:
    holdings = f"{count(verdict.runs, 'run')} with {count(verdict.steps, 'step')}"
    yield f"The store at {store} is " + (f"sound: {holdings}." if verdict.is_sound else "damaged:")
    yield from (f"  {fault}" for fault in verdict.faults[:_FAULTS_SHOWN])
    if more := verdict.faults[_FAULTS_SHOWN:]:
        yield f"  and {count(len(more), 'more fault')}, which --json lists"
    for run, losses in verdict.damaged:
        yield named(run)
        yield from (f"  {loss}" for loss in losses)
    if salvage:
        yield f"Copied {holdings} to {salvage}, {len(verdict.damaged):,} of them with a gap."
    elif not verdict.is_sound:
        whole = count(verdict.runs - len(verdict.damaged), "whole run")
        yield f"Found {whole}. `playhead verify --salvage DIR` copies all that is left into a new store."
