"""The one way in and out of a file: whatever is imported, exported or replayed from one is redacted here first."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from playhead_proxy.formats import reading
from playhead_proxy.model import Json, Kind, LazySteps, Recording, Request, Step
from playhead_proxy.redact import PLACEHOLDER, Redactor, neutral
from playhead_proxy.redact.rewriting import edited, rewritten, without_parts
from playhead_proxy.wire.decoding import kind_of, name_of


def load(path: Path, redactor: Redactor) -> Recording:
    """Raises PlayheadError."""
    recording = reading.read(path)
    # A fixture was redacted when it was written. Another tool's file is in memory anyway, and may hold anything.
    if not isinstance(recording.steps, LazySteps):
        teach(redactor, recording)
    return cleaned(recording, redactor)


def teach(redactor: Redactor, recording: Recording) -> None:
    """A secret may show where no rule sees it before the step that gives it away. After this it is known throughout."""
    for step in recording.steps:
        edited(step, redactor)


def cleaned(recording: Recording, redactor: Redactor) -> Recording:
    """Each step is redacted when it is asked for. A recording that holds no secret stays as it is."""
    safe = without_parts(rewritten(recording, redactor, partial(_pin, redactor)), redactor.secrets())
    steps = safe.steps
    return replace(safe, steps=LazySteps(lambda position: _classified(steps[position]), range(len(steps))))


def _classified(step: Step) -> Step:
    if step.kind is Kind.HTTP and isinstance(step.input, Request):
        step = replace(step, kind=kind_of(step.input))
        return replace(step, name=name_of(step))
    return step


def _pin(redactor: Redactor, name: str, value: Json) -> Json:
    if name == "command" and isinstance(value, list) and all(isinstance(word, str) for word in value):
        return redactor.command(value)
    if name == "credentials" and isinstance(value, Mapping):
        # Its name says "secret", but it holds the names of variables and their dummies. Only a real value must go.
        return {variable: _dummy(redactor, dummy) for variable, dummy in value.items()}
    pinned = redactor.value({name: value})
    assert isinstance(pinned, Mapping)
    return next(iter(pinned.values()))


def _dummy(redactor: Redactor, dummy: Json) -> Json:
    return redactor.text(dummy) if isinstance(dummy, str) and PLACEHOLDER in neutral(dummy) else PLACEHOLDER
