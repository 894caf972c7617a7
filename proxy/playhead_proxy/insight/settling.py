"""Keeps runs whole when others are removed. A run that depends on one of them first takes the steps that it needs."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Protocol

from playhead_proxy.insight import related, standalone
from playhead_proxy.insight.related import LATECOMERS, Related, end_of
from playhead_proxy.model import Note, Run, Status, Step
from playhead_proxy.store import Store, is_kept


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
    commands = {run.pins.prelude or run.id for run in kept if not standalone.is_request(store.load(run.id))}

    def is_needed(run: Run) -> bool:
        if not run.pins.sidecar and not run.source and (run.pins.prelude or run.id) in commands:
            return True
        is_recent = end_of(run) + LATECOMERS > time.time()
        return run.id in lending or (is_recent and any(_is_witness(run, other) for other in going))

    return is_needed


def _is_witness(run: Run, other: Run) -> bool:
    return related.is_peer(other, run) and related.overlaps(other, run)


def settle(store: Store, sink: Sink, leaving: Sequence[Run]) -> Iterator[Run]:
    """Writes into each run that stays what it borrows with the help of those that leave. Yields each, as it was."""
    gone, finder = {run.id for run in leaving}, Related(store)
    latest = max((end_of(run) for run in leaving), default=0.0)
    for run in list(store.runs()) if leaving else ():
        if run.id in gone or run.source or not (lenders := related.lenders(run)):
            continue
        is_near = run.started <= latest + LATECOMERS and any(_is_witness(other, run) for other in leaving)
        if is_near or not gone.isdisjoint(lenders):
            for recording in finder.load([run.id]):
                if loan := standalone.loan(recording, finder.for_borrowing(run)):
                    # The notes go first: after a crash, no borrowed step may pass for one of the run's own.
                    written = [sink.put_note(run.id, note) for note in loan.notes]
                    for each in [*written, *(sink.put_step(run.id, step) for step in loan.borrowed.steps)]:
                        each.result()
                    yield run
