"""Writes every run anew, through an editor, into a file that takes the old one's place.

Editing records where they lie would not erase anything. A text may be spread over blobs that many steps share, a step
that was written twice leaves blobs that nothing names, and LMDB keeps old pages. So each run is read as its steps and
stored again, in a store of its own inside the directory. The locks are those of compaction.
"""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from playhead_proxy.lazy import LazySteps
from playhead_proxy.model import Recording
from playhead_proxy.store import catalog, compaction, contents, directory, keys, version
from playhead_proxy.store.bodies import BodyReader
from playhead_proxy.store.errors import Damage, Refusal, explaining
from playhead_proxy.store.headers import DATA_FILE
from playhead_proxy.store.reader import Store
from playhead_proxy.store.recent import Recent
from playhead_proxy.store.table import Table
from playhead_proxy.store.writer import Writer, size_of

_CACHE_BYTES = 32 << 20
_QUEUED_BYTES, _QUEUED_WRITES = 32 << 20, 1000


def rebuild(path: Path, edit: Callable[[Recording], Recording]) -> None:
    """Changes all the runs or none. Raises `StoreError` if any process has the store open, this one included."""
    with explaining(path, "rewritten"), ExitStack() as held:
        try:
            folder, file, tree = held.enter_context(compaction.alone(path))
        except BlockingIOError:
            raise Refusal(
                "is open in another process, so nothing was changed. "
                "Stop any recording, replay, sidecar or viewer that uses it, and try again."
            ) from None
        draft = path / directory.DRAFT_STORE
        held.callback(shutil.rmtree, draft, ignore_errors=True)
        with Store.open(draft, create=True) as store, Writer(store) as writer:
            _write(writer, map(edit, _recordings(Table(tree))))
        directory.install(draft / DATA_FILE, path, folder, like=os.fstat(file))


def _recordings(table: Table) -> Iterator[Recording]:
    """In order of arrival, which `last` and names go by. No writer is alive, so no run is still recording."""
    if version.check(table) != version.CURRENT:
        raise Refusal("has an older format, and could not be converted. Check that it is writable.")
    listings = [catalog.need(table, record["id"]) for record in table.scan(keys.RUNS)]
    if len(listings) != table.need(keys.CENSUS)["runs"]:
        raise Damage("the number of its runs is wrong")
    for listing in sorted(listings, key=lambda listing: listing.serial):
        yield _recording(table, listing).as_copy()


def _recording(table: Table, listing: catalog.Listing) -> Recording:
    entries = contents.entries(table, listing.serial)
    bodies = BodyReader(table, listing.serial, Recent[int, Any](_CACHE_BYTES))
    steps = LazySteps(lambda at: contents.get_step(entries[at], bodies, with_body=True), range(len(entries)))
    return Recording(listing.run, steps, contents.notes(table, listing.serial))


def _write(writer: Writer, recordings: Iterator[Recording]) -> None:
    """Many writes share a commit, but only so many wait in memory."""
    queued: deque[Future[None]] = deque()
    size = 0
    for written, weight in _writes(writer, recordings):
        queued.append(written)
        size += weight
        if size > _QUEUED_BYTES or len(queued) > _QUEUED_WRITES:
            size = 0
            while queued:
                queued.popleft().result()
    for written in queued:
        written.result()


def _writes(writer: Writer, recordings: Iterator[Recording]) -> Iterator[tuple[Future[None], int]]:
    for recording in recordings:
        run = recording.run
        yield writer.put_run(run), 0
        for step in recording.steps:
            yield writer.put_step(run.id, step, can_wait=True), size_of(step)
        for note in recording.notes:
            yield writer.put_note(run.id, note), 0
