"""Pauses each system call of the agent's that would write, in any language, and says what it would change.

This is seccomp's user notification. Reads are not paused. It stops accidents and not hostile code, which could change a
path after it was looked at. In a launched replay, the overlays or Landlock are the fence behind it.
"""

import errno
import fcntl
import logging
import os
import select
import stat
import struct
import sys
import threading
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from playhead._embedding import file_guard
from playhead_proxy.isolation import helper_main
from playhead_proxy.isolation.helper import Helper

logger = logging.getLogger(__name__)

OPEN, MAKE, DELETE, ALTER = file_guard.OPEN, file_guard.MAKE, file_guard.DELETE, file_guard.ALTER
RENAME, LINK, ENTER = file_guard.RENAME, file_guard.LINK, "enter"
"""ENTER makes a folder the working one."""


@dataclass(frozen=True, slots=True)
class Write:
    action: str
    names: tuple[str, ...]
    """The paths, absolute and resolved, as the agent sees them. A rename or a link has its source first."""
    flags: int
    thread: int

    @property
    def paths(self) -> list[Path]:
        return [Path(name) for name in self.names]


class _ChangesNoFile(Exception):
    """The call is about a pipe or a descriptor that is open already, or the kernel will reject it."""


type WriteHandler = Callable[[Write], int | None]
"""Returns None to let the call go ahead, or else its result: 0 or an errno."""


@dataclass(frozen=True, slots=True)
class _Call:
    x86_64: int
    aarch64: int | None
    action: str
    arguments: str
    """A letter for each: `d` is a descriptor, `p` a path (relative to a `d` before it), `f` flags."""
    follows: bool = False
    """Whether it acts on what a symbolic link points to."""


_CALLS = {
    "open": _Call(2, None, OPEN, "pf", follows=True),
    "openat": _Call(257, 56, OPEN, "dpf", follows=True),
    "creat": _Call(85, None, OPEN, "p", follows=True),
    "mkdir": _Call(83, None, MAKE, "p"),
    "mkdirat": _Call(258, 34, MAKE, "dp"),
    "mknod": _Call(133, None, MAKE, "p"),
    "mknodat": _Call(259, 33, MAKE, "dp"),
    "symlink": _Call(88, None, MAKE, "-p"),
    "symlinkat": _Call(266, 36, MAKE, "-dp"),
    "unlink": _Call(87, None, DELETE, "p"),
    "rmdir": _Call(84, None, DELETE, "p"),
    "unlinkat": _Call(263, 35, DELETE, "dpf"),
    "rename": _Call(82, None, RENAME, "pp"),
    "renameat": _Call(264, 38, RENAME, "dpdp"),
    "renameat2": _Call(316, 276, RENAME, "dpdpf"),
    "link": _Call(86, None, LINK, "pp"),
    "linkat": _Call(265, 37, LINK, "dpdpf"),
    "truncate": _Call(76, 45, ALTER, "p", follows=True),
    "chmod": _Call(90, None, ALTER, "p", follows=True),
    "fchmod": _Call(91, 52, ALTER, "d"),
    "fchmodat": _Call(268, 53, ALTER, "dp", follows=True),
    "fchmodat2": _Call(452, 452, ALTER, "dp-f", follows=True),
    "chown": _Call(92, None, ALTER, "p", follows=True),
    "fchown": _Call(93, 55, ALTER, "d"),
    "lchown": _Call(94, None, ALTER, "p"),
    "fchownat": _Call(260, 54, ALTER, "dp--f", follows=True),
    "utime": _Call(132, None, ALTER, "p", follows=True),
    "utimes": _Call(235, None, ALTER, "p", follows=True),
    "futimesat": _Call(261, None, ALTER, "dp", follows=True),
    "utimensat": _Call(280, 88, ALTER, "dp-f", follows=True),
    "setxattr": _Call(188, 5, ALTER, "p", follows=True),
    "lsetxattr": _Call(189, 6, ALTER, "p"),
    "fsetxattr": _Call(190, 7, ALTER, "d"),
    "removexattr": _Call(197, 14, ALTER, "p", follows=True),
    "lremovexattr": _Call(198, 15, ALTER, "p"),
    "fremovexattr": _Call(199, 16, ALTER, "d"),
    "chdir": _Call(80, 49, ENTER, "p", follows=True),
}
AT_REMOVEDIR = 0x200
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = -100 & 0xFFFFFFFF, 0x100, 0x400
_IMPLIED_FLAGS = {"creat": os.O_WRONLY | os.O_CREAT | os.O_TRUNC, "rmdir": AT_REMOVEDIR}
_UNWATCHABLE = (425, 437, 463, 466)
"""io_uring_setup, openat2, setxattrat and removexattrat. They fail as on an older kernel, so programs do without."""
_MACHINES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
"""Each one's number in a filter, and its number for the seccomp call."""
_MACHINE = os.uname().machine if sys.platform == "linux" and sys.maxsize > 1 << 32 else ""
_PAUSED = {number: name for name, call in _CALLS.items() if (number := getattr(call, _MACHINE, None)) is not None}

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _SEND, _SET_FLAGS, _CONTINUE, _SYNC_WAKE_UP = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_PATH_MAX, _MOST_LINKS = 4096, 40


@contextmanager
def intercepted(
    helper: Helper, handler: WriteHandler, *, if_unreadable: int | None = None, ready: Container[str] = ()
) -> Iterator[None]:
    """Covers the helper and all that it becomes or starts. Raises OSError where the kernel cannot.

    `if_unreadable` is the result of a call that could not be looked at, as in a process that keeps its memory private.
    The handler is not asked about a new file in one of the `ready` folders, which is most of what agents write.
    """
    seccomp, program = _filter(_PAUSED, foreign=_ALLOW)
    with open(f"/proc/{helper.pid}/mem", "rb"):
        pass  # Without this right, no path could be read.
    listener = helper.call(helper_main.filter_calls, seccomp, program)
    stop = os.eventfd(0)
    thread = threading.Thread(target=serve, args=(listener, handler, lambda: if_unreadable, stop, ready), daemon=True)
    thread.start()
    try:
        yield
    finally:
        os.eventfd_write(stop, 1)
        thread.join()
        os.close(stop)
        os.close(listener)


def filter_this_thread() -> int:
    """Covers it and whatever it starts, for good. Returns the listener to `serve`, or raises OSError."""
    # A child may change its folder while its parent holds the interpreter's lock, when nobody could answer it.
    names = {number: name for number, name in _PAUSED.items() if _CALLS[name].action != ENTER}
    seccomp, program = _filter(names, foreign=_FAIL | errno.ENOSYS)
    try:
        os.stat("/proc/self/mem")
        helper_main.drop_privileges()
        return helper_main.filter_calls(seccomp, program)
    except OSError as error:
        raise OSError(error.errno, f"the kernel gives no seccomp listener ({os.strerror(error.errno or 0)})") from None


def _filter(names: dict[int, str], *, foreign: int) -> tuple[int, bytes]:
    """Returns the number of the seccomp call, and a filter. `foreign` is for programs of another architecture.

    This is classic BPF. An instruction is an operation, how many to skip if true and if false, and a value.
    """
    if _MACHINE not in _MACHINES:
        raise OSError(errno.ENOSYS, "that needs Linux on x86-64 or ARM64")
    architecture, seccomp = _MACHINES[_MACHINE]
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, foreign), (_LOAD, 0, 0, 0)]
    for number in _UNWATCHABLE:
        program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for number, name in names.items():
        call, body = _CALLS[name], [(_RETURN, 0, 0, _NOTIFY)]
        if call.action == OPEN and "f" in call.arguments:
            flags = (_LOAD, 0, 0, 16 + 8 * call.arguments.index("f"))
            body = [flags, (_IF_ANY_BIT, 0, 1, file_guard.WRITING), *body, (_RETURN, 0, 0, _ALLOW)]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    return seccomp, b"".join(struct.pack("HBBI", *each) for each in [*program, (_RETURN, 0, 0, _ALLOW)])


def serve(
    listener: int,
    handler: WriteHandler,
    if_unreadable: Callable[[], int | None],
    stop: int | None = None,
    ready: Container[str] = (),
) -> None:
    """Answers until the last process under the filter has ended, or `stop` can be read."""
    with suppress(OSError):  # From Linux 6.6, the caller and this thread hand the processor straight to each other.
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
    waiting = select.poll()
    for descriptor in (listener,) if stop is None else (listener, stop):
        waiting.register(descriptor, select.POLLIN)
    while waiting.poll() == [(listener, select.POLLIN)]:
        # The caller may be killed at any point.
        with suppress(OSError):
            notification = bytearray(_NOTIFICATION.size)
            fcntl.ioctl(listener, _RECEIVE, notification)
            ticket, pid, _, number, _, _, *values = _NOTIFICATION.unpack(notification)
            try:
                is_routine = ready and _PAUSED[number] == "openat" and _is_new_in(ready, pid, values[0], values[1])
                result = None if is_routine else handler(_decode(pid, _PAUSED[number], values))
            except (_ChangesNoFile, FileNotFoundError, NotADirectoryError):
                result = None
            except Exception:
                logger.debug("cannot look at a call of %s", _PAUSED[number], exc_info=True)
                result = if_unreadable()
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(ticket, 0, -(result or 0), _CONTINUE if result is None else 0))


def _is_new_in(folders: Container[str], pid: int, descriptor: int, address: int) -> bool:
    """Takes the first two arguments of `openat`. The folders are resolved, so a path that names one has no link."""
    path = _text_at(pid, address)
    if not path.startswith("/"):
        path = f"{os.readlink(f'/proc/{pid}/{_start(descriptor)}')}/{path}"
    is_in_one = path.rpartition("/")[0] in folders
    return is_in_one and not os.access(f"/proc/{pid}/root{path}", os.F_OK, follow_symlinks=False)


def _start(descriptor: int) -> str:
    """Returns the entry in /proc/PID from which a relative path starts. The kernel reads only the low 32 bits."""
    number = descriptor & 0xFFFFFFFF
    return "cwd" if number == _AT_FDCWD else f"fd/{number}"


def _decode(pid: int, name: str, values: list[int]) -> Write:
    call = _CALLS[name]
    flags = values[call.arguments.index("f")] if "f" in call.arguments else _IMPLIED_FLAGS.get(name, 0)
    if call.action == OPEN:
        follows = not flags & os.O_NOFOLLOW and flags & file_guard.ONLY_NEW != file_guard.ONLY_NEW
    elif call.action == LINK:
        follows = bool(flags & _AT_SYMLINK_FOLLOW)
    else:
        follows = call.follows and not flags & _AT_SYMLINK_NOFOLLOW
    paths, start = [], "cwd"
    for letter, value in zip(call.arguments, values, strict=False):
        if letter == "d":
            start = _start(value)
        elif letter == "p":
            text = _text_at(pid, value)
            if not text and call.action not in (ALTER, LINK):
                raise _ChangesNoFile
            paths.append(_resolve(pid, start, text, follows=follows, opens=call.action == OPEN))
            follows = False  # A second path is a new name.
            # Resolving drops these endings, which make the kernel reject the call.
            if call.action in (RENAME, DELETE) and text.rstrip("/").rpartition("/")[2] in (".", ".."):
                raise _ChangesNoFile
            needs_folder = call.action == RENAME and text.endswith("/")
            if needs_folder and not stat.S_ISDIR(os.lstat(f"/proc/{pid}/root{paths[0]}").st_mode):
                raise _ChangesNoFile
    return Write(call.action, tuple(paths or [_resolve(pid, start, "", follows=False)]), flags, pid)


def _text_at(pid: int, address: int) -> str:
    if not address:
        return ""
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.fsdecode(os.pread(memory, _PATH_MAX, address).partition(b"\0")[0])
    finally:
        os.close(memory)


def _resolve(pid: int, start: str, text: str, *, follows: bool, opens: bool = False) -> str:
    """Like `realpath`, but in the process's root, where an absolute link means something else than in ours."""
    done = "" if text.startswith("/") else os.readlink(f"/proc/{pid}/{start}").rstrip("/")
    if done and not done.startswith("/"):
        raise _ChangesNoFile
    pending, links = [name for name in reversed(text.split("/")) if name], 0
    while pending:
        name = pending.pop()
        if name in (".", ".."):
            done = done if name == "." else done.rpartition("/")[0]
            continue
        if done == "/proc" and name in ("self", "thread-self"):
            name = str(pid)
        if opens and done == f"/proc/{pid}/fd" and not pending:
            raise _ChangesNoFile
        target = None
        try:
            target = os.readlink(f"/proc/{pid}/root{done}/{name}") if pending or follows else None
        except OSError as error:
            if error.errno != errno.EINVAL and (pending or error.errno != errno.ENOENT):
                raise
        if target is None:
            done = f"{done}/{name}"
            continue
        if (links := links + 1) > _MOST_LINKS:
            raise _ChangesNoFile
        done = "" if target.startswith("/") else done
        pending += [each for each in reversed(target.split("/")) if each]
    if done.startswith("/proc/"):
        raise _ChangesNoFile
    return done or "/"


def effects(write: Write, locate: Callable[[str], str] = str) -> dict[Path, str]:
    """Returns the file guard's `effects`, or nothing if the user has no right to make the call in any case."""
    if not (found := file_guard.effects(write.action, write.names, write.flags, locate)):
        return {}
    here = locate(write.names[-1])
    if write.action == ALTER:
        file = os.lstat(here)
        is_stored = stat.S_IFMT(file.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        has_right = is_stored and (file.st_uid == os.geteuid() or os.access(here, os.W_OK))
    else:
        is_in_place = write.action == OPEN and os.path.lexists(here)
        has_right = os.access(here if is_in_place else os.path.dirname(here), os.W_OK)
    return {Path(path): change for path, change in found.items() if has_right}


def is_optional(write: Write) -> bool:
    """Whether the program only means to read, and carries on if it is refused this."""
    path = write.paths[-1]
    if write.action == LINK:
        return is_run_by(write, "git", "clone")  # It copies instead.
    if path.name == "index.lock":
        return is_run_by(write, "git", "status", "diff", "describe")
    if path.name == ".lock" or path.name.startswith(".tmp"):
        return is_run_by(write, "uv") and path.with_name("pyvenv.cfg").exists()
    return False


def opens_sqlite(write: Write) -> bool:
    """SQLite opens a database for writing even to read it. If that is refused, it opens it to read."""
    path = write.paths[-1]
    if write.action != OPEN or write.flags & (os.O_RDWR | os.O_TRUNC) != os.O_RDWR or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def is_run_by(write: Write, program: str, *commands: str) -> bool:
    """With one of the `commands`, if any are given. The program's name may end in a version."""
    name, *words = os.fsdecode(Path(f"/proc/{write.thread}/cmdline").read_bytes()).split("\0")
    is_program = os.path.basename(name).rstrip("0123456789.") == program
    return is_program and (not commands or any(word in commands for word in words))
