"""Makes a run stand alone: with the steps that it needs from shared runs and, for a copy, with nobody else's.

`settle` does the same inside the store, for the runs that depend on one which is about to be removed.
"""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

from playhead_proxy.match.evidence import GIVEN, MADE
from playhead_proxy.model import Kind, LazySteps, Note, Recording, Run, Status, Step
from playhead_proxy.related import borrowing, prelude, trimming, values
from playhead_proxy.related import runs as related
from playhead_proxy.related.borrowing import Borrowed
from playhead_proxy.related.ownership import Execution
from playhead_proxy.related.prelude import START_UP
from playhead_proxy.related.runs import BACKGROUND_WORK_S, RunFinder, end_of
from playhead_proxy.related.values import RUN_NAME, Values
from playhead_proxy.store import Store, is_kept, kinds
from playhead_proxy.text import count

_REMEMBERED_RUNS = 512


@dataclass(frozen=True, slots=True)
class Loan:
    borrowed: Borrowed
    notes: Sequence[Note]
    pool: Sequence[Step]
    """All the steps that it was chosen from."""


def is_request(recording: Recording) -> bool:
    return Kind.INBOUND in kinds(recording.steps)


def _is_a_scripts(recording: Recording) -> bool:
    """Whether it is a block of a command that answers no requests."""
    return bool(recording.run.pins.prelude) and not is_request(recording)


def execution(recording: Recording) -> Execution:
    """A run that answers a request is known by that. Its calls would also show what the process uses for everybody."""
    run, shared = recording.run, prelude.ids_in(recording) | borrowing.ids_in(recording)
    own = [step for step in recording.steps if step.id not in shared]
    inbound = [step for step in own if step.kind is Kind.INBOUND]
    named = Values.of(run.labels.items() if inbound else [(RUN_NAME, run.name), *run.labels.items()])
    known = Values.union([values.of_steps(inbound or own), named])
    calls = [step for step in own if step.kind is not Kind.INBOUND]
    return Execution(known, run.started, end_of(run), (run.started, end_of(run) + BACKGROUND_WORK_S), calls)


def _carried(recording: Recording) -> list[Step]:
    ids = prelude.ids_in(recording)
    return [step for step in recording.steps if step.id in ids] if ids else []


def find_loan(
    recording: Recording, relatives: Sequence[Recording], read: Callable[[Recording], Execution] = execution
) -> Loan | None:
    """What the run takes from its lenders. None if there is nothing to choose from, or it has taken its share."""
    run = recording.run
    lenders = [each for each in relatives if each.run.id in related.lenders(run)]
    if borrowing.last_note(recording) or not any(related.meanwhile(run, lender) for lender in lenders):
        return None
    peers = [each for each in relatives if related.is_peer(run, each.run) and related.overlaps(run, each.run)]
    until = related.horizon(run, (each.run for each in peers))
    peers = [each for each in peers if each.run.started <= until]
    carried, mine, ids = _carried(recording), execution(recording), prelude.ids_in(recording)
    pool = [step for lender in lenders for step in related.meanwhile(run, lender, until) if step.id not in ids]
    pool.sort(key=lambda step: step.started)
    is_sidecars = run.pins.sidecar
    borrowed = borrowing.borrow(
        pool,
        [mine, *map(read, peers)],
        carried,
        trusts_time=not is_sidecars or is_request(recording),
        takes_late=is_sidecars,
    )
    seen = sum(2 if step.outcome else 1 for step in pool) + sum(each.run.ended is not None for each in peers)
    # What the start-up hook saw of the ids in a lender's steps explains them in the borrower too.
    evidence = [note for lender in lenders for note in lender.notes if note.kind in (MADE, GIVEN)]
    return Loan(borrowed, [borrowed.note(seen), *evidence], pool)


def with_borrowed(recording: Recording, relatives: Sequence[Recording]) -> Recording:
    """For a replay. The borrowed steps come last, so that the run's own keep their numbers."""
    if (found := find_loan(recording, relatives)) is None:
        return recording
    borrowed, own = found.borrowed, recording.steps
    steps = LazySteps(
        lambda at: own[at] if at < len(own) else borrowed.steps[at - len(own)], range(len(own) + len(borrowed.steps))
    )
    return Recording(recording.run, steps, [*recording.notes, *found.notes])


class RunCopier:
    """Makes the copies that leave a store."""

    def __init__(self, store: Store) -> None:
        self.related = RunFinder(store)
        self._peer = lru_cache(_REMEMBERED_RUNS)(self._read_peer)
        self._executions: dict[Hashable, Execution] = {}
        """Of the last run's peers, which are mostly the next one's too."""

    def _execution(self, recording: Recording) -> Execution:
        if (key := related.cache_key(recording.run)) not in self._executions:
            self._executions[key] = execution(recording)
        return self._executions[key]

    def _read_peer(self, run_id: str, step_count: int, ended: float | None) -> list[Execution]:
        """The last two arguments tell the cache when the run has changed."""
        return list(map(timeless, self.related.load([run_id])))

    def is_early(self, run: Run) -> bool:
        """Whether a run that overlapped it is still going, and may yet show that a shared step is its own."""
        if time.time() >= end_of(run) + BACKGROUND_WORK_S or not self.related.has_to_borrow(run):
            return False
        return any(each.status is Status.RECORDING and each.started <= end_of(run) for each in self.related.peers(run))

    def for_a_remote(self, recording: Recording) -> Recording:
        """A copy that also says that nothing of it is in any other run, so that whoever pulls it need not look."""
        copy = self.copy(recording)
        if related.lenders(copy.run) and not borrowing.last_note(copy):
            return replace(copy, notes=[*copy.notes, Borrowed().note(0)])
        return copy

    def copy(self, recording: Recording) -> Recording:
        run = recording.run
        moments = [step.started for step in _carried(recording)]
        peers = self.related.peers_at(run, moments) if moments or _is_a_scripts(recording) else []
        known = [each for other in peers for each in self._peer(other.id, other.step_count, other.ended)]
        relatives = self.related.for_borrowing(run)
        wanted = {related.cache_key(each.run) for each in relatives}
        self._executions = {key: each for key, each in self._executions.items() if key in wanted}
        copy = standing_alone(recording, relatives, known, self._execution)
        if not (run.pins.sidecar or run.pins.is_block) and (blocks := self.related.blocks_of(run)):
            cause = f"its command also recorded {count(len(blocks), 'block')}, each of which is a run of its own"
            if (gap := borrowing.gap(cause)) not in copy.notes:
                return replace(copy, notes=[*copy.notes, gap])
        return copy


def timeless(recording: Recording) -> Execution:
    """A prelude's step may have been made for any execution, whenever that ran."""
    return replace(execution(recording), started=0, ended=float("inf"), reach=(0, float("inf")), steps=())


def standing_alone(
    recording: Recording,
    relatives: Sequence[Recording],
    peers: Sequence[Execution],
    read: Callable[[Recording], Execution] = execution,
) -> Recording:
    """A copy with what the run needs and no more. `peers` show which steps of its prelude were made for others."""
    found, carried = find_loan(recording, relatives, read), _carried(recording)
    if recording.run.pins.ambient or not (found or carried or peers or borrowing.last_note(recording)):
        return recording
    lent, notes = borrowing.ids_in(recording), list(recording.notes)
    own = [step for step in recording.steps if step.id not in lent | prelude.ids_in(recording)]
    if found:
        borrowed, pool = found.borrowed, found.pool
        notes += found.notes
    else:
        pool = [step for step in recording.steps if step.id in lent]
        borrowed = Borrowed(pool, frozenset(borrowing.ids_in(recording, "own")))
    shared = borrowing.without_strangers(borrowed, own, pool)
    notes += [note for note in borrowing.lacking(borrowed, shared) if note not in notes]
    mine = [*own, *(step for step in shared.steps if step.id in shared.own)]
    executions = [timeless(recording), *peers]
    needed = trimming.needed_prelude(carried, prelude.ids_in(recording, START_UP), mine, executions)
    steps = sorted([*needed, *own, *shared.steps], key=lambda step: step.started)
    kept = {step.id for step in steps if not borrowing.is_withheld(step)}
    dropped = [step for step in (*carried, *pool) if step.id not in kept]
    others = Values.union(each.values for each in peers)
    return trimming.with_only(replace(recording, notes=notes), steps, dropped, others)


def lacks(copy: Recording) -> Iterator[str]:
    """What to tell whoever takes the copy."""
    run = copy.run
    yield from (f"run {run.id} has a gap: {note.data.get('cause')}" for note in copy.notes if note.kind == "gap")
    untied = borrowing.ids_in(copy) - borrowing.ids_in(copy, "own")
    if number := sum(step.id in untied and not borrowing.is_withheld(step) for step in (copy.steps if untied else ())):
        yield f"run {run.id} holds {count(number, 'call')} that may have been made for another user at the same time"
    if run.pins.ambient:
        yield f"run {run.id} is one cut of a sidecar's ambient traffic, and an execution may go on in the next"
    elif _is_a_scripts(copy):
        yield f"run {run.id} is one block of its command. Any other block is a run of its own, and is not in the copy"


class Sink(Protocol):
    def put_step(self, run_id: str, step: Step) -> Future[None]: ...
    def put_note(self, run_id: str, note: Note) -> Future[None]: ...


def needed(store: Store) -> Callable[[Run], bool]:
    """Tells whether a run must stay for another's sake, because no copy of steps could take its place.

    A run that is still recording cannot take its steps yet, and a script's blocks replay only together.
    """
    runs = list(store.runs())
    going = [run for run in runs if run.status is Status.RECORDING and related.lenders(run)]
    lending = {lender for run in going for lender in related.lenders(run)}
    kept = (run for run in runs if is_kept(run) and not run.pins.sidecar)
    commands = {run.pins.prelude or run.id for run in kept if not is_request(store.load(run.id))}

    def is_needed(run: Run) -> bool:
        if not run.pins.sidecar and not run.source and (run.pins.prelude or run.id) in commands:
            return True
        is_recent = end_of(run) + BACKGROUND_WORK_S > time.time()
        return run.id in lending or (is_recent and any(_is_witness(run, other) for other in going))

    return is_needed


def _is_witness(run: Run, other: Run) -> bool:
    return related.is_peer(other, run) and related.overlaps(other, run)


def settle(store: Store, sink: Sink, leaving: Sequence[Run]) -> Iterator[Run]:
    """Writes into each run that stays what it borrows with the help of those that leave. Yields each, as it was."""
    gone, finder = {run.id for run in leaving}, RunFinder(store)
    latest = max((end_of(run) for run in leaving), default=0.0)
    for run in list(store.runs()) if leaving else ():
        if run.id in gone or run.source or not (lenders := related.lenders(run)):
            continue
        is_near = run.started <= latest + BACKGROUND_WORK_S and any(_is_witness(other, run) for other in leaving)
        if is_near or not gone.isdisjoint(lenders):
            for recording in finder.load([run.id]):
                if loan := find_loan(recording, finder.for_borrowing(run)):
                    # The notes go first: after a crash, no borrowed step may pass for one of the run's own.
                    written = [sink.put_note(run.id, note) for note in loan.notes]
                    for each in [*written, *(sink.put_step(run.id, step) for step in loan.borrowed.steps)]:
                        each.result()
                    yield run
