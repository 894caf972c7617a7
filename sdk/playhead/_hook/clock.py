"""Shifts the wall clock by a fixed amount. It keeps running; monotonic clocks and OpenSSL's own are left alone."""

from __future__ import annotations

from playhead._hook import addresses, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_seconds = 0.0


def install(shift: float) -> None:
    global _seconds
    _seconds = shift
    _patch()


def _shift() -> float:
    return 0.0 if addresses.is_exempt() else _seconds


@patching.once
def _patch() -> None:
    patching.after("time", _shift_time)
    patching.after("datetime", _shift_datetime)


def _shift_time(time: Any) -> None:
    real = dict(vars(time))

    def now() -> float:
        return float(real["time"]() + _shift())

    def from_seconds(name: str) -> Callable[..., object]:
        return lambda seconds=None: real[name](now() if seconds is None else seconds)

    def by_clock(name: str, amount: Callable[[], float]) -> Callable[..., object]:
        return lambda clock: real[name](clock) + (amount() if clock == time.CLOCK_REALTIME else 0)

    def nanoseconds() -> int:
        return round(_shift() * 1e9)

    shifted: dict[str, Callable[..., object]] = {
        "time": now,
        "time_ns": lambda: real["time_ns"]() + nanoseconds(),
        "clock_gettime": by_clock("clock_gettime", _shift),
        "clock_gettime_ns": by_clock("clock_gettime_ns", nanoseconds),
        "localtime": from_seconds("localtime"),
        "gmtime": from_seconds("gmtime"),
        "ctime": from_seconds("ctime"),
        "asctime": lambda *moment: real["asctime"](*moment or [real["localtime"](now())]),
        "strftime": lambda form, *moment: real["strftime"](form, *moment or [real["localtime"](now())]),
    }
    for name in shifted.keys() & real.keys():
        patching.wrap(time, name, patching.Builtin(shifted[name]))


def _shift_datetime(module: Any) -> None:
    """Changes the real types, because a subclass in their place would upset isinstance, pickle and pydantic."""
    import time

    # The base class's own, since a subclass may give `fromtimestamp` another meaning.
    at = vars(module.datetime)["fromtimestamp"]
    utc = module.timezone.utc

    def now(cls: type, tz: object = None) -> object:
        return at.__get__(None, cls)(time.time(), tz)

    def utcnow(cls: type) -> object:
        return at.__get__(None, cls)(time.time(), utc).replace(tzinfo=None)

    def today(cls: Any) -> object:
        return cls.fromtimestamp(time.time())

    for owner, method in ((module.datetime, now), (module.datetime, utcnow), (module.date, today)):
        method.__qualname__ = f"{owner.__name__}.{method.__name__}"
        method.__doc__ = getattr(owner, method.__name__).__doc__
        patching.set_attribute(owner, method.__name__, classmethod(method))
