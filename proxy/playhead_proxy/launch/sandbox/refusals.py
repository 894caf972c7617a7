"""Says what a write would have changed, so that a refusal can be named."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from playhead_proxy.engine.report import Change
from playhead_proxy.launch.sandbox.syscalls import Action, Write


def effects(write: Write, locate: Callable[[Path], Path] = Path) -> dict[Path, Change]:
    """Empty if the call changes no file, as with a device, or would fail without any fence too.

    `locate` gives our path to a file of the agent's.
    """
    path = write.paths[-1]
    here = locate(path)
    exists, may_make = os.path.lexists(here), os.access(here.parent, os.W_OK)
    created = {path: Change.CREATED} if may_make and not exists else {}
    match write.action:
        case Action.OPEN if exists:
            is_file = stat.S_ISREG(here.lstat().st_mode) and not write.flags & os.O_EXCL
            is_writing = write.flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC)
            return {path: Change.CHANGED} if is_file and is_writing and os.access(here, os.W_OK) else {}
        case Action.OPEN:
            return created if write.flags & os.O_CREAT else {}
        case Action.MAKE | Action.LINK:
            return created
        case Action.DELETE if exists and may_make:
            return {path: Change.DELETED}
        case Action.ALTER if exists and stat.S_IFMT(here.lstat().st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            is_ours = here.lstat().st_uid == os.geteuid() or os.access(here, os.W_OK)
            return {path: Change.CHANGED} if is_ours else {}
        case Action.RENAME if may_make and os.path.lexists(locate(write.paths[0])):
            return {write.paths[0]: Change.RENAMED, path: Change.CHANGED if exists else Change.CREATED}
    return {}
