"""What a long-lived process did outside any run, such as fetching a token. Each run takes a copy, to stand alone."""

import threading
from hashlib import blake2b
from itertools import takewhile

from playhead_proxy.model import Note, Recording, Request, Run, Step
from playhead_proxy.store import Store

PRELUDE = "prelude"

_MOST_STEPS = 100
_LARGEST = 1 << 20


class Prelude:
    """The latest of each distinct step."""

    def __init__(self) -> None:
        self._steps: dict[bytes, Step] = {}
        self._lock = threading.Lock()

    def add(self, step: Step) -> None:
        given = step.input
        content = given.target.encode() + given.body if isinstance(given, Request) else ascii(given.arguments).encode()
        if len(content) <= _LARGEST:
            key = blake2b(step.name.encode(errors="replace") + content).digest()
            with self._lock:
                self._steps.pop(key, None)
                self._steps[key] = step
                if len(self._steps) > _MOST_STEPS:
                    del self._steps[next(iter(self._steps))]

    def steps(self) -> list[Step]:
        with self._lock:
            return list(self._steps.values())


def note(steps: list[Step]) -> Note:
    return Note(PRELUDE, {"steps": [step.id for step in steps]})


def ids_in(recording: Recording) -> set[str]:
    lists = (each.data.get("steps") for each in recording.notes if each.kind == PRELUDE)
    return {str(id) for ids in lists if isinstance(ids, list) for id in ids}


def relatives(store: Store, run: Run) -> list[Recording]:
    """The other runs that the same process recorded, oldest first."""
    outer, started = run.pins.get(PRELUDE, run.id), run.pins.get("process_started")
    since = started if isinstance(started, float) else run.started
    later = takewhile(lambda other: other.started >= since, store.runs())
    family = [other for other in later if other.id != run.id and outer in (other.id, other.pins.get(PRELUDE))]
    return [store.load(other.id) for other in reversed(family)]
