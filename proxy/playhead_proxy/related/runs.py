"""The other runs that a run depends on: those that hold some of its steps, and those that show whose a step is."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import nsmallest
from itertools import takewhile
from operator import attrgetter

from cachetools import TTLCache, cached

from playhead_proxy.model import Recording, Run, Status, Step
from playhead_proxy.store import Store, StoreError

BACKGROUND_WORK_S = 30.0
"""Seconds for which an ended block or inbound request still takes the steps of its background work."""

_MOST_FOLLOWING = 50
_MOST_FOR_A_PRELUDE = 200
_RELISTING = ((600.0, float("inf")), (5.0, 60.0), (0.0, 1.0))
"""Pairs of seconds: how often the store's list is read again, and from how long before its oldest open run, or
else its newest. A run may reach the store late, or be removed from it.
"""
REMEMBERED_RUNS, REMEMBERED_S = 1024, 60.0
"""One run's peers are mostly the next one's too, so what is read of them is kept for a while."""
_START = attrgetter("started")


def noted(recording: Recording, kind: str, key: str) -> set[str]:
    """What the run's latest note of this kind lists under the key."""
    listed = next((note.data.get(key) for note in reversed(recording.notes) if note.kind == kind), None)
    return set(map(str, listed)) if isinstance(listed, list) else set()


def neighbours(run: Run) -> list[str]:
    return list(run.pins.neighbours or ())


def lenders(run: Run) -> list[str]:
    """The ids of the shared runs in which some of this run's steps may be: ambient ones, or its command's own."""
    return [] if run.pins.ambient else [run.pins.prelude] if run.pins.prelude else neighbours(run)


def end_of(run: Run) -> float:
    return float("inf") if run.ended is None else run.ended


def meanwhile(run: Run, lender: Recording, until: float = float("inf")) -> Sequence[Step]:
    """The lender's steps that began during the run, or soon enough after it to be its background work."""
    first = bisect_left(lender.steps, run.started, key=_START)
    return lender.steps[first : bisect_right(lender.steps, min(until, end_of(run) + BACKGROUND_WORK_S), key=_START)]


def is_peer(run: Run, other: Run) -> bool:
    """Whether the two are different executions that one sidecar or one command recorded."""
    if other.id == run.id or other.pins.ambient or other.source:
        return False
    if run.pins.sidecar:
        return other.pins.sidecar
    return bool(run.pins.prelude) and other.pins.prelude == run.pins.prelude


def overlaps(run: Run, other: Run) -> bool:
    """Whether the two are peers, and a step could be either's."""
    last = other.started if other.status is Status.INTERRUPTED and other.ended is None else end_of(other)
    is_near = other.started <= end_of(run) + BACKGROUND_WORK_S and run.started <= last + BACKGROUND_WORK_S
    return is_near and is_peer(run, other)


def horizon(run: Run, peers: Iterable[Run]) -> float:
    """When the search for its background work ends. On a busy service that is early, so that the search stays short."""
    following = sorted(other.started for other in peers if other.started > end_of(run))
    return following[_MOST_FOLLOWING] if len(following) > _MOST_FOLLOWING else float("inf")


def cache_key(run: Run) -> Hashable:
    """It changes when the run does."""
    return run.id, run.step_count, run.ended


class RunFinder:
    """Finds them in a store. One that is kept for many runs reads only the new part of the store's list each time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: list[Run] = []
        """Oldest first. None of them, apart from ambient ones, has lasted longer than `_longest`."""
        self._longest = self._final_before = 0.0
        self._last_listed = dict.fromkeys(_RELISTING, 0.0)
        self._load = cached(TTLCache(REMEMBERED_RUNS, REMEMBERED_S), cache_key)(lambda run: list(self.load([run.id])))

    def _listed(self, *spans: tuple[float, float]) -> list[Run]:
        """At least the runs whose steps, background work included, could have begun within these spans of time."""
        now = time.time()
        due = [each for each, last in self._last_listed.items() if abs(now - last) >= each[0]]
        self._last_listed |= dict.fromkeys(due, now)
        since = self._final_before - due[0][1]
        recent = list(takewhile(lambda run: run.started >= since, self._store.runs()))
        self._runs[bisect_left(self._runs, since, key=_START) :] = reversed(recent)
        going = [run.started for run in recent if run.status is Status.RECORDING and not run.pins.ambient]
        lasted = (run.ended - run.started for run in recent if run.ended and not run.pins.ambient)
        self._longest = max([self._longest if since > 0 else 0.0, *lasted, *(now - started for started in going)])
        self._final_before = min(going, default=self._runs[-1].started if self._runs else 0.0)
        found, last = list[Run](), 0
        for start, end in spans:
            first = bisect_left(self._runs, start - self._longest - BACKGROUND_WORK_S, last, key=_START)
            last = bisect_right(self._runs, end, first, key=_START)
            found += self._runs[first:last]
        return found

    def load(self, ids: Iterable[str]) -> Iterator[Recording]:
        for run_id in ids:
            with suppress(StoreError):  # It may never have begun, or have been removed.
                yield self._store.load(run_id)

    def peers(self, run: Run) -> list[Run]:
        """Those that could have made a step of its time."""
        near = self._listed((run.started, end_of(run) + BACKGROUND_WORK_S))
        return [other for other in near if overlaps(run, other)]

    def for_borrowing(self, run: Run) -> list[Recording]:
        """Its lenders and, if those have steps from its time, the peers that could have made them."""
        found = list(self.load(lenders(run)))
        if not any(meanwhile(run, lender) for lender in found):
            return found
        peers = self.peers(run)
        until = horizon(run, peers)
        return [*found, *(each for other in peers if other.started <= until for each in self._load(other))]

    def peers_at(self, run: Run, moments: Sequence[float]) -> list[Recording]:
        """The peers that were going on at any of these moments, which are in order; for a command, all of them."""

        def was_on(other: Run) -> bool:
            return bisect_left(moments, other.started) < bisect_right(moments, end_of(other) + BACKGROUND_WORK_S)

        if run.pins.sidecar:
            others = list(filter(was_on, self._listed(*((moment, moment) for moment in moments))))
        else:
            others = self._listed((0, float("inf")))
        peers = (other for other in others if is_peer(run, other))
        nearest = nsmallest(_MOST_FOR_A_PRELUDE, peers, key=lambda other: abs(other.started - run.started))
        return [each for other in nearest for each in self._load(other)]

    def blocks_of(self, run: Run) -> list[Run]:
        return [other for other in self._listed((run.started, float("inf"))) if other.pins.prelude == run.id]
