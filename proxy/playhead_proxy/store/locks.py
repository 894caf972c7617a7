"""File locks that end with their process, and the proof of life that a writer gives with one.

A process id proves nothing: ids are reused, and differ between containers. The kernel drops an flock however its holder
dies, provided that no child shares the descriptor, so children close theirs as they are forked.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from playhead_proxy.model import new_id

_WRITERS = "writers"

_open: set["_LockFile"] = set()
_no_fork = threading.RLock()


class _LockFile:
    def __init__(self, path: Path, flags: int = os.O_RDONLY) -> None:
        with _no_fork:
            self.descriptor = os.open(path, flags, 0o600)
            _open.add(self)

    def close(self) -> None:
        with _no_fork:
            if self in _open:
                _open.remove(self)
                os.close(self.descriptor)


def _close_inherited() -> None:
    for file in list(_open):
        file.close()
    _no_fork.release()


os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_close_inherited)


@contextmanager
def locked(path: Path, operation: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Holds an flock on a file or directory, and gives its descriptor."""
    file = _LockFile(path)
    try:
        fcntl.flock(file.descriptor, operation)
        yield file.descriptor
    finally:
        file.close()


class Lease:
    """Held by a writer for as long as it lives. The runs that it is recording name its `token`."""

    def __init__(self, store: Path) -> None:
        folder = store / _WRITERS
        folder.mkdir(mode=0o700, exist_ok=True)
        self.token = new_id()
        self._path = folder / self.token
        # With the folder locked, nobody sweeps the new file away between its creation and its lock.
        with locked(folder):
            for other in folder.iterdir():
                if not is_alive(store, other.name):
                    with suppress(OSError):
                        other.unlink()
            self._file = _LockFile(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
            fcntl.flock(self._file.descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        with suppress(OSError):  # the next writer sweeps up a file that stays
            self._path.unlink()
        self._file.close()


def is_alive(store: Path, token: str) -> bool:
    if not token.isalnum():
        return False
    try:
        with locked(store / _WRITERS / token, fcntl.LOCK_SH | fcntl.LOCK_NB):
            return False
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):  # another user's writer cannot be asked, so it is not declared dead
        return True
