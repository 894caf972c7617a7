"""Starts each child process of a replay under the seccomp filter, or refuses to start it.

A filter cannot be taken off, so the test's own threads never get one. A command is started from a thread made for it,
and a forked child filters itself and hands its listener to the parent.

Holds child processes to the file guard's rule, whatever they are written in.

A seccomp filter stops each system call that could change a file, and a thread of this process decides it. Unlike
Landlock, that can tell a new file from an old one, name what was refused, and let go when the replay ends.
"""

import _posixsubprocess
import _thread
import errno
import os
import queue
import shlex
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from playhead._hook import file_guard, journal, patching
from playhead_proxy.isolation.files import syscalls
from playhead_proxy.isolation.files.syscalls import Action, Write, is_optional, opens_sqlite

# The standard library runs these to describe the machine, as the providers' SDKs ask it to.
_HARMLESS = ("uname", "file", "ldconfig", "lsb_release")
# As under `playhead replay -- pytest`, whose own fence holds every child. A process can have only one listener.
_IS_IN_A_REPLAY = os.environ.get("PLAYHEAD_MODE") == "replay" and os.path.exists(journal.PATH)

_this_thread = _thread._local()


@patching.once
def install() -> None:
    for owner, name in ((subprocess, "_fork_exec"), (_posixsubprocess, "fork_exec"), (os, "system")):
        patching.wrap(owner, name, _filtered(getattr(owner, name)))
    for name in ("posix_spawn", "posix_spawnp"):
        patching.wrap(os, name, _opening_files_first(_filtered(getattr(os, name))))
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
    sys.addaudithook(_audit)
    patching.after("uvloop", _make_uvloop_fork)


def _needs_filter() -> bool:
    fence = None if _IS_IN_A_REPLAY else file_guard.in_force()
    return fence is not None and "/" not in fence.writable and not hasattr(_this_thread, "is_filtered")


def _filtered(start: Callable[..., Any]) -> Callable[..., Any]:
    def start_filtered(command: Any, *arguments: Any, **options: Any) -> Any:
        if not _needs_filter():
            return start(command, *arguments, **options)
        listeners: queue.SimpleQueue[int | OSError] = queue.SimpleQueue()
        outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def run() -> None:
            try:
                listeners.put(syscalls.filter_this_thread())
            except OSError as error:
                listeners.put(error)
                return
            _this_thread.is_filtered = True
            try:
                outcomes.put(start(command, *arguments, **options))
            except BaseException as error:
                outcomes.put(error)

        _thread.start_new_thread(run, ())
        if isinstance(listener := listeners.get(), OSError):
            if not (isinstance(command, list) and os.path.basename(os.fsdecode(command[0])) in _HARMLESS):
                _refuse(command, str(listener.strerror))
            return start(command, *arguments, **options)
        _thread.start_new_thread(supervise, (listener,))
        if isinstance(outcome := outcomes.get(), BaseException):
            raise outcome
        return outcome

    return start_filtered


def _opening_files_first(spawn: Callable[..., int]) -> Callable[..., int]:
    """`posix_spawn` holds the interpreter's lock while the child opens its files, so nobody could answer the child."""

    def start(*arguments: Any, **options: Any) -> int:
        with ExitStack() as stack:

            def opened(action: tuple[Any, ...]) -> tuple[Any, ...]:
                if action[0] != os.POSIX_SPAWN_OPEN:
                    return action
                stack.callback(os.close, descriptor := os.open(*action[2:]))
                return os.POSIX_SPAWN_DUP2, descriptor, action[1]

            if _needs_filter() and options.get("file_actions"):
                options["file_actions"] = [opened(action) for action in options["file_actions"]]
            return spawn(*arguments, **options)

    return start


def _make_uvloop_fork(uvloop: Any) -> None:
    """It starts commands in native code, and runs Python's fork handlers only if it has a `preexec_fn`."""

    def forking(real: Any) -> Callable[..., Any]:
        async def start(*arguments: Any, **options: Any) -> Any:
            if _needs_filter():
                given = options.get("preexec_fn")

                def prepare() -> None:
                    _audit("os.exec", (None, arguments[2:]))
                    if given:
                        given()

                options["preexec_fn"] = prepare
            return await real(*arguments, **options)

        return start

    for name in ("subprocess_exec", "subprocess_shell"):
        patching.wrap(uvloop.Loop, name, forking(getattr(uvloop.Loop, name)))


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
        supervise(listener)


def _in_child() -> None:
    if ends := _this_thread.ends:
        # Without a filter the child keeps Python's guard, and `_audit` keeps it from becoming another program.
        with ends[0], ends[1], suppress(OSError):
            listener = syscalls.filter_this_thread()
            socket.send_fds(ends[1], [b"."], [listener])
            os.close(listener)
            file_guard.switch(None)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "os.exec" and _needs_filter():
        _refuse(arguments[1], "no process would be left to watch it")


def _refuse(command: Any, reason: str) -> NoReturn:
    words = shlex.join(map(os.fsdecode, command)) if isinstance(command, list | tuple) else os.fsdecode(command)
    message = f"{words} was not started, because its writes cannot be fenced: {reason}. Let it run with write='/'"
    journal.write("unfenced", message)
    raise PermissionError(errno.EACCES, f"Playhead: {message}")


def supervise(listener: int) -> None:
    """Answers until the last process under the filter has ended. Between replays, every call is let through."""
    try:
        syscalls.serve(listener, _judge, if_unreadable=lambda: errno.EACCES if file_guard.in_force() else None)
    finally:
        os.close(listener)


def _judge(write: Write) -> int | None:
    try:
        if fence := file_guard.in_force():
            _put_to(fence, write)
    except OSError:
        return errno.EACCES
    return None


def _put_to(fence: file_guard.Fence, write: Write) -> None:
    source, path = str(write.paths[0]), str(write.paths[-1])
    if (is_optional(write) or opens_sqlite(write)) and not fence.permits(source, file_guard.CHANGED):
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
