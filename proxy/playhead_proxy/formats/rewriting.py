"""Takes every text and value of a recording through an editor, such as the redactor."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from playhead_proxy.lazy import LazySteps
from playhead_proxy.model import Call, Item, Json, Note, Outcome, Recording, Request, Response, Step, Value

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
    run = replace(
        run,
        name=editor.text(run.name),
        labels=editor.labels(run.labels),
        pins={editor.text(name): pin(name, value) for name, value in run.pins.items()},
    )
    notes = tuple(
        note if note.kind == RULES else Note(editor.text(note.kind), _table(note.data, editor))
        for note in recording.notes
    )
    return Recording(run, LazySteps(lambda position: edited(steps[position], editor), range(len(steps))), notes)


def edited(step: Step, editor: Editor) -> Step:
    old = step.input
    new = editor.request(old) if isinstance(old, Request) else Call(_table(old.arguments, editor))
    outcome = step.outcome and _outcome(step.outcome, editor)
    # A name that was made from a request must still agree with it.
    if isinstance(old, Request) and isinstance(new, Request) and step.name == _name(old):
        return replace(step, name=_name(new), input=new, outcome=outcome)
    return replace(step, name=editor.text(step.name), input=new, outcome=outcome)


def _name(request: Request) -> str:
    return f"{request.method} {request.authority}{request.path}"


def _outcome(outcome: Outcome, editor: Editor) -> Outcome:
    result, failure = outcome.result, outcome.failure
    if isinstance(result, Response):
        result = editor.response(result, is_cut=failure is not None)
    elif result:
        items = result.items and tuple(Item(item.at, editor.value(item.value)) for item in result.items)
        result = Value(editor.value(result.returned), items, editor.value(result.changed))
    failure = failure and replace(failure, message=editor.text(failure.message), detail=editor.value(failure.detail))
    return Outcome(outcome.ended, result, failure)


def _table(table: Mapping[str, Json], editor: Editor) -> Mapping[str, Json]:
    result = editor.value(table)
    assert isinstance(result, Mapping)
    return result
