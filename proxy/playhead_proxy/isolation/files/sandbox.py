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
from playhead_proxy.isolation.files import syscalls
from playhead_proxy.isolation.files.changes import AgentView, remove
from playhead_proxy.isolation.files.overlays import ROOT, OverlayTree, is_within, mount_types, opened
from playhead_proxy.isolation.files.syscalls import Action, Write, effects
from playhead_proxy.isolation.helper import Helper

_RENAME_NOREPLACE = 1
_MOST_FOLDERS_SEARCHED = 200
_INSTALLED = ("/usr", "/etc", "/boot", "/proc", "/sys", "/dev", "/snap", "/nix")


class Sandbox:
    """Raises OSError, with the helper's root as it was, if this machine cannot give one.

    What the agent does to `writable` reaches the disk. `exposed` are sockets and files that it gets as they are.
    """

    def __init__(
        self, helper: Helper, resources: ExitStack, writable: tuple[Path, ...], exposed: Iterable[Path]
    ) -> None:
        self.refused: dict[Path, ChangeKind] = {}
        self._helper, self._writable = helper, writable
        self._folders = tuple(path for path in writable if path.is_dir())
        self._existing = {path for path in writable if path.exists()}
        self._links: dict[Path, tuple[Path, os.stat_result]] = {}
        cwd = Path.cwd()
        storage = Path(tempfile.mkdtemp(prefix="playhead-layer-", dir=_roomy_folder())).resolve()
        resources.callback(_throw_away, storage)
        busy = [cwd, Path.home().resolve(), Path(tempfile.gettempdir()).resolve()]
        shared = [] if helper.is_root else _shared_folders(busy, helper)
        files = [path for path in writable if path.is_file() and not is_within(path, *self._folders)]
        self._layers = layers = OverlayTree(
            helper, resources, storage, busy, [*shared, *(path.parent for path in files)]
        )
        if not layers.overlays or layers.mount_of(cwd) in layers.read_only:
            raise OSError(errno.EINVAL, f"no overlay can be mounted on {cwd}")
        for path in [*exposed, *writable]:
            if path in files:
                self._link(path)
            elif os.path.exists(path):
                layers.expose(path)
        # The mounts last only as long as their namespace, and are read after the agent has ended.
        resources.callback(os.close, os.open(f"/proc/{helper.pid}/ns/mnt", os.O_RDONLY))
        self._view = AgentView(opened(f"/proc/{helper.pid}/root{layers.new_root}", resources), storage)
        helper.enter(layers.new_root, cwd)
        self._mounted = {*self._folders, *layers.read_only, *(overlay.path for overlay in layers.overlays)}
        self._ready: set[str] = set()
        """The folders in which a write is known to work."""
        self._interception = resources.enter_context(ExitStack())
        if not helper.is_root or layers.read_only or self._folders:
            with suppress(OSError):
                self._interception.enter_context(syscalls.intercepted(helper, self._assist))

    def finish(self) -> dict[Path, ChangeKind]:
        """Brings the writable paths on the disk up to date, and returns the changes that are to be discarded."""
        self._interception.close()
        layered = map(self._view.changes_in, self._layers.overlays)
        found = chain(*layered, *map(self._view.changes_at, self._layers.copied_files))
        changes = {Path(path): change for path, change in sorted(found)}
        for file, (link, linked) in self._links.items():
            with suppress(OSError):
                if os.path.samestat(link.lstat(), linked):
                    changes.pop(file, None)  # If the disk differs, someone else has replaced the file there.
        # Deletions come first, since a link that is copied to the disk could lead one elsewhere.
        for path, change in sorted(changes.items(), key=lambda item: item[1] is not ChangeKind.DELETED):
            try:
                if change is not ChangeKind.DELETED and is_within(path, *self._writable):
                    self._view.copy(path, path)
                elif path in self._existing:
                    # What the agent deletes inside a writable folder has gone already. The rest is someone else's.
                    remove(path)
            except OSError as error:
                raise PlayheadError(f"cannot write {path}: {error.strerror}") from None
        return {path: change for path, change in changes.items() if not is_within(path, *self._writable)}

    def save(self, path: Path, folder: Path) -> None:
        self._view.copy(path, folder / path.relative_to(ROOT))

    def _link(self, file: Path) -> None:
        """A hard link in the layer lets writes through at once, and unlike a mount it can be deleted or replaced.

        From another file system there is no link, and `finish` copies the file.
        """
        overlay = self._layers.overlay_of(file)
        if not overlay or file in self._layers.mounts or file in self._layers.read_only:
            self._layers.expose(file)
            return
        with suppress(OSError):
            link = overlay.upper / file.relative_to(overlay.path)
            os.link(file, link)
            self._links[file] = link, link.stat()

    def _assist(self, write: Write) -> int | None:
        """Makes a call succeed that only the sandbox would make fail, or else names it."""
        if write.action not in (Action.RENAME, Action.LINK) and self._needs_no_help(write.paths[0]):
            return None
        changed = effects(write, self._locate)
        if changed or write.action is Action.ENTER:
            for path in write.paths:
                self._copy_up(path, is_removed=write.action is Action.DELETE)
        if refused := {path: change for path, change in changed.items() if self._is_read_only(path, change)}:
            self.refused = refused | self.refused
            return errno.EROFS
        if changed and not os.statvfs(self._view.path(write.paths[-1].parent)).f_flag & os.ST_RDONLY:
            self._ready.add(os.path.dirname(write.paths[-1]))
        try:
            if changed and write.action in (Action.RENAME, Action.LINK):
                return self._rename_or_link(write)
            if (
                changed
                and write.action is Action.DELETE
                and write.paths[0] in self._mounted - self._layers.mounts.keys()
            ):
                # A mount point can be removed only from outside its namespace, where we are.
                if write.flags & syscalls.AT_REMOVEDIR:
                    self._require_empty(write.paths[0])
                    os.rmdir(self._view.locate(write.paths[0]))
                else:
                    os.unlink(self._view.locate(write.paths[0]))
                return 0
        except OSError as error:
            return error.errno or errno.EIO
        return None

    def _needs_no_help(self, path: Path) -> bool:
        """A quick answer for most calls, since the agent is waiting."""
        if os.path.dirname(path) not in self._ready or path in self._mounted:
            return False
        try:
            return self._helper.knows_owner(os.lstat(self._view.locate(path)))
        except FileNotFoundError:
            return True

    def _locate(self, path: Path) -> Path:
        """Where the agent's rights to it can be asked about. A read-only view would deny them all."""
        here = self._view.path(path)
        with suppress(OSError):
            if os.statvfs(here if os.path.lexists(here) else here.parent).f_flag & os.ST_RDONLY:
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
                if not self._helper.knows_owner(self._view.path(each).lstat()):
                    if overlay.copy_up(each, self._helper):
                        self._helper.forget_lookups(overlay.handle)
                    return

    def _is_read_only(self, path: Path, change: ChangeKind) -> bool:
        here = self._view.path(
            path if change is ChangeKind.CHANGED and not self._view.path(path).is_symlink() else path.parent
        )
        if os.statvfs(here).f_flag & os.ST_RDONLY:
            return True
        # Overlayfs goes on using a folder as it first found it, for as long as anything below it is open.
        is_foreign = not self._helper.knows_owner(self._view.path(path.parent).stat())
        return is_foreign and not is_within(path, *self._folders)

    def _require_empty(self, path: Path) -> None:
        """When we remove a mount point, the kernel looks only at the folder that the mount covers."""
        if os.path.isdir(here := self._view.locate(path)) and os.listdir(here):
            raise OSError(errno.ENOTEMPTY, here)

    def _rename_or_link(self, write: Write) -> int | None:
        """Both fail with EXDEV between two overlays, and a rename does for a folder that is on the disk."""
        old, new = write.paths
        source, destination = self._view.path(old), self._view.path(new)
        is_same_mount = self._layers.mount_of(old) == self._layers.mount_of(new)
        if not is_same_mount or write.flags & ~_RENAME_NOREPLACE or not os.access(source.parent, os.W_OK):
            return None
        if (write.flags or write.action is Action.LINK) and os.path.lexists(destination):
            return errno.EEXIST
        if is_within(new, old):
            return None
        if write.action is Action.RENAME:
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
        source, destination = self._view.path(old), self._view.path(new)
        if new in self._mounted and source.is_dir():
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


def _throw_away(storage: Path) -> None:
    """Only folders are made writable first, since a file may be a hard link to one of the user's."""
    for folder, subfolders, _ in storage.walk():
        for name in subfolders:
            with suppress(OSError):
                os.chmod(f"{folder}/{name}", stat.S_IRWXU)
    shutil.rmtree(storage, ignore_errors=True)


def _roomy_folder() -> Path:
    """The layer goes on a disk if it can, so that a large write does not fill the memory."""
    types = mount_types(os.getpid())
    candidates = [Path(tempfile.gettempdir()).resolve(), Path("/var/tmp")]
    for folder in candidates:
        kind = next((types[each] for each in (folder, *folder.parents) if each in types), None)
        if kind not in ("tmpfs", "overlay") and os.access(folder, os.W_OK):
            return folder
    return candidates[0]


def _shared_folders(starts: list[Path], helper: Helper) -> list[Path]:
    """The nearest folders that are another user's, and that we may write in or that hold one of ours.

    Any other is copied up at its first write, which is too late if the agent has opened it by then, as `rm -r` does.
    """
    found = dict.fromkeys(map(str, starts))
    queue = [*dict.fromkeys(str(folder) for start in starts for folder in (start, *start.parents))]
    seen = {*queue, *_INSTALLED}

    def subfolders() -> Iterator[os.DirEntry[str]]:
        for folder in queue:
            with suppress(OSError), os.scandir(folder) as entries:
                if not helper.knows_owner(os.stat(folder)):
                    yield from (each for each in islice(entries, 200) if each.is_dir(follow_symlinks=False))

    for entry in islice(subfolders(), _MOST_FOLDERS_SEARCHED):
        with suppress(OSError):
            if helper.knows_owner(entry.stat()):
                found[os.path.dirname(entry.path)] = None
            elif entry.path not in seen:
                queue.append(entry.path)
                if os.access(entry.path, os.W_OK):
                    found[entry.path] = None
    return list(map(Path, found))
