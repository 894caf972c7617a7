"""The helper program. It runs under `python -I -S`, so it has the standard library and nothing else.

It reads marshalled requests from the descriptor in its argument, and answers each with an errno (0 for success) and
perhaps a descriptor. A successful `exec` closes the channel instead.
"""

import ctypes
import marshal
import os
import signal
import socket
import sys


def _mount(source: bytes, target: bytes, flags: int) -> None:
    if ctypes.CDLL(None, use_errno=True).mount(source, target, None, ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), "mount")


def _restore_signals() -> None:
    """Python ignores two signals, which `exec` would pass on, and turns Ctrl-C into a traceback."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _obey(request: tuple[object, ...]) -> list[int]:
    match request:
        case ("unshare", int(flags)):
            os.unshare(flags)
        case ("socket", int(family), int(kind), int(protocol)):
            return [socket.socket(family, kind, protocol).detach()]
        case ("mount", bytes(source), bytes(target), int(flags)):
            _mount(source, target, flags)
        case ("exec", list(command), dict(environment)):
            os.execvpe(command[0], command, environment)
        case _:
            raise ValueError(f"no such request: {request[0]}")
    return []


def _serve(channel: socket.socket) -> None:
    channel.set_inheritable(False)
    requests = channel.makefile("rb")
    while requests.peek(1):
        request = marshal.load(requests)
        try:
            error, opened = 0, _obey(request)
        except OSError as failure:
            error, opened = failure.errno or 255, []
        socket.send_fds(channel, [bytes([error])], opened)
        for descriptor in opened:
            os.close(descriptor)


if __name__ == "__main__":
    _restore_signals()
    _serve(socket.socket(fileno=int(sys.argv[1])))
