"""The file guard of a replay inside this process: what was there before stays as it is, outside temporary folders."""

import gc
import hashlib
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any, ClassVar

from playhead._hook import file_guard
from playhead_proxy.engine.replay.report import FileChange
from playhead_proxy.isolation.files import child_processes
from playhead_proxy.testing import sessions

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_OF_TOOLS = re.compile(r"/(\.coverage([.-][^/]*)?$|\.hypothesis(/|$))|^/proc/\d+/")


class _Leftovers:
    """What earlier replays created. It is not the user's for as long as it stays as they left it.

    pytest's cache keeps this between sessions, with an entry for each file or folder, so that workers do not collide.
    """

    _of_this_process: ClassVar[dict[str, dict[str, list[int]]]] = {}

    def __init__(self, kept: Any) -> None:
        self._kept = kept
        self._below = cache(self._read)

    def has(self, upward: list[str]) -> bool:
        """Takes a path and the folders above it."""
        state = _state(upward[0])
        return bool(state) and any(self._below(each).get(upward[0]) == state for each in upward)

    def add(self, top: str) -> None:
        inside = [] if os.path.islink(top) else os.walk(top)
        paths = [top, *(f"{folder}/{name}" for folder, folders, names in inside for name in folders + names)]
        if states := {path: state for path in paths if (state := _state(path))}:
            self._of_this_process[top] = states
            if self._kept:
                self._kept.set(_key(top), states)

    def _read(self, top: str) -> dict[str, list[int]]:
        return (self._kept and self._kept.get(_key(top), None)) or self._of_this_process.get(top, {})


def _key(path: str) -> str:
    return f"playhead/created/{hashlib.sha256(os.fsencode(path)).hexdigest()}"


def _state(path: str) -> list[int]:
    try:
        found = os.lstat(path)
    except OSError:
        return []
    return [found.st_ino] if stat.S_ISDIR(found.st_mode) else [found.st_ino, found.st_size, found.st_mtime_ns]


class ExistingFiles(file_guard.Fence):
    def __init__(self, writable: Iterable[Path]) -> None:
        super().__init__(map(str, writable))
        self._created: dict[str, None] = {}
        projects, temporary = [Path.cwd(), Path.home().resolve()], [*_TEMPORARY, tempfile.gettempdir()]
        # `uv run` does not start without writing to its cache.
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        temporary.append(os.environ.get("UV_CACHE_DIR") or str(caches / "uv"))
        config: Any = sessions[-1] if sessions else None
        if factory := getattr(config, "_tmp_path_factory", None):
            temporary.append(factory.getbasetemp())
            # A test may have moved into its `tmp_path`, or made that its home.
            projects = [each for each in projects if not each.is_relative_to(factory.getbasetemp())]
        if config:
            projects += [config.invocation_params.dir, config.rootpath]
        if kept := getattr(config, "cache", None):
            self.writable.append(os.path.realpath(kept._cachedir))
        self._leftovers = _Leftovers(kept)
        self._coverage = os.path.realpath(os.environ.get("COVERAGE_FILE") or ".coverage")
        self._projects = [Path(each).resolve() for each in projects]
        self._is_temporary = _folders([Path(each).resolve() for each in temporary], self._projects)

    def created(self) -> list[FileChange]:
        return [FileChange(path, file_guard.CREATED) for path in list(self._created) if os.path.lexists(path)]

    def remember(self) -> None:
        for path in list(self._created):
            self._leftovers.add(path)

    def permits(self, path: str, change: str) -> bool:
        if super().permits(path, change) or file_guard.is_bytecode(path):
            return True
        if (
            _OF_TOOLS.search(path)
            or path == self._coverage
            or path.startswith((f"{self._coverage}.", f"{self._coverage}-"))
        ):
            return True
        upward = [path, *map(str, PurePath(path).parents)]
        if next((self._is_temporary[each] for each in upward if each in self._is_temporary), False):
            return not any(project.is_relative_to(path) for project in self._projects)
        if any(each in self._created for each in upward):
            return True
        if self._leftovers.has(upward):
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
    child_processes.install()
    with ExitStack() as stack:
        stack.callback(fence.remember)
        stack.callback(file_guard.switch, file_guard.in_force())
        # The search goes through every object of the process, so it is made only where it could find something.
        if file_guard.may_be_open and (sqlite := sys.modules.get("_sqlite3")):
            file_guard.may_be_open = False
            classes = (sqlite.Connection, *sqlite.Connection.__subclasses__())
            for each in gc.get_referrers(*classes):
                if type(each) in classes:
                    file_guard.may_be_open = True
                    stack.enter_context(_guarded_connection(each, sqlite.Error))
        file_guard.switch(fence)
        yield


@contextmanager
def _guarded_connection(connection: Any, error: type[Exception]) -> Iterator[None]:
    """For one that was opened earlier, as at import. It may be closed, or be for another thread alone."""
    with suppress(error):
        file_guard.guard_connection(connection)
    try:
        yield
    finally:
        with suppress(error):
            connection.set_authorizer(None)
