"""What a long-lived process did outside any run, such as fetching a token. Each run takes a copy, to stand alone.

The copy must not make a step look like the only answer to its request. So a step replaces an earlier one only if both
asked the same with the same headers and were told the same, and room is never made by dropping a step's last rival.
"""

import threading
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from playhead_proxy.model import Note, Recording, Request, Run, Step
from playhead_proxy.related import answers, values
from playhead_proxy.related.runs import PRELUDE, RunFinder, neighbours
from playhead_proxy.store import Store

START_UP = "start_up"
"""The key of the note that lists those of the prelude's steps that came before the process's first run."""

_MOST_STEPS = 100
_MOST_ANSWERS = 4
_LARGEST = 1 << 20


@dataclass
class _Kept:
    step: Step
    request: tuple[str, str, bytes, Hashable]
    is_start_up: bool

    @cached_property
    def answer(self) -> Hashable:
        return answers.answer(self.step)

    @cached_property
    def shown(self) -> set[str]:
        return values.sent(self.step).credentials

    @cached_property
    def handed_out(self) -> set[str]:
        return values.told(self.step).credentials


class Prelude:
    def __init__(self) -> None:
        self._kept: list[_Kept] = []
        self._first_run = float("inf")
        self._lock = threading.Lock()

    def add(self, step: Step) -> None:
        if isinstance(given := step.input, Request):
            request = step.name, given.target, given.body, answers.telling_headers(given)
        else:
            request = step.name, "", ascii(given.arguments).encode(), ()
        if len(request[1]) + len(request[2]) > _LARGEST:
            return
        with self._lock:
            new = _Kept(step, request, step.started < self._first_run)
            # Compared and not hashed: bodies of different lengths are told apart without being read.
            twins = [each for each in self._kept if each.request == request]
            for old in [each for each in twins if each.answer == new.answer and not self._is_in_use(each, new)]:
                new.is_start_up |= old.is_start_up
                self._drop([old])
            rivals = [each for each in twins if each.answer != new.answer]
            self._drop(rivals[1:2] if len(rivals) >= _MOST_ANSWERS else [])
            self._kept.append(new)
            if len(self._kept) > _MOST_STEPS:
                self._make_room()

    def _is_in_use(self, old: _Kept, new: _Kept) -> bool:
        """Whether it handed out a token that the new one did not, and that another kept step carries."""
        tokens = old.handed_out - new.handed_out
        return bool(tokens) and any(not tokens.isdisjoint(each.shown) for each in self._kept)

    def _make_room(self) -> None:
        """Drops the oldest request to the busiest endpoint, so that many users' sign-ins do not push out the rest."""
        counts = Counter(each.step.name for each in self._kept)
        oldest = min(self._kept, key=lambda each: (each.is_start_up, -counts[each.step.name]))
        twins = [each for each in self._kept if each.request == oldest.request]
        is_repeated = any(each is not oldest and each.answer == oldest.answer for each in twins)
        self._drop([oldest] if is_repeated else twins)

    def _drop(self, gone: list[_Kept]) -> None:
        if gone:
            self._kept = [each for each in self._kept if not any(each is other for other in gone)]

    def add_if_set_up(self, step: Step) -> None:
        """A process signs in or shakes hands once, in whichever run first needs it. The later runs need it too."""
        if answers.is_set_up(step):
            self.add(step)

    def copy(self, started: float) -> tuple[list[Step], Note]:
        """For a run that began then."""
        with self._lock:
            self._first_run = min(self._first_run, started)
            ids = [each.step.id for each in self._kept]
            early = [each.step.id for each in self._kept if each.is_start_up]
            return [each.step for each in self._kept], Note(PRELUDE, {"steps": ids, START_UP: early})


def ids_in(recording: Recording, key: str = "steps") -> set[str]:
    lists = (each.data.get(key) for each in recording.notes if each.kind == PRELUDE)
    return {str(id) for ids in lists if isinstance(ids, list) for id in ids}


def relatives(store: Store, run: Run) -> list[Recording]:
    """The other runs that the same command recorded, oldest first; or, for a sidecar's run, those that it needs."""
    related = RunFinder(store)
    if not run.pins.sidecar:
        return [store.load(other.id) for other in related.family(run)]
    return list(related.load(neighbours(run))) if run.pins.ambient else related.for_borrowing(run)
