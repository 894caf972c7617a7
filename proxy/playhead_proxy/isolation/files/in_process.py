"""The file guard of a replay inside this process: what was there before stays as it is, outside temporary folders."""

import fcntl
import gc
import hashlib
import io
import os
import posix  # Not `os`, which a test may replace with a fake file system.
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path, PurePath
from typing import Any

from playhead._embedding import file_guard, in_process, patching
from playhead_proxy.engine.replay.report import FileChange
from playhead_proxy.isolation.files import child_processes

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_OF_TOOLS = re.compile(r"/(\.coverage([.-][^/]*)?$|\.hypothesis(/|$))|^/proc/\d+/")
_LOGGERS = ("logging", "loguru.")
"""A log that is open already may grow. It loses nothing, and pytest's own `--log-file` is one."""

_opened_earlier: set[int] = set()
_left_by_this_process: dict[str, dict[str, list[int]]] = {}


def _key(path: str) -> str:
    return f"playhead/created/{hashlib.sha256(os.fsencode(path)).hexdigest()}"


def _state(path: str) -> list[int]:
    try:
        found = os.lstat(path)
    except OSError:
        return []
    return [found.st_ino] if stat.S_ISDIR(found.st_mode) else [found.st_ino, found.st_size, found.st_mtime_ns]


class ExistingFiles(file_guard.Fence):
    """Protects all but what is temporary, what the replay created, and what earlier ones left and nobody has touched.

    pytest's cache remembers those leftovers, with an entry for each file or folder, so that workers do not collide.
    """

    def __init__(self, writable: Iterable[Path], config: Any) -> None:
        """`config` is that of the pytest session, if this process is in one."""
        super().__init__(map(str, writable))
        self._created: dict[str, None] = {}
        projects, temporary = [Path.cwd(), Path.home().resolve()], [*_TEMPORARY, tempfile.gettempdir()]
        # `uv run` does not start without writing to its cache.
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        temporary.append(os.environ.get("UV_CACHE_DIR") or str(caches / "uv"))
        if factory := getattr(config, "_tmp_path_factory", None):
            temporary.append(factory.getbasetemp())
            # A test may have moved into its `tmp_path`, or made that its home.
            projects = [each for each in projects if not each.is_relative_to(factory.getbasetemp())]
        if config:
            projects += [config.invocation_params.dir, config.rootpath]
        self._cache = getattr(config, "cache", None)
        if self._cache:
            self.writable.append(os.path.realpath(self._cache._cachedir))
        self._left_below = cache(self._read_leftovers)
        self._coverage = os.path.realpath(os.environ.get("COVERAGE_FILE") or ".coverage")
        self._projects = [Path(each).resolve() for each in projects]
        self._is_temporary = _folders([Path(each).resolve() for each in temporary], self._projects)

    def created(self) -> list[FileChange]:
        return [FileChange(path, file_guard.CREATED) for path in list(self._created) if os.path.lexists(path)]

    def remember(self) -> None:
        for top in list(self._created):
            inside = [] if os.path.islink(top) else os.walk(top)
            paths = [top, *(f"{folder}/{name}" for folder, folders, names in inside for name in folders + names)]
            if states := {path: state for path in paths if (state := _state(path))}:
                _left_by_this_process[top] = states
                if self._cache:
                    self._cache.set(_key(top), states)

    def _read_leftovers(self, top: str) -> dict[str, list[int]]:
        return (self._cache and self._cache.get(_key(top), None)) or _left_by_this_process.get(top, {})

    def permits(self, path: str, change: str) -> bool:
        if super().permits(path, change) or file_guard.is_bytecode(path):
            return True
        if _OF_TOOLS.search(path) or f"{path}.".startswith((f"{self._coverage}.", f"{self._coverage}-")):
            return True
        upward = [path, *map(str, PurePath(path).parents)]
        if next((self._is_temporary[each] for each in upward if each in self._is_temporary), False):
            return not any(project.is_relative_to(path) for project in self._projects)
        if any(each in self._created for each in upward):
            return True
        if (state := _state(path)) and any(self._left_below(each).get(path) == state for each in upward):
            if os.path.isdir(path) and not os.path.islink(path):
                return change == file_guard.DELETED  # The user may have put something in it. Only an empty one can go.
        # A new file in a repository's own folder changes the repository.
        elif change != file_guard.CREATED or "/.git/" in path:
            return False
        self._created[path] = None
        return True

    def remedy(self, path: str) -> str:
        return f"write={path!r}"


def _folders(temporary: list[Path], projects: list[Path]) -> dict[str, bool]:
    """Whether each is temporary. The nearest one above a path decides for it.

    Where a project lies in a temporary folder, that whole branch is the user's, since the project's root may be higher.
    """
    branches = [
        folder.joinpath(*project.relative_to(folder).parts[:1])
        for folder in temporary
        for project in projects
        if project.is_relative_to(folder)
    ]
    own = [branch for branch in branches if branch not in temporary] + projects
    return dict.fromkeys(map(str, temporary), True) | dict.fromkeys(map(str, own), False)


@contextmanager
def guarded(fence: ExistingFiles) -> Iterator[None]:
    """Puts the fence in force, also for the databases and files that were opened earlier, as at import."""
    child_processes.install()
    _watch_descriptors()
    with ExitStack() as stack:
        stack.callback(fence.remember)
        stack.enter_context(in_process.environment({"PLAYHEAD_PARENT_GUARDS_FILES": "1"}))
        stack.callback(file_guard.switch, file_guard.in_force())
        # Each search goes through every object of the process, so it is made only where it could find something.
        if file_guard.database_may_be_open and (sqlite := sys.modules.get("_sqlite3")):
            connections = _instances(sqlite.Connection, *sqlite.Connection.__subclasses__())
            file_guard.database_may_be_open = bool(connections)
            for connection in connections:
                with suppress(sqlite.Error):  # It may be closed, or be for another thread alone.
                    file_guard.guard_connection(connection)
                    stack.callback(_quietly, connection.set_authorizer, None)
        _opened_earlier.update(_descriptors_for_writing(fence))
        stack.callback(_opened_earlier.clear)
        if _opened_earlier:
            stack.enter_context(_guarded_streams(list(_streams_for_writing())))
        file_guard.switch(fence)
        yield


def _instances(*classes: type) -> list[Any]:
    return [each for each in gc.get_referrers(*classes) if type(each) in classes]


def _quietly(function: Callable[..., object], *arguments: object) -> None:
    with suppress(Exception):
        function(*arguments)


def _descriptors_for_writing(fence: file_guard.Fence) -> Iterator[int]:
    """Yields those that lead to a file which the fence protects. The standard streams are left out."""
    for descriptor in map(int, posix.listdir("/dev/fd")):
        with suppress(OSError):  # One of them was the listing's own.
            found, flags = posix.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
            writes_a_file = descriptor > 2 and stat.S_ISREG(found.st_mode) and found.st_nlink and flags & os.O_ACCMODE
            if writes_a_file and not fence.permits(file_guard.absolute(descriptor), file_guard.CHANGED):
                yield descriptor


@patching.once
def _watch_descriptors() -> None:
    @patching.around(os, "write", "writev", "pwrite", "pwritev", "ftruncate")
    def write(real: Any, descriptor: int, /, *arguments: object) -> object:
        if descriptor in _opened_earlier:
            file_guard.check_open_file(file_guard.absolute(descriptor))
        return real(descriptor, *arguments)


def _streams_for_writing() -> Iterator[Any]:
    for stream in _instances(io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO):
        with suppress(OSError, ValueError, AttributeError):  # It may be closed, or have no descriptor.
            # One without a path may be a copy of stdout, such as the one that pytest reports to.
            if stream.fileno() in _opened_earlier and not isinstance(stream.name, int):
                yield stream


@contextmanager
def _guarded_streams(streams: list[Any]) -> Iterator[None]:
    """Each of a file's layers (text, buffer, raw) is guarded, so that a write is refused before it is buffered."""

    def checked(stream: Any, real: Callable[..., object], *arguments: object) -> object:
        if not sys._getframe(1).f_globals.get("__name__", "").startswith(_LOGGERS):
            file_guard.check_open_file(file_guard.absolute(stream.fileno()))
        with file_guard.lifted():
            result = real(*arguments)
            stream.flush()
        return result

    for stream in streams:
        _quietly(stream.flush)
        vars(stream).update({name: partial(checked, stream, getattr(stream, name)) for name in ("write", "truncate")})
    try:
        yield
    finally:
        # A `csv.writer` that was made earlier goes round the top layer. What it left in a buffer is named, and dropped.
        for stream in streams:
            _quietly(stream.flush)
        for stream in streams:
            vars(stream)["write"] = len
        for stream in streams:
            _quietly(stream.flush)
        for stream in streams:
            del vars(stream)["write"], vars(stream)["truncate"]
