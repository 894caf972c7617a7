"""In a replay that has no layer to write to, refuses changes to files and names them.

`effects` says what an operation would do, for this guard and for the product's fences alike. A `Fence` says which of
that is permitted. The rest of this file shows them what Python is about to do. It sees what goes through the standard
library, so it stops accidents and not a library that opens files in native code.

Programs open SQLite for writing even if they only read. So a connection is let through, and SQLite's authorizer refuses
the statements that would change a file.
"""

from __future__ import annotations

import _thread
import os
import stat
import sys

# Taken now, because a test may replace them with mocks later.
from os import getcwd, lstat, readlink
from os.path import realpath

from playhead._hook import addresses, journal, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

# The operations. ALTER is of a file's length, mode, owner, times or attributes.
OPEN, MAKE, DELETE, ALTER, RENAME, LINK = "open", "make", "delete", "alter", "rename", "link"
CREATED, CHANGED, DELETED, RENAMED = "created", "changed", "deleted", "renamed"
_TO_EXISTING = {DELETE: DELETED, ALTER: CHANGED, RENAME: CHANGED}
WRITING, ONLY_NEW = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC, os.O_CREAT | os.O_EXCL
_OWN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
"""These name a descriptor that the process holds already, even if a file is behind it."""

_EACCES = 13
_F_GETPATH = 50
# The numbers of https://sqlite.org/c3ref/c_alter_table.html
_OK, _DENY, _IGNORE = 0, 1, 2
_CREATE_INDEX, _CREATE_TRIGGER, _DELETE, _INSERT, _PRAGMA, _UPDATE, _ATTACH, _ANALYZE = 1, 7, 9, 18, 19, 23, 24, 28
_STORED_PRAGMAS = ("user_version", "application_id", "schema_version", "auto_vacuum", "incremental_vacuum")


def effects(action: str, paths: Sequence[str], flags: int = 0, locate: Callable[[str], str] = str) -> dict[str, str]:
    """Takes resolved paths, with the source of a rename or a link first. `locate` gives our own path to one.

    An operation that would fail by itself has no effects, since programs rely on errors such as "file exists". Nor has
    a write to a terminal or a pipe.
    """
    source, path = paths[0], paths[-1]
    if not (mode := _mode(here := locate(path))):
        creates = flags & os.O_CREAT if action == OPEN else action in (MAKE, LINK, RENAME)
        found = {path: CREATED} if creates and _mode(os.path.dirname(here)) else {}
    elif action == OPEN:
        writes = flags & WRITING & ~os.O_CREAT and flags & ONLY_NEW != ONLY_NEW
        found = {path: CHANGED} if writes and (stat.S_ISREG(mode) or stat.S_ISBLK(mode)) else {}
    else:
        found = {path: _TO_EXISTING[action]} if action in _TO_EXISTING else {}
    if action == RENAME and found:
        return {source: RENAMED, **found} if _mode(locate(source)) else {}
    return found


class Fence:
    """Permits changes only to the `writable` paths, and the making of the folders on the way to them."""

    def __init__(self, writable: Iterable[str]) -> None:
        self.writable = [realpath(path) for path in writable]
        self._named: set[tuple[str, str]] = set()

    def permits(self, path: str, change: str) -> bool:
        is_on_the_way = change == CREATED and any(is_within(each, path) for each in self.writable)
        return is_on_the_way or is_within(path, *self.writable)

    def remedy(self, path: str) -> str:
        return f"--write {path}"

    def require(self, path: str, change: str) -> None:
        if self.permits(path, change):
            return
        if (path, change) not in self._named and not is_bytecode(path):
            self._named.add((path, change))
            journal.write("refused", path, change)
        message = f"Playhead refused to let {path} be {change} in this replay. To permit it, pass {self.remedy(path)}"
        raise PermissionError(_EACCES, message)


def check(action: str, *paths: str, flags: int = 0, follow: bool = False) -> None:
    """Raises PermissionError if the fence in force refuses an operation. The paths are absolute."""
    if fence := in_force():
        resolved = [realpath(path) if follow or action == OPEN else _entry(path) for path in paths]
        for path, change in effects(action, resolved, flags).items():
            if action == LINK:  # Whoever may write to the new name could change the file through it.
                check(ALTER, paths[0], follow=True)
            fence.require(path, change)


def is_within(path: object, *folders: object) -> bool:
    """Takes strings or paths. `Path.is_relative_to` is too slow for how often this is asked."""
    return f"{path}/".startswith(tuple([f"{folder}".rstrip("/") + "/" for folder in folders]))


def is_bytecode(path: str) -> bool:
    return "/__pycache__/" in path + "/" or bool(sys.pycache_prefix and is_within(path, realpath(sys.pycache_prefix)))


def _mode(path: str) -> int:
    """Returns 0 if nothing is there."""
    try:
        return lstat(path).st_mode
    except OSError:
        return 0


def _entry(path: str) -> str:
    """Resolves every link but the last, which an operation such as `unlink` acts on itself."""
    folder, name = os.path.split(path.rstrip("/") or "/")
    return realpath(path) if name in (".", "..") else os.path.join(realpath(folder), name)


_fence: Fence | None = None
_parent_guards = False
_call = _thread._local()
database_may_be_open = True
"""Set by each new SQLite connection, and cleared by whoever finds that none is left."""


def install() -> None:
    if os.environ.get("PLAYHEAD_GUARD_FILES") != "1":
        leave_to_parent()
        return
    given = [path for path in os.environ.get("PLAYHEAD_WRITE", "").split("\n") if path]
    switch(Fence([*given, os.path.dirname(journal.PATH), "/dev/shm"]))


def switch(fence: Fence | None) -> None:
    """None turns the guard off."""
    global _fence
    _fence = fence
    _watch_files()
    _watch_databases()


def leave_to_parent() -> None:
    """For the child of a test, whose process decides each system call that would change a file."""
    global _fence, _parent_guards
    _fence, _parent_guards = None, True
    _watch_databases()


def in_force() -> Fence | None:
    return None if _is_lifted() else _fence


def _is_lifted() -> bool:
    return addresses.is_exempt() or getattr(_call, "lifted", 0) > 0


def check_open_file(path: str) -> None:
    """Raises PermissionError to refuse a write to a file that is open already, which makes no call that names it."""
    if in_force():
        check(ALTER, path, follow=True)
    elif _parent_guards and not _is_lifted() and (mode := _mode(path)):
        try:
            os.chmod(path, mode)  # This changes nothing, and the parent decides and names it like any other change.
        except OSError as error:
            if error.errno == _EACCES:
                raise


class lifted:
    """A block in which this thread is not guarded."""

    def __enter__(self) -> None:
        _call.lifted = getattr(_call, "lifted", 0) + 1

    def __exit__(self, *_: object) -> None:
        _call.lifted -= 1


def absolute(path: Any, folder: int | None = None) -> str:
    """`path` is whatever `os` takes for one, and `folder` is the descriptor that it starts from."""
    if isinstance(path, int):
        return _path_of(path)
    text = os.fsdecode(path)
    if text.startswith("/"):
        return text
    return os.path.join(getcwd() if folder is None or folder < 0 else _path_of(folder), text)


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, _F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return readlink(f"/proc/self/fd/{descriptor}")


def _open(path: Any, mode: object, flags: int) -> None:
    if flags & WRITING and not isinstance(path, int):
        whole = absolute(path, getattr(_call, "options", {}).get("dir_fd"))
        if not whole.startswith(_OWN_STREAMS):
            check(OPEN, whole, flags=flags)


def _alter(path: Any, folder: int | None = None) -> None:
    check(ALTER, absolute(path, folder), follow=getattr(_call, "options", {}).get("follow_symlinks", True))


def _move(source: Any, target: Any) -> None:
    """`shutil.move` answers a refused rename by copying, so it is refused before it begins."""
    if _fence and _mode(path := _entry(absolute(source))):
        _fence.require(path, RENAMED)


def _bind(sock: object, address: Any) -> None:
    if isinstance(address, str | bytes) and os.fsdecode(address)[:1] not in ("", "\0"):
        check(MAKE, absolute(address))


# By audit event. Each takes the event's arguments. A descriptor that is written to was checked when it was opened.
_EVENTS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.truncate": lambda path, length: None if isinstance(path, int) else _alter(path),
    "os.mkdir": lambda path, mode, at: check(MAKE, absolute(path, at)),
    "os.symlink": lambda source, path, at: check(MAKE, absolute(path, at)),
    "os.remove": lambda path, at: check(DELETE, absolute(path, at)),
    "os.rmdir": lambda path, at: check(DELETE, absolute(path, at)),
    "os.rename": lambda old, new, old_at, new_at: check(RENAME, absolute(old, old_at), absolute(new, new_at)),
    "os.link": lambda old, new, old_at, new_at: check(LINK, absolute(old, old_at), absolute(new, new_at)),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime"), lambda path, *rest: _alter(path, rest[-1])),
    **dict.fromkeys(("os.chflags", "os.setxattr", "os.removexattr"), lambda path, *_: _alter(path)),
    "shutil.move": _move,
    "socket.bind": _bind,
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and in_force():
        _EVENTS[event](*arguments)


@patching.once
def _watch_files() -> None:
    sys.addaudithook(_audit)

    @patching.around(os, "open", "chmod", "chown", "lchown", "utime", "setxattr", "removexattr")
    def note_options(real: Any, /, *arguments: object, **options: object) -> object:
        """The audit events of these functions leave out `dir_fd` or `follow_symlinks`."""
        _call.options = {"follow_symlinks": False} if getattr(real, "__name__", "") == "lchown" else options
        try:
            return real(*arguments, **options)
        finally:
            _call.options = {}

    @patching.around(os, "mkfifo", "mknod")
    def check_creation(real: Any, /, path: Any, *arguments: object, **options: Any) -> object:
        """These functions raise no audit event."""
        if in_force():
            check(MAKE, absolute(path, options.get("dir_fd")))
        return real(path, *arguments, **options)

    # shutil looks a function up in these to learn which options it takes.
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        supported.update([getattr(os, function.__name__, function) for function in supported])


# SQLite and dbm open their files in native code.


@patching.once
def _watch_databases() -> None:
    patching.after("_sqlite3", _watch_connections)
    for name in ("sqlite3.dbapi2", "sqlite3"):
        patching.after(name, lambda module: patching.around(module, "connect")(_connect))
    for name in ("dbm.gnu", "dbm.ndbm"):
        patching.after(name, _watch_dbm)


def guard_connection(connection: Any) -> None:
    """The authorizer asks for the fence each time, so it does nothing once the guard is off."""
    files = _files_of(connection)

    def authorize(action: int, first: str | None, second: str | None, database: str | None, _: object) -> int:
        fence, file = in_force(), files.get(database or "main")
        try:
            if action == _ATTACH and first:
                _check_opening(first)
            elif fence and action == _ATTACH and first is None:
                fence.require("/", CHANGED)  # SQLite does not say which file a parameter names, so it may be any.
            elif fence and file and action == _PRAGMA and second and str(first).lower() == "journal_mode":
                # It is stored in the file, and changes no answer.
                return _OK if fence.permits(file, CHANGED) else _IGNORE
            elif file and _writes(action, first, second):
                check_open_file(file)
        except PermissionError:
            return _DENY
        return _OK

    connection.set_authorizer(authorize)


def _files_of(connection: Any) -> dict[str, str]:
    """Returns the file of each of its databases that has one."""
    cursor = sys.modules["_sqlite3"].Cursor(connection)  # A plain one, whatever the connection's row factory is.
    rows = cursor.execute("PRAGMA database_list").fetchall()
    cursor.close()
    return {os.fsdecode(name): os.fsdecode(file) for _, name, file in rows if file}


def _writes(action: int, first: str | None, second: str | None) -> bool:
    if action == _PRAGMA:
        return second is not None and str(first).lower() in _STORED_PRAGMAS
    if action == _INSERT:
        # SQLite asks this even for CREATE TABLE IF NOT EXISTS of a table that exists. A new one also asks for UPDATE.
        return first != "sqlite_master"
    # What is left of ATTACH is that of VACUUM, which has no file name.
    return action in (_UPDATE, _DELETE, _CREATE_INDEX, _CREATE_TRIGGER, _ANALYZE, _ATTACH)


def _check_opening(database: Any, *, only_if_new: bool = False) -> None:
    if not in_force():
        return
    name = os.fsdecode(database)
    if name.startswith("file:"):
        from urllib.parse import parse_qsl, unquote, urlsplit

        parts = urlsplit(name)
        if dict(parse_qsl(parts.query)).get("mode") in ("ro", "memory"):
            return
        name = unquote(parts.path)
    if name not in ("", ":memory:"):
        check(OPEN, absolute(name), flags=os.O_RDWR | (ONLY_NEW if only_if_new else os.O_CREAT))


def _audit_sqlite(event: str, arguments: tuple[Any, ...]) -> None:
    global database_may_be_open
    if event == "sqlite3.connect":
        database_may_be_open = True
        # A connection that is made some other way gets no authorizer, so it counts as a write.
        _check_opening(arguments[0], only_if_new=getattr(_call, "is_connecting", False))


def _connect(real: Any, /, *arguments: object, **options: object) -> object:
    if not (in_force() or _parent_guards) or getattr(_call, "is_connecting", False):
        return real(*arguments, **options)
    _call.is_connecting = True
    try:
        connection = real(*arguments, **options)
    finally:
        _call.is_connecting = False
    guard_connection(connection)
    return connection


def _watch_connections(sqlite: Any) -> None:
    """These two methods write without a statement, so the authorizer is not asked."""
    sys.addaudithook(_audit_sqlite)

    def check_write(connection: Any, database: str) -> None:
        if (in_force() or _parent_guards) and (file := _files_of(connection).get(database)):
            check_open_file(file)

    @patching.around(sqlite.Connection, "backup")
    def backup(real: Any, self: Any, /, target: Any, **options: object) -> object:
        check_write(target, "main")
        return real(self, target, **options)

    @patching.around(sqlite.Connection, "blobopen")
    def blobopen(real: Any, self: Any, /, *arguments: object, **options: Any) -> object:
        if not options.get("readonly"):
            check_write(self, options.get("name", "main"))
        return real(self, *arguments, **options)


def _watch_dbm(module: Any) -> None:
    @patching.around(module, "open")
    def checked(real: Any, path: Any, flag: str = "r", *arguments: object) -> object:
        if flag[:1] != "r" and in_force():
            for suffix in ("",) if module.__name__ == "dbm.gnu" else (".db", ".dir", ".pag"):
                check(OPEN, absolute(path) + suffix, flags=os.O_RDWR | os.O_CREAT)
        return real(path, flag, *arguments)
