"""Temporary folders that a later process removes if their owner was killed.

The owner holds a lock on its folder, which the kernel releases however the owner ends. A process id would not do,
since ids are reused, and containers that share a folder do not share ids.
"""

import fcntl
import logging
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

logger = logging.getLogger(__name__)

_MARKER = ".playhead-locked"
"""Made once the lock is held, so that a folder is not taken for abandoned in the moment before."""


@contextmanager
def temporary_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """First removes the abandoned folders that have this prefix."""
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    if os.environ.get("PLAYHEAD_MODE") != "replay":  # Inside another replay's sandbox, no lock outside can be seen.
        with suppress(OSError):
            _remove_abandoned(folder.parent, prefix)
    with ExitStack() as stack:
        with suppress(OSError):  # A network file system may have no locks.
            _lock(folder, stack)
            (folder / _MARKER).touch()
        stack.callback(_remove, folder)
        yield folder


def _remove_abandoned(parent: Path, prefix: str) -> None:
    for folder in [parent / name for name in os.listdir(parent) if name.startswith(prefix)]:
        with suppress(OSError), ExitStack() as stack:
            if (folder / _MARKER).stat().st_uid == os.geteuid():
                _lock(folder, stack)
                logger.debug("removing %s, whose owner has died", folder)
                _remove(folder)


def _lock(folder: Path, until: ExitStack) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    until.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove(top: Path) -> None:
    """Only folders are made writable first, since a file may be a hard link to one of the user's."""
    for folder, subfolders, _ in top.walk():
        for name in subfolders:
            with suppress(OSError):
                os.chmod(f"{folder}/{name}", stat.S_IRWXU)
    shutil.rmtree(top, ignore_errors=True)
