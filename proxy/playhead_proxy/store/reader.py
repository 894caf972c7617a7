"""Opens a store and reads its runs."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from playhead_proxy.model import Kind, Recording, Run, Status, Step
from playhead_proxy.store import catalog, directory, locks, records
from playhead_proxy.store.environment import Environment
from playhead_proxy.store.errors import StoreError, StoreRefusal, explaining
from playhead_proxy.store.lmdb_file.tree import Tree

logger = logging.getLogger(__name__)

_RUNS_A_READ = 50


class Store(AbstractContextManager["Store"]):
    """The runs in one directory. Any thread may use it, while any number of processes write there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.directory = path.absolute()
        self.has_freed_secrets = False
        """Whether a secret is left in free pages. Closing then compacts the file, if nobody else has it open."""
        self._environment: Environment | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    @classmethod
    def open(cls, path: Path, *, create: bool = False) -> Self:
        """Without `create`, a store that does not exist reads as empty until someone creates it."""
        store = cls(path)
        with explaining(path, "opened"):
            if create and not directory.has_store(store.directory):
                directory.create_store(store.directory)
            if create:
                store._environment = store.acquire_for_writing()
            store._attach()
        return store

    def close(self) -> None:
        with self._lock:
            environment, self._environment, self._is_closed = self._environment, None, True
        if environment:
            environment.release()
            if self.has_freed_secrets:
                try:
                    directory.compact(self.directory)
                except StoreError as error:
                    logger.debug("The free pages were not erased. %s", error)

    def __exit__(self, *_: object) -> None:
        self.close()

    def runs(self) -> Iterator[Run]:
        """Lists the runs, the latest to start first. They are read as they are asked for."""
        last = None
        while self._exists() and (page := self._read("", partial(catalog.latest, most=_RUNS_A_READ, before=last))):
            yield from map(self._with_true_status, page)
            last = page[-1]

    def sizes(self) -> dict[str, int]:
        """Returns each run's share of the bytes that are in use, by its id."""
        return self._read("", catalog.sizes) if self._exists() else {}

    def run(self, run_id: str) -> Run:
        return self._with_true_status(self._read(run_id, partial(catalog.need, run_id=run_id)))

    def find(self, reference: str) -> Run:
        """Returns the run meant by an id, `last`, a name or the start of an id, tried in that order.

        `last` and a name mean the recording that arrived in the store last, whenever it started.
        """
        return self.run(self._read(reference, lambda table: catalog.resolve(table, reference)))

    def load(self, run_id: str) -> Recording:
        """Returns the run as it is now. Its steps are read as they are asked for, so the store must stay open."""
        return self._load(run_id, with_bodies=True)

    def outline(self, run_id: str) -> list[Step]:
        """Returns the run's steps, with every request's body left empty."""
        return list(self._load(run_id, with_bodies=False).steps)

    def acquire_for_writing(self) -> Environment:
        """The caller releases the result. So a writer can drain even after its store was closed."""
        if not directory.has_store(self.directory):
            raise StoreRefusal("does not exist. Open it with create=True to write to it.")
        environment = Environment.acquire(self.directory)
        if not environment.is_writable:
            environment.release()
            raise StoreRefusal("is not writable. Check its permissions and its mount, or choose another with --store.")
        return environment

    def _load(self, run_id: str, *, with_bodies: bool) -> Recording:
        load = partial(records.load, run_id=run_id, later=partial(self._read, run_id), with_bodies=with_bodies)
        recording = self._read(run_id, load)
        if recording.run.status is Status.RECORDING and self.run(run_id).status is Status.INTERRUPTED:
            return self._read(run_id, load).as_copy()  # Its writer may have added more before it went.
        return recording

    def _with_true_status(self, listing: catalog.Listing) -> Run:
        """A writer may finish its run and leave between our reading the status and our finding it gone.

        So only what is read after it is known to be gone can show that it left the run unfinished.
        """
        run_id = listing.run.id
        with explaining(self.path, "read"):
            while listing.run.status is Status.RECORDING and not locks.is_alive(self.directory, gone := listing.writer):
                listing = self._read(run_id, partial(catalog.get, run_id=run_id)) or listing
                if listing.run.status is Status.RECORDING and listing.writer == gone:
                    return replace(listing.run, status=Status.INTERRUPTED)
        return listing.run

    def _exists(self) -> bool:
        with explaining(self.path, "read"):
            return self._attach() is not None

    def _read[T](self, reference: str, work: Callable[[Tree], T]) -> T:
        with explaining(self.path, "read"):
            environment = self._attach()
            if environment is None:
                raise catalog.nothing_recorded(reference)
            return environment.read(work)

    def _attach(self) -> Environment | None:
        with self._lock:
            if self._is_closed:
                raise StoreRefusal("has been closed. Keep it open for as long as its runs are in use.")
            if self._environment is None and directory.has_store(self.directory):
                self._environment = Environment.acquire(self.directory)
            return self._environment


def kinds(steps: Sequence[Step]) -> list[Kind]:
    """The kinds of a stored run's steps are known without reading the steps."""
    return [Kind(each.kind) for each in (steps.entries if isinstance(steps, records.StoredSteps) else steps)]
