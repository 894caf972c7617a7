"""Makes a run stand alone: with the steps that it needs from shared runs and, for a copy, with nobody else's.

`settle` does the same inside the store, for the runs that depend on one which is about to be removed.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Protocol

from cachetools import TTLCache, cached

from playhead_proxy.model import Note, Recording, Run, Status, Step
from playhead_proxy.related import borrowing, prelude, runs, trimming
from playhead_proxy.related.borrowing import Loan, execution, is_request
from playhead_proxy.related.ownership import Execution
from playhead_proxy.related.runs import BACKGROUND_WORK_S, RunFinder, end_of
from playhead_proxy.store import Store, is_kept
from playhead_proxy.text import count


class RunCopier:
    """Makes the copies that leave a store."""

    def __init__(self, store: Store) -> None:
        self._finder = RunFinder(store)
        remembered = cached(TTLCache(runs.REMEMBERED_RUNS, runs.REMEMBERED_S), lambda each: runs.cache_key(each.run))
        self._execution = remembered(execution)

    def is_early(self, run: Run) -> bool:
        """Whether a run that overlapped it is still going, and may yet show that a shared step is its own."""
        peers = self._finder.peers(run) if time.time() < end_of(run) + BACKGROUND_WORK_S else []
        is_overlapped = any(each.status is Status.RECORDING and each.started <= end_of(run) for each in peers)
        return is_overlapped and any(runs.meanwhile(run, lender) for lender in self._finder.load(runs.lenders(run)))

    def for_a_remote(self, recording: Recording) -> Recording:
        """A copy that also says that nothing of it is in any other run, so that whoever pulls it need not look."""
        copy = self.copy(recording)
        if runs.lenders(copy.run) and not borrowing.last_note(copy):
            return replace(copy, notes=[*copy.notes, borrowing.note((), set(), 0)])
        return copy

    def copy(self, recording: Recording) -> Recording:
        run, finder = recording.run, self._finder
        moments = [step.started for step in borrowing.steps_with(prelude.ids_in(recording), recording)]
        peers = finder.peers_at(run, moments) if moments or _is_a_scripts(recording) else []
        known = [timeless(each, self._execution) for each in peers]
        copy = standing_alone(recording, finder.for_borrowing(run), known, self._execution)
        if not (run.pins.sidecar or run.pins.is_block) and (blocks := finder.blocks_of(run)):
            cause = f"its command also recorded {count(len(blocks), 'block')}, each of which is a run of its own"
            if (gap := borrowing.gap(cause)) not in copy.notes:
                return replace(copy, notes=[*copy.notes, gap])
        return copy


def _is_a_scripts(recording: Recording) -> bool:
    """Whether it is a block of a command that answers no requests."""
    return bool(recording.run.pins.prelude) and not is_request(recording)


def timeless(recording: Recording, read: Callable[[Recording], Execution] = execution) -> Execution:
    """A prelude's step may have been made for any execution, whenever that ran."""
    return Execution(read(recording).values, 0, float("inf"), (0, float("inf")))


def standing_alone(
    recording: Recording,
    relatives: Sequence[Recording],
    peers: Sequence[Execution],
    read: Callable[[Recording], Execution] = execution,
) -> Recording:
    """A copy with what the run needs and no more. `peers` show which steps of its prelude were made for others."""
    loan = borrowing.find_loan(recording, relatives, read)
    carried = borrowing.steps_with(prelude.ids_in(recording), recording)
    if recording.run.pins.ambient or not (loan or carried or peers or borrowing.last_note(recording)):
        return recording
    own, lent = borrowing.own_steps(recording), borrowing.steps_with(borrowing.ids_in(recording), recording)
    loan = trimming.without_strangers(loan or Loan(lent, borrowing.ids_in(recording, "own"), lent), own)
    mine = [*own, *(step for step in loan.steps if step.id in loan.own)]
    start_up = prelude.ids_in(recording, prelude.START_UP)
    needed = trimming.needed_prelude(carried, start_up, mine, [timeless(recording), *peers])
    steps = sorted([*needed, *own, *loan.steps], key=lambda step: step.started)
    kept = {step.id for step in steps if not borrowing.is_withheld(step)}
    notes = [*recording.notes, *(note for note in loan.notes if note not in recording.notes)]
    dropped = [step for step in (*carried, *loan.pool) if step.id not in kept]
    return trimming.trimmed(Recording(recording.run, steps, notes), dropped, peers)


def lacks(copy: Recording) -> Iterator[str]:
    """What to tell whoever takes the copy."""
    run = copy.run
    yield from (f"run {run.id} has a gap: {note.data.get('cause')}" for note in copy.notes if note.kind == "gap")
    untied = borrowing.steps_with(borrowing.ids_in(copy) - borrowing.ids_in(copy, "own"), copy)
    if number := sum(not borrowing.is_withheld(step) for step in untied):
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
    every = list(store.runs())
    going = [run for run in every if run.status is Status.RECORDING and runs.lenders(run)]
    lending = {lender for run in going for lender in runs.lenders(run)}
    kept = (run for run in every if is_kept(run) and not run.pins.sidecar)
    commands = {run.pins.prelude or run.id for run in kept if not is_request(store.load(run.id))}

    def is_needed(run: Run) -> bool:
        if not run.pins.sidecar and not run.source and (run.pins.prelude or run.id) in commands:
            return True
        is_recent = end_of(run) + BACKGROUND_WORK_S > time.time()
        return run.id in lending or (is_recent and any(runs.overlaps(other, run) for other in going))

    return is_needed


def settle(store: Store, sink: Sink, leaving: Sequence[Run]) -> Iterator[Run]:
    """Writes into each run that stays what it borrows with the help of those that leave. Yields each, as it was."""
    gone, finder = {run.id for run in leaving}, RunFinder(store)
    latest = max((end_of(run) for run in leaving), default=0.0)
    for run in list(store.runs()) if leaving else ():
        if run.id in gone or run.source or not (lenders := runs.lenders(run)):
            continue
        is_near = run.started <= latest + BACKGROUND_WORK_S and any(runs.overlaps(run, other) for other in leaving)
        for recording in finder.load([run.id]) if is_near or not gone.isdisjoint(lenders) else ():
            if loan := borrowing.find_loan(recording, finder.for_borrowing(run)):
                # The notes go first: after a crash, no borrowed step may pass for one of the run's own.
                written = [sink.put_note(run.id, note) for note in loan.notes]
                for each in [*written, *(sink.put_step(run.id, step) for step in loan.steps)]:
                    each.result()
                yield run
