"""Writes runs from a thread of its own. Whatever queues up during one commit shares the next."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from playhead_proxy.model import Note, Recording, Request, Run, Status, Step
from playhead_proxy.store import catalog, records
from playhead_proxy.store.bodies import WriteCache
from playhead_proxy.store.errors import StoreRefusal, explain, explaining
from playhead_proxy.store.lmdb_file.tree import WriteTable
from playhead_proxy.store.locks import Lease
from playhead_proxy.store.reader import Store

logger = logging.getLogger(__name__)

BACKLOG_BYTES = 1 << 30
_BATCH_BYTES = 32 << 20
_JOB_BYTES = 4 << 10
_SECONDS_BETWEEN_SWEEPS = 1.0
_LONGEST_WAIT = 0.02

type _Change = Callable[[WriteTable], object]


@dataclass(frozen=True, slots=True)
class _Job:
    change: _Change
    weight: int
    done: Future[None]
    can_wait: bool


class Writer(AbstractContextManager["Writer"]):
    """Changes are applied in the order of the calls. Each future resolves once its change is synced to disk, or fails
    with a `StoreError`. Cancelling one does not stop the change. What is passed in must not be altered afterwards.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._path = store, store.path
        with explaining(self._path, "written"), ExitStack() as resources:
            self._environment = store.acquire_for_writing()
            resources.callback(self._environment.release)
            self._lease = Lease(store.directory)
            resources.callback(self._lease.release)
            self._resources = resources.pop_all()
        self._cache = WriteCache()
        self._next_sweep = 0.0
        self._queue: deque[_Job] = deque()
        self._backlog = 0
        self._is_closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="playhead-writer", daemon=True)
        self._thread.start()

    def put_run(self, run: Run) -> Future[None]:
        """Creates or updates a run. While it is `RECORDING`, it reads as `INTERRUPTED` once this writer is gone."""

        def change(table: WriteTable) -> None:
            serial = catalog.put(table, run, self._lease.token)
            if run.status != Status.RECORDING:
                self._cache.forget(serial)

        return self._submit(change)

    def put_step(self, run_id: str, step: Step, *, can_wait: bool = False) -> Future[None]:
        """Adds a step, or replaces the one with its id. One that `can_wait` is held a moment, to share a commit."""

        def change(table: WriteTable) -> None:
            records.put_step(table, catalog.need(table, run_id).serial, step, self._cache)

        return self._submit(change, _size_of(step), can_wait=can_wait)

    def put_note(self, run_id: str, note: Note) -> Future[None]:
        return self._submit(lambda table: records.put_note(table, catalog.need(table, run_id).serial, note))

    def put_recording(self, recording: Recording, *, replacing: bool = False) -> Future[None]:
        """Adds a whole run, or changes nothing. Its id must be new, unless it is `replacing` the run with that id."""

        def change(table: WriteTable) -> None:
            if catalog.get(table, run_id := recording.run.id):
                if not replacing:
                    raise StoreRefusal(f"already has a run {run_id}. Give the new one an id of its own.")
                self._cache.forget(catalog.remove(table, run_id))
            records.put_recording(table, recording, self._lease.token, self._cache)

        return self._submit(change)

    def rewrite(self, run_id: str, edit: Callable[[Recording], Recording]) -> Future[None]:
        """Replaces a run's contents by an edited copy with the same steps and notes, if the run is still there.

        What was replaced stays in the file's free pages until the store is closed.
        """

        def change(table: WriteTable) -> None:
            if (listing := catalog.get(table, run_id)) and records.rewrite(table, listing, edit, self._cache):
                self._store.has_freed_secrets = True

        return self._submit(change)

    def remove(self, run_id: str) -> Future[None]:
        return self._submit(lambda table: self._cache.forget(catalog.remove(table, run_id)))

    def expire(self, run_id: str) -> Future[None]:
        """Removes the run, unless somebody has kept or removed it since it was chosen."""

        def change(table: WriteTable) -> None:
            if (listing := catalog.get(table, run_id)) and not catalog.is_kept(listing.run):
                self._cache.forget(catalog.remove(table, run_id))

        return self._submit(change)

    def keep(self, run_id: str, kept: bool = True) -> Future[None]:
        return self._submit(lambda table: catalog.keep(table, run_id, kept))

    def close(self) -> None:
        """Waits until everything that was put has been written."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        if threading.current_thread() is not self._thread:  # a future's callback runs there
            self._thread.join()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(self, change: _Change, size: int = 0, *, can_wait: bool = False) -> Future[None]:
        job = _Job(change, _JOB_BYTES + size, Future(), can_wait)
        job.done.set_running_or_notify_cancel()
        with self._changed:
            if self._is_closed:
                self._fail(job, StoreRefusal("was given more after its writer was closed. Close the writer last."))
            elif size and self._backlog > BACKLOG_BYTES:  # a run's status and its notes still get through
                self._fail(job, StoreRefusal("is written more slowly than steps arrive. Move it to a faster disk."))
            else:
                self._queue.append(job)
                self._backlog += job.weight
                self._changed.notify()
        return job.done

    def _work(self) -> None:
        with self._resources:
            while self._commit_next_batch():
                pass
        self._cache = WriteCache()

    def _commit_next_batch(self) -> bool:
        batch, weight = [], 0
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            self._changed.wait_for(self._is_due, _LONGEST_WAIT)
            while self._queue and weight < _BATCH_BYTES:
                batch.append(self._queue.popleft())
                weight += batch[-1].weight
            self._backlog -= weight
        if batch:
            self._commit(batch)
        return bool(batch)

    def _is_due(self) -> bool:
        return self._is_closed or not all(job.can_wait for job in self._queue)

    def _commit(self, batch: list[_Job]) -> None:
        """A batch that fails is halved until the job at fault fails alone."""

        def apply(table: WriteTable) -> None:
            catalog.check_version(table)  # a newer Playhead may have migrated the store since it was opened
            self._cache.forget_uncommitted()
            for job in batch:
                job.change(table)

        try:
            if time.monotonic() >= self._next_sweep:
                self._next_sweep = time.monotonic() + _SECONDS_BETWEEN_SWEEPS
                self._environment.clear_dead_readers()
            self._environment.write(apply)
            self._cache.uncommitted.clear()
        except Exception as error:
            if len(batch) == 1:
                self._fail(batch[0], error)
                return
        else:
            for job in batch:
                job.done.set_result(None)
            return
        self._commit(batch[: len(batch) // 2])
        self._commit(batch[len(batch) // 2 :])

    def _fail(self, job: _Job, error: Exception) -> None:
        logger.debug("A write to %s failed with %s", self._path, type(error).__name__)
        job.done.set_exception(explain(self._path, "written", error))


def _size_of(step: Step) -> int:
    """Returns roughly the bytes that a queued step holds on to."""
    size = 1 + (len(step.input.body) if isinstance(step.input, Request) else 0)
    if response := step.response:
        size += sum(len(chunk.data) for chunk in response.chunks) + sum(len(each.data) for each in response.messages)
    return size
