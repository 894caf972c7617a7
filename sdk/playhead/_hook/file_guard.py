"""In a replay that has no layer to write to, refuses changes to files and names them.

`Fence` holds the rule, and the rest of this file shows it what Python is about to do. It sees what goes through the
standard library, so it stops accidents and not a library that opens files in native code.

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
    from collections.abc import Callable, Iterable
    from typing import Any

CREATED, CHANGED, DELETED, RENAMED = "created", "changed", "deleted", "renamed"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OWN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
"""These name a descriptor that the process holds already, even if a file is behind it."""

_EACCES = 13
_F_GETPATH = 50
# The numbers of https://sqlite.org/c3ref/c_alter_table.html
_OK, _DENY, _IGNORE = 0, 1, 2
_CREATE_INDEX, _CREATE_TRIGGER, _DELETE, _INSERT, _PRAGMA, _UPDATE, _ATTACH, _ANALYZE = 1, 7, 9, 18, 19, 23, 24, 28
_STORED_PRAGMAS = ("user_version", "application_id", "schema_version", "auto_vacuum", "incremental_vacuum")


class Fence:
    """Each public method stands for one operation on absolute paths, and raises PermissionError to refuse it.

    An operation that would fail by itself is left to do so, since programs rely on errors such as "file exists".
    """

    def __init__(self, writable: Iterable[str]) -> None:
        self.writable = [realpath(path) for path in writable]
        self._named: set[tuple[str, str]] = set()

    def open(self, path: str, flags: int) -> None:
        mode = _mode(path := realpath(path))
        if mode is None:
            if flags & os.O_CREAT:
                self.create(path)
        elif (stat.S_ISREG(mode) or stat.S_ISBLK(mode)) and not (flags & os.O_CREAT and flags & os.O_EXCL):
            self.check(path, CHANGED)

    def create(self, path: str) -> None:
        path = _entry(path)
        if _mode(path) is None and _mode(os.path.dirname(path)) is not None:
            self.check(path, CREATED)

    def change(self, path: str, *, follow: bool = True) -> None:
        if _mode(path := realpath(path) if follow else _entry(path)) is not None:
            self.check(path, CHANGED)

    def delete(self, path: str) -> None:
        if _mode(path := _entry(path)) is not None:
            self.check(path, DELETED)

    def rename(self, source: str, target: str) -> None:
        if _mode(source := _entry(source)) is not None:
            self.check(source, RENAMED)
            self.change(target, follow=False)
            self.create(target)

    def link(self, source: str, target: str) -> None:
        """Whoever may write to the new name could change the file through it."""
        if _mode(target) is None:
            self.change(source)
            self.create(target)

    def permits(self, path: str, change: str) -> bool:
        is_on_the_way = change == CREATED and any(is_within(each, path) for each in self.writable)
        return is_on_the_way or any(is_within(path, each) for each in self.writable)

    def remedy(self, path: str) -> str:
        return f"--write {path}"

    def check(self, path: str, change: str) -> None:
        if self.permits(path, change):
            return
        if (path, change) not in self._named and not is_bytecode(path):
            self._named.add((path, change))
            journal.write("refused", path, change)
        message = f"Playhead refused to let {path} be {change} in this replay. To permit it, pass {self.remedy(path)}"
        raise PermissionError(_EACCES, message)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_bytecode(path: str) -> bool:
    return "/__pycache__/" in path + "/" or bool(sys.pycache_prefix and is_within(path, realpath(sys.pycache_prefix)))


def _mode(path: str) -> int | None:
    try:
        return lstat(path).st_mode
    except OSError:
        return None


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
    if fence := in_force():
        fence.change(path)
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


def _open(fence: Fence, path: Any, mode: object, flags: int) -> None:
    if flags & _WRITING and not isinstance(path, int):
        whole = absolute(path, getattr(_call, "options", {}).get("dir_fd"))
        if not whole.startswith(_OWN_STREAMS):
            fence.open(whole, flags)


def _change(fence: Fence, path: Any, folder: int | None = None) -> None:
    fence.change(absolute(path, folder), follow=getattr(_call, "options", {}).get("follow_symlinks", True))


def _truncate(fence: Fence, path: Any, length: int) -> None:
    if not isinstance(path, int):  # A descriptor was checked when it was opened.
        _change(fence, path)


def _move(fence: Fence, source: Any, target: Any) -> None:
    """`shutil.move` answers a refused rename by copying, so it is refused before it begins."""
    if _mode(path := _entry(absolute(source))) is not None:
        fence.check(path, RENAMED)


def _bind(fence: Fence, sock: object, address: Any) -> None:
    if isinstance(address, str | bytes) and os.fsdecode(address)[:1] not in ("", "\0"):
        fence.create(absolute(address))


# By audit event. Each takes the fence, and then the event's arguments.
_EVENTS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.truncate": _truncate,
    "os.mkdir": lambda fence, path, mode, at: fence.create(absolute(path, at)),
    "os.symlink": lambda fence, source, path, at: fence.create(absolute(path, at)),
    "os.remove": lambda fence, path, at: fence.delete(absolute(path, at)),
    "os.rmdir": lambda fence, path, at: fence.delete(absolute(path, at)),
    "os.rename": lambda fence, old, new, old_at, new_at: fence.rename(absolute(old, old_at), absolute(new, new_at)),
    "os.link": lambda fence, old, new, old_at, new_at: fence.link(absolute(old, old_at), absolute(new, new_at)),
    "os.chmod": lambda fence, path, mode, at: _change(fence, path, at),
    "os.chown": lambda fence, path, user, group, at: _change(fence, path, at),
    "os.utime": lambda fence, path, times, nanoseconds, at: _change(fence, path, at),
    "os.chflags": lambda fence, path, *_: _change(fence, path),
    "os.setxattr": lambda fence, path, *_: _change(fence, path),
    "os.removexattr": lambda fence, path, *_: _change(fence, path),
    "shutil.move": _move,
    "socket.bind": _bind,
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (fence := in_force()):
        _EVENTS[event](fence, *arguments)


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
        if fence := in_force():
            fence.create(absolute(path, options.get("dir_fd")))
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
    if not (fence := in_force()):
        return
    name = os.fsdecode(database)
    if name.startswith("file:"):
        from urllib.parse import parse_qsl, unquote, urlsplit

        parts = urlsplit(name)
        if dict(parse_qsl(parts.query)).get("mode") in ("ro", "memory"):
            return
        name = unquote(parts.path)
    if name not in ("", ":memory:"):
        fence.open(absolute(name), os.O_RDWR | os.O_CREAT | (os.O_EXCL if only_if_new else 0))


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

    def check(connection: Any, database: str) -> None:
        if (in_force() or _parent_guards) and (file := _files_of(connection).get(database)):
            check_open_file(file)

    @patching.around(sqlite.Connection, "backup")
    def backup(real: Any, self: Any, /, target: Any, **options: object) -> object:
        check(target, "main")
        return real(self, target, **options)

    @patching.around(sqlite.Connection, "blobopen")
    def blobopen(real: Any, self: Any, /, *arguments: object, **options: Any) -> object:
        if not options.get("readonly"):
            check(self, options.get("name", "main"))
        return real(self, *arguments, **options)


def _watch_dbm(module: Any) -> None:
    @patching.around(module, "open")
    def checked(real: Any, path: Any, flag: str = "r", *arguments: object) -> object:
        if flag[:1] != "r" and (fence := in_force()):
            for suffix in ("",) if module.__name__ == "dbm.gnu" else (".db", ".dir", ".pag"):
                fence.open(absolute(path) + suffix, os.O_RDWR | os.O_CREAT)
        return real(path, flag, *arguments)
