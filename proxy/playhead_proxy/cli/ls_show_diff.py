"""`playhead ls`, `show` and `diff`, which read runs."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from playhead_proxy.cli import options, push_pull
from playhead_proxy.cli.terminal.style import print_json, say
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Run
from playhead_proxy.store import Store
from playhead_proxy.text import count

if TYPE_CHECKING:
    from playhead_proxy.insight.search import SearchHit
    from playhead_proxy.remote.catalog import RunFilter


@click.command()
@options.filters
@click.option("--grep", metavar="TEXT", help="List only runs with this text, in any case, in a prompt, reply or call.")
@click.option("--limit", "-n", metavar="N", type=click.IntRange(min=1), help="List at most N runs.")
@click.option(
    "--remote",
    "url",
    metavar="[URL]",
    is_flag=False,
    flag_value="",
    help="List the runs in object storage. The default URL is $PLAYHEAD_REMOTE, or else the setting `remote`.",
)
@options.as_json
@options.store
def ls(
    since: float | None,
    until: float | None,
    labels: tuple[str, ...],
    grep: str | None,
    limit: int | None,
    url: str | None,
    as_json: bool,
    store: Path,
) -> int:
    """List the runs, newest first."""
    from playhead_proxy.cli.terminal.runs import print_runs
    from playhead_proxy.insight.views import run_summary
    from playhead_proxy.remote.catalog import RunFilter

    query, damage = RunFilter(since, until, labels, grep), list[PlayheadError]()
    where = str(store) if url is None else push_pull.chosen(url)
    with closing(_stored(store, query) if url is None else _shipped(where, query, damage)) as found_runs:
        runs = list(islice(found_runs, limit))
    if as_json:
        print_json([run_summary(run) | ({"found_in_step": found.index} if found else {}) for run, found in runs])
    elif runs:
        print_runs(runs)
    elif since or until or labels or grep:
        click.echo(f"No run in {where} matches.", err=True)
    elif url is None:
        click.echo(f"No runs in {where} yet. Record one with: playhead record -- python agent.py", err=True)
    else:
        click.echo(f"No runs in {where} yet. Send some with: playhead push", err=True)
    for each in damage:
        say(f"left out a run: {each}")
    return int(bool(damage))


def _stored(store: Path, query: "RunFilter") -> Generator[tuple[Run, "SearchHit | None"]]:
    from playhead_proxy.insight.search import matches

    with Store.open(store) as opened:
        for run in filter(query.admits, opened.runs()):
            found = matches(opened.load(run.id), query.grep) if query.grep else None
            if found or not query.grep:
                yield run, found


def _shipped(url: str, query: "RunFilter", damage: list[PlayheadError]) -> Generator[tuple[Run, "SearchHit | None"]]:
    from playhead_proxy.remote import catalog
    from playhead_proxy.remote.bucket import Bucket

    for hit in catalog.search(Bucket(url), query, damage.append):
        yield hit.run, hit.found


@click.command()
@options.run()
@click.argument("step", type=int, required=False)
@options.thread
@click.option("--full", is_flag=True, help="Do not shorten long texts.")
@click.option("--raw", is_flag=True, help="Show a model call's HTTP exchange in place of its conversation.")
@options.as_json
@options.store
def show(run: str, step: int | None, thread: int | None, full: bool, raw: bool, as_json: bool, store: Path) -> None:
    """Show a run as a timeline, or all of one step.

    RUN is an id, the start of one, a name (its newest run), `last` or a fixture. Steps are numbered from 1.
    """
    from playhead_proxy.cli.terminal.runs import print_step, print_timeline
    from playhead_proxy.insight import views
    from playhead_proxy.related import threads

    with options.opened_run(store, run) as recording:
        total = len(recording.steps)
        if step is not None and not 1 <= step <= total:
            raise PlayheadError(f"there is no step {step}: run {recording.run.id} has {count(total, 'step')}")
        only = None if thread is None else set(threads.positions(recording, thread))
        if as_json and step is not None:
            print_json(next(views.step_views(recording, {step - 1})))
        elif as_json:
            print_json(views.run_view(recording, list(views.step_views(recording, only))))
        elif step is not None:
            print_step(recording.steps[step - 1], step, raw=raw)
        else:
            print_timeline(recording, only, full=full)


@click.command()
@options.run("left")
@options.run("right")
@click.option("--all", "everything", is_flag=True, help="Show every difference in full, not just the first.")
@options.as_json
@options.store
def diff(left: str, right: str, everything: bool, as_json: bool, store: Path) -> int:
    """Show where two runs first really differ, and which pins changed.

    Clocks, newly made ids and folders do not count. The exit code is 1 if the runs differ.
    """
    from playhead_proxy.cli.terminal.diff import print_diff
    from playhead_proxy.insight.diff import diff

    with options.opened_run(store, left) as a, options.opened_run(store, right) as b:
        found = diff(a, b, options.rules_for(a))
    if as_json:
        print_json({"left": a.run.id, "right": b.run.id, "differ": found.first is not None, **asdict(found)})
    else:
        print_diff(a.run, b.run, found, everything=everything)
    return int(found.first is not None)


COMMANDS = (ls, show, diff)
