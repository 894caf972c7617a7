"""Opens a store and reads its runs."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from playhead_proxy.model import Kind, Recording, Run, Status, Step
from playhead_proxy.store import catalog, directory, locks, records
from playhead_proxy.store.directory import compact
from playhead_proxy.store.environment import Environment
from playhead_proxy.store.errors import StoreError, StoreRefusal, explaining
from playhead_proxy.store.table import Table

logger = logging.getLogger(__name__)


class Store:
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
            environment = store._attach()
            if create and environment and not environment.is_writable:
                store.close()
                raise _not_writable()
        return store

    def close(self) -> None:
        with self._lock:
            environment, self._environment, self._is_closed = self._environment, None, True
        if environment:
            environment.release()
            if self.has_freed_secrets:
                try:
                    compact(self.directory)
                except StoreError as error:
                    logger.debug("The free pages were not erased. %s", error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def runs(self) -> Iterator[Run]:
        """Lists the runs, the latest to start first."""
        with explaining(self.path, "read"):
            environment = self._attach()
            ids = environment.read(catalog.newest_first) if environment else []
        return self._still_there(ids)

    def _still_there(self, ids: list[str]) -> Iterator[Run]:
        """Another process may remove a run while they are being listed."""
        for run_id in ids:
            try:
                yield self.run(run_id)
            except StoreError:
                if self._read(run_id, partial(catalog.get, run_id=run_id)):
                    raise

    def sizes(self) -> dict[str, int]:
        """Returns each run's share of the bytes that are in use, by its id."""
        with explaining(self.path, "read"):
            environment = self._attach()
            if environment is None:
                return {}
            weights = environment.read(catalog.weights)
            scale = environment.bytes_in_use() / (sum(weights.values()) or 1)
        return {run_id: round(weight * scale) for run_id, weight in weights.items()}

    def run(self, run_id: str) -> Run:
        return self._read_run(run_id, lambda _, listing: listing.run)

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
        """`Writer` calls this, and releases the result. So a writer can drain even after its store was closed."""
        if self._attach() is None:
            raise StoreRefusal("does not exist. Open it with create=True to write to it.")
        environment = Environment.acquire(self.directory)
        if not environment.is_writable:
            environment.release()
            raise _not_writable()
        return environment

    def _load(self, run_id: str, *, with_bodies: bool) -> Recording:
        def snapshot(table: Table, listing: catalog.Listing) -> Recording:
            return records.load(
                table, listing.serial, listing.run, partial(self._read, run_id), with_bodies=with_bodies
            )

        return self._read_run(run_id, snapshot)

    def _read_run[T](self, run_id: str, work: Callable[[Table, catalog.Listing], T]) -> T:
        """Gives `work` the run with its true status.

        A writer may finish its run and leave between our reading the status and our finding it gone. So only what is
        read after it is known to be gone can show that it left the run unfinished.
        """
        gone: set[str] = set()

        def attempt(table: Table) -> list[T]:
            listing = catalog.need(table, run_id)
            if listing.run.status is Status.RECORDING:
                if listing.writer in gone:
                    listing = replace(listing, run=replace(listing.run, status=Status.INTERRUPTED))
                elif not locks.is_alive(self.directory, listing.writer):
                    gone.add(listing.writer)
                    return []
            return [work(table, listing)]

        while not (result := self._read(run_id, attempt)):
            pass
        return result[0]

    def _read[T](self, reference: str, work: Callable[[Table], T]) -> T:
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


def _not_writable() -> StoreRefusal:
    return StoreRefusal("is not writable. Check its permissions and how it is mounted, or choose another with --store.")
