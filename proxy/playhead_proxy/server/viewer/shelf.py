"""The runs that the viewer can show: a store's, and the one in a file that it was started on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from playhead_proxy.model import Recording, Run, Step
from playhead_proxy.store import Store


@dataclass(frozen=True, slots=True)
class Shelf:
    """Reads like a `Store`. The id of the file's run is the file's path, so it cannot be taken for its stored twin."""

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
