"""Keeps the proxy on the real clock while a test freezes time in the same process."""

import asyncio
import datetime
import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace

from playhead._embedding import now
from playhead_proxy.server import authority

monotonic = partial(time.clock_gettime, time.CLOCK_MONOTONIC)

TIMED_MODULES = (
    "playhead_proxy.session.record",
    "playhead_proxy.session.replay",
    "playhead_proxy.engine.",
    "playhead_proxy.store.",
    "playhead_addons.",
    "mitmproxy.proxy.",
)
"""The names of the modules that time steps and connections start with these."""
_TIME = SimpleNamespace(**vars(time) | {"time": now, "monotonic": monotonic})


class Loop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return monotonic()


def _calendar(zone: datetime.tzinfo | None = None) -> datetime.datetime:
    """Reads the kernel's stamp on a new pipe, which no library can move. OpenSSL checks certificates by that clock."""
    ends = os.pipe()
    try:
        return datetime.datetime.fromtimestamp(os.fstat(ends[0]).st_mtime, zone)
    finally:
        for end in ends:
            os.close(end)


_DATETIME = SimpleNamespace(now=_calendar)


@contextmanager
def shielded() -> Iterator[None]:
    """Libraries that freeze time patch the `time` and `datetime` modules, so ours get stand-ins for those."""
    with ExitStack() as stack:
        stack.enter_context(_replaced(authority, "datetime", _DATETIME))
        for name, module in list(sys.modules.items()):
            if name.startswith(TIMED_MODULES) and vars(module).get("time") is time:
                stack.enter_context(_replaced(module, "time", _TIME))
            elif name == "mitmproxy.certs":
                stand_in = SimpleNamespace(**vars(datetime) | {"datetime": _DATETIME})
                stack.enter_context(_replaced(module, "datetime", stand_in))
        yield


def real_datetime() -> AbstractContextManager[None]:
    """cryptography keeps for good the `datetime` class that it finds when it first signs, even a frozen one."""
    real = next(each for each in datetime.datetime.__mro__ if each.__module__ == "datetime")
    return _replaced(datetime, "datetime", real)


@contextmanager
def _replaced(module: ModuleType, name: str, value: object) -> Iterator[None]:
    found, vars(module)[name] = vars(module)[name], value
    try:
        yield
    finally:
        vars(module)[name] = found
