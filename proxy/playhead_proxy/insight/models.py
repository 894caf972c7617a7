"""The `models` pin: which models a run asked for, and which answered."""

from dataclasses import replace

from playhead_proxy.model import Json, Kind, Recording, Step
from playhead_proxy.wire.dialects import decode
from playhead_proxy.wire.meaning import McpCall, ModelCall

_MOST = 100


class Models:
    def __init__(self) -> None:
        self.pin: list[Json] = []

    def add(self, step: Step, call: ModelCall | McpCall | None) -> bool:
        """Whether the step changed the pin."""
        if not isinstance(call, ModelCall) or call.answer.error or not step.outcome or not step.outcome.result:
            return False
        names = {"asked": call.prompt.model, "served": call.answer.model, "fingerprint": call.answer.fingerprint}
        entry: Json = {"provider": call.provider} | {name: value[:200] or None for name, value in names.items()}
        if entry in self.pin or len(self.pin) >= _MOST:
            return False
        self.pin = [*self.pin, entry]
        return True


def with_model_pins(recording: Recording) -> Recording:
    if "models" in recording.run.pins:
        return recording
    models = Models()
    for step in recording.steps:
        models.add(step, decode(step) if step.kind is Kind.LLM else None)
    pins = {**recording.run.pins, "models": models.pin} if models.pin else recording.run.pins
    return replace(recording, run=replace(recording.run, pins=pins))
