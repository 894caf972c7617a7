"""Says what a write would have changed, so that a refusal can be named, and which refusals need no name."""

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


def is_optional(write: Write) -> bool:
    """Whether the program only means to read, and carries on if it is refused this."""
    path = write.paths[-1]
    if write.action is Action.LINK:
        return is_run_by(write, "git", "clone")  # It copies instead.
    if path.name == "index.lock":
        return is_run_by(write, "git", "status", "diff", "describe")
    if path.name == ".lock" or path.name.startswith(".tmp"):
        return is_run_by(write, "uv") and path.with_name("pyvenv.cfg").exists()
    return False


def opens_sqlite(write: Write) -> bool:
    """SQLite opens a database for writing even to read it. If that is refused, it opens it to read."""
    path = write.paths[-1]
    if write.action is not Action.OPEN or write.flags & (os.O_RDWR | os.O_TRUNC) != os.O_RDWR or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def is_run_by(write: Write, program: str, *commands: str) -> bool:
    """With one of the `commands`, if any are given. The program's name may end in a version."""
    name, *words = os.fsdecode(Path(f"/proc/{write.thread}/cmdline").read_bytes()).split("\0")
    is_program = os.path.basename(name).rstrip("0123456789.") == program
    return is_program and (not commands or any(word in commands for word in words))
