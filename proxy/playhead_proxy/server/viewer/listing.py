"""The list of runs, and the two searches of it: by name, id or label at once, and by text a stretch at a time."""

import threading
import time
from itertools import islice
from typing import NamedTuple

from playhead_proxy.insight.search import matches
from playhead_proxy.insight.views import run_summary
from playhead_proxy.model import Json, Run
from playhead_proxy.server.viewer.shelf import Shelf
from playhead_proxy.store import StoreError

_NEWEST = 100
"""So many runs are read for every answer."""
_REST = 30
"""After reading every run, do without for this many times as long as it took."""
_SEARCH_SECONDS = 0.15
_SEARCH_HITS = 100


class _Entry(NamedTuple):
    id: str
    words: str

    @classmethod
    def of(cls, run: Run) -> "_Entry":
        labels = (f"{name}={value}" for name, value in run.labels.items())
        return cls(run.id, "\n".join([run.id, run.name, *labels]).lower())

    def has(self, wanted: list[str]) -> bool:
        return all(word in self.words for word in wanted)


class Listing:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._entries: list[_Entry] = []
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
        runs: list[Json] = [run_summary(self._shelf.find(entry.id)) for entry in matching[page.start : page.stop]]
        return {"store": str(self._shelf.store.path), "total": len(entries), "matching": len(matching), "runs": runs}

    def search(self, text: str, offset: int) -> Json:
        """The runs from `offset` on that hold the text and that `page` does not list, and the offset to go on from."""
        wanted = text.lower().split()
        entries = self._current()
        deadline = time.monotonic() + _SEARCH_SECONDS
        runs: list[Json] = []
        for position, entry in enumerate(entries[offset:], offset + 1):
            if not entry.has(wanted) and (found := matches(recording := self._shelf.load(entry.id), text)):
                runs.append(
                    run_summary(recording.run) | {"found": {"index": found.index, "excerpt": str(found.excerpt)}}
                )
            if position < len(entries) and (time.monotonic() > deadline or len(runs) == _SEARCH_HITS):
                return {"runs": runs, "next": position}
        return {"runs": runs, "next": None}

    def _current(self) -> list[_Entry]:
        """New runs show at once. A change far down a long list, such as an import, shows a little later."""
        with self._lock:
            began = time.monotonic()
            runs = self._shelf.runs()
            entries = list(map(_Entry.of, islice(runs, _NEWEST)))
            if began < self._good_until and len(entries) == _NEWEST and (older := self._after(entries[-1])):
                self._entries = entries + older
            else:
                self._entries = entries + list(map(_Entry.of, runs))
                self._good_until = began + _REST * (time.monotonic() - began)
            return self._entries

    def _after(self, last: _Entry) -> list[_Entry]:
        return self._entries[self._entries.index(last) + 1 :] if last in self._entries else []
