"""What a long-lived process did outside any run, such as fetching a token. Each run takes a copy, to stand alone.

The copy must not make a step look like the only answer to its request. So a step replaces an earlier one only if both
asked the same with the same headers and were told the same, and room is never made by dropping a step's last rival.
"""

import threading
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from playhead_proxy.model import Headers, Note, Recording, Request, Run, Step
from playhead_proxy.related import answers, runs, values
from playhead_proxy.store import Store

PRELUDE = "prelude"
"""The kind of the note that lists the `steps` which a run carries from outside."""
START_UP = "start_up"
"""That note's key for those of them that came before the process's first run."""

_MOST_STEPS = 100
_MOST_ANSWERS = 4
_LARGEST = 1 << 20


@dataclass(eq=False)
class _Kept:
    step: Step
    request: tuple[str, str, bytes]
    is_start_up: bool

    @cached_property
    def headers(self) -> Headers:
        return answers.telling_headers(self.step.input) if isinstance(self.step.input, Request) else ()

    @cached_property
    def answer(self) -> Hashable:
        return answers.answer(self.step)


class Prelude:
    def __init__(self) -> None:
        self._kept: list[_Kept] = []
        self._first_run = float("inf")
        self._lock = threading.Lock()

    def add(self, step: Step) -> None:
        if isinstance(given := step.input, Request):
            request = step.name, given.target, given.body
        else:
            request = step.name, "", ascii(given.arguments).encode()
        if len(request[1]) + len(request[2]) > _LARGEST:
            return
        with self._lock:
            new = _Kept(step, request, step.started < self._first_run)
            twins = self._twins(new)
            replaced = [each for each in twins if each.answer == new.answer and not self._is_in_use(each, new)]
            new.is_start_up |= any(each.is_start_up for each in replaced)
            rivals = [each for each in twins if each.answer != new.answer]
            for each in [*replaced, *(rivals[1:2] if len(rivals) >= _MOST_ANSWERS else ())]:
                self._kept.remove(each)
            self._kept.append(new)
            if len(self._kept) > _MOST_STEPS:
                self._make_room()

    def _twins(self, one: _Kept) -> list[_Kept]:
        """Requests are compared and not hashed, so bodies of different lengths are told apart without being read."""
        return [each for each in self._kept if each.request == one.request and each.headers == one.headers]

    def _is_in_use(self, old: _Kept, new: _Kept) -> bool:
        """Whether it handed out a token that the new one did not, and that another kept step carries."""
        tokens = values.told(old.step).credentials - values.told(new.step).credentials
        return bool(tokens) and any(tokens & values.sent(each.step).credentials for each in self._kept)

    def _make_room(self) -> None:
        """Drops the oldest request to the busiest endpoint, so that many users' sign-ins do not push out the rest."""
        counts = Counter(each.step.name for each in self._kept)
        self._kept.remove(oldest := min(self._kept, key=lambda each: (each.is_start_up, -counts[each.step.name])))
        twins = self._twins(oldest)
        if not any(each.answer == oldest.answer for each in twins):
            self._kept = [each for each in self._kept if each not in twins]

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
    return runs.noted(recording, PRELUDE, key)


def relatives(store: Store, run: Run) -> list[Recording]:
    """The other runs that the same command recorded, oldest first; or, for a sidecar's run, those that it needs."""
    finder = runs.RunFinder(store)
    if run.pins.sidecar:
        return list(finder.load(runs.neighbours(run))) if run.pins.ambient else finder.for_borrowing(run)
    outer, since = run.pins.prelude or run.id, run.pins.process_started or run.started
    later = reversed(list(takewhile(lambda other: other.started >= since, store.runs())))
    return [store.load(other.id) for other in later if other.id != run.id and outer in (other.id, other.pins.prelude)]
