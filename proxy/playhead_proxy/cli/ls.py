"""`playhead ls`, which lists the runs in the store or in object storage."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import COUNT, option
from playhead_proxy.cli.style import STATUS_STYLES, Styled, labels_of, line, marked, print_json, say, when
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Run
from playhead_proxy.store import RunFilter, Store
from playhead_proxy.text import clip, printable

if TYPE_CHECKING:
    from playhead_proxy.insight.search import SearchHit

_NAME = 40

type _Found = tuple[Run, SearchHit | None]


@click.command()
@options.filters
@option("--grep TEXT", "List only runs with this text, in any case, in a prompt, reply or call.")
@option("--limit, -n N", "List at most N runs.", type=COUNT)
@option(
    "--remote [URL]",
    "List the runs in object storage. The default URL is $PLAYHEAD_REMOTE, or else the setting `remote`.",
    "url",
    is_flag=False,
    flag_value="",
)
@options.as_json
@options.store
def ls(limit: int | None, url: str | None, as_json: bool, store: Path, **filters: Any) -> int:
    """List the runs, newest first."""
    query, damage = RunFilter(**filters), list[PlayheadError]()
    where = str(store) if url is None else options.remote_url(url)
    with closing(_stored(store, query) if url is None else _shipped(where, query, damage)) as found_runs:
        runs = list(islice(found_runs, limit))
    if as_json:
        from playhead_proxy.insight.views import run_summary

        print_json([run_summary(run) | ({"found_in_step": found.index} if found else {}) for run, found in runs])
    elif runs:
        _print_runs(runs)
    elif any(filters.values()):
        click.echo(f"No run in {where} matches.", err=True)
    elif url is None:
        click.echo(f"No runs in {where} yet. Record one with: playhead record -- python agent.py", err=True)
    else:
        click.echo(f"No runs in {where} yet. Send some with: playhead push", err=True)
    for each in damage:
        say(f"left out a run: {each}")
    return int(bool(damage))


def _stored(store: Path, query: RunFilter) -> Generator[_Found]:
    with Store.open(store) as opened:
        runs = filter(query.admits, opened.runs())
        if query.grep:
            from playhead_proxy.insight.search import matches

            yield from ((run, found) for run in runs if (found := matches(opened.load(run.id), query.grep)))
        else:
            yield from ((run, None) for run in runs)


def _shipped(url: str, query: RunFilter, damage: list[PlayheadError]) -> Generator[_Found]:
    from playhead_proxy.remote import bucket, catalog

    return ((hit.run, hit.found) for hit in catalog.search(bucket.Bucket(url), query, damage.append))


def _print_runs(runs: Sequence[_Found]) -> None:
    width = max(len("NAME"), *(len(clip(printable(run.name), _NAME)) for run, _ in runs))
    line(Styled(f"{'ID':16}  {'NAME':{width}}  {'STARTED':19}  {'STATUS':11}  STEPS  LABELS", "strong"))
    for run, found in runs:
        line(
            f"{run.id:16}  {clip(printable(run.name), _NAME):{width}}  {when(run)}  ",
            Styled(f"{run.status:11}", STATUS_STYLES[run.status]),
            f"  {run.step_count:5}  {labels_of(run)}",
        )
        if found and found.index:
            line(Styled(f"    step {found.index}  ", "faint"), *marked(found.excerpt))
