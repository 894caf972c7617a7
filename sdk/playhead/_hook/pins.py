"""Applies two of a run's pins inside the agent: the seed of `random`, and the time of day.

Each process of a run has a random stream of its own, and the same one in a replay. A process is known by its place in
the order of starting. Its command line would not do: siblings share one, and a replay may change it.

The wall clock is shifted by a fixed amount, and keeps running. Monotonic clocks and OpenSSL's own are left alone.
"""

from __future__ import annotations

import os

from playhead._hook import addresses, journal, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_seconds = 0.0


def seed_random(seed: int) -> None:
    try:
        seed, forks = seed_of_process(seed, _claim_ordinal()), 0
    except OSError:
        return  # Another user's process, say. Unseeded is better than sharing a stream.

    def count_fork() -> None:
        nonlocal forks
        forks += 1

    def branch() -> None:
        nonlocal seed, forks
        seed, forks = seed_of_process(seed, forks), 0

    def feed(random: Any) -> None:
        reseed = random._inst.seed
        reseed(seed)
        # Registered after the handler with which `random` reseeds a child from the system, so it runs after it.
        os.register_at_fork(after_in_child=lambda: reseed(seed))

    os.register_at_fork(before=count_fork, after_in_child=branch)
    patching.after("random", feed)


class Seed(int):
    """A seed of Playhead's, which stands for the system's randomness. One that the agent chose does not."""


def seed_of_process(seed: int, ordinal: int) -> int:
    return Seed(abs(seed) << 32 | ordinal)


def _claim_ordinal() -> int:
    """Returns the first number that no other process has taken. node/seeds.cjs draws from the same folder."""
    folder = journal.PATH + ".processes"
    os.makedirs(folder, exist_ok=True)
    ordinal = len(os.listdir(folder))
    while True:
        ordinal += 1
        try:
            os.close(os.open(os.path.join(folder, str(ordinal)), os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            continue
        return ordinal


def shift_clock(seconds: float) -> None:
    global _seconds
    _seconds = seconds
    patching.after("time", _shift_time)
    patching.after("datetime", _shift_datetime)


def _shift() -> float:
    return 0.0 if addresses.is_exempt() else _seconds


def _shift_time(time: Any) -> None:
    real = dict(vars(time))

    def now() -> float:
        return float(real["time"]() + _shift())

    def nanoseconds() -> int:
        return round(_shift() * 1e9)

    def by_clock(read: str, amount: Callable[[], float]) -> Callable[..., object]:
        return lambda clock: real[read](clock) + (amount() if clock == time.CLOCK_REALTIME else 0)

    def by_default_now(convert: str) -> Callable[..., object]:
        return lambda seconds=None: real[convert](now() if seconds is None else seconds)

    shifted: dict[str, Callable[..., object]] = {
        "time": now,
        "time_ns": lambda: real["time_ns"]() + nanoseconds(),
        "clock_gettime": by_clock("clock_gettime", _shift),
        "clock_gettime_ns": by_clock("clock_gettime_ns", nanoseconds),
        **{name: by_default_now(name) for name in ("localtime", "gmtime", "ctime")},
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
