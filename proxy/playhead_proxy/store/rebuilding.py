"""Rewrites all the runs of a store, to erase something from them."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import batched
from operator import itemgetter
from pathlib import Path

from playhead_proxy.model import Recording
from playhead_proxy.store import catalog, directory, keys, records
from playhead_proxy.store.errors import StoreRefusal, explaining
from playhead_proxy.store.lmdb_file.tree import DATA_FILE
from playhead_proxy.store.reader import Store
from playhead_proxy.store.table import Table
from playhead_proxy.store.writer import Writer

_RUNS_A_COMMIT = 16


def rebuild(path: Path, edit: Callable[[Recording], Recording]) -> None:
    """Changes all the runs or none. Raises `StoreError` if any process has the store open, this one included.

    Editing records where they lie would not erase anything. A text may be spread over blobs that many steps share, a
    step that was written twice leaves blobs that nothing names, and LMDB keeps old pages. So each run is stored again,
    in a store of its own inside the directory, whose file then takes the old one's place.
    """
    with explaining(path, "rewritten"), ExitStack() as held:
        try:
            folder, old, tree = held.enter_context(directory.alone(path))
        except BlockingIOError:
            raise StoreRefusal(
                "is open in another process, so nothing was changed. "
                "Stop any recording, replay, sidecar or viewer that uses it, and try again."
            ) from None
        draft = path / directory.DRAFT_STORE
        held.callback(shutil.rmtree, draft, ignore_errors=True)
        with Store.open(draft, create=True) as store, Writer(store) as writer:
            for batch in batched(map(edit, _recordings(tree)), _RUNS_A_COMMIT):
                for written in [writer.put_recording(each) for each in batch]:
                    written.result()
        directory.install(draft / DATA_FILE, path, folder, like=old)


def _recordings(table: Table) -> Iterator[Recording]:
    """Yields them in order of arrival, which `last` and names go by. With no writer alive, none is recording."""
    if catalog.check_version(table) != catalog.FORMAT_VERSION:
        raise StoreRefusal("has an older format, and could not be converted. Check that it is writable.")
    for record in sorted(table.scan_exactly(keys.RUNS, table.need(keys.CENSUS)["runs"]), key=itemgetter("serial")):
        yield records.load(table, record["id"]).as_copy()
