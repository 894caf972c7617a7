"""One sandbox's life: built, written to by the agent, compared with the disk, thrown away."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path

from playhead_proxy.engine.replay.report import ChangeKind
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation import helper_main
from playhead_proxy.isolation.files import syscalls
from playhead_proxy.isolation.files.changes import AgentView, remove
from playhead_proxy.isolation.files.overlays import OverlayTree, is_within
from playhead_proxy.isolation.files.syscalls import DELETE, ENTER, LINK, RENAME, Write, effects
from playhead_proxy.isolation.helper import Helper, opened

_RENAME_NOREPLACE = 1
_MOST_FOLDERS_SEARCHED = 200
_INSTALLED = ("/usr", "/etc", "/boot", "/proc", "/sys", "/dev", "/snap", "/nix")


class Sandbox:
    """Raises OSError or Unavailable, with the helper's root as it was, if this machine cannot give one.

    What the agent does to `writable` reaches the disk. It gets the `exposed` sockets and files as they are.
    """

    def __init__(
        self, helper: Helper, resources: ExitStack, writable: tuple[Path, ...], exposed: Iterable[Path]
    ) -> None:
        self.refused: dict[str, str] = {}
        self._helper, self._writable = helper, writable
        self._folders = tuple(path for path in writable if path.is_dir())
        self._existing = {str(path) for path in writable if path.exists()}
        self._links: dict[Path, tuple[Path, os.stat_result]] = {}
        cwd = Path.cwd()
        busy = [cwd, Path.home().resolve(), Path(tempfile.gettempdir()).resolve()]
        shared = [] if helper.is_root else _shared_folders(busy, helper)
        files = [path for path in writable if path.is_file() and not is_within(path, *self._folders)]
        self._layers = layers = OverlayTree(helper, resources, busy, [*shared, *(path.parent for path in files)])
        if not layers.overlays or Path(layers.mount_of(cwd)) in layers.read_only:
            raise OSError(errno.EINVAL, f"no overlay can be mounted on {cwd}")
        for path in [*exposed, *writable]:
            if path in files:
                self._link(path)
            elif os.path.exists(path):
                layers.expose(path)
        self.view = AgentView(opened(f"/proc/{helper.pid}/root{layers.new_root}", resources), layers.storage, resources)
        helper.call(helper_main.enter, bytes(layers.new_root), bytes(cwd))
        self._mounted = set(map(str, [*self._folders, *layers.read_only, *(each.path for each in layers.overlays)]))
        self._ready: set[str] = set()
        """The folders in which a write is known to work."""
        self._interception = resources.enter_context(ExitStack())
        if not helper.is_root or layers.read_only or self._folders:
            with suppress(OSError):
                self._interception.enter_context(syscalls.intercepted(helper, self._assist, ready=self._ready))

    def finish(self) -> dict[str, ChangeKind]:
        """Brings the writable paths on the disk up to date, and returns the changes that are to be discarded."""
        self._interception.close()
        layered = map(self.view.changes_in, self._layers.overlays)
        found = chain(*layered, *map(self.view.changes_at, self._layers.copied_files))
        changes = dict(sorted(found))
        for file, (link, linked) in self._links.items():
            with suppress(OSError):
                if os.path.samestat(link.lstat(), linked):
                    changes.pop(str(file), None)  # If the disk differs, someone else has replaced the file there.
        written = {
            path: changes.pop(path) for path in list(changes) if self._writable and is_within(path, *self._writable)
        }
        # Deletions come first, since a link that is copied to the disk could lead one elsewhere.
        for path, change in sorted(written.items(), key=lambda item: item[1] is not ChangeKind.DELETED):
            try:
                if change is not ChangeKind.DELETED:
                    self.view.copy(path, Path(path))
                elif path in self._existing:
                    # What the agent deletes inside a writable folder has gone already. The rest is someone else's.
                    remove(Path(path))
            except OSError as error:
                raise PlayheadError(f"cannot write {path}: {error.strerror}") from None
        return changes

    def _link(self, file: Path) -> None:
        """A hard link in the layer lets writes through at once, and unlike a mount it can be deleted or replaced.

        From another file system there is no link, and `finish` copies the file.
        """
        overlay = self._layers.overlay_of(file)
        if not overlay or str(file) in self._layers.mounts or file in self._layers.read_only:
            self._layers.expose(file)
            return
        with suppress(OSError):
            link = overlay.upper / file.relative_to(overlay.path)
            os.link(file, link)
            self._links[file] = link, link.stat()

    def _assist(self, write: Write) -> int | None:
        """Makes a call succeed that only the sandbox would make fail, or else names it."""
        if write.action == DELETE:  # A link may take the place of a folder that was ready.
            self._ready.discard(write.names[0])
        elif write.action == RENAME and any(os.path.isdir(self.view.locate(path)) for path in write.names):
            self._ready.clear()
        if write.action not in (RENAME, LINK) and self._needs_no_help(write.names[0]):
            return None
        changed = effects(write, self._locate)
        if changed or write.action == ENTER:
            for path in write.paths:
                self._copy_up(path, is_removed=write.action == DELETE)
        if refused := {str(path): change for path, change in changed.items() if self._is_read_only(path, change)}:
            self.refused = refused | self.refused
            return errno.EROFS
        if not changed:
            return None
        path = write.paths[-1]
        if not os.statvfs(self.view.locate(path.parent)).f_flag & os.ST_RDONLY:
            self._ready.add(str(path.parent))
        try:
            if write.action in (RENAME, LINK):
                return self._rename_or_link(write)
            if write.action == DELETE and str(path) in self._mounted and str(path) not in self._layers.mounts:
                # A mount point can be removed only from outside its namespace, where we are.
                if write.flags & syscalls.AT_REMOVEDIR:
                    self._require_empty(path)
                    os.rmdir(self.view.locate(path))
                else:
                    os.unlink(self.view.locate(path))
                return 0
        except OSError as error:
            return error.errno or errno.EIO
        return None

    def _needs_no_help(self, path: str) -> bool:
        """Gives a quick answer for most calls, since the agent is waiting."""
        if os.path.dirname(path) not in self._ready or path in self._mounted:
            return False
        try:
            return self._helper.knows_owner(os.lstat(self.view.locate(path)))
        except FileNotFoundError:
            return True

    def _locate(self, path: str) -> str:
        """Returns a path at which the agent's rights to it can be asked about. A read-only view would deny them all."""
        here = self.view.locate(path)
        with suppress(OSError):
            if os.statvfs(here if os.path.lexists(here) else os.path.dirname(here)).f_flag & os.ST_RDONLY:
                return path
        return here

    def _copy_up(self, path: Path, *, is_removed: bool) -> None:
        """Copies what overlayfs cannot: the folders on the way, and the file, if they are another user's or group's."""
        overlay = self._layers.overlay_of(path)
        if not overlay or is_within(path, *self._folders):
            return
        for each in path.parents if is_removed else (path, *path.parents):
            if is_within(overlay.path, each):
                return
            with suppress(FileNotFoundError):
                if not self._helper.knows_owner(self.view.path(each).lstat()):
                    overlay.copy_up(each, self._helper)
                    return

    def _is_read_only(self, path: Path, change: str) -> bool:
        is_in_place = change == ChangeKind.CHANGED and not self.view.path(path).is_symlink()
        if os.statvfs(self.view.locate(path if is_in_place else path.parent)).f_flag & os.ST_RDONLY:
            return True
        # Overlayfs goes on using a folder as it first found it, for as long as anything below it is open.
        is_foreign = not self._helper.knows_owner(self.view.path(path.parent).stat())
        return is_foreign and not is_within(path, *self._folders)

    def _require_empty(self, path: Path) -> None:
        """When we remove a mount point, the kernel looks only at the folder that the mount covers."""
        if os.path.isdir(here := self.view.locate(path)) and os.listdir(here):
            raise OSError(errno.ENOTEMPTY, here)

    def _rename_or_link(self, write: Write) -> int | None:
        """Both fail with EXDEV between two overlays, and a rename does for a folder that is on the disk."""
        old, new = write.paths
        source, destination = self.view.path(old), self.view.path(new)
        is_same_mount = self._layers.mount_of(old) == self._layers.mount_of(new)
        if not is_same_mount or write.flags & ~_RENAME_NOREPLACE or not os.access(source.parent, os.W_OK):
            return None
        if (write.flags or write.action == LINK) and os.path.lexists(destination):
            return errno.EEXIST
        if is_within(new, old):
            return None
        if write.action == RENAME:
            self._move(old, new)
            return 0
        try:
            os.link(source, destination, follow_symlinks=False)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.copy2(source, destination, follow_symlinks=False)
        return 0

    def _move(self, old: Path, new: Path) -> None:
        source, destination = self.view.path(old), self.view.path(new)
        if str(new) in self._mounted and source.is_dir():
            self._require_empty(new)
        try:
            os.rename(source, destination)
            return
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EOVERFLOW):
                raise
        found = source.lstat()
        if os.path.lexists(destination):
            # These fail as the rename would have, on a folder that is not empty or a thing of the other kind.
            (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(destination)
        if not stat.S_ISDIR(found.st_mode):
            shutil.copy2(source, destination, follow_symlinks=False)
            source.unlink()
            return
        self._copy_up(old, is_removed=False)
        destination.mkdir()
        source.chmod(found.st_mode | stat.S_IRWXU)
        for name in os.listdir(source):
            self._move(old / name, new / name)
        source.rmdir()
        destination.chmod(found.st_mode)
        os.utime(destination, ns=(found.st_atime_ns, found.st_mtime_ns))


def _shared_folders(starts: list[Path], helper: Helper) -> list[Path]:
    """Returns the nearest folders that are another user's, and that we may write in or that hold one of ours.

    Any other is copied up at its first write, which is too late if the agent has opened it by then, as `rm -r` does.
    """
    found = dict.fromkeys(map(str, starts))
    queue = [*dict.fromkeys(str(folder) for start in starts for folder in (start, *start.parents))]
    seen = {*queue, *_INSTALLED}

    def subfolders() -> Iterator[os.DirEntry[str]]:
        for folder in queue:
            with suppress(OSError):
                if not helper.knows_owner(os.stat(folder)):
                    with os.scandir(folder) as entries:
                        yield from (each for each in islice(entries, 200) if each.is_dir(follow_symlinks=False))

    for entry in islice(subfolders(), _MOST_FOLDERS_SEARCHED):
        with suppress(OSError):
            if helper.knows_owner(status := entry.stat()):
                found[os.path.dirname(entry.path)] = None
            elif entry.path not in seen:
                queue.append(entry.path)
                if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and os.access(entry.path, os.W_OK):
                    found[entry.path] = None
    return list(map(Path, found))
