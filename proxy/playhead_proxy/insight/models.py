"""The `models` pin: which models a run asked for, and which answered."""

from dataclasses import replace

from playhead_proxy.model import Kind, ModelPin, Pins, Recording, Step
from playhead_proxy.wire.dialects import decode
from playhead_proxy.wire.meaning import McpCall, ModelCall

_MOST = 100


class Models:
    def __init__(self) -> None:
        self.pin: tuple[ModelPin, ...] = ()

    def add(self, step: Step, call: ModelCall | McpCall | None) -> bool:
        """Whether the step changed the pin."""
        if not isinstance(call, ModelCall) or call.answer.error or not step.outcome or not step.outcome.result:
            return False
        names = call.prompt.model, call.answer.model, call.answer.fingerprint
        entry = ModelPin(call.provider, *(name[:200] for name in names))
        if entry in self.pin or len(self.pin) >= _MOST:
            return False
        self.pin = (*self.pin, entry)
        return True


def with_model_pins(recording: Recording) -> Recording:
    if recording.run.pins.models is not None:
        return recording
    models = Models()
    for step in recording.steps:
        models.add(step, decode(step) if step.kind is Kind.LLM else None)
    pins = recording.run.pins | Pins(models=models.pin or None)
    return replace(recording, run=replace(recording.run, pins=pins))
