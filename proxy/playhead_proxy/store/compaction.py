"""Gives free pages back to the file system, by writing the records to a new file that takes the old one's place.

A process that had the old file open would go on writing to it unseen. So each holds a shared lock on the file, which it
takes while it holds the directory's. Compaction holds both alone: it starts only if nobody has the store open, and
whoever opens it meanwhile waits for the new file.

LMDB's own compacting copy keeps pages as they are, with the remains of removed records in their unused space.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playhead_proxy.store import audit, codec, directory, headers
from playhead_proxy.store.errors import Damage, explaining
from playhead_proxy.store.free import FreePages
from playhead_proxy.store.headers import DATA_FILE
from playhead_proxy.store.locks import locked
from playhead_proxy.store.tree import Tree


def file_size(path: Path) -> int | None:
    """None if there is no store."""
    with explaining(path, "read"):
        return (path / DATA_FILE).stat().st_size if directory.has_store(path) else None


def compact(path: Path) -> bool:
    """False, with nothing done, if any process has the store open, this one included."""
    with explaining(path, "compacted"), ExitStack() as held:
        try:
            folder, file, tree = held.enter_context(alone(path))
        except BlockingIOError:
            return False
        directory.write_data_file(path, folder, _records(tree), like=os.fstat(file))
        return True


@contextmanager
def alone(path: Path) -> Iterator[tuple[int, int, Tree]]:
    """The directory and the data file, both locked, and the records. Raises BlockingIOError if the store is open."""
    with locked(path) as folder, locked(path / DATA_FILE, fcntl.LOCK_EX | fcntl.LOCK_NB) as file:
        audit.check(file)
        directory.remove_drafts(path)
        header = audit.newest(file, headers.both(file))
        yield folder, file, Tree(file, header, header.records, FreePages(file, header))


def _records(tree: Tree) -> Iterator[tuple[bytes, bytes]]:
    """Stops at any damage, since the old file may hold the only copy from which to salvage."""
    count = 0
    for key, record in tree.onward(b""):
        codec.verify(key, record)
        count += 1
        yield key, record
    if count != tree.header.records.entries:
        raise Damage("the number of its records is wrong")
