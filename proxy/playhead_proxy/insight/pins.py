"""How one run's pins differ from another's."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from playhead_proxy.model import Json
from playhead_proxy.text import before_and_after

_MOST_PACKAGES = 4


@dataclass(frozen=True, slots=True)
class ChangedPin:
    name: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.name} {before_and_after(self.old, self.new)}"


def changed_pins(old: Mapping[str, Json], new: Mapping[str, Json]) -> list[ChangedPin]:
    """Among the pins that both have. Each package is a pin of its own."""
    changes = []
    for name in old:
        if name == "packages" and name in new:
            was, now = _packages(old[name]), _packages(new[name])
            names = sorted(was | now, key=lambda package: (package not in was or package not in now, package))
            pins = (ChangedPin(f"package {each}", was.get(each, "none"), now.get(each, "none")) for each in names)
            changes += [pin for pin in pins if pin.old != pin.new]
        elif name == "models" and name in new:
            changes += _models(old[name], new[name])
        elif name in new and (pair := (_text(name, old[name]), _text(name, new[name])))[0] != pair[1]:
            changes.append(ChangedPin(name, *pair))
    return changes


def likely_causes(old: Mapping[str, Json], new: Mapping[str, Json]) -> list[str]:
    """The changes that could make an agent ask something else."""
    changes = changed_pins(old, new)
    causes = [str(pin) for pin in changes if pin.name in ("commit", "command", "python", "node")]
    if new.get("dirty"):
        causes.append("the working tree has uncommitted changes")
    packages = [str(pin) for pin in changes if pin.name.startswith("package ")]
    more = [f"{len(packages) - _MOST_PACKAGES} more packages"] * (len(packages) > _MOST_PACKAGES)
    return causes + packages[:_MOST_PACKAGES] + more


def _packages(pinned: Json) -> dict[str, str]:
    pairs = (str(each).partition("==") for each in pinned) if isinstance(pinned, list) else ()
    return {name: version for name, _, version in pairs}


def _models(old: Json, new: Json) -> list[ChangedPin]:
    def listed(pinned: Json, field: str) -> str:
        entries = [each for each in pinned if isinstance(each, Mapping)] if isinstance(pinned, list) else []
        return ", ".join(sorted({str(each[field]) for each in entries if each.get(field)})) or "none"

    names = {"asked": "model asked for", "served": "model served", "fingerprint": "model fingerprint"}
    pins = (ChangedPin(name, listed(old, field), listed(new, field)) for field, name in names.items())
    return [pin for pin in pins if pin.old != pin.new]


def _text(name: str, value: Json) -> str:
    if isinstance(value, list | tuple):
        return shlex.join(map(str, value))
    if isinstance(value, Mapping):
        return " ".join(sorted(value)) if name == "credentials" else str(dict(value))
    return str(value)[:12] if name == "commit" else str(value)
