"""The hook for a process that is already running, such as pytest's: switched on for a block, and off after it.

Libraries are patched once and stay so. Every patch asks, when it is used, whether there is a proxy, and does nothing
if there is none. The proxy variables are kept out of `os.environ`, since a client that read them would go on using the
proxy after the block. Only child processes get them.
"""

import os
import random
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from playhead._hook import addresses, generated_ids, journal, network_guard, patching, pins, routes
from playhead._hook.in_process import connections, functions

_POSITION_OF_ENV = 10
_for_children: dict[str, tuple[str | None, str]] = {}
"""Each variable's value in this process, and the value that a child gets in its place."""


@contextmanager
def hooked(variables: Mapping[str, str], for_children: Mapping[str, str], script: str = "") -> Iterator[None]:
    """`variables` are those that the launcher would set. `script` is the module that a boundary's `__main__` means."""
    with ExitStack() as stack:
        for part in (routes, generated_ids, connections):
            part.install()
        connections.replace_proxies_in(os.environ, stack)
        stack.enter_context(environment(variables))
        _give_to_children(for_children, stack)
        stack.callback(_set_addresses, addresses.PROXY, addresses.CONTROL, addresses.CERTIFICATE, journal.PATH)
        proxy, control = addresses.split(variables["PLAYHEAD_PROXY"]), addresses.of_url(variables["PLAYHEAD_URL"])
        _set_addresses(proxy, control, variables["PLAYHEAD_CA"], variables["PLAYHEAD_JOURNAL"])
        connections.former_proxies.add(proxy)
        refuses = variables.get("PLAYHEAD_GUARD") == "1"
        network_guard.install(refuses=refuses)
        stack.callback(network_guard.turn_off, refuses=refuses)
        if refuses:
            connections.guard_earlier_sockets(stack)
        if shift := variables.get("PLAYHEAD_CLOCK_SHIFT"):
            pins.shift_clock(float(shift))
            stack.callback(pins.shift_clock, 0.0)
        functions.make_boundaries(variables.get("PLAYHEAD_BOUNDARIES", "").split(), script, stack)
        if seed := variables.get("PLAYHEAD_RANDOM_SEED"):
            stack.callback(random.setstate, random.getstate())
            random.seed(pins.seed_of_process(int(seed), 1))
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


def _set_addresses(proxy: tuple[str, int], control: tuple[str, int], certificate: str, journal_path: str) -> None:
    addresses.PROXY, addresses.CONTROL, addresses.CERTIFICATE, journal.PATH = proxy, control, certificate, journal_path


def _give_to_children(variables: Mapping[str, str], stack: ExitStack) -> None:
    _watch_subprocess()
    for name, value in variables.items():
        _for_children[name] = os.environ.get(name), value
        os.putenv(name, value)
        stack.callback(_take_from_children, name)


def _take_from_children(name: str) -> None:
    _for_children.pop(name, None)
    if name in os.environ:
        os.putenv(name, os.environ[name])
    else:
        os.unsetenv(name)


@patching.once
def _watch_subprocess() -> None:
    @patching.around(subprocess.Popen, "__init__")
    def start(real: Any, self: object, /, *arguments: Any, **options: Any) -> None:
        """`putenv` does not reach a child that is given a copy of `os.environ`."""
        if _for_children and len(arguments) <= _POSITION_OF_ENV:
            chosen = os.environ if options.get("env") is None else options["env"]
            if "PLAYHEAD_JOURNAL" in chosen and chosen["PLAYHEAD_JOURNAL"] == os.environ.get("PLAYHEAD_JOURNAL"):
                untouched = {name: new for name, (old, new) in _for_children.items() if chosen.get(name) == old}
                options["env"] = {**chosen, **untouched}
        real(self, *arguments, **options)
