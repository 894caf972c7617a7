"""Sends the events that are still queued before the process ends: by returning, `os._exit`, `exec` or SIGTERM.

An agent's own SIGTERM handler is left alone, since it can only end the process in one of those ways. Ours stands in
for the default action, and `signal.signal` and `getsignal` go on calling it SIG_DFL.
"""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from playhead._hook import patching

_core: Any = sys.modules["_signal"]
_set_handler, _get_handler = _core.signal, _core.getsignal
_flush: Callable[[bool], None] | None = None
_thread = threading.local()


def before_exit(flush: Callable[[bool], None]) -> None:
    """`flush` is told whether the interpreter is shutting down, in which case more of the agent may yet run."""
    global _flush
    if _flush is None:
        _flush = flush
        atexit.register(_run_flush, True)
        patching.around(os, "_exit", "execv", "execve")(_leave)
        patching.wrap(_core, "signal", _signal)
        patching.wrap(_core, "getsignal", lambda number: _as_agent_sees(_get_handler(number)))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=_hold_signal, after_in_parent=_release_signal, after_in_child=_release_signal)
    if _get_handler(signal.SIGTERM) == _core.SIG_DFL:
        with suppress(ValueError):  # Only the main thread may.
            _set_handler(signal.SIGTERM, _terminate)


def _run_flush(is_ending: bool) -> None:
    _thread.is_flushing = True
    try:
        if _flush is not None:
            _flush(is_ending)
    finally:
        _thread.is_flushing = False
        if vars(_thread).pop("is_terminated", False):
            os.kill(os.getpid(), signal.SIGTERM)


def _leave(real: Any, /, *arguments: object, **options: object) -> object:
    # A child whose `os._exit` raised would run on in its parent's code.
    with suppress(BaseException):
        _run_flush(False)
    return real(*arguments, **options)


def _terminate(number: int, frame: object) -> None:
    _set_handler(number, _core.SIG_DFL)
    _thread.is_terminated = True
    # A flush that is under way finishes first. A pool terminates its workers just as they leave.
    if not getattr(_thread, "is_flushing", False):
        _run_flush(False)


def _signal(number: int, handler: object, /) -> object:
    is_default = number == signal.SIGTERM and handler == _core.SIG_DFL
    return _as_agent_sees(_set_handler(number, _terminate if is_default else handler))


def _as_agent_sees(handler: object) -> object:
    return _core.SIG_DFL if handler is _terminate else handler


def _hold_signal() -> None:
    """Python forgets a handled signal that reaches a child in its first moments, where the default would kill it."""
    is_ours = _get_handler(signal.SIGTERM) is _terminate
    _thread.holds_signal = is_ours and signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release_signal() -> None:
    if getattr(_thread, "holds_signal", False):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
