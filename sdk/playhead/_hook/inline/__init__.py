"""The hook for a process that is already running, such as pytest's: switched on for a block, and off after it.

Libraries are patched once and stay so. Every patch asks, when it is used, whether there is a proxy, and does nothing
if there is none. The proxy variables are kept out of `os.environ`, since a client that read them would go on using the
proxy after the block.
"""

from __future__ import annotations

import os
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from playhead._hook import addresses, clock, direct, guard, journal, routes, seeds, witness
from playhead._hook.inline import children, earlier, functions, pools, sockets


@contextmanager
def hooked(variables: Mapping[str, str], for_children: Mapping[str, str], script: str = "") -> Iterator[None]:
    """`variables` are those that the launcher would set. `script` is the module that a boundary's `__main__` means."""
    with ExitStack() as stack:
        for part in (routes, witness, pools, sockets):
            part.install()
        stack.enter_context(sockets.replacing_proxies_in(os.environ))
        stack.enter_context(environment(variables))
        stack.enter_context(children.given(for_children))
        stack.enter_context(_addressed(variables))
        if variables.get("PLAYHEAD_GUARD") == "1":
            guard.install()
            stack.callback(guard.switch, None)
            stack.enter_context(earlier.guarded())
        else:
            direct.install()
            stack.callback(direct.switch, False)
        if shift := variables.get("PLAYHEAD_CLOCK_SHIFT"):
            clock.install(float(shift))
            stack.callback(clock.install, 0.0)
        stack.enter_context(functions.as_boundaries(variables.get("PLAYHEAD_BOUNDARIES", "").split(), script))
        if seed := variables.get("PLAYHEAD_RANDOM_SEED"):
            stack.callback(random.setstate, random.getstate())
            random.seed(seeds.of_process(int(seed), 1))
        yield


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    _set(variables)
    try:
        yield
    finally:
        _set(before)


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()


@contextmanager
def _addressed(variables: Mapping[str, str]) -> Iterator[None]:
    before = addresses.PROXY, addresses.CONTROL, addresses.CERTIFICATE, journal.PATH
    addresses.PROXY = addresses.split(variables["PLAYHEAD_PROXY"])
    addresses.CONTROL = addresses.of_url(variables["PLAYHEAD_URL"])
    addresses.CERTIFICATE, journal.PATH = variables["PLAYHEAD_CA"], variables["PLAYHEAD_JOURNAL"]
    pools.former_proxies.add(addresses.PROXY)
    try:
        yield
    finally:
        addresses.PROXY, addresses.CONTROL, addresses.CERTIFICATE, journal.PATH = before
