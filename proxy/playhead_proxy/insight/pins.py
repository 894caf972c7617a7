"""Tells how one run's pins differ from another's, and works out the `models` pin from a run's steps."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace

from playhead_proxy.model import Json, Kind, ModelPin, Pins, Recording, Step
from playhead_proxy.text import before_and_after
from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import McpCall, ModelCall

_MOST_PACKAGES = 4
_MAX_MODELS = 100


@dataclass(frozen=True, slots=True)
class ChangedPin:
    name: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.name} {before_and_after(self.old, self.new)}"


def changed_pins(old: Pins, new: Pins) -> list[ChangedPin]:
    """Compares the pins that both runs have. Each package is a pin of its own."""
    changes = []
    before, after = old.to_stored(), new.to_stored()
    for name in filter(after.__contains__, before):
        if name == "packages":
            was, now = _packages(old), _packages(new)
            names = sorted(was | now, key=lambda package: (package not in was or package not in now, package))
            pins = (ChangedPin(f"package {each}", was.get(each, "none"), now.get(each, "none")) for each in names)
            changes += [pin for pin in pins if pin.old != pin.new]
        elif name == "models":
            changes += _models(old, new)
        elif (pair := (_text(name, before[name]), _text(name, after[name])))[0] != pair[1]:
            changes.append(ChangedPin(name, *pair))
    return changes


def likely_causes(old: Pins, new: Pins) -> list[str]:
    """Lists the changes that could make an agent ask something else."""
    changes = changed_pins(old, new)
    causes = [str(pin) for pin in changes if pin.name in ("commit", "command", "python", "node")]
    if new.dirty:
        causes.append("the working tree has uncommitted changes")
    packages = [str(pin) for pin in changes if pin.name.startswith("package ")]
    more = [f"{len(packages) - _MOST_PACKAGES} more packages"] if len(packages) > _MOST_PACKAGES else []
    return causes + packages[:_MOST_PACKAGES] + more


def _packages(pins: Pins) -> dict[str, str]:
    pairs = (each.partition("==") for each in pins.packages or ())
    return {name: version for name, _, version in pairs}


def _models(old: Pins, new: Pins) -> list[ChangedPin]:
    def listed(pins: Pins) -> list[str]:
        models = pins.models or ()
        columns = (
            {each.asked for each in models},
            {each.served for each in models},
            {each.fingerprint for each in models},
        )
        return [", ".join(sorted(column - {""})) or "none" for column in columns]

    pins = map(ChangedPin, ("model asked for", "model served", "model fingerprint"), listed(old), listed(new))
    return [pin for pin in pins if pin.old != pin.new]


def _text(name: str, value: Json) -> str:
    if isinstance(value, list | tuple):
        return shlex.join(map(str, value))
    if isinstance(value, Mapping):
        return " ".join(sorted(value)) if name == "credentials" else str(dict(value))
    return str(value)[:12] if name == "commit" else str(value)


class ModelsPin:
    def __init__(self) -> None:
        self.pin: tuple[ModelPin, ...] = ()

    def add(self, step: Step, call: ModelCall | McpCall | None) -> bool:
        """Notes which model was asked for and which answered. Returns whether that changed the pin."""
        if not isinstance(call, ModelCall) or call.answer.error or not step.outcome or not step.outcome.result:
            return False
        names = call.prompt.model, call.answer.model, call.answer.fingerprint
        entry = ModelPin(call.provider, *(name[:200] for name in names))
        if entry in self.pin or len(self.pin) >= _MAX_MODELS:
            return False
        self.pin = (*self.pin, entry)
        return True


def with_model_pins(recording: Recording) -> Recording:
    if recording.run.pins.models is not None:
        return recording
    models = ModelsPin()
    for step in recording.steps:
        models.add(step, decode(step) if step.kind is Kind.LLM else None)
    pins = recording.run.pins | Pins(models=models.pin or None)
    return replace(recording, run=replace(recording.run, pins=pins))
