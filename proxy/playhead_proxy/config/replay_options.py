"""The options of a replay, and their one parser.

Each option is a field of `ReplayOptions`. Its flag, its variable, its key in the settings, its keyword in pytest and
its key in the sidecar's control API all follow from that field. To add an option, add a field, and read it where it
has its effect: the session and the engine both get it as `options.NAME`.

This module checks the form of a value. `session.options.resolve` then reads the selectors, files and addresses in it.
"""

# ruff: noqa: RUF009

import difflib
import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from enum import Flag, auto
from pathlib import Path
from typing import Any, Self

from playhead._kinds import DECLARABLE_KINDS
from playhead_proxy.errors import PlayheadError
from playhead_proxy.wire.aspects import ASPECTS

_DOTTED = r"[^\W\d][\w-]*(?:\.[^\W\d]\w*)*"
BOUNDARY_SPEC = re.compile(rf"{_DOTTED}:{_DOTTED}(?:=(?:{'|'.join(DECLARABLE_KINDS)}))?")
_ON = ("1", "true", "t", "yes", "y", "on")
_OFF = ("0", "false", "f", "no", "n", "off")

type Parser = Callable[[Any, Path], Any]
"""Takes a value, and the folder at which relative paths start. Its `ValueError` says what is wrong."""


class Where(Flag):
    """The places that take an option."""

    RECORD = auto()
    REPLAY = auto()
    SERVE = auto()
    DOCTOR_AND_EVAL = auto()
    CONTROL_API = auto()
    PYTEST = auto()
    SETTINGS = auto()
    """The settings file, and a variable of the same name."""


_ANY_REPLAY = Where.REPLAY | Where.SERVE | Where.CONTROL_API | Where.PYTEST
_ANYWHERE = _ANY_REPLAY | Where.SETTINGS
_ANY_LAUNCH = Where.REPLAY | Where.DOCTOR_AND_EVAL | Where.SETTINGS


@dataclass(frozen=True, slots=True)
class Option:
    default: Any
    """A tuple makes a flag that can be repeated, and a boolean makes a switch."""
    parse: Parser
    metavar: str | None
    help: str
    where: Where = _ANY_REPLAY
    choices: tuple[str, ...] = ()
    flag: str | None = None
    """The flag, if it is not the option's name."""
    adds_to_setting: bool = False
    """Otherwise a value that is given replaces the setting."""
    separator: str | None = None
    """What separates several values in the variable, if not any white space."""

    def variable(self, name: str) -> str | None:
        return f"PLAYHEAD_{name.upper()}" if Where.SETTINGS in self.where and not self.adds_to_setting else None

    def from_variable(self, text: str) -> Any:
        """Splits a variable as click does, for `parse`."""
        return text.split(self.separator) if self.default == () else text


def _option(*row: Any, **more: Any) -> Any:
    option = Option(*row, **more)
    return field(default=option.default, metadata={"option": option})


def _switch(help: str, where: Where) -> Any:
    return _option(False, _boolean, None, help, where)


def _choice(choices: tuple[str, ...], help: str, where: Where = _ANY_REPLAY) -> Any:
    def parse(value: Any, _: Path) -> Any:
        if value not in choices:
            raise ValueError(f"it must be one of {', '.join(choices)}, and not {value!r}")
        return value

    return _option(choices[0], parse, None, help, where, choices)


def _boolean(value: Any, _: Path) -> bool:
    if (word := str(value).strip().lower()) not in _ON + _OFF:
        raise ValueError("it must be true or false")
    return word in _ON


def _number(kind: type, is_valid: Callable[[Any], bool], expected: str) -> Parser:
    def parse(value: Any, _: Path) -> Any:
        with suppress(ValueError):
            if is_valid(number := kind(str(value))):
                return number
        raise ValueError(f"it must be {expected}")

    return parse


def _text(value: Any, _: Path) -> str:
    if not isinstance(value, str | os.PathLike) or "\0" in (text := os.fsdecode(value)):
        raise ValueError(f"it takes strings, and {value!r} is not one")
    return text


def _texts(value: Any, folder: Path) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return tuple(_text(each, folder) for each in values)


def _path(value: Any, folder: Path) -> Path:
    return folder / _text(value, folder)


def _writable_paths(value: Any, folder: Path) -> tuple[Path, ...]:
    paths = _texts(value, folder)
    if any(not path or "\n" in path for path in paths):
        raise ValueError("a path cannot be empty or have a line break. For the whole folder, give '.'")
    return tuple(folder.absolute() / os.path.expanduser(path) for path in paths)


def _aspects(value: Any, folder: Path) -> tuple[str, ...]:
    aspects = {part.strip() for each in _texts(value, folder) for part in each.split(",")} - {""}
    if unknown := aspects.difference(ASPECTS):
        raise ValueError(f"{min(unknown)!r} is not one of {', '.join(ASPECTS)}")
    return tuple(sorted(aspects))


def _boundaries(value: Any, folder: Path) -> tuple[str, ...]:
    for spec in (specs := _texts(value, folder)):
        if not BOUNDARY_SPEC.fullmatch(spec):
            raise ValueError(
                f"the boundary {spec!r} is not MODULE:FUNCTION or MODULE:Class.method, "
                f"with or without =KIND, one of {', '.join(DECLARABLE_KINDS)}"
            )
    return specs


def _faults(value: Any, folder: Path) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{selector}={_fault(each)}" for selector, each in value.items()]
    return _texts(value, folder)


def _fault(value: object) -> str:
    if isinstance(value, BaseException):
        return f"{_fault(type(value))}:{value}"
    if isinstance(value, type):
        return "raise:" + f"{value.__module__}.{value.__name__}".removeprefix("builtins.")
    return str(value)


def _stubs(value: Any, folder: Path) -> tuple[tuple[str, Path | bytes], ...]:
    """Gives each selector with its file, or with the bytes of the answer itself."""
    if not isinstance(value, Mapping):
        return tuple(_stub(each, folder) for each in _texts(value, folder))
    return tuple(
        (_text(selector, folder), each if isinstance(each, bytes) else _path(each, folder))
        for selector, each in value.items()
    )


def _stub(text: str, folder: Path) -> tuple[str, Path]:
    selector, _, file = text.partition("=")
    if not file:
        raise ValueError(f"it takes SELECTOR=FILE, and not {text!r}")
    return selector, folder / file


@dataclass(frozen=True, kw_only=True)
class ReplayOptions:
    live: tuple[str, ...] = _option((), _texts, "SELECTOR", "Run these steps for real; the rest is served.")
    stub: tuple[tuple[str, Path | bytes], ...] = _option(
        (), _stubs, "SELECTOR=FILE", "Answer these steps from a file.", _ANY_REPLAY & ~Where.CONTROL_API
    )
    """A client of the control API may not have the sidecar read a file."""
    fault: tuple[str, ...] = _option(
        (), _faults, "SELECTOR=FAULT", "Make these steps fail: 503, timeout, reset, cut, raise:TYPE."
    )
    until: str | None = _option(None, _text, "SELECTOR", "End the replay after this step.")
    step: str | None = _option(None, _text, "SELECTOR", "Expect only this call, and what it called.", Where.PYTEST)
    on_miss: str = _choice(
        ("fail", "stale", "live"),
        "What to do with a request that matches no step: `fail` (the default), serve the next recorded answer "
        "(`stale`), or forward model calls and read-only requests (`live`).",
    )
    tolerate: tuple[str, ...] = _option(
        (), _aspects, ",".join(ASPECTS), "Serve a model call though these parts of it have changed.", _ANYWHERE
    )
    thread: int | None = _option(
        None,
        _number(int, lambda _: True, "a whole number"),
        "N",
        "Use only this conversation and the calls that go with it.",
        Where.REPLAY | Where.SERVE,
    )
    exact: bool = _switch("Accept no difference, not even a clock or a fresh id.", _ANYWHERE)
    partial: bool = _switch("Do not count steps that were never asked for as a divergence.", _ANYWHERE)
    pace: float = _option(
        0.0,
        _number(float, lambda factor: 0 <= factor < math.inf, "a number, 0 or more"),
        "FACTOR",
        "Multiply the recorded delays by this: 1 is real time, 0.5 twice as fast.  [default: no delays]",
        _ANYWHERE,
    )
    check: tuple[str, ...] = _option((), _texts, "EXPR", "A JMESPath expression over the report, which must be true.")
    no_boundary: tuple[str, ...] = _option(
        (),
        _texts,
        "MODULE:FUNCTION",
        "Do without a boundary that the run was recorded with.",
        Where.REPLAY | Where.PYTEST,
    )
    boundaries: tuple[str, ...] = _option(
        (),
        _boundaries,
        "MODULE:FUNCTION[=KIND]",
        "Treat this Python function, or Class.method, as a boundary. Adds to those in the settings.",
        _ANY_LAUNCH | Where.RECORD | Where.PYTEST,
        flag="boundary",
        adds_to_setting=True,
    )
    clock: str = _choice(
        ("real", "recorded"),
        "With `recorded`, the agent's clock starts when the run did.",
        Where.REPLAY | Where.PYTEST | Where.SETTINGS,
    )
    inbound: str | None = _option(
        None, _text, "URL", "Send the request that started the run to the agent, which listens here.", Where.REPLAY
    )
    inbound_header: tuple[str, ...] = _option(
        (), _texts, "'NAME: VALUE'", "Replace or add a header of that request, such as a credential.", Where.REPLAY
    )
    inbound_timeout: float = _option(
        60.0,
        _number(float, lambda seconds: 0 < seconds <= 86400, "more than 0 seconds, and at most 86400"),
        "SECONDS",
        "How long to wait for the agent to listen, and for each piece of its reply.  [default: 60]",
        Where.REPLAY,
    )
    allow: tuple[str, ...] = _option(
        (),
        _texts,
        "HOST:PORT",
        "Let the agent reach this address or Unix socket, such as a database or a debugger.",
        _ANY_LAUNCH | Where.PYTEST,
    )
    write: tuple[Path, ...] = _option(
        (),
        _writable_paths,
        "PATH",
        "Let the agent really write this file or folder, such as a coverage file. It need not exist.",
        _ANY_LAUNCH | Where.PYTEST,
        separator="\n",
    )
    isolation: str = _choice(
        ("auto", "guard"), "With `guard`, do without a network namespace, which is weaker.", _ANY_LAUNCH
    )
    require_isolation: bool = _switch("Refuse to run without a network namespace and a file sandbox.", _ANY_LAUNCH)
    report: Path | None = _option(None, _path, "FILE", "Write a JSON report of what became of each step.", Where.REPLAY)
    keep_files: Path | None = _option(
        None, _path, "DIR", "Save the files that the agent wrote in this folder.", Where.REPLAY
    )

    def with_values(self, given: Mapping[str, Any], where: Where, folder: Path = Path()) -> Self:
        """Parses the values that one place was given, and puts them in. None stands for no value."""
        known, values = options_in(where), {}
        for name, value in given.items():
            if name not in known:
                meant = difflib.get_close_matches(name, known, 1) or known
                raise PlayheadError(f"there is no option `{name}`. Did you mean {', '.join(meant)}?")
            try:
                if value is not None:
                    values[name] = known[name].parse(value, folder)
            except ValueError as error:
                raise PlayheadError(f"the option `{name}` is wrong: {error}") from None
        return replace(self, **values)


def options_in(where: Where) -> dict[str, Option]:
    options = {each.name: each.metadata["option"] for each in fields(ReplayOptions)}
    return {name: option for name, option in options.items() if where & option.where}


SETTINGS = options_in(Where.SETTINGS)
