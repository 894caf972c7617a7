"""The store's directory, and how a new data file gets into it: when the store is created, compacted or rebuilt.

A process that had the old file open would go on writing to it unseen. So each holds a shared lock on the file, which it
takes while it holds the directory's. Compaction holds both alone: it starts only if nobody has the store open, and
whoever opens it meanwhile waits for the new file.
"""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path

import lmdb

from playhead_proxy.store import catalog, keys, table
from playhead_proxy.store.errors import StoreDamage, StoreRefusal, explaining
from playhead_proxy.store.lmdb_file import audit
from playhead_proxy.store.lmdb_file.tree import DATA_FILE, Tree, snapshot
from playhead_proxy.store.locks import locked

LMDB_0_9 = 0
"""py-lmdb bundles two engines with incompatible files, and an environment variable can change its default."""

DRAFT_STORE = "rebuilding.new"
_DRAFT_FILE = f"{DATA_FILE}.new"
_RECORDS_PER_COMMIT = 1000
_SPARE_MAP = 16 << 20


def has_store(path: Path) -> bool:
    try:
        (path / DATA_FILE).stat()
    except FileNotFoundError:
        return False
    except NotADirectoryError:
        raise StoreRefusal("cannot be used: a file is in the way. Name a directory with --store.") from None
    return True


def create_store(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(path) as folder:
        if has_store(path):
            return
        if not any(path.iterdir()):  # otherwise it may be the user's own directory, with files that git should see
            (path / ".gitignore").write_text("*\n")
            with suppress(PermissionError):  # a mounted volume may belong to someone else
                path.chmod(0o700)
        empty = {keys.CENSUS: {"runs": 0, "serials": 0}, keys.FORMAT: catalog.FORMAT_VERSION}
        write_data_file(path, folder, [(key, table.seal(key, empty[key])) for key in sorted(empty)])


def write_data_file(
    path: Path, folder: int, records: Iterable[tuple[bytes, bytes]], *, like: os.stat_result | None = None
) -> None:
    """`folder` is the directory, locked. `records` are in order. `like` is the file whose place this one takes.

    The file appears whole or not at all, so one that is empty has been cut short and is never taken for new.
    """
    draft = path / _DRAFT_FILE
    draft.unlink(missing_ok=True)
    room = _SPARE_MAP + (2 * like.st_size if like else 0)
    try:
        with lmdb.open(
            str(draft), map_size=room, subdir=False, lock=False, sync=False, mode=0o600, lib_version=LMDB_0_9
        ) as environment:
            for batch in batched(records, _RECORDS_PER_COMMIT):
                with environment.begin(write=True) as transaction:
                    for key, record in batch:
                        transaction.put(key, record, append=True)
            environment.sync(True)
        install(draft, path, folder, like=like)
    finally:
        draft.unlink(missing_ok=True)


def install(draft: Path, path: Path, folder: int, *, like: os.stat_result | None) -> None:
    """Makes `draft`, which has been synced, the store's data file."""
    if like:
        draft.chmod(stat.S_IMODE(like.st_mode))
        with suppress(PermissionError):  # root must not take the store from its owner; nobody else can give it
            os.chown(draft, like.st_uid, like.st_gid)
    draft.replace(path / DATA_FILE)
    os.fsync(folder)


def file_size(path: Path) -> int | None:
    """Returns None if there is no store."""
    with explaining(path, "read"):
        return (path / DATA_FILE).stat().st_size if has_store(path) else None


def compact(path: Path) -> bool:
    """Gives free pages back to the file system. Returns False, with nothing done, if any process has the store open.

    LMDB's own compacting copy keeps pages as they are, with the remains of removed records in their unused space.
    """
    with explaining(path, "compacted"), suppress(BlockingIOError), alone(path) as (folder, old, tree):
        write_data_file(path, folder, _records(tree), like=old)
        return True
    return False


@contextmanager
def alone(path: Path) -> Iterator[tuple[int, os.stat_result, Tree]]:
    """Gives the locked directory, the file's status and its records. Raises BlockingIOError if the store is open."""
    with locked(path) as folder, locked(path / DATA_FILE, fcntl.LOCK_EX | fcntl.LOCK_NB) as file:
        audit.check(file)
        # Drafts that a crash left behind hold runs, or values, that have since been removed.
        (path / _DRAFT_FILE).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(path / DRAFT_STORE)
        yield folder, os.fstat(file), snapshot(file, audit.newest(file))


def _records(tree: Tree) -> Iterator[tuple[bytes, bytes]]:
    """Stops at any damage, since the old file may hold the only copy from which to salvage."""
    count = 0
    for key, record in tree.walk(b""):
        table.verify_record(key, record)
        count += 1
        yield key, record
    if count != tree.header.records.entries:
        raise StoreDamage("the number of its records is wrong")
