"""Holds child processes to the file guard's rule, whatever they are written in.

A seccomp filter stops each system call that could change a file, and a thread of this process decides it. Unlike
Landlock, that can tell a new file from an old one, name what was refused, and let go when the replay ends.
"""

import errno
import os

from playhead._hook import files
from playhead_proxy.launch.sandbox import syscalls
from playhead_proxy.launch.sandbox.refusals import is_optional, opens_sqlite
from playhead_proxy.launch.sandbox.syscalls import Action, Write


def supervise(listener: int) -> None:
    """Answers until the last process under the filter has ended. Between replays, every call is let through."""
    try:
        syscalls.serve(listener, _judge, if_unreadable=lambda: errno.EACCES if files.in_force() else None)
    finally:
        os.close(listener)


def _judge(write: Write) -> int | None:
    try:
        if fence := files.in_force():
            _put_to(fence, write)
    except OSError:
        return errno.EACCES
    return None


def _put_to(fence: files.Fence, write: Write) -> None:
    source, path = str(write.paths[0]), str(write.paths[-1])
    if (is_optional(write) or opens_sqlite(write)) and not fence.permits(source, files.CHANGED):
        raise PermissionError
    match write.action:
        case Action.OPEN:
            fence.open(path, write.flags)
        case Action.MAKE:
            fence.create(path)
        case Action.DELETE:
            fence.delete(path)
        case Action.ALTER:
            fence.change(path, follow=False)
        case Action.RENAME:
            fence.rename(source, path)
        case Action.LINK:
            fence.link(source, path)
