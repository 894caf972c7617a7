"""Builds the agent's root: the machine's mounts, each under an overlay or else read-only.

Root gets one overlay for each mount. An ordinary user meets two rules of the kernel's:

- A folder with a mount below it cannot be overlaid, since that would uncover what the mount hides. So each of its
  subfolders gets an overlay, and its own files are copied.
- Overlayfs cannot copy up what belongs to another user or group. So `Overlay.copy_up` does that by hand.
"""

import ctypes
import logging
import os
import re
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from playhead._embedding import file_guard
from playhead_proxy.isolation import helper_main
from playhead_proxy.isolation.helper import Helper, Unavailable, opened
from playhead_proxy.isolation.scratch import temporary_folder

logger = logging.getLogger(__name__)

is_within = file_guard.is_within
_ROOT = Path("/")
_KERNEL_TYPES = {
    *("autofs", "binfmt_misc", "bpf", "cgroup", "cgroup2", "configfs", "debugfs", "devpts", "devtmpfs", "efivarfs"),
    *("fusectl", "hugetlbfs", "mqueue", "nsfs", "proc", "pstore", "securityfs", "selinuxfs", "sysfs", "tracefs"),
}
_FSCONFIG, _FSCONFIG_CMD_RECONFIGURE = 431, 7
_INHERITED_FLAGS = 0x2 | 0x4 | 0x8  # nosuid, nodev, noexec
_LARGEST_COPY = 16 << 20
"""A file that no overlay can cover is copied as the replay starts. A larger one is read-only."""
# Without `volatile`, unmounting would wait for the whole disk to be flushed.
_AS_ROOT = b"volatile,index=off,redirect_dir=on,metacopy=on"
_AS_USER = b"volatile,index=off,userxattr"


@dataclass(slots=True)
class Overlay:
    path: Path
    upper: Path
    handle: int | None = None
    """The descriptor by which it is remounted, once it is mounted."""

    def copy_up(self, path: Path, helper: Helper) -> None:
        """Puts `path` and the folders above it in the upper folder."""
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
                _imitate(real, copy, helper)
            finally:
                parent.chmod(mode)
            was_missing = True
        if was_missing and self.handle is not None:
            # A remount makes the overlay look again at each path that is not in use.
            ctypes.CDLL(None).syscall(_FSCONFIG, self.handle, _FSCONFIG_CMD_RECONFIGURE, None, None, 0)


@dataclass(frozen=True, slots=True)
class _Space:
    """A folder in which layers are kept, by the helper's path to it and by ours."""

    inside: Path
    here: Path


class OverlayTree:
    """Mounts the agent's root at `new_root`. The layer is kept in `storage`, which is on a disk if it can be.

    The overlays that hold a `busy` folder keep their files there, so that a large write does not fill the memory. The
    others are in memory, where they are quicker to make and to remove. `prepared` folders are copied up beforehand.
    """

    def __init__(self, helper: Helper, resources: ExitStack, busy: Sequence[Path], prepared: Sequence[Path]) -> None:
        self.overlays: list[Overlay] = []
        self.copied_files: list[Path] = []
        self.read_only: list[Path] = []
        """What is writable outside, and could not be layered."""
        self.mounts = _mount_types(helper.pid)
        self._helper = helper
        # The mounts last only as long as their namespace, and are read after the agent has ended.
        self._mounted = ExitStack()
        self._mounted.callback(os.close, os.open(f"/proc/{helper.pid}/ns/mnt", os.O_RDONLY))
        # The kernel pauses for each overlay that it unmounts, and nothing has to wait for that.
        resources.callback(threading.Thread(target=self._mounted.close, daemon=True).start)
        self._locked = {} if helper.is_root else _mount_types(os.getpid())
        self.storage = storage = resources.enter_context(temporary_folder("playhead-layer-", self._roomy_folder()))
        self._busy = {folder: self.mount_of(folder) for folder in busy}
        self._prepared = {folder: self.mount_of(folder) for folder in (storage.parent, *prepared)}
        self._names = map(str, count())
        memory = storage / "memory"
        memory.mkdir()
        helper.mount("tmpfs", memory, "tmpfs", options="mode=700,size=90%,nr_inodes=0")
        self._memory = _Space(memory, opened(self._seen_by_helper(memory), resources))
        self._disk = _Space(storage, storage) if _takes_attributes(storage) else None
        self.new_root = memory / "root"
        (self._memory.here / "root").mkdir()
        self._place(_ROOT, is_shown=False)

    def overlay_of(self, path: Path) -> Overlay | None:
        found = next((overlay for overlay in reversed(self.overlays) if is_within(path, overlay.path)), None)
        return found if found and is_within(found.path, self.mount_of(path)) else None

    def mount_of(self, path: Path) -> str:
        """Returns the machine's mount that holds it."""
        name = str(path)
        while name and name not in self.mounts:
            name = name.rpartition("/")[0]
        return name or "/"

    def expose(self, path: Path) -> None:
        """The agent gets the real file or folder."""
        self._helper.bind(path, self._target(path))
        if is_within(self.storage, path):
            self._helper.mount("tmpfs", self._target(self.storage), "tmpfs")

    def _show(self, path: Path) -> None:
        """The agent gets a read-only view of it."""
        try:
            self._helper.bind(path, self._target(path))
        except OSError:
            if path == _ROOT:
                raise
            return  # It has gone, or may not be mounted twice.
        try:
            self._helper.call(helper_main.make_read_only, self._target(path))
        except OSError as error:
            # No caller may take this for a mount that can be done without, since the real files are now writable.
            raise Unavailable(f"{path} cannot be made read-only ({error.strerror})") from None

    def _place(self, path: Path, *, is_shown: bool) -> None:
        """Mounts `path` and all below it. `is_shown` says that the new root has a read-only view of it already."""
        try:
            found = os.lstat(self._seen_by_helper(path))
            if stat.S_ISLNK(found.st_mode):
                return
            flags = os.statvfs(self._seen_by_helper(path)).f_flag
        except OSError:
            return  # It is gone, or lies where the agent may not look either.
        mode, kind = found.st_mode, self.mounts.get(str(path))
        if is_shown and not kind and _stays_empty(path, found):
            return
        if kind == "proc":
            self.expose(path)
            return
        below = _mounts_below(path, self.mounts)
        if not (flags & os.ST_RDONLY or kind in _KERNEL_TYPES or str(path) == "/dev"):
            with suppress(OSError):
                if stat.S_ISDIR(mode):
                    self._layer_folder(path, flags & _INHERITED_FLAGS, below, is_shown=is_shown)
                    return
                if stat.S_ISREG(mode) and os.access(path, os.W_OK):
                    self._layer_file(path)
                    return
            if (stat.S_ISDIR(mode) and os.access(path, os.X_OK)) or (stat.S_ISREG(mode) and os.access(path, os.W_OK)):
                logger.debug("%s takes no overlay, and is read-only in the sandbox", path)
                self.read_only.append(path)
        if not is_shown and stat.S_ISSOCK(mode):
            with suppress(OSError):
                self.expose(path)
        elif not is_shown:
            self._show(path)
        for mount in below:
            self._place(mount, is_shown=True)

    def _layer_folder(self, path: Path, flags: int, below: list[Path], *, is_shown: bool) -> None:
        if not os.access(path, os.X_OK):
            raise PermissionError(path)
        if not _mounts_below(path, self._locked):
            self._overlay(path, path, flags)
            for mount in below:
                self._place(mount, is_shown=False)
            return
        entries = [entry for entry in path.iterdir() if entry != self.storage]
        if os.access(path, os.W_OK):
            lower = next(self._names)
            (self._memory.here / lower).mkdir()
            entries = [entry for entry in entries if not self._stand_in(entry, self._memory.here / lower / entry.name)]
            self._overlay(path, self._memory.inside / lower, flags)
            is_shown = False
        elif not is_shown:
            self._show(path)
            is_shown = True
        for entry in entries:
            self._place(entry, is_shown=is_shown)

    def _stand_in(self, path: Path, copy: Path) -> bool:
        """Makes a copy and returns True, or else an empty thing to mount it on."""
        with suppress(OSError):
            found = path.lstat()
            is_small = stat.S_ISREG(found.st_mode) and found.st_size <= _LARGEST_COPY
            if str(path) not in self.mounts and (is_small or stat.S_ISLNK(found.st_mode)):
                _imitate(path, copy, self._helper)
                return True
        if os.path.isdir(path):
            copy.mkdir()
        else:
            copy.touch()
        return False

    def _layer_file(self, path: Path) -> None:
        source, name = Path(self._seen_by_helper(path)), next(self._names)
        if source.stat().st_size > _LARGEST_COPY:
            raise OSError(f"{path} is too large to copy")
        _imitate(source, self._memory.here / name, self._helper)
        self._helper.bind(self._memory.inside / name, self._target(path))
        if os.path.samefile(source, path):  # Otherwise it is the namespace's own /etc/hosts.
            self.copied_files.append(path)

    def _overlay(self, path: Path, lower: Path, flags: int) -> None:
        if self._disk and _held(path, self._busy):
            # Overlayfs takes no upper folder on another overlay, as in a container, or on a network file system.
            with suppress(OSError):
                self._overlay_in(self._disk, path, lower, flags)
                return
        self._overlay_in(self._memory, path, lower, flags)

    def _overlay_in(self, space: _Space, path: Path, lower: Path, flags: int) -> None:
        upper, work = next(self._names), next(self._names)
        _imitate(path, space.here / upper, self._helper)
        (space.here / work).mkdir()
        overlay = Overlay(path, space.here / upper)
        for folder in _held(path, self._prepared) if lower == path else []:
            with suppress(OSError):
                overlay.copy_up(folder, self._helper)
                if folder == self.storage.parent:
                    # A whiteout hides the layer from the agent, for whom it would be a folder inside itself.
                    os.mknod(overlay.upper / self.storage.relative_to(path), stat.S_IFCHR, 0)
        options = _AS_ROOT if self._helper.is_root else _AS_USER
        folders = [bytes(lower), bytes(space.inside / upper), bytes(space.inside / work)]
        overlay.handle = self._helper.call(helper_main.overlay, folders, self._target(path), flags, options)
        self._mounted.callback(os.close, overlay.handle)
        self.overlays.append(overlay)

    def _roomy_folder(self) -> Path:
        candidates = [Path(tempfile.gettempdir()).resolve(), Path("/var/tmp")]
        on_disk = [each for each in candidates if self.mounts.get(self.mount_of(each)) not in ("tmpfs", "overlay")]
        return next((each for each in on_disk if os.access(each, os.W_OK)), candidates[0])

    def _target(self, path: Path) -> bytes:
        return os.fsencode(f"{self.new_root}{path}")

    def _seen_by_helper(self, path: Path) -> str:
        return f"/proc/{self._helper.pid}/root{path}"


def _held(path: Path, folders: Mapping[Path, str]) -> list[Path]:
    """Takes folders with their mounts, and returns those at or below `path` with no mount in between."""
    return [folder for folder, mount in folders.items() if is_within(folder, path) and is_within(path, mount)]


def _stays_empty(path: Path, found: os.stat_result) -> bool:
    """Whether it is another user's empty folder that we may not write in, as /media often is. It needs no overlay."""
    with suppress(OSError):
        return os.geteuid() not in (0, found.st_uid) and not os.access(path, os.W_OK) and not os.listdir(path)
    return False


def _mount_types(pid: int) -> dict[str, str]:
    """Returns the type of each mount that the process has, with a folder before what lies below it."""
    types = {}
    for line in Path(f"/proc/{pid}/mountinfo").read_bytes().split(b"\n")[:-1]:
        fields = line.split(b" ")
        path = re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), fields[4])
        types[os.fsdecode(path)] = os.fsdecode(fields[fields.index(b"-") + 1])
    return dict(sorted(types.items(), key=lambda item: item[0].split("/")))


def _mounts_below(path: Path, mounts: Iterable[str]) -> list[Path]:
    """Returns only the nearest ones."""
    inside, found = os.path.join(path, ""), list[str]()
    for mount in mounts:
        if mount.startswith(inside) and mount != inside and not (found and mount.startswith(f"{found[-1]}/")):
            found.append(mount)
    return list(map(Path, found))


def _takes_attributes(folder: Path) -> bool:
    """Without extended attributes an overlay mounts, but cannot make a folder where one was deleted."""
    try:
        os.setxattr(folder, "user.playhead", b"")
    except OSError:
        return False
    return True


def _imitate(real: Path, copy: Path, helper: Helper) -> None:
    """Copies a file or a link, or a folder without its content. The agent has the same rights to both."""
    found = real.lstat()
    if stat.S_ISDIR(found.st_mode):
        copy.mkdir()
    else:
        shutil.copyfile(real, copy, follow_symlinks=False)
    if stat.S_ISLNK(found.st_mode):
        return
    mode = stat.S_IMODE(found.st_mode)
    if helper.knows_owner(found):
        os.chown(copy, found.st_uid, found.st_gid)
    elif found.st_uid != os.geteuid():
        rights = sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(real, right))
        mode = mode & ~stat.S_IRWXU | rights << 6
    os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))
    copy.chmod(mode)
