"""Holds child processes to the file guard's rule, whatever they are written in.

A seccomp filter stops each system call that could change a file, and a thread of this process decides it. Unlike
Landlock, that can tell a new file from an old one, name what was refused, and let go when the replay ends. A process
could change a path between the decision and the call, so this stops accidents and not hostile code.
"""

import ctypes
import errno
import fcntl
import os
import re
import select
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from playhead._hook import files

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _NEW_LISTENER = 38, 1, 8
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _ASK, _NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_PATH_MAX = 4096


@dataclass(frozen=True, slots=True)
class _Call:
    """A system call that is waiting for its answer. The methods take positions among its arguments."""

    fence: files.Fence
    thread: int
    arguments: list[int]

    def path(self, name: int | None, at: int | None = None) -> str:
        text = ""
        if name is not None and self.arguments[name]:
            with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
                text = os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, self.arguments[name]).partition(b"\0")[0])
        folder = _AT_FDCWD if at is None else ctypes.c_int(self.arguments[at]).value
        return os.path.join("/proc/self/" + ("cwd" if folder == _AT_FDCWD else f"fd/{folder}"), text)

    def seen(self, name: int | None, at: int | None = None) -> str:
        """The path as this process has to spell it."""
        return re.sub(r"^/(proc/(thread-)?self|dev(?=/fd/))", f"/proc/{self.thread}", self.path(name, at))

    def open(self, flags: int, name: int, at: int | None = None) -> None:
        if self.path(name).startswith(files.OWN_STREAMS):
            return
        path = os.path.realpath(self.seen(name, at))
        # Both are opened by programs that only mean to read, and that carry on without.
        is_optional = (path.endswith("/index.lock") and self._is_git("status", "diff", "describe")) or (
            flags & os.O_RDWR and not flags & os.O_TRUNC and _is_sqlite(path)
        )
        if is_optional and not self.fence.permits(path, files.CHANGED):
            raise PermissionError
        self.fence.open(path, flags)

    def link(self, source: str, target: str) -> None:
        if self._is_git("clone"):
            raise PermissionError  # It copies instead.
        self.fence.link(source, target)

    def change_at(self, flags: int) -> None:
        self.fence.change(self.seen(1, 0), follow=not self.arguments[flags] & _AT_SYMLINK_NOFOLLOW)

    def _is_git(self, *commands: str) -> bool:
        program, *words = os.fsdecode(Path(f"/proc/{self.thread}/cmdline").read_bytes()).split("\0")
        return os.path.basename(program) == "git" and any(word in commands for word in words)


def _is_sqlite(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


# Each row has the numbers of some calls on x86-64, those on ARM64, and how to put such a call to the fence.
_CALLS: list[tuple[list[int], list[int], Callable[[_Call], None]]] = [
    ([2], [], lambda call: call.open(call.arguments[1], 0)),  # open
    ([257], [56], lambda call: call.open(call.arguments[2], 1, 0)),  # openat
    ([85], [], lambda call: call.open(os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0)),  # creat
    ([83, 133], [], lambda call: call.fence.create(call.seen(0))),  # mkdir, mknod
    ([258, 259], [34, 33], lambda call: call.fence.create(call.seen(1, 0))),  # mkdirat, mknodat
    ([88], [], lambda call: call.fence.create(call.seen(1))),  # symlink
    ([266], [36], lambda call: call.fence.create(call.seen(2, 1))),  # symlinkat
    ([84, 87], [], lambda call: call.fence.delete(call.seen(0))),  # rmdir, unlink
    ([263], [35], lambda call: call.fence.delete(call.seen(1, 0))),  # unlinkat
    ([82], [], lambda call: call.fence.rename(call.seen(0), call.seen(1))),  # rename
    ([264, 316], [38, 276], lambda call: call.fence.rename(call.seen(1, 0), call.seen(3, 2))),  # renameat, renameat2
    ([86], [], lambda call: call.link(call.seen(0), call.seen(1))),  # link
    ([265], [37], lambda call: call.link(call.seen(1, 0), call.seen(3, 2))),  # linkat
    # truncate, chmod, chown, utime, utimes, setxattr, removexattr
    ([76, 90, 92, 132, 235, 188, 197], [45, 5, 14], lambda call: call.fence.change(call.seen(0))),
    # lchown, lsetxattr, lremovexattr
    ([94, 189, 198], [6, 15], lambda call: call.fence.change(call.seen(0), follow=False)),
    # fchmod, fchown, fsetxattr, fremovexattr
    ([91, 93, 190, 199], [52, 55, 7, 16], lambda call: call.fence.change(call.seen(None, 0))),
    ([268, 261], [53], lambda call: call.fence.change(call.seen(1, 0))),  # fchmodat, futimesat
    ([280, 452], [88, 452], lambda call: call.change_at(3)),  # utimensat, fchmodat2
    ([260], [54], lambda call: call.change_at(4)),  # fchownat
]
# io_uring_setup, openat2, setxattrat and removexattrat. Programs fall back on older calls where these are missing.
_HIDDEN = (425, 437, 463, 466)


@dataclass(frozen=True, slots=True)
class _Machine:
    architecture: int
    seccomp: int
    flags_of_open: dict[int, int]
    """For each call that opens a file, the position of its flags."""
    calls: dict[int, Callable[[_Call], None]]


_MACHINES = {
    "x86_64": _Machine(0xC000003E, 317, {2: 1, 257: 2}, {n: put for numbers, _, put in _CALLS for n in numbers}),
    "aarch64": _Machine(0xC00000B7, 277, {56: 2}, {n: put for _, numbers, put in _CALLS for n in numbers}),
}
_MACHINE = _MACHINES.get(os.uname().machine) if sys.platform == "linux" else None
_libc = ctypes.CDLL(None, use_errno=True)


def _filter(machine: _Machine) -> list[tuple[int, int, int, int]]:
    """Each instruction has an operation, how many to skip if it holds and if not, and a value."""
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine.architecture), (_RETURN, 0, 0, _NO_SUCH_CALL)]
    program.append((_LOAD, 0, 0, 0))
    for number, position in machine.flags_of_open.items():
        program += [(_IF_EQUAL, 0, 4, number), (_LOAD, 0, 0, 16 + 8 * position), (_IF_ANY_BIT, 0, 1, files.WRITING)]
        program += [(_RETURN, 0, 0, _ASK), (_RETURN, 0, 0, _ALLOW)]
    for numbers, action in ((machine.calls, _ASK), (_HIDDEN, _NO_SUCH_CALL)):
        for number in numbers:
            program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, action)]
    return [*program, (_RETURN, 0, 0, _ALLOW)]


def filter_this_thread() -> int:
    """Filters it and whatever it starts, for good. Returns the descriptor for `supervise`, or raises OSError."""
    if not _MACHINE:
        raise OSError(errno.ENOSYS, "that needs Linux on x86-64 or ARM64")
    program = _filter(_MACHINE)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    _libc.prctl(*map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    listener: int = _libc.syscall(*map(ctypes.c_long, (_MACHINE.seccomp, _SET_MODE_FILTER, _NEW_LISTENER)), described)
    if listener < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"the kernel gives no seccomp listener ({os.strerror(number)})")
    return listener


def supervise(listener: int) -> None:
    """Answers until the last process under the filter has ended. Between replays, every call is let through."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    try:
        while waiting.poll()[0][1] & select.POLLIN:
            with suppress(FileNotFoundError, InterruptedError):  # A signal has taken the process out of its call.
                notification = bytearray(_NOTIFICATION.size)
                fcntl.ioctl(listener, _RECEIVE, notification)
                key, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
                answer = (0, _CONTINUE) if _may_go_on(thread, number, arguments) else (-errno.EACCES, 0)
                fcntl.ioctl(listener, _SEND, bytearray(struct.pack("QqiI", key, 0, *answer)))
    finally:
        os.close(listener)


def _may_go_on(thread: int, number: int, arguments: list[int]) -> bool:
    assert _MACHINE
    try:
        if fence := files.in_force():
            _MACHINE.calls[number](_Call(fence, thread, arguments))
    except OSError:  # It was refused, or its path cannot be read.
        return False
    return True
