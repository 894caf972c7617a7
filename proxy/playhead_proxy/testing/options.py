"""The options of an in-process replay, which are the flags of `playhead replay` as Python values."""

import difflib
import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from playhead._values import encode
from playhead_proxy.config.settings import Settings, find, with_rules_of
from playhead_proxy.engine.replay.checks import validate
from playhead_proxy.engine.replay.cuts import Cut, Cuts, selector
from playhead_proxy.engine.replay.injections import Stub
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation.fences import Isolation
from playhead_proxy.model import Recording
from playhead_proxy.server.address import Address
from playhead_proxy.wire.decoding import ASPECTS

_FROM_VARIABLES = ("store", "tolerate", "exact", "partial", "pace", "clock")
_CUTS = ("live", "stub", "fault", "until", "step", "check", "on_miss")
_NAMES = (*_CUTS, "allow", "write", "boundaries", *_FROM_VARIABLES)


@dataclass(frozen=True, slots=True)
class Choices:
    settings: Settings
    options: ResolvedOptions
    """Without the rules that the run brings along."""
    step: str | None
    checks: list[str]
    isolation: Isolation
    boundaries: list[str]
    recorded_clock: bool
    store: Path

    @classmethod
    def of(cls, given: Mapping[str, Any], folder: Path) -> "Choices":
        """Paths start at `folder`, and the settings are those found from there."""
        for name in given.keys() - _NAMES:
            meant = difflib.get_close_matches(name, _NAMES, 1) or _NAMES
            raise PlayheadError(f"there is no option {name}=. Did you mean {', '.join(meant)}?")
        settings = find(folder.absolute())
        variables = {name: value for name in _FROM_VARIABLES if (value := os.environ.get(f"PLAYHEAD_{name.upper()}"))}
        chosen = {**settings.defaults, **variables, **{name: each for name, each in given.items() if each is not None}}
        tolerate = frozenset(part.strip() for each in _listed(chosen.get("tolerate")) for part in each.split(","))
        if unknown := tolerate.difference(ASPECTS):
            raise PlayheadError(f"tolerate={min(unknown)!r} is not one of {', '.join(ASPECTS)}")
        if (clock := chosen.get("clock", "real")) not in ("real", "recorded"):
            raise PlayheadError(f"clock={clock!r} is neither 'real' nor 'recorded'")
        allowed = (Path(each) if each.startswith("/") else Address.parse(each) for each in _listed(chosen.get("allow")))
        paths = _listed(settings.defaults.get("write")) + _listed(given.get("write"))
        if "" in paths:
            raise PlayheadError("write='' names no path. For the whole folder, pass '.'")
        write = tuple(folder.absolute() / os.path.expanduser(path) for path in paths)
        isolation = Isolation(allowed=tuple(allowed), write=write)
        options = ResolvedOptions(
            rules=replace(settings.rules, tolerate=tolerate),
            cuts=_cuts(chosen, folder),
            pace=_pace(chosen.get("pace", 0)),
            exact=_is_on(chosen.get("exact")),
            partial=_is_on(chosen.get("partial")),
            allowed=isolation.addresses,
        )
        validate(expressions := _listed(chosen.get("check")))
        boundaries = _listed(settings.defaults.get("boundaries")) + _listed(given.get("boundaries"))
        store = Path(chosen.get("store", ".playhead")).expanduser()
        return cls(settings, options, chosen.get("step"), expressions, isolation, boundaries, clock != "real", store)

    @property
    def needs_a_run(self) -> bool:
        """Whether they name steps, which only a run that exists can have."""
        return bool(self.options.cuts.cuts or self.step)

    def options_for(self, recording: Recording) -> ResolvedOptions:
        return replace(self.options, rules=with_rules_of(recording, self.options.rules))


def _listed(value: Any) -> list[str]:
    if value is None:
        return []
    return [str(each) for each in (value if isinstance(value, list | tuple | set | frozenset) else [value])]


def _is_on(value: object) -> bool:
    return value.lower() in ("1", "true", "yes", "on") if isinstance(value, str) else bool(value)


def _pace(value: Any) -> float:
    try:
        if 0 <= (pace := float(value)) < math.inf:
            return pace
    except (TypeError, ValueError):
        pass
    raise PlayheadError(f"pace={value!r} is not a number, 0 or more")


def _cuts(chosen: Mapping[str, Any], folder: Path) -> Cuts:
    fault = chosen.get("fault")
    if isinstance(fault, Mapping):
        fault = [f"{name}={_fault(each)}" for name, each in fault.items()]
    faults = Cuts.parse(fault=_listed(fault))
    rest = Cuts.parse(
        live=_listed(chosen.get("live")), until=chosen.get("until"), on_miss=chosen.get("on_miss", "fail")
    )
    return replace(rest, cuts=(*faults.cuts, *_stubs(chosen.get("stub"), folder), *rest.cuts))


def _fault(value: object) -> str:
    if isinstance(value, BaseException):
        return f"{_fault(type(value))}:{value}"
    if isinstance(value, type):
        return "raise:" + f"{value.__module__}.{value.__name__}".removeprefix("builtins.")
    return str(value)


def _stubs(given: Any, folder: Path) -> Iterator[Cut]:
    if not isinstance(given, Mapping):
        pairs = [each.partition("=") for each in _listed(given)]
        if not all(file for _, _, file in pairs):
            raise PlayheadError(f"stub= takes 'SELECTOR=FILE' or {{SELECTOR: VALUE}}, not {given!r}")
        given = {name: Path(file) for name, _, file in pairs}
    for name, value in given.items():
        if isinstance(value, os.PathLike):
            stub = Stub.read(folder / value)
        else:
            try:
                stub = Stub(value if isinstance(value, bytes) else json.dumps(encode(value)).encode())
            except Exception as error:
                raise PlayheadError(f"the stub for {name} cannot be encoded: {error}") from None
        yield Cut("--stub", selector(name), stub)
