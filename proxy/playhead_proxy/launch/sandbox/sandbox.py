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

from playhead_proxy.engine.report import Change
from playhead_proxy.errors import PlayheadError
from playhead_proxy.launch.namespace.helper import Helper
from playhead_proxy.launch.sandbox import syscalls
from playhead_proxy.launch.sandbox.changes import View, remove
from playhead_proxy.launch.sandbox.layers import ROOT, Layers, mount_types, opened
from playhead_proxy.launch.sandbox.refusals import effects, is_within
from playhead_proxy.launch.sandbox.syscalls import Action, Write

_RENAME_NOREPLACE = 1
_MOST_FOLDERS_SEARCHED = 300
_INSTALLED = tuple(map(Path, ("/usr", "/etc", "/boot", "/proc", "/sys", "/dev", "/snap", "/nix")))


class Sandbox:
    """Raises OSError, with the helper's root as it was, if this machine cannot give one.

    What the agent does to `writable` reaches the disk. `exposed` are sockets and files that it gets as they are.
    """

    def __init__(
        self, helper: Helper, resources: ExitStack, writable: tuple[Path, ...], exposed: Iterable[Path]
    ) -> None:
        self.refused: dict[Path, Change] = {}
        self._helper, self._writable = helper, writable
        self._folders = tuple(path for path in writable if path.is_dir())
        cwd = Path.cwd()
        scratch = tempfile.TemporaryDirectory(prefix="playhead-layer-", dir=_roomy_folder(), ignore_cleanup_errors=True)
        storage = Path(resources.enter_context(scratch)).resolve()
        likely = [] if helper.is_root else [cwd, *_shared_folders([cwd, Path.home().resolve(), storage.parent])]
        files = [path for path in writable if path.is_file() and not is_within(path, self._folders)]
        self._layers = layers = Layers(helper, resources, storage, [*likely, *(path.parent for path in files)])
        if not layers.overlays or layers.mount_of(cwd) in layers.read_only:
            raise OSError(errno.EINVAL, f"no overlay can be mounted on {cwd}")
        for path in [*exposed, *writable]:
            if path in files:
                self._link(path)
            elif os.path.exists(path):
                layers.expose(path)
        # The mounts last only as long as their namespace, and are read after the agent has ended.
        resources.callback(os.close, os.open(f"/proc/{helper.pid}/ns/mnt", os.O_RDONLY))
        self._view = View(opened(Path(f"/proc/{helper.pid}/root{layers.new_root}"), resources), storage)
        helper.enter(layers.new_root, cwd)
        self._interception = resources.enter_context(ExitStack())
        if not helper.is_root or layers.read_only or self._folders:
            with suppress(OSError):
                self._interception.enter_context(syscalls.intercepted(helper, self._assist))

    def finish(self) -> dict[Path, Change]:
        """Brings the writable paths on the disk up to date, and returns the changes that are to be discarded."""
        self._interception.close()
        layered = map(self._view.changes_in, self._layers.overlays)
        changes = dict(sorted(chain(*layered, *map(self._view.changes_at, self._layers.copied_files))))
        for path, change in changes.items():
            try:
                if is_within(path, self._writable):
                    remove(path) if change is Change.DELETED else self._view.copy(path, path)
            except OSError as error:
                raise PlayheadError(f"cannot write {path}: {error.strerror}") from None
        return {path: change for path, change in changes.items() if not is_within(path, self._writable)}

    def save(self, path: Path, folder: Path) -> None:
        self._view.copy(path, folder / path.relative_to(ROOT))

    def _link(self, file: Path) -> None:
        """A hard link in the layer lets writes through at once, and unlike a mount it can be deleted or replaced.

        From another file system there is no link, and `finish` copies the file.
        """
        if file in self._layers.mounts or not (overlay := self._layers.overlay_of(file)):
            self._layers.expose(file)
            return
        with suppress(OSError):
            os.link(file, overlay.upper / file.relative_to(overlay.path))

    def _assist(self, write: Write) -> int | None:
        """Makes a call succeed that only the sandbox would make fail, or else names it."""
        changed = effects(write, self._locate)
        if not self._helper.is_root:
            for path in {*changed, *write.paths} if changed or write.action is Action.ENTER else ():
                self._copy_up(path, is_removed=write.action is Action.DELETE)
        if refused := {path: change for path, change in changed.items() if self._is_read_only(path, change)}:
            self.refused = refused | self.refused
            return errno.EROFS
        try:
            if changed and write.action in (Action.RENAME, Action.LINK):
                return self._rename_or_link(write)
            if changed and write.action is Action.DELETE and self._is_our_mount(write.paths[0]):
                # A mount point can be removed only from outside its namespace, where we are.
                (os.rmdir if write.flags & syscalls.AT_REMOVEDIR else os.unlink)(self._view.path(write.paths[0]))
                return 0
        except OSError as error:
            return error.errno or errno.EIO
        return None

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
        if not overlay or is_within(path, self._folders):
            return
        for each in path.parents if is_removed else (path, *path.parents):
            if each == overlay.path or not each.is_relative_to(overlay.path):
                return
            with suppress(FileNotFoundError):
                if not _is_ours(self._view.path(each).lstat()):
                    if overlay.copy_up(each):
                        self._helper.forget_lookups(overlay.handle)
                    return

    def _is_read_only(self, path: Path, change: Change) -> bool:
        here = self._view.path(
            path if change is Change.CHANGED and not self._view.path(path).is_symlink() else path.parent
        )
        if os.statvfs(here).f_flag & os.ST_RDONLY:
            return True
        # Overlayfs goes on using a folder as it first found it, for as long as anything below it is open.
        is_foreign = not _is_ours(self._view.path(path.parent).stat())
        return is_foreign and not self._helper.is_root and not is_within(path, self._folders)

    def _is_our_mount(self, path: Path) -> bool:
        is_mounted = path in self._folders or any(overlay.path == path for overlay in self._layers.overlays)
        return is_mounted and path not in self._layers.mounts

    def _rename_or_link(self, write: Write) -> int | None:
        """Both fail with EXDEV between two overlays, and a rename does for a folder that is on the disk."""
        old, new = write.paths
        source, destination = self._view.path(old), self._view.path(new)
        is_same_mount = self._layers.mount_of(old) == self._layers.mount_of(new)
        if not is_same_mount or write.flags & ~_RENAME_NOREPLACE or not os.access(source.parent, os.W_OK):
            return None
        if (write.flags or write.action is Action.LINK) and os.path.lexists(destination):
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
        if not self._helper.is_root:
            self._copy_up(old, is_removed=False)
        destination.mkdir()
        source.chmod(found.st_mode | stat.S_IRWXU)
        for name in os.listdir(source):
            self._move(old / name, new / name)
        source.rmdir()
        destination.chmod(found.st_mode)
        os.utime(destination, ns=(found.st_atime_ns, found.st_mtime_ns))


def _roomy_folder() -> Path:
    """The layer goes on a disk if it can, so that a large write does not fill the memory."""
    types = mount_types(os.getpid())
    candidates = [Path(tempfile.gettempdir()).resolve(), Path("/var/tmp")]
    for folder in candidates:
        kind = next((types[each] for each in (folder, *folder.parents) if each in types), None)
        if kind not in ("tmpfs", "overlay") and os.access(folder, os.W_OK):
            return folder
    return candidates[0]


def _shared_folders(starts: list[Path]) -> list[Path]:
    """The nearest folders that are another user's, and that we may write in or that hold one of ours.

    Any other is copied up at its first write, which is too late if the agent has opened it by then, as `rm -r` does.
    """
    seen: set[Path] = set()
    queue = [*dict.fromkeys(folder for start in starts for folder in (start, *start.parents))]

    def subfolders() -> Iterator[os.DirEntry[str]]:
        for folder in queue:
            with suppress(OSError):
                if folder not in seen and not _is_ours(folder.stat()):
                    seen.add(folder)
                    with os.scandir(folder) as entries:
                        yield from islice((each for each in entries if each.is_dir(follow_symlinks=False)), 50)

    found = dict.fromkeys(starts)
    for entry in islice(subfolders(), _MOST_FOLDERS_SEARCHED):
        with suppress(OSError):
            if _is_ours(entry.stat()):
                found[Path(entry.path).parent] = None
            elif (path := Path(entry.path)) not in _INSTALLED:
                queue.append(path)
                if os.access(path, os.W_OK):
                    found[path] = None
    return list(found)


def _is_ours(found: os.stat_result) -> bool:
    return (found.st_uid, found.st_gid) == (os.geteuid(), os.getegid())
