"""Redacts a call inside the agent, and what came of it."""

from collections.abc import Mapping
from dataclasses import replace

from playhead_proxy.engine.attributes import redacted_attributes
from playhead_proxy.model import Call, Failure, Item, Json, Kind, Outcome, Step, Value
from playhead_proxy.redact import Redactor
from playhead_proxy.wire import tagged

_HOLDERS = ("$self", "$context", "$config")


def redacted_call(step: Step, redactor: Redactor) -> Step:
    assert isinstance(step.input, Call)
    given = step.input.arguments
    state = {name: redacted_attributes(name, given[name], redactor) for name in _HOLDERS if name in given}
    arguments = redactor.value({**given, **state})
    assert isinstance(arguments, Mapping)
    if step.kind is Kind.STATE and "value" in arguments:  # A snapshot's name says what its value is.
        named = redactor.value({step.name: arguments["value"]})
        assert isinstance(named, Mapping)
        arguments = {**arguments, "value": next(iter(named.values()))}
    outcome = step.outcome and redacted_outcome(step.outcome, redactor)
    return replace(step, name=redactor.text(step.name), input=Call(arguments), outcome=outcome)


def redacted_outcome(outcome: Outcome, redactor: Redactor) -> Outcome:
    result, failure = outcome.result, outcome.failure
    if isinstance(result, Value):
        # The changes come first: a value that is stored as `self.token` is then known where it is returned.
        changed = result.changed and redactor.value(_with_redacted_attributes(result.changed, redactor))
        items = result.items and _redacted_items(result.items, redactor)
        result = Value(redactor.value(result.returned), items, changed)
    if failure:
        failure = Failure(failure.kind, redactor.text(failure.message), redactor.value(failure.detail))
    return Outcome(outcome.ended, result, failure)


def _with_redacted_attributes(changed: Json, redactor: Redactor) -> Json:
    """A change's value is nested under the names on its path, of which the first is an argument's or a holder's."""

    def redacted(change: Mapping[str, Json]) -> Json:
        if not isinstance(value := change.get("value"), Mapping):
            return change
        of_holders = {name: part for name, part in value.items() if name.startswith(_HOLDERS)}
        hidden = {name: redacted_attributes("$self", part, redactor) for name, part in of_holders.items()}
        return {**change, "value": {**value, **hidden}}

    if not (isinstance(changed, Mapping) and (changes := tagged.changes_in(changed))):
        return changed
    return {**changed, "changes": [redacted(change) for change in changes]}


def _redacted_items(items: tuple[Item, ...], redactor: Redactor) -> tuple[Item, ...]:
    values = [redactor.value(item.value) for item in items]
    pieces = [value for value in values if isinstance(value, str)]
    if len(pieces) == len(values) and (whole := redactor.text("".join(pieces))) != "".join(pieces):
        values = list(_cut_like(pieces, whole))
    return tuple(Item(item.at, value) for item, value in zip(items, values, strict=True))


def _cut_like(pieces: list[str], whole: str) -> list[str]:
    """For text yielded in pieces with a secret across them. Those before the first secret stay as they were."""
    kept, position = [], 0
    for piece in pieces[:-1]:
        if not whole.startswith(piece, position):
            break
        kept.append(piece)
        position += len(piece)
    return [*kept, whole[position:], *[""] * (len(pieces) - len(kept) - 1)]
