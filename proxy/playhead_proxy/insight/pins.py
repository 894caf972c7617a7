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
    changes: list[ChangedPin] = []
    before, after = old.to_stored(), new.to_stored()
    for name in filter(after.__contains__, before):
        was, now = _texts(old, name, before[name]), _texts(new, name, after[name])
        names = sorted(was | now, key=lambda each: (each not in was or each not in now, each))
        for each in names if name == "packages" else was:
            changes.append(ChangedPin(each, was.get(each, "none"), now.get(each, "none")))
    return [pin for pin in changes if pin.old != pin.new]


def likely_causes(old: Pins, new: Pins) -> list[str]:
    """Lists the changes that could make an agent ask something else."""
    changes = changed_pins(old, new)
    causes = [str(pin) for pin in changes if pin.name in ("commit", "command", "python", "node")]
    if new.dirty:
        causes.append("the working tree has uncommitted changes")
    packages = [str(pin) for pin in changes if pin.name.startswith("package ")]
    more = [f"{len(packages) - _MOST_PACKAGES} more packages"] if len(packages) > _MOST_PACKAGES else []
    return causes + packages[:_MOST_PACKAGES] + more


def _texts(pins: Pins, name: str, stored: Json) -> dict[str, str]:
    """Spells a pin for a person, as one text or as several, each under the name that it is shown with."""
    if name == "packages":
        pairs = (each.partition("==") for each in pins.packages or ())
        return {f"package {package}": version for package, _, version in pairs}
    if name == "models":
        fields = {"model asked for": "asked", "model served": "served", "model fingerprint": "fingerprint"}
        seen = {shown: {getattr(each, field) for each in pins.models or ()} for shown, field in fields.items()}
        return {shown: ", ".join(sorted(values - {""})) or "none" for shown, values in seen.items()}
    if isinstance(stored, list | tuple):
        return {name: shlex.join(map(str, stored))}
    if isinstance(stored, Mapping):
        return {name: " ".join(sorted(stored)) if name == "credentials" else str(dict(stored))}
    return {name: str(stored)[:12] if name == "commit" else str(stored)}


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
