"""The steps that an execution takes from a record which it shares with others, and those that it must not be given.

A borrowed step is either tied to the execution, and then counts as its own, or tied to nobody. Where such steps asked
the same and were told different things, one stays without its reply. That step makes the request a miss wherever the
run goes, so leaving the others out never lets some other step answer in their place.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from playhead_proxy.match.canonical import counted_headers
from playhead_proxy.match.evidence import CONSTANT, GIVEN, MADE
from playhead_proxy.model import Failure, FailureKind, Kind, LazySteps, Note, Outcome, Recording, Request, Step
from playhead_proxy.redact import Declared, is_credential_header
from playhead_proxy.related import answers, ownership, prelude, runs, values
from playhead_proxy.related.ownership import Execution, Tie
from playhead_proxy.related.runs import BACKGROUND_WORK_S, end_of
from playhead_proxy.related.values import RUN_NAME, Values
from playhead_proxy.store import kinds

BORROWED = "borrowed"
"""The kind of the note that lists a run's borrowed `steps`, and those of them that are its `own`."""

_WITHHELD = Failure(FailureKind.LOST, "its reply is left out, because it may be another run's")


@dataclass(frozen=True, slots=True)
class Loan:
    steps: Sequence[Step]
    own: set[str]
    pool: Sequence[Step]
    """All the steps that it was chosen from."""
    notes: Sequence[Note] = ()
    """What the borrower gains along with the steps."""


def borrow(
    pool: Sequence[Step],
    ties: Mapping[str, Tie],
    me: int,
    executions: Mapping[int, Execution],
    carried: Sequence[Step] = (),
    *,
    takes_late: bool = True,
) -> Loan:
    """What execution number `me` may have made. `carried` is its prelude.

    With `takes_late`, it also gets the steps that began after its end, are tied to nobody, and have no execution going.
    """
    pooled, ended = {step.id for step in pool}, executions[me].ended

    def may_be_mine(step: Step) -> bool:
        if tie := ties[step.id]:
            return me in tie.owners
        return step.started <= ended or not any(each.was_going(step) for each in executions.values())

    taken = [step for step in pool if ties[step.id].is_only(me)]
    own = {step.id for step in taken}
    for twins in answers.same_requests([*carried, *pool]):
        group = [step for step in twins if step.id in pooled]
        in_time = [step for step in group if step.started <= ended]
        group = in_time if in_time or not takes_late else group
        if untied := [step for step in group if step.id not in own and may_be_mine(step)]:
            taken += untied if answers.agree(group) else [withheld(untied[0])]
        elif in_time and twins[0].id not in pooled and own.isdisjoint(step.id for step in group):
            # They are all others'. If they were told something else, the prelude's answer is in doubt as well.
            taken += [] if answers.agree([twins[0], *group]) else [withheld(group[0])]
    taken.sort(key=lambda step: step.started)
    # The more there was to choose from, the later the choice, and the more it is to be believed.
    seen = sum(2 if step.outcome else 1 for step in pool)
    seen += sum(each.ended < float("inf") for number, each in executions.items() if number != me)
    return Loan(taken, own, pool, [note(taken, own, seen)])


def withheld(step: Step) -> Step:
    """The step without its reply, and without the headers that play no part in finding it."""
    if isinstance(asked := step.input, Request):
        counted = counted_headers(asked, Declared())
        headers = (pair for pair in asked.headers if pair[0].lower() in counted or is_credential_header(pair[0]))
        step = replace(step, input=replace(asked, headers=tuple(headers)))
    return replace(step, outcome=Outcome(step.started, None, _WITHHELD))


def is_withheld(step: Step) -> bool:
    return step.outcome is not None and step.outcome.failure == _WITHHELD


def is_request(recording: Recording) -> bool:
    return Kind.INBOUND in kinds(recording.steps)


def own_steps(recording: Recording) -> list[Step]:
    shared = prelude.ids_in(recording) | ids_in(recording)
    return [step for step in recording.steps if step.id not in shared]


def steps_with(ids: set[str], recording: Recording) -> list[Step]:
    return [step for step in recording.steps if step.id in ids] if ids else []


def execution(recording: Recording) -> Execution:
    """A run that answers a request is known by that. Its calls would also show what the process uses for everybody."""
    run, own = recording.run, own_steps(recording)
    inbound = [step for step in own if step.kind is Kind.INBOUND]
    named = Values.of(run.labels.items() if inbound else [(RUN_NAME, run.name), *run.labels.items()])
    known = Values.union([values.of_steps(inbound or own), named])
    calls = [step for step in own if step.kind is not Kind.INBOUND]
    # Beside a sidecar's traced run there may be other clients, of which no run tells.
    trusts_time = bool(inbound) or not run.pins.sidecar
    return Execution(
        known, run.started, end_of(run), (run.started, end_of(run) + BACKGROUND_WORK_S), calls, trusts_time
    )


def find_loan(
    recording: Recording, relatives: Sequence[Recording], read: Callable[[Recording], Execution] = execution
) -> Loan | None:
    """What the run takes from its lenders. None if there is nothing to choose from, or it has taken its share."""
    run, ids = recording.run, prelude.ids_in(recording)
    lenders = [each for each in relatives if each.run.id in runs.lenders(run)]
    if last_note(recording) or not any(runs.meanwhile(run, lender) for lender in lenders):
        return None
    peers = [each for each in relatives if runs.overlaps(run, each.run)]
    until = runs.horizon(run, (each.run for each in peers))
    executions = dict(enumerate([execution(recording), *(read(each) for each in peers if each.run.started <= until)]))
    pool = [step for lender in lenders for step in runs.meanwhile(run, lender, until) if step.id not in ids]
    pool.sort(key=lambda step: step.started)
    carried = steps_with(ids, recording)
    loan = borrow(
        pool, ownership.ties([*carried, *pool], executions), 0, executions, carried, takes_late=run.pins.sidecar
    )
    # What the start-up hook saw of the ids in a lender's steps explains them in the borrower too.
    evidence = [each for lender in lenders for each in lender.notes if each.kind in (MADE, GIVEN, CONSTANT)]
    return replace(loan, notes=[*loan.notes, *evidence])


def with_borrowed(recording: Recording, relatives: Sequence[Recording]) -> Recording:
    """For a replay. The borrowed steps come last, so that the run's own keep their numbers."""
    if (loan := find_loan(recording, relatives)) is None:
        return recording
    own, lent = recording.steps, loan.steps
    steps = LazySteps(lambda at: own[at] if at < len(own) else lent[at - len(own)], range(len(own) + len(lent)))
    return Recording(recording.run, steps, [*recording.notes, *loan.notes])


def note(steps: Sequence[Step], own: set[str], seen: int) -> Note:
    return Note(BORROWED, {"steps": [step.id for step in steps], "own": sorted(own), "seen": seen})


def gap(cause: str) -> Note:
    return Note("gap", {"cause": cause})


def last_note(recording: Recording) -> Note | None:
    return next((each for each in reversed(recording.notes) if each.kind == BORROWED), None)


def ids_in(recording: Recording, key: str = "steps") -> set[str]:
    return runs.noted(recording, BORROWED, key)


def seen(recording: Recording) -> int:
    last = last_note(recording)
    return number if last and isinstance(number := last.data.get("seen"), int) else 0
