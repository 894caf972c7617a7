"""The other runs that a run depends on: those that hold some of its steps, and those that show whose a step is."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from playhead_proxy.model import Recording, Run, Status, Step
from playhead_proxy.store import Store, StoreError

PRELUDE = "prelude"
"""The pin that names a block's outer run, and the kind of the note that lists the steps which it carries."""
NEIGHBOURS = "neighbours"
"""The pin that names the ambient runs in which a sidecar may have put more of this run's traffic."""
AMBIENT = "ambient"
LATECOMERS = 30.0
"""Seconds for which an ended block or inbound request still takes the steps of its background work."""

_MOST_OVERLAPPING = 200
_LISTING_MARGIN, _LISTING_LIFE = 60.0, 600.0


def neighbours(run: Run) -> list[str]:
    ids = run.pins.get(NEIGHBOURS)
    return [each for each in ids if isinstance(each, str)] if isinstance(ids, list) else []


def lenders(run: Run) -> list[str]:
    """The ids of the shared runs in which some of this run's steps may be: ambient ones, or its command's own."""
    outer = run.pins.get(PRELUDE)
    return [] if AMBIENT in run.pins else [outer] if isinstance(outer, str) else neighbours(run)


def end_of(run: Run) -> float:
    return float("inf") if run.ended is None else run.ended


def meanwhile(run: Run, lender: Recording) -> Sequence[Step]:
    """The lender's steps that began during the run, or soon enough after it to be its background work."""
    first = bisect_left(lender.steps, run.started, key=lambda step: step.started)
    return lender.steps[first : bisect_right(lender.steps, end_of(run) + LATECOMERS, key=lambda step: step.started)]


def is_peer(run: Run, other: Run) -> bool:
    """Whether the two are different executions that one sidecar or one command recorded."""
    if other.id == run.id or AMBIENT in other.pins or other.source:
        return False
    if run.pins.get("sidecar"):
        return bool(other.pins.get("sidecar"))
    return isinstance(outer := run.pins.get(PRELUDE), str) and other.pins.get(PRELUDE) == outer


def overlaps(run: Run, other: Run) -> bool:
    """Whether a step could be either's."""
    last = other.started if other.status is Status.INTERRUPTED and other.ended is None else end_of(other)
    return other.started <= end_of(run) + LATECOMERS and run.started <= last + LATECOMERS


def nearest(run: Run, others: Iterable[Run]) -> list[Run]:
    return sorted(others, key=lambda other: abs(other.started - run.started))[:_MOST_OVERLAPPING]


class Related:
    """Finds them in a store. One that is kept for many runs reads only the new part of the store's list each time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: dict[str, Run] = {}
        self._final_before = self._listed_whole = 0.0

    def _listed(self) -> Iterable[Run]:
        now = time.time()
        if now > self._listed_whole + _LISTING_LIFE:  # It forgets the runs that have been removed.
            self._runs, self._final_before, self._listed_whole = {}, 0.0, now
        recent = list(takewhile(lambda run: run.started >= self._final_before, self._store.runs()))
        self._runs |= {run.id: run for run in recent}
        going = (run.started for run in recent if run.status is Status.RECORDING and AMBIENT not in run.pins)
        self._final_before = min(going, default=now) - _LISTING_MARGIN
        return self._runs.values()

    def load(self, ids: Iterable[str]) -> Iterator[Recording]:
        for run_id in ids:
            with suppress(StoreError):  # It may never have begun, or have been removed.
                yield self._store.load(run_id)

    def for_borrowing(self, run: Run) -> list[Recording]:
        """Its lenders and, if those have steps from its time, the peers that could have made them."""
        found = list(self.load(lenders(run)))
        if not any(meanwhile(run, lender) for lender in found):
            return found
        peers = (other for other in self._listed() if is_peer(run, other) and overlaps(run, other))
        return [*found, *self.load(other.id for other in nearest(run, peers))]

    def peers_at(self, run: Run, moments: Sequence[float]) -> list[Run]:
        """The peers that were going on at any of these moments, which are in order; for a command, all of them."""

        def was_on(other: Run) -> bool:
            return bisect_left(moments, other.started) < bisect_right(moments, end_of(other) + LATECOMERS)

        peers = (other for other in self._listed() if is_peer(run, other))
        return nearest(run, filter(was_on, peers) if run.pins.get("sidecar") else peers)

    def blocks_of(self, run: Run) -> list[Run]:
        return [other for other in self._listed() if other.pins.get(PRELUDE) == run.id]

    def family(self, run: Run) -> list[Run]:
        """The other runs that the same command recorded, oldest first."""
        outer, started = run.pins.get(PRELUDE, run.id), run.pins.get("process_started")
        since = started if isinstance(started, float) else run.started
        later = takewhile(lambda other: other.started >= since, self._store.runs())
        return [other for other in later if other.id != run.id and outer in (other.id, other.pins.get(PRELUDE))][::-1]
