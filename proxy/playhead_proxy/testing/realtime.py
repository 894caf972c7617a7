"""Keeps the proxy on the real clock while a test freezes time in the same process."""

import asyncio
import datetime
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

from playhead import _runtime

now = _runtime.now
monotonic = partial(time.clock_gettime, time.CLOCK_MONOTONIC)

_TIMED = ("playhead_proxy.engine.", "playhead_proxy.store.", "playhead_addons.", "mitmproxy.proxy.")
_TIME = SimpleNamespace(**vars(time) | {"time": now, "monotonic": monotonic})


class Loop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return monotonic()


def _calendar(zone: datetime.tzinfo | None = None) -> datetime.datetime:
    """By the kernel's stamp on a new pipe, which no library can move. OpenSSL checks certificates by that clock."""
    ends = os.pipe()
    try:
        return datetime.datetime.fromtimestamp(os.fstat(ends[0]).st_mtime, zone)
    finally:
        for end in ends:
            os.close(end)


_DATETIME = SimpleNamespace(now=_calendar)


def shield() -> None:
    """Libraries that freeze time patch the `time` and `datetime` modules, so ours get stand-ins for those."""
    for name, module in list(sys.modules.items()):
        if name.startswith(_TIMED) and vars(module).get("time") is time:
            vars(module)["time"] = _TIME
        elif name == "mitmproxy.certs":
            vars(module)["datetime"] = SimpleNamespace(**vars(datetime) | {"datetime": _DATETIME})
        elif name == "playhead_proxy.server.authority":
            vars(module)["datetime"] = _DATETIME


@contextmanager
def real_datetime() -> Iterator[None]:
    """cryptography keeps for good the `datetime` class that it finds when it first signs, even a frozen one."""
    found = datetime.datetime
    vars(datetime)["datetime"] = next(each for each in found.__mro__ if each.__module__ == "datetime")
    try:
        yield
    finally:
        vars(datetime)["datetime"] = found
