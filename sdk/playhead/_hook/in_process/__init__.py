"""The hook for a process that is already running, such as pytest's: switched on for a block, and off after it.

Libraries are patched once and stay so. Every patch asks, when it is used, whether there is a proxy, and does nothing
if there is none. The proxy variables are kept out of `os.environ`, since a client that read them would go on using the
proxy after the block.

Variables that child processes get, and that this one does not see in `os.environ`.
"""

from __future__ import annotations

import os
import random
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from playhead._hook import addresses, clock, generated_ids, journal, network_guard, patching, routes, seeds
from playhead._hook.in_process import connections, functions


@contextmanager
def hooked(variables: Mapping[str, str], for_children: Mapping[str, str], script: str = "") -> Iterator[None]:
    """`variables` are those that the launcher would set. `script` is the module that a boundary's `__main__` means."""
    with ExitStack() as stack:
        for part in (routes, generated_ids, connections, connections):
            part.install()
        stack.enter_context(connections.replacing_proxies_in(os.environ))
        stack.enter_context(environment(variables))
        stack.enter_context(given(for_children))
        stack.enter_context(_addressed(variables))
        if variables.get("PLAYHEAD_GUARD") == "1":
            network_guard.install()
            stack.callback(network_guard.switch, None)
            stack.enter_context(connections.guarded())
        else:
            network_guard.install_reporter()
            stack.callback(network_guard.switch_reporter, False)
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
    connections.former_proxies.add(addresses.PROXY)
    try:
        yield
    finally:
        addresses.PROXY, addresses.CONTROL, addresses.CERTIFICATE, journal.PATH = before


_POSITION_OF_ENV = 10
_variables: dict[str, str] = {}
_inherited: dict[str, str | None] = {}


@contextmanager
def given(variables: Mapping[str, str]) -> Iterator[None]:
    _watch_subprocess()
    _variables.update(variables)
    _inherited.update({name: os.environ.get(name) for name in variables})
    for name, value in variables.items():
        os.putenv(name, value)
    try:
        yield
    finally:
        _variables.clear()
        for name in variables:
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)


@patching.once
def _watch_subprocess() -> None:
    """`putenv` does not reach a child that is given a copy of `os.environ`."""
    real: Any = subprocess.Popen.__init__

    def start(self: object, /, *arguments: Any, **options: Any) -> None:
        if _variables and len(arguments) <= _POSITION_OF_ENV:
            chosen = os.environ if options.get("env") is None else options["env"]
            if "PLAYHEAD_JOURNAL" in chosen and chosen["PLAYHEAD_JOURNAL"] == os.environ.get("PLAYHEAD_JOURNAL"):
                untouched = {name: value for name, value in _variables.items() if chosen.get(name) == _inherited[name]}
                options["env"] = {**chosen, **untouched}
        real(self, *arguments, **options)

    patching.wrap(subprocess.Popen, "__init__", start)
