"""Holds a test's child processes to the file guard's rule, whatever they are written in, or refuses to start them.

A seccomp filter stops each system call that could change a file, and a thread of this process decides it. Unlike
Landlock, that can tell a new file from an old one, name what was refused, and let go when the replay ends.

A filter cannot be taken off, so the test's own threads never get one. A command is started from a thread made for it,
and a forked child filters itself and hands its listener to the parent.
"""

import _posixsubprocess
import _thread
import errno
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from playhead._embedding import file_guard, journal, patching
from playhead_proxy.isolation.files import syscalls
from playhead_proxy.isolation.files.syscalls import Write, is_optional, opens_sqlite

# The standard library runs these to describe the machine, as the providers' SDKs ask it to.
_HARMLESS = ("uname", "file", "ldconfig", "lsb_release")
# As under `playhead replay -- pytest`, whose own fence holds every child. A process can have only one listener.
_IS_IN_A_REPLAY = os.environ.get("PLAYHEAD_MODE") == "replay" and os.path.exists(journal.PATH)

_this_thread = _thread._local()


@patching.once
def install() -> None:
    for owner, name in ((subprocess, "_fork_exec"), (_posixsubprocess, "fork_exec"), (os, "system")):
        patching.around(owner, name)(_start_filtered)
    patching.around(os, "posix_spawn", "posix_spawnp")(_spawn_filtered)
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
    sys.addaudithook(_audit)
    patching.after("uvloop", _make_uvloop_fork)


def _needs_filter() -> bool:
    fence = None if _IS_IN_A_REPLAY else file_guard.in_force()
    return fence is not None and "/" not in fence.writable and not hasattr(_this_thread, "is_filtered")


def _start_filtered(start: Callable[..., Any], /, command: Any, *arguments: Any, **options: Any) -> Any:
    if not _needs_filter():
        return start(command, *arguments, **options)
    listener: Future[int] = Future()
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            listener.set_result(syscalls.filter_this_thread())
            _this_thread.is_filtered = True
            outcome.set_result(start(command, *arguments, **options))
        except BaseException as error:
            (outcome if listener.done() else listener).set_exception(error)

    _thread.start_new_thread(run, ())
    if isinstance(error := listener.exception(), OSError):
        if not (isinstance(command, list) and os.path.basename(os.fsdecode(command[0])) in _HARMLESS):
            _refuse(command, str(error.strerror))
        return start(command, *arguments, **options)
    _thread.start_new_thread(_supervise, (listener.result(),))
    return outcome.result()


def _spawn_filtered(spawn: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """`posix_spawn` holds the interpreter's lock while the child opens its files, so those are opened here first."""
    with ExitStack() as stack:

        def opened(action: tuple[Any, ...]) -> tuple[Any, ...]:
            if action[0] != os.POSIX_SPAWN_OPEN:
                return action
            stack.callback(os.close, descriptor := os.open(*action[2:]))
            return os.POSIX_SPAWN_DUP2, descriptor, action[1]

        if _needs_filter() and options.get("file_actions"):
            options["file_actions"] = [opened(action) for action in options["file_actions"]]
        return _start_filtered(spawn, *arguments, **options)


def _make_uvloop_fork(uvloop: Any) -> None:
    """It starts commands in native code, and runs Python's fork handlers only if it has a `preexec_fn`."""

    @patching.around(uvloop.Loop, "subprocess_exec", "subprocess_shell")
    async def start(real: Any, /, *arguments: Any, **options: Any) -> Any:
        given = options.get("preexec_fn")

        def prepare() -> None:
            _audit("os.exec", (None, arguments[2:]))
            if given:
                given()

        return await real(*arguments, **options | ({"preexec_fn": prepare} if _needs_filter() else {}))


def _before_fork() -> None:
    _this_thread.ends = socket.socketpair() if _needs_filter() else None


def _in_parent() -> None:
    if ends := _this_thread.ends:
        ends[1].close()
        _thread.start_new_thread(_supervise_fork, (ends[0],))


def _supervise_fork(end: socket.socket) -> None:
    with end:
        end.settimeout(None)
        listeners = socket.recv_fds(end, 1, 1)[1]
    for listener in listeners:
        os.set_inheritable(listener, False)
        _supervise(listener)


def _in_child() -> None:
    if ends := _this_thread.ends:
        # Without a filter the child keeps Python's guard, and `_audit` keeps it from becoming another program.
        with ends[0], ends[1], suppress(OSError):
            listener = syscalls.filter_this_thread()
            socket.send_fds(ends[1], [b"."], [listener])
            os.close(listener)
            file_guard.leave_to_parent()


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "os.exec" and _needs_filter():
        _refuse(arguments[1], "no process would be left to watch it")


def _refuse(command: Any, reason: str) -> NoReturn:
    words = shlex.join(map(os.fsdecode, command)) if isinstance(command, list | tuple) else os.fsdecode(command)
    message = f"{words} was not started, because its writes cannot be fenced: {reason}. Let it run with write='/'"
    journal.write("unfenced", message)
    raise PermissionError(errno.EACCES, f"Playhead: {message}")


def _supervise(listener: int) -> None:
    """Answers until the last process under the filter has ended. Between replays, every call is let through."""
    try:
        syscalls.serve(listener, _judge, if_unreadable=lambda: errno.EACCES if file_guard.in_force() else None)
    finally:
        os.close(listener)


def _judge(write: Write) -> int | None:
    if not (fence := file_guard.in_force()):
        return None
    try:
        # These are refused with no name. In Python, the child's hook names a statement that would change a database.
        if (is_optional(write) or opens_sqlite(write)) and not fence.permits(write.names[0], file_guard.CHANGED):
            return errno.EACCES
        file_guard.check(write.action, *write.names, flags=write.flags)
    except OSError:
        return errno.EACCES
    return None
