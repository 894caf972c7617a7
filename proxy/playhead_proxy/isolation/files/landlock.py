"""The fence for a machine with no mount namespace: the kernel refuses each write outside a few places."""

import ctypes
import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from playhead_proxy.engine.replay.report import ChangeKind
from playhead_proxy.isolation import helper_main
from playhead_proxy.isolation.files import syscalls
from playhead_proxy.isolation.files.overlays import is_within
from playhead_proxy.isolation.files.syscalls import effects, is_optional, is_run_by, opens_sqlite
from playhead_proxy.isolation.helper import Helper

_CREATE_RULESET, _VERSION = 444, 1
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF << 4, 1 << 13, 1 << 14
_SHARED_MEMORY = Path("/dev/shm")


class Landlock:
    """Raises OSError if the kernel has no Landlock. `writable` are the paths that the agent may change."""

    def __init__(self, helper: Helper, resources: ExitStack, writable: tuple[Path, ...]) -> None:
        version = ctypes.CDLL(None, use_errno=True).syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _VERSION)
        if version < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self.refused: dict[str, str] = {}
        streams = tuple(_open_for_writing())
        self._writable = (*writable, *streams)
        self._shared: set[Path] = set()
        resources.callback(self._remove_shared)
        helper.call(helper_main.drop_privileges)
        try:
            resources.enter_context(syscalls.intercepted(helper, self._judge, if_unreadable=errno.EACCES))
        except OSError:
            places = [_reserved(path, resources) for path in writable]
        else:
            # Landlock lets a file be created or replaced only by opening up its folder. `_judge` guards the rest of it.
            places = [_SHARED_MEMORY, *(next(filter(Path.is_dir, (path, *path.parents))) for path in writable)]
        for_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
        for_folders = for_files | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
        rules = dict.fromkeys((Path("/proc"), *_devices(), *streams), for_files)
        rules |= {path: for_folders if path.is_dir() else for_files for path in places}
        existing = {bytes(path): rights for path, rights in rules.items() if os.path.exists(path)}
        helper.call(helper_main.restrict, for_folders, existing)

    def _judge(self, write: syscalls.Write) -> int | None:
        """Names what Landlock would refuse in silence, and refuses what it does not cover, such as a change of mode."""
        if write.action == syscalls.LINK and not self._may_change(write.paths[0]):
            return errno.EXDEV  # The file could be changed through its new name. Programs then copy it.
        refused = {}
        for path, change in effects(write).items():
            if path.parent == _SHARED_MEMORY and change == ChangeKind.CREATED and not is_within(path, *self._writable):
                self._shared.add(path)  # Locks and queues between processes are made there.
            elif write.action == syscalls.MAKE and any(is_within(each, path) for each in self._writable):
                continue  # It is a folder on the way to a writable path.
            elif not self._may_change(path):
                refused[str(path)] = change
        if not refused:
            return None
        # In Python, the hook names the statement that would change a database.
        if not (is_optional(write) or (is_run_by(write, "python") and opens_sqlite(write))):
            self.refused = refused | self.refused
        return errno.EACCES

    def _may_change(self, path: Path) -> bool:
        return is_within(path, *self._writable) or path in self._shared

    def _remove_shared(self) -> None:
        for path in self._shared:
            with suppress(OSError):
                path.unlink()


def _reserved(path: Path, resources: ExitStack) -> Path:
    """A rule needs something that exists, so a missing path becomes an empty file until the agent has ended."""

    def remove_if_unused() -> None:
        with suppress(OSError):
            if not path.stat().st_size:
                path.unlink()

    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        resources.callback(remove_if_unused)
    return path


def _devices() -> Iterator[Path]:
    for path in Path("/dev").iterdir():
        with suppress(OSError):
            mode = path.lstat().st_mode
            if stat.S_ISCHR(mode) or (stat.S_ISDIR(mode) and path != _SHARED_MEMORY):
                yield path


def _open_for_writing() -> Iterator[Path]:
    """Yields the files that the agent inherits, such as a redirected stdout, which it may open as /dev/stdout."""
    for number in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            is_writable = fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)
            if is_writable and os.get_inheritable(number) and stat.S_ISREG(os.fstat(number).st_mode):
                yield Path(os.readlink(f"/proc/self/fd/{number}"))
