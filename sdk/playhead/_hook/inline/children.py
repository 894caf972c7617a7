"""Variables that child processes get, and that this one does not see in `os.environ`."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from playhead._hook import imports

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


@imports.once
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

    imports.wrap(subprocess.Popen, "__init__", start)
