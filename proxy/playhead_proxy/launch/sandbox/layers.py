"""Builds the agent's root: the machine's mounts, each under an overlay or else read-only.

Root gets one overlay for each mount. An ordinary user meets two rules of the kernel's:

- A folder with a mount below it cannot be overlaid, since that would uncover what the mount hides. So each of its
  subfolders gets an overlay, and its own files are copied.
- Overlayfs cannot copy up what belongs to another user or group. So `Overlay.copy_up` does that by hand.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from playhead_proxy.launch.namespace.helper import Helper

ROOT = Path("/")
_KERNEL_TYPES = {
    *("autofs", "binfmt_misc", "bpf", "cgroup", "cgroup2", "configfs", "debugfs", "devpts", "devtmpfs", "efivarfs"),
    *("fusectl", "hugetlbfs", "mqueue", "nsfs", "proc", "pstore", "securityfs", "selinuxfs", "sysfs", "tracefs"),
}
_INHERITED_FLAGS = 0x2 | 0x4 | 0x8  # nosuid, nodev, noexec
_LARGEST_COPY = 16 << 20
"""A file that no overlay can cover is copied as the replay starts. A larger one is read-only."""
# Without `volatile`, unmounting would wait for the whole disk to be flushed.
_AS_ROOT = "volatile,index=off,redirect_dir=on,metacopy=on"
_AS_USER = "volatile,index=off,userxattr"


@dataclass(frozen=True, slots=True)
class Overlay:
    path: Path
    upper: Path
    handle: int
    """For `Helper.forget_lookups`."""

    def copy_up(self, path: Path, *, as_root: bool = False) -> bool:
        """Puts `path` and the folders above it in the upper folder. Returns whether any was missing there."""
        real, copy, was_missing = self.path, self.upper, False
        for name in path.relative_to(self.path).parts:
            real, parent, copy = real / name, copy, copy / name
            if os.path.lexists(copy):
                if not stat.S_ISDIR(copy.lstat().st_mode):
                    break
                continue
            mode = parent.stat().st_mode
            parent.chmod(mode | stat.S_IRWXU)
            try:
                _imitate(real, copy, as_root=as_root)
            finally:
                parent.chmod(mode)
            was_missing = True
        return was_missing


class Layers:
    """`storage` is an empty folder. `prepared` are paths below which an ordinary user is likely to write."""

    def __init__(self, helper: Helper, resources: ExitStack, storage: Path, prepared: Iterable[Path]) -> None:
        self.overlays: list[Overlay] = []
        self.copied_files: list[Path] = []
        self.read_only: list[Path] = []
        """What is writable outside, and could not be layered."""
        self.mounts = mount_types(helper.pid)
        self.new_root = storage / "root"
        self._helper, self._resources, self._storage = helper, resources, storage
        self._prepared = list(prepared)
        self._made = 0
        self._storage_here = storage
        if not self._can_hold_layers():
            # Overlayfs takes no upper folder on another overlay, as in a container, or on a network file system.
            helper.mount("tmpfs", storage, "tmpfs", options="mode=700,size=90%,nr_inodes=0")
            self._storage_here = opened(self._seen_by_helper(storage), resources)
        (self._storage_here / "root").mkdir()
        self._place(ROOT, is_shown=False)

    def overlay_of(self, path: Path) -> Overlay | None:
        found = [overlay for overlay in self.overlays if path.is_relative_to(overlay.path)]
        return found[-1] if found and found[-1].path.is_relative_to(self.mount_of(path)) else None

    def mount_of(self, path: Path) -> Path:
        """The machine's mount that holds it."""
        return next((each for each in (path, *path.parents) if each in self.mounts), ROOT)

    def expose(self, path: Path) -> None:
        """The agent gets the real file or folder."""
        self._helper.bind(path, self._target(path))

    def _can_hold_layers(self) -> bool:
        lower, upper, work = folders = [self._storage / name for name in ("lower", "upper", "work")]
        for folder in folders:
            folder.mkdir()
        try:
            os.setxattr(lower, "user.playhead", b"")
            os.close(self._helper.overlay(lower, upper, work, lower, 0, self._options))
        except OSError:
            return False
        return True

    @property
    def _options(self) -> str:
        return _AS_ROOT if self._helper.is_root else _AS_USER

    def _place(self, path: Path, *, is_shown: bool) -> None:
        """Mounts `path` and all below it. `is_shown` says that the new root has a read-only view of it already."""
        try:
            mode = self._seen_by_helper(path).lstat().st_mode
            flags = os.statvfs(self._seen_by_helper(path)).f_flag
        except OSError:
            return  # It is gone, or lies where the agent may not look either.
        kind = self.mounts.get(path)
        if kind == "proc":
            self.expose(path)
            return
        below = self._mounts_below(path)
        if not (flags & os.ST_RDONLY or kind in _KERNEL_TYPES or path == Path("/dev")):
            with suppress(OSError):
                if stat.S_ISDIR(mode):
                    self._layer_folder(path, flags & _INHERITED_FLAGS, below, is_shown=is_shown)
                    return
                if stat.S_ISREG(mode) and os.access(path, os.W_OK):
                    self._layer_file(path)
                    return
            if (stat.S_ISDIR(mode) and os.access(path, os.X_OK)) or (stat.S_ISREG(mode) and os.access(path, os.W_OK)):
                self.read_only.append(path)
        if not is_shown:
            self._helper.bind(path, self._target(path), read_only=True)
        for mount in below:
            self._place(mount, is_shown=True)

    def _layer_folder(self, path: Path, flags: int, below: list[Path], *, is_shown: bool) -> None:
        if not os.access(path, os.X_OK):
            raise PermissionError(path)
        try:
            self._overlay(path, path, flags)
        except OSError:
            if not below:
                raise
        else:
            for mount in below:
                self._place(mount, is_shown=False)
            return
        entries = [entry for entry in path.iterdir() if entry != self._storage]
        if os.access(path, os.W_OK):
            lower = self._new_name()
            (self._storage_here / lower).mkdir()
            entries = [entry for entry in entries if not self._stand_in(entry, self._storage_here / lower / entry.name)]
            self._overlay(path, self._storage / lower, flags)
            is_shown = False
        elif not is_shown:
            self._helper.bind(path, self._target(path), read_only=True)
            is_shown = True
        for entry in entries:
            if not entry.is_symlink():
                self._place(entry, is_shown=is_shown)

    def _stand_in(self, path: Path, copy: Path) -> bool:
        """Makes a copy and returns True, or else an empty thing to mount it on."""
        with suppress(OSError):
            found = path.lstat()
            is_small = stat.S_ISREG(found.st_mode) and found.st_size <= _LARGEST_COPY
            if path not in self.mounts and (is_small or stat.S_ISLNK(found.st_mode)):
                _imitate(path, copy, as_root=self._helper.is_root)
                return True
        if os.path.isdir(path):
            copy.mkdir()
        else:
            copy.touch()
        return False

    def _layer_file(self, path: Path) -> None:
        source, name = self._seen_by_helper(path), self._new_name()
        if source.stat().st_size > _LARGEST_COPY:
            raise OSError(f"{path} is too large to copy")
        _imitate(source, self._storage_here / name, as_root=self._helper.is_root)
        self._helper.bind(self._storage / name, self._target(path))
        if os.path.samefile(source, path):  # Otherwise it is the namespace's own /etc/hosts.
            self.copied_files.append(path)

    def _overlay(self, path: Path, lower: Path, flags: int) -> None:
        upper, work, as_root = self._new_name(), self._new_name(), self._helper.is_root
        _imitate(path, self._storage_here / upper, as_root=as_root)
        (self._storage_here / work).mkdir()
        unmounted = Overlay(path, self._storage_here / upper, -1)
        for each in [self._storage.parent, *self._prepared] if lower == path else []:
            if each.is_relative_to(path) and self.mount_of(each) == self.mount_of(path):
                with suppress(OSError):
                    unmounted.copy_up(each, as_root=as_root)
                    if each == self._storage.parent:
                        # A whiteout hides the layer from the agent, for whom it would be a folder inside itself.
                        os.mknod(unmounted.upper / self._storage.relative_to(path), stat.S_IFCHR, 0)
        folders = lower, self._storage / upper, self._storage / work
        handle = self._helper.overlay(*folders, self._target(path), flags, self._options)
        self._resources.callback(os.close, handle)
        self.overlays.append(Overlay(path, unmounted.upper, handle))

    def _mounts_below(self, path: Path) -> list[Path]:
        """The nearest ones only."""
        prefix = os.path.join(path, "")
        found: list[Path] = []
        for mount in self.mounts:
            if mount != path and str(mount).startswith(prefix) and not (found and mount.is_relative_to(found[-1])):
                found.append(mount)
        return found

    def _new_name(self) -> str:
        self._made += 1
        return str(self._made)

    def _target(self, path: Path) -> Path:
        return self.new_root / path.relative_to(ROOT)

    def _seen_by_helper(self, path: Path) -> Path:
        return Path(f"/proc/{self._helper.pid}/root{path}") if path != ROOT else path


def mount_types(pid: int) -> dict[Path, str]:
    """The type of each mount that the process has, with a folder before what lies below it."""
    types = {}
    for line in Path(f"/proc/{pid}/mountinfo").read_bytes().split(b"\n")[:-1]:
        fields = line.split(b" ")
        path = re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), fields[4])
        types[Path(os.fsdecode(path))] = os.fsdecode(fields[fields.index(b"-") + 1])
    return dict(sorted(types.items()))


def opened(folder: Path, resources: ExitStack) -> Path:
    """A path to the folder that stays good after the process through which it was reached has ended."""
    descriptor = os.open(folder, os.O_PATH)
    resources.callback(os.close, descriptor)
    return Path(f"/proc/self/fd/{descriptor}")


def _imitate(real: Path, copy: Path, *, as_root: bool) -> None:
    """Copies a file or a link, or a folder without its content. The agent has the same rights to both."""
    found = real.lstat()
    if stat.S_ISDIR(found.st_mode):
        copy.mkdir()
    else:
        shutil.copyfile(real, copy, follow_symlinks=False)
    if stat.S_ISLNK(found.st_mode):
        return
    mode = stat.S_IMODE(found.st_mode)
    if as_root:
        os.chown(copy, found.st_uid, found.st_gid)
    elif found.st_uid != os.geteuid():
        rights = sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(real, right))
        mode = mode & ~stat.S_IRWXU | rights << 6
    os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))
    copy.chmod(mode)
