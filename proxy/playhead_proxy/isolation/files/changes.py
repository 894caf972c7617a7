"""Finds what the agent changed, by comparing its view of the files with the disk, and makes copies of that."""

import filecmp
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from playhead_proxy.engine.replay.report import ChangeKind
from playhead_proxy.isolation.files.overlays import Overlay

_REPLACED = {f"{space}.overlay.{mark}" for space in ("user", "trusted") for mark in ("opaque", "redirect")}
"""The marks on an upper folder that does not continue the folder of the same name on the disk."""

type Changes = Iterator[tuple[str, ChangeKind]]


class AgentView:
    """The files as the agent left them. `root` leads to its root folder.

    Paths are strings here, since an agent may write a hundred thousand files and `Path` is slow.
    """

    def __init__(self, root: Path, hidden: Path, resources: ExitStack) -> None:
        self._root, self._hidden, self._resources = str(root), str(hidden), resources

    def locate(self, path: Path | str) -> str:
        """Returns our path to a file of the agent's."""
        return f"{self._root}{path}"

    def path(self, path: Path) -> Path:
        return Path(self.locate(path))

    def changes_in(self, overlay: Overlay) -> Changes:
        """Only what the upper folder holds is compared, so the cost does not depend on the size of the disk."""
        pending = [(str(overlay.upper), str(overlay.path))]
        if not _stat(overlay.path):  # Someone else has removed it. The agent made only what is inside.
            pending = [(f"{overlay.upper}/{name}", f"{overlay.path}/{name}") for name in _names(str(overlay.upper))]
        while pending:
            upper, path = pending.pop()
            real, copy = _stat(path), _stat(upper)
            if copy and stat.S_ISREG(copy.st_mode) and not real:
                yield path, ChangeKind.CREATED
            elif real and copy and _is_folder(real) and _is_folder(copy) and not _is_replaced(upper):
                self._make_readable(path, copy)
                if _has_other_mode(real, copy):
                    yield path, ChangeKind.CHANGED
                pending += [(f"{upper}/{name}", os.path.join(path, name)) for name in _names(upper)]
            else:
                yield from self.changes_at(path)

    def changes_at(self, top: Path | str) -> Changes:
        """A folder that was created or deleted is listed by its files, or itself if it has none."""
        pending = [(str(top), _stat(top), _stat(self.locate(top)))]
        while pending:
            path, before, after = pending.pop()
            if path == self._hidden:
                continue
            if after and _is_folder(after):
                self._make_readable(path, after)
            old = _names(path) if _is_folder(before) else set()
            new = _names(self.locate(path)) if _is_folder(after) else set()
            for name in old | new:
                child = os.path.join(path, name)
                pending.append(
                    (child, _stat(child) if name in old else None, _stat(self.locate(child)) if name in new else None)
                )
            if before and after:
                if self._differs(path, before, after):
                    yield path, ChangeKind.CHANGED
            elif (before or after) and not (old or new):
                yield path, ChangeKind.DELETED if before else ChangeKind.CREATED

    def copy(self, path: str, destination: Path) -> None:
        """Copies a file or a link, or a folder without its content, over whatever is there."""
        source = self.locate(path)
        found, there = os.lstat(source), _stat(destination)
        if there and (stat.S_ISLNK(found.st_mode) or stat.S_IFMT(there.st_mode) != stat.S_IFMT(found.st_mode)):
            remove(destination)
        destination.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISDIR(found.st_mode):
            destination.mkdir(exist_ok=True)
        elif stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
            self._make_readable(path, found)
            shutil.copyfile(source, destination, follow_symlinks=False)
            with suppress(OSError):  # It may be another user's.
                shutil.copystat(source, destination, follow_symlinks=False)
                if stat.S_ISREG(found.st_mode):
                    destination.chmod(found.st_mode)

    def _make_readable(self, path: str, found: os.stat_result) -> None:
        """The agent may have taken away its own right to read, which is ours too. The mode is put back in the end."""
        needed = stat.S_IRUSR | (stat.S_IXUSR if _is_folder(found) else 0)
        if found.st_mode & needed != needed:
            with suppress(OSError):
                os.chmod(self.locate(path), found.st_mode | needed)
                self._resources.callback(os.chmod, self.locate(path), found.st_mode)

    def _differs(self, path: str, before: os.stat_result, after: os.stat_result) -> bool:
        if stat.S_IFMT(before.st_mode) != stat.S_IFMT(after.st_mode) or _has_other_mode(before, after):
            return True
        try:
            if stat.S_ISLNK(after.st_mode):
                return os.readlink(path) != os.readlink(self.locate(path))
            return stat.S_ISREG(after.st_mode) and not filecmp.cmp(path, self.locate(path), shallow=False)
        except OSError:
            return True


def remove(path: Path) -> None:
    """A folder must be empty."""
    if _is_folder(_stat(path)):
        path.rmdir()
    else:
        path.unlink(missing_ok=True)


def _stat(path: Path | str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _names(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _is_folder(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISDIR(found.st_mode)


def _is_replaced(upper: str) -> bool:
    try:
        return not _REPLACED.isdisjoint(os.listxattr(upper))
    except OSError:
        return True


def _has_other_mode(before: os.stat_result, after: os.stat_result) -> bool:
    """The layer's copy of another user's file is ours, with our rights as the owner's."""
    compared = 0o7777 if before.st_uid == after.st_uid else 0o077
    return bool((before.st_mode ^ after.st_mode) & compared)
