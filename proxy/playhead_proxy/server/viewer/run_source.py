"""The runs that the viewer can show: a store's, and the one in a file that it was started on.

The list of them is searched in two ways: by name, id or label at once, and by text a few runs at a time.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from playhead_proxy.insight.search import matches
from playhead_proxy.insight.views import run_summary
from playhead_proxy.model import Json, Recording, Run, Step
from playhead_proxy.store import Store, StoreError

_NEWEST = 100
"""This many of the newest runs are read again for every answer."""
_CACHE_FACTOR = 30
"""After all runs have been read, the older ones are cached for this many times as long as that took."""
_SEARCH_SECONDS = 0.15
_SEARCH_HITS = 100


@dataclass(frozen=True, slots=True)
class RunSource:
    """The id of the file's run is the file's path, so that it cannot be taken for its stored twin."""

    store: Store
    file: Recording | None = None

    def runs(self) -> Iterator[Run]:
        return chain([self.file.run] if self.file else [], self.store.runs())

    def find(self, reference: str) -> Run:
        return self.file.run if self.file and reference == self.file.run.id else self.store.find(reference)

    def load(self, run_id: str) -> Recording:
        return self.file if self.file and run_id == self.file.run.id else self.store.load(run_id)

    def outline(self, run_id: str) -> Sequence[Step]:
        return self.file.steps if self.file and run_id == self.file.run.id else self.store.outline(run_id)


class RunList:
    def __init__(self, source: RunSource) -> None:
        self._source = source
        self._entries: list[tuple[str, str]] = []
        """These are each run's id, and the words that find it."""
        self._good_until = 0.0
        self._lock = threading.Lock()

    def page(self, query: str, page: range) -> Json:
        try:
            return self._page(query.lower().split(), page)
        except StoreError:  # A listed run may have been removed since.
            self._good_until = 0.0
            return self._page(query.lower().split(), page)

    def _page(self, wanted: list[str], page: range) -> Json:
        entries = self._current()
        matching = [run_id for run_id, words in entries if all(word in words for word in wanted)]
        runs: list[Json] = [run_summary(self._source.find(run_id)) for run_id in matching[page.start : page.stop]]
        return {"store": str(self._source.store.path), "total": len(entries), "matching": len(matching), "runs": runs}

    def search(self, text: str, offset: int) -> Json:
        """Finds the runs from `offset` on that hold the text and that `page` does not list, and the next offset."""
        wanted, entries, runs = text.lower().split(), self._current(), list[Json]()
        deadline = time.monotonic() + _SEARCH_SECONDS
        for position, (run_id, words) in enumerate(entries[offset:], offset + 1):
            is_listed = all(word in words for word in wanted)
            if not is_listed and (hit := matches(recording := self._source.load(run_id), text)):
                runs.append(run_summary(recording.run) | {"found": {"index": hit.index, "excerpt": str(hit.excerpt)}})
            if position < len(entries) and (time.monotonic() > deadline or len(runs) == _SEARCH_HITS):
                return {"runs": runs, "next": position}
        return {"runs": runs, "next": None}

    def _current(self) -> list[tuple[str, str]]:
        """New runs show at once. A change far down a long list, such as an import, shows a little later."""
        with self._lock:
            began, entries = time.monotonic(), map(_entry, self._source.runs())
            newest = list(islice(entries, _NEWEST))
            if began < self._good_until and len(newest) == _NEWEST and newest[-1] in self._entries[:-1]:
                self._entries = newest + self._entries[self._entries.index(newest[-1]) + 1 :]
            else:
                self._entries = [*newest, *entries]
                self._good_until = began + _CACHE_FACTOR * (time.monotonic() - began)
            return self._entries


def _entry(run: Run) -> tuple[str, str]:
    labels = (f"{name}={value}" for name, value in run.labels.items())
    return run.id, "\n".join([run.id, run.name, *labels]).lower()
