"""The runs that the viewer can show: a store's, and the one in a file that it was started on.

The list of them is searched in two ways: by name, id or label at once, and by text a few runs at a time.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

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


class _ListedRun(NamedTuple):
    id: str
    words: str

    @classmethod
    def of(cls, run: Run) -> "_ListedRun":
        labels = (f"{name}={value}" for name, value in run.labels.items())
        return cls(run.id, "\n".join([run.id, run.name, *labels]).lower())

    def has(self, wanted: list[str]) -> bool:
        return all(word in self.words for word in wanted)


class RunList:
    def __init__(self, source: RunSource) -> None:
        self._source = source
        self._entries: list[_ListedRun] = []
        self._good_until = 0.0
        self._lock = threading.Lock()

    def page(self, query: str, page: range) -> Json:
        try:
            return self._page(query.lower().split(), page)
        except StoreError:  # a listed run may have been removed since
            self._good_until = 0.0
            return self._page(query.lower().split(), page)

    def _page(self, wanted: list[str], page: range) -> Json:
        entries = self._current()
        matching = [entry for entry in entries if entry.has(wanted)] if wanted else entries
        runs: list[Json] = [run_summary(self._source.find(entry.id)) for entry in matching[page.start : page.stop]]
        return {"store": str(self._source.store.path), "total": len(entries), "matching": len(matching), "runs": runs}

    def search(self, text: str, offset: int) -> Json:
        """Finds the runs from `offset` on that hold the text and that `page` does not list, and the next offset."""
        wanted = text.lower().split()
        entries = self._current()
        deadline = time.monotonic() + _SEARCH_SECONDS
        runs: list[Json] = []
        for position, entry in enumerate(entries[offset:], offset + 1):
            if not entry.has(wanted) and (found := matches(recording := self._source.load(entry.id), text)):
                runs.append(
                    run_summary(recording.run) | {"found": {"index": found.index, "excerpt": str(found.excerpt)}}
                )
            if position < len(entries) and (time.monotonic() > deadline or len(runs) == _SEARCH_HITS):
                return {"runs": runs, "next": position}
        return {"runs": runs, "next": None}

    def _current(self) -> list[_ListedRun]:
        """New runs show at once. A change far down a long list, such as an import, shows a little later."""
        with self._lock:
            began = time.monotonic()
            runs = self._source.runs()
            entries = list(map(_ListedRun.of, islice(runs, _NEWEST)))
            if began < self._good_until and len(entries) == _NEWEST and (older := self._after(entries[-1])):
                self._entries = entries + older
            else:
                self._entries = entries + list(map(_ListedRun.of, runs))
                self._good_until = began + _CACHE_FACTOR * (time.monotonic() - began)
            return self._entries

    def _after(self, last: _ListedRun) -> list[_ListedRun]:
        return self._entries[self._entries.index(last) + 1 :] if last in self._entries else []
