"""The store's directory, and how a new data file gets into it."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import batched
from pathlib import Path

import lmdb

from playhead_proxy.store import catalog, codec, keys, version
from playhead_proxy.store.errors import Refusal
from playhead_proxy.store.headers import DATA_FILE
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
        raise Refusal("cannot be used: a file is in the way. Name a directory with --store.") from None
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
        empty = {keys.CENSUS: catalog.EMPTY_CENSUS, keys.FORMAT: version.CURRENT}
        write_data_file(path, folder, [(key, codec.seal(key, empty[key])) for key in sorted(empty)])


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


def remove_drafts(path: Path) -> None:
    """Those that a crash left behind hold runs, or values, that have since been removed. The directory is locked."""
    (path / _DRAFT_FILE).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(path / DRAFT_STORE)
