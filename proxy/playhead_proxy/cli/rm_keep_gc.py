"""`playhead rm`, `keep` and `gc`, which keep a store small."""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import DURATION, SIZE, option
from playhead_proxy.cli.style import named, say
from playhead_proxy.cli.units import spell_size
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Run, Status
from playhead_proxy.related import standalone
from playhead_proxy.remote.shipped import awaiting_shipment, carry_over
from playhead_proxy.store import Store, Writer, compact, expired, file_size, is_kept
from playhead_proxy.text import count


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@option("--force", "Remove kept runs too.")
@options.store
def rm(references: tuple[str, ...], force: bool, store: Path) -> None:
    """Remove runs from the store. `playhead gc` then erases them from the disk.

    RUN is an id, the start of one, a name (its newest run) or `last`. If one is refused, none is removed.
    """
    with Store.open(store) as opened:
        runs = {run.id: run for run in map(opened.find, references)}.values()
        for run in runs:
            if run.status is Status.RECORDING:
                raise PlayheadError(f"{named(run)} is still recording. Stop it first.")
            if is_kept(run) and not force:
                raise PlayheadError(f"{named(run)} is kept. Add --force to remove it all the same.")
        _remove(opened, list(runs), Writer.remove)
    for run in runs:
        say(f"removed {named(run)}")


@click.command()
@options.run()
@option("--no", "Stop keeping the run.", "release")
@options.store
def keep(run: str, release: bool, store: Path) -> None:
    """Protect a run from `gc`, from a sidecar's limits and from `rm`, by labelling it `keep`."""
    with Store.open(store) as opened:
        found = opened.find(run)
        with Writer(opened) as writer:
            writer.keep(found.id, not release).result()
    say(f"{named(found)} is {'no longer kept' if release else 'kept'}")


@click.command()
@option("--max-age", "Remove the runs that ended longer ago than this, such as 12h or 7d.", type=DURATION)
@option("--max-size", "Remove the oldest runs until the rest fit in this, such as 500MB or 2GB.", type=SIZE)
@option("--dry-run", "Say what would be removed, and change nothing.")
@options.store
def gc(max_age: float | None, max_size: int | None, dry_run: bool, store: Path) -> None:
    """Remove old runs, and give the space of all removed runs back to the disk.

    Runs that are kept, recording or waiting for a sidecar to ship them stay. With no limit, every run stays.
    """
    before = file_size(store)
    if before is None:
        say(f"there is no store at {store}")
        return
    with Store.open(store) as opened:
        is_owed, is_needed = awaiting_shipment(opened), standalone.needed(opened)
        owed, needed = list[Run](), list[Run]()

        def spare(run: Run) -> bool:
            if is_owed(run):
                owed.append(run)
            elif is_needed(run):
                needed.append(run)
            else:
                return False
            return True

        runs = expired(opened, max_age=max_age, max_size=max_size, spare=spare)
        if owed:
            say(f"sparing {count(len(owed), 'run')} not yet shipped; `playhead push` ships, `playhead rm` removes")
        if needed:
            say(f"sparing {count(len(needed), 'run')} that a kept or recording run needs")
        sizes = opened.sizes()
        if not dry_run:
            _remove(opened, runs, Writer.expire)
            left = opened.sizes()
            runs = [run for run in runs if run.id not in left]
    for run in runs:
        say(f"{'would remove' if dry_run else 'removed'} {named(run)}, {spell_size(sizes.pop(run.id, 0))}")
    if max_size is not None and sizes and (rest := sum(sizes.values())) > max_size:
        say(f"{spell_size(rest)} stay, which is over --max-size: those runs are kept, recording or not yet shipped")
    if dry_run:
        say(f"{count(len(runs), 'run')} would be removed; nothing was changed")
    elif compact(store):
        after = file_size(store) or 0
        say(f"removed {count(len(runs), 'run')}; the store went from {spell_size(before)} to {spell_size(after)}")
    else:
        say(
            f"removed {count(len(runs), 'run')}, but did not compact the store: another process has it open. "
            "New runs will reuse the space. To shrink the file and erase what was removed, stop it and run gc again."
        )


def _remove(store: Store, runs: list[Run], how: Callable[[Writer, str], Future[None]]) -> None:
    """The runs that stay are first given what they need of these."""
    if runs:
        with Writer(store) as writer:
            for run in standalone.settle(store, writer, runs):
                carry_over(store.directory, run, store.run(run.id))
            for removal in [how(writer, run.id) for run in runs]:
                removal.result()
