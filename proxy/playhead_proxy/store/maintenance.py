"""Upkeep of a whole store: choosing the runs that have expired, and rewriting all runs to erase something from them."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from playhead_proxy.model import Recording, Run, Status
from playhead_proxy.store import catalog, directory, keys, records
from playhead_proxy.store.catalog import is_kept
from playhead_proxy.store.errors import StoreDamage, StoreRefusal, explaining
from playhead_proxy.store.lmdb_file.pages import DATA_FILE
from playhead_proxy.store.reader import Store
from playhead_proxy.store.table import Table
from playhead_proxy.store.writer import Writer


def expired(
    store: Store, *, max_age: float | None, max_size: int | None, spare: Callable[[Run], bool] = lambda run: False
) -> list[Run]:
    """Lists, oldest first, the runs that ended over `max_age` seconds ago, and more until the rest fit in `max_size`.

    A run that is recording, kept or spared is never among them, so the rest may still not fit.
    """
    if max_age is None and max_size is None:
        return []
    sizes = {} if max_size is None else store.sizes()
    excess = sum(sizes.values()) - (max_size or 0)
    now = time.time()
    chosen = []
    for run in sorted(store.runs(), key=lambda run: (_last_active(run), run.started)):
        if excess <= 0 and (max_age is None or now - _last_active(run) <= max_age):
            break
        if run.status is not Status.RECORDING and not is_kept(run) and not spare(run):
            chosen.append(run)
            excess -= sizes.get(run.id, 0)
    return chosen


def _last_active(run: Run) -> float:
    return run.started if run.ended is None else run.ended


def rebuild(path: Path, edit: Callable[[Recording], Recording]) -> None:
    """Changes all the runs or none. Raises `StoreError` if any process has the store open, this one included.

    Editing records where they lie would not erase anything. A text may be spread over blobs that many steps share, a
    step that was written twice leaves blobs that nothing names, and LMDB keeps old pages. So each run is stored again,
    in a store of its own inside the directory, whose file then takes the old one's place.
    """
    with explaining(path, "rewritten"), ExitStack() as held:
        try:
            folder, file, tree = held.enter_context(directory.alone(path))
        except BlockingIOError:
            raise StoreRefusal(
                "is open in another process, so nothing was changed. "
                "Stop any recording, replay, sidecar or viewer that uses it, and try again."
            ) from None
        draft = path / directory.DRAFT_STORE
        held.callback(shutil.rmtree, draft, ignore_errors=True)
        with Store.open(draft, create=True) as store, Writer(store) as writer:
            writer.copy_in((each.run, each.steps, each.notes) for each in map(edit, _recordings(Table(tree))))
        directory.install(draft / DATA_FILE, path, folder, like=os.fstat(file))


def _recordings(table: Table) -> Iterator[Recording]:
    """Yields them in order of arrival, which `last` and names go by. With no writer alive, none is recording."""
    if catalog.check_version(table) != catalog.FORMAT_VERSION:
        raise StoreRefusal("has an older format, and could not be converted. Check that it is writable.")
    listings = [catalog.need(table, record["id"]) for record in table.scan(keys.RUNS)]
    if len(listings) != table.need(keys.CENSUS)["runs"]:
        raise StoreDamage("the number of its runs is wrong")
    for listing in sorted(listings, key=lambda listing: listing.serial):
        yield records.load(table, listing.serial, listing.run, lambda work: work(table)).as_copy()
