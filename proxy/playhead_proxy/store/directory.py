"""The store's directory, and the creation of an empty store in it."""

import os
from contextlib import suppress
from pathlib import Path

import lmdb

from playhead_proxy.store import catalog, version
from playhead_proxy.store.errors import Refusal
from playhead_proxy.store.locks import locked
from playhead_proxy.store.table import Table

DATA_FILE = "data.mdb"
LMDB_0_9 = 0
"""py-lmdb bundles two engines with incompatible files, and an environment variable can change its default."""


def has_store(path: Path) -> bool:
    try:
        (path / DATA_FILE).stat()
    except FileNotFoundError:
        return False
    except NotADirectoryError:
        raise Refusal("cannot be used: a file is in the way. Name a directory with --store.") from None
    return True


def create_store(path: Path) -> None:
    """The data file appears whole or not at all, so one that is empty has been cut short and is never taken for new."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(path) as directory:
        if has_store(path):
            return
        if not any(path.iterdir()):  # otherwise it may be the user's own directory, with files that git should see
            (path / ".gitignore").write_text("*\n")
            with suppress(PermissionError):  # a mounted volume may belong to someone else
                path.chmod(0o700)
        draft = path / f"{DATA_FILE}.new"
        draft.unlink(missing_ok=True)
        with (
            lmdb.open(str(draft), subdir=False, lock=False, mode=0o600, lib_version=LMDB_0_9) as environment,
            environment.begin(write=True) as transaction,
        ):
            version.stamp(Table(transaction))
            catalog.create(Table(transaction))
        draft.rename(path / DATA_FILE)
        os.fsync(directory)
