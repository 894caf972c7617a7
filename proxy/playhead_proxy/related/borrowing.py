"""The steps that an execution takes from a record which it shares with others, and those that it must not be given.

A borrowed step is either tied to the execution, and then counts as its own, or tied to nobody. Where such steps asked
the same and were told different things, one stays without its reply. That step makes the request a miss wherever the
run goes, so leaving the others out never lets some other step answer in their place.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playhead_proxy.match.canonical import counted_headers
from playhead_proxy.model import Failure, FailureKind, Note, Outcome, Recording, Request, Step
from playhead_proxy.redact import Declared, is_credential_header
from playhead_proxy.related import answers, ownership, values
from playhead_proxy.related.ownership import Execution, Tie
from playhead_proxy.related.values import Values
from playhead_proxy.text import count

BORROWED = "borrowed"
"""The kind of the note that lists a run's borrowed `steps`, and those of them that are its `own`."""

_WITHHELD = Failure(FailureKind.LOST, "its reply is left out, because it may be another run's")
_MANY = 3
_ME = frozenset([0])


@dataclass(frozen=True, slots=True)
class Borrowed:
    steps: Sequence[Step] = ()
    own: frozenset[str] = frozenset()

    def note(self, seen: int) -> Note:
        """`seen` is how much there was to choose from. It tells a later choice from an earlier one."""
        return Note(BORROWED, {"steps": [step.id for step in self.steps], "own": sorted(self.own), "seen": seen})


def borrow(
    pool: Sequence[Step],
    executions: Sequence[Execution],
    carried: Sequence[Step],
    *,
    trusts_time: bool,
    takes_late: bool,
) -> Borrowed:
    """What the first of the executions may have made. `carried` is its prelude.

    With `trusts_time`, a step is its own if no other execution was going on. With `takes_late`, it also gets the steps
    that began after its end, are tied to nobody, and have no other execution going on.
    """
    mine, *others = executions
    pooled = {step.id for step in pool}
    ties = ownership.ties([*carried, *pool], executions)

    def is_alone(step: Step) -> bool:
        return not any(each.started <= step.started <= each.ended for each in others)

    def may_be_mine(step: Step) -> bool:
        owners = ties[step.id].owners
        return 0 in owners if owners else step.started <= mine.ended or is_alone(step)

    for step in pool if trusts_time else ():
        if not ties[step.id].owners and is_alone(step) and mine.started <= step.started <= mine.ended:
            ties[step.id] = Tie(_ME)
    own = {step.id for step in pool if ties[step.id].owners == _ME and ties[step.id].is_sure}
    taken = [step for step in pool if step.id in own]
    for twins in answers.same_requests([*carried, *pool]):
        group = [step for step in twins if step.id in pooled]
        in_time = [step for step in group if step.started <= mine.ended]
        group = in_time if in_time or not takes_late else group
        untied = [step for step in group if step.id not in own and may_be_mine(step)]
        if untied:
            taken += untied if len(set(map(answers.answer, group))) == 1 else [withheld(untied[0])]
        elif in_time and twins[0].id not in pooled and own.isdisjoint(step.id for step in group):
            # They are all others'. If they were told something else, the prelude's answer is in doubt as well.
            taken += [withheld(group[0])] if len(set(map(answers.answer, [twins[0], *group]))) > 1 else []
    return Borrowed(sorted(taken, key=lambda step: step.started), frozenset(own))


def withheld(step: Step) -> Step:
    """The step without its reply, and without the headers that play no part in finding it."""
    if isinstance(asked := step.input, Request):
        counted = counted_headers(asked, Declared())
        headers = (pair for pair in asked.headers if pair[0].lower() in counted or is_credential_header(pair[0]))
        step = replace(step, input=replace(asked, headers=tuple(headers)))
    return replace(step, outcome=Outcome(step.started, None, _WITHHELD))


def is_withheld(step: Step) -> bool:
    return step.outcome is not None and step.outcome.failure == _WITHHELD


def without_strangers(borrowed: Borrowed, own: Sequence[Step], pool: Sequence[Step], crowd: int = 1) -> Borrowed:
    """Without the untied steps that name one of several users, who is not known to be this one.

    In a `crowd` of conversations, any value names a user if it is one of many at its place, and not all asked for it.
    """
    varying = ownership.varying([*own, *pool])
    held = values.of_steps([*own, *(step for step in borrowed.steps if step.id in borrowed.own)])
    asked = Counter(pair for step in pool for pair in varying[step.id])
    rare = {pair for pair, times in asked.items() if times < crowd} if crowd >= _MANY else set()
    choices = Counter(place for place, _ in rare)

    def is_stranger(step: Step) -> bool:
        names = {value for place, value in varying[step.id] & rare if choices[place] >= _MANY}
        names |= Values(frozenset(varying[step.id])).personal
        return step.id not in borrowed.own and not all(map(held.has, names))

    return replace(borrowed, steps=[step for step in borrowed.steps if not is_stranger(step)])


def lacking(borrowed: Borrowed, shared: Borrowed) -> list[Note]:
    """The note for a copy that holds only the `shared` ones of the steps that may be its own."""
    lost = len(borrowed.steps) - sum(not is_withheld(step) for step in shared.steps)
    cause = f"it lacks the replies to {count(lost, 'request')} of its time that may have been another user's"
    return [gap(cause)] if lost else []


def gap(cause: str) -> Note:
    return Note("gap", {"cause": cause})


def ids_in(recording: Recording, key: str = "steps") -> set[str]:
    note = last_note(recording)
    ids = note.data.get(key) if note else None
    return set(map(str, ids)) if isinstance(ids, list) else set()


def seen(recording: Recording) -> int:
    note = last_note(recording)
    return number if note and isinstance(number := note.data.get("seen"), int) else 0


def last_note(recording: Recording) -> Note | None:
    return next((note for note in reversed(recording.notes) if note.kind == BORROWED), None)
