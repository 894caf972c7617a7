"""What can go wrong with a store, and the one place that puts it into words."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb

from playhead_proxy.errors import PlayheadError
from playhead_proxy.text import printable


class StoreError(PlayheadError):
    """Names the store, the cause and what to do."""


class StoreDamage(Exception):
    """The files do not hold what was written. The message says how that showed."""


class StoreRefusal(Exception):
    """The store cannot do what was asked. The message continues "The store at PATH ..." and ends with advice."""


DAMAGE = (
    StoreDamage,
    lmdb.BadTxnError,
    lmdb.CorruptedError,
    lmdb.CursorFullError,
    lmdb.IncompatibleError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.VersionMismatchError,
)
FAILURES = (StoreDamage, StoreRefusal, lmdb.Error, OSError)
_NEXT_TO_NOTHING = 1 << 20
_MAKE_ROOM = "Check that its disk has room"
NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)
_ADVICE = {
    **dict.fromkeys(NOT_WRITABLE, "Check its owner, its permissions and how it is mounted"),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO), _MAKE_ROOM),  # EIO is LMDB's short write.
    errno.ENOMEM: "Raise the limit on address space (ulimit -v)",
}


def explain(path: Path, verb: str, error: Exception) -> StoreError:
    """Words `error` for the user. `verb` is what was being done to the store: opened, read, written."""
    if isinstance(error, StoreError):
        return error
    if isinstance(error, StoreRefusal):
        problem = str(error)
    elif isinstance(error, DAMAGE):
        problem = f"is damaged: {error}. `playhead verify --salvage DIR` copies what is whole into a new store."
    else:
        code = getattr(error, "errno", None) or getattr(error, "code", 0)
        cause = getattr(error, "strerror", None) or getattr(error, "reason", None) or repr(error)
        advice = _ADVICE.get(code, "Try again")
        if advice == _MAKE_ROOM and (code == errno.ENOSPC or _is_full(path)):
            cause, advice = "its disk is full", "Make room there"
        problem = f"could not be {verb}: {cause}. {advice}, or choose another store with --store."
    explained = StoreError(printable(f"The store at {path} {problem}"))
    explained.__cause__ = error
    return explained


def _is_full(path: Path) -> bool:
    try:
        return shutil.disk_usage(path).free < _NEXT_TO_NOTHING
    except OSError:
        return False


@contextmanager
def explaining(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise explain(path, verb, error) from error
