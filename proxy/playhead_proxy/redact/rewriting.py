"""Takes every text and value of a recording through an editor, such as the redactor."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Protocol

from playhead_proxy import model
from playhead_proxy.model import Call, Item, Json, Note, Outcome, Pins, Recording, Request, Response, Step, Value

RULES = "rules"
"""The kind of the note that carries a run's matching rules."""


class Editor(Protocol):
    def request(self, request: Request) -> Request: ...
    def response(self, response: Response, *, is_cut: bool = False) -> Response: ...
    def labels(self, labels: Mapping[str, str]) -> dict[str, str]: ...
    def value(self, value: Json) -> Json: ...
    def text(self, text: str) -> str: ...


def rewritten(recording: Recording, editor: Editor, pin: Callable[[str, Json], Json]) -> Recording:
    """Steps are edited as they are asked for. The rules stay as they are: an edited pattern may not be one."""
    run, steps = recording.run, recording.steps
    name, labels = editor.text(run.name), editor.labels(run.labels)
    pins = {editor.text(key): pin(key, value) for key, value in run.pins.to_stored().items()}
    run = replace(run, name=name, labels=labels, pins=Pins.from_stored(pins))
    notes = tuple(
        note if note.kind == RULES else Note(editor.text(note.kind), _table(note.data, editor))
        for note in recording.notes
    )
    return Recording(run, model.LazySteps(lambda position: edited(steps[position], editor), range(len(steps))), notes)


def without_parts(recording: Recording, secrets: Iterable[str]) -> Recording:
    """Takes the parts of these secrets out of the notes, which list the ids that the steps held before an edit.

    An id may be all that is random in a secret, as in `tok_ID`. So it goes too, unless a step still holds it by itself.
    """
    whole = "\n".join(secrets)
    parts = {value for note in recording.notes for value in listed_values(note) if value in whole}
    steps = iter(recording.steps)
    while parts and (step := next(steps, None)):
        text = repr(step)
        parts = {part for part in parts if part not in text}
    if not parts:
        return recording
    notes = (
        Note(note.kind, {**note.data, "values": [value for value in values if value not in parts]})
        if (values := listed_values(note))
        else note
        for note in recording.notes
    )
    return replace(recording, notes=tuple(notes))


def listed_values(note: Note) -> list[str]:
    values = note.data.get("values")
    return list(map(str, values)) if isinstance(values, list) else []


def edited(step: Step, editor: Editor) -> Step:
    old = step.input
    new = editor.request(old) if isinstance(old, Request) else Call(_table(old.arguments, editor))
    # A name that was made from a request must still agree with it.
    name = _name(new) if step.name == _name(old) else None
    outcome = step.outcome and _outcome(step.outcome, editor)
    return replace(step, name=name or editor.text(step.name), input=new, outcome=outcome)


def _name(given: Request | Call) -> str | None:
    return f"{given.method} {given.authority}{given.path}" if isinstance(given, Request) else None


def _outcome(outcome: Outcome, editor: Editor) -> Outcome:
    result, failure = outcome.result, outcome.failure
    if isinstance(result, Response):
        result = editor.response(result, is_cut=failure is not None)
    elif result:
        result = edited_value(result, editor.value)
    failure = failure and replace(failure, message=editor.text(failure.message), detail=editor.value(failure.detail))
    return Outcome(outcome.ended, result, failure)


def edited_value(value: Value, edit: Callable[[Json], Json]) -> Value:
    items = value.items and tuple(Item(item.at, edit(item.value)) for item in value.items)
    return Value(edit(value.returned), items, edit(value.changed))


def _table(table: Mapping[str, Json], editor: Editor) -> Mapping[str, Json]:
    result = editor.value(table)
    assert isinstance(result, Mapping)
    return result
