"""The commands that read the store."""

import json
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.engine import views
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Json
from playhead_proxy.store import Store
from playhead_proxy.text import count


@click.command()
@options.as_json
@options.store
def ls(as_json: bool, store: Path) -> None:
    """List the runs, newest first."""
    with Store.open(store) as opened:
        runs = list(opened.runs())
    if as_json:
        _print_json([views.run_summary(run) for run in runs])
    elif not runs:
        click.echo(f"No runs in {store} yet. Record one with: playhead record -- python agent.py", err=True)
    else:
        from playhead_proxy.cli import terminal

        terminal.print_runs(runs)


@click.command()
@click.argument("run")
@click.argument("step", type=int, required=False)
@options.as_json
@options.store
def show(run: str, step: int | None, as_json: bool, store: Path) -> None:
    """Show a run's steps, or all of one step.

    RUN is an id, the start of one, a name (its newest run) or `last`. Steps are numbered from 1.
    """
    from playhead_proxy.cli import terminal

    with Store.open(store) as opened:
        recording = opened.load(opened.find(run).id)
        outline = opened.outline(recording.run.id)
        indexes = {each.id: index for index, each in enumerate(outline, 1)}
        total = len(recording.steps)
        if step is not None and not 1 <= step <= total:
            raise PlayheadError(f"there is no step {step}: run {recording.run.id} has {count(total, 'step')}")
        if as_json:
            chosen = enumerate(recording.steps, 1) if step is None else [(step, recording.steps[step - 1])]
            steps: list[Json] = [views.step_view(each, index, indexes.get(each.parent or "")) for index, each in chosen]
            _print_json(views.run_view(recording, steps) if step is None else steps[0])
        elif step is None:
            terminal.print_run(recording, outline)
        else:
            terminal.print_step(recording.steps[step - 1], step)


def _print_json(value: Json) -> None:
    click.echo(json.dumps(value, indent=2))


COMMANDS = (ls, show)
