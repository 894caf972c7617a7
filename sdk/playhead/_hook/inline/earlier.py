"""Refuses to send on a connection that was opened before the replay began, such as a database's at import."""

from __future__ import annotations

import gc
import posix  # Not `os`, which a test may replace with a fake file system.
import socket
import ssl
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from playhead._hook import guard, imports

# The first three say goodbye on a pooled connection that `pools` is closing. The others are test tools and debuggers.
_EXEMPT_SENDERS = ("asyncio.", "httpcore", "ssl", "pytest_", "execnet.", "_pydev", "debugpy.")

_inodes: set[int] = set()


@contextmanager
def guarded() -> Iterator[None]:
    _patch()
    for name in posix.listdir("/dev/fd"):
        with suppress(OSError):  # One of them was the listing's own.
            if stat.S_ISSOCK((status := posix.fstat(int(name))).st_mode):
                _inodes.add(status.st_ino)
    try:
        yield
    finally:
        _inodes.clear()


@imports.once
def _patch() -> None:
    for owner, methods in ((socket.socket, ("sendmsg",)), (ssl.SSLSocket, ("write",))):
        for method in ("send", "sendall", *methods):
            _check_before(owner, method)


def _check_before(owner: type, method: str) -> None:
    real = getattr(owner, method)

    def checked(self: Any, *arguments: object, **options: object) -> object:
        if _inodes and self.fileno() >= 0 and (inode := posix.fstat(self.fileno()).st_ino) in _inodes:
            sender = sys._getframe(1).f_globals.get("__name__", "")
            if not sender.startswith(_EXEMPT_SENDERS):
                if not _was_accepted(self):
                    guard.check_connected(self)
                _inodes.discard(inode)
        return real(self, *arguments, **options)

    imports.wrap(owner, method, checked)


def _was_accepted(sock: Any) -> bool:
    """Whether it belongs to a server in this process, which is only answering."""
    for each in gc.get_referrers(socket.socket, ssl.SSLSocket):
        with suppress(OSError):
            is_at_port = issubclass(type(each), socket.socket) and each.getsockname()[1:2] == sock.getsockname()[1:2]
            if is_at_port and each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                return True
    return False
