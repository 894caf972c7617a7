"""A writer for a store that may not open: staging must run even so."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from playhead_proxy.model import Note, Recording, Run, Step
from playhead_proxy.store import Store, StoreError, Writer

_BETWEEN_TRIES = 5.0


class Standby:
    """Fails each write with the store's error until `retry` has opened it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._resources = ExitStack()
        self._writer: Writer | None = None
        self._next_try = 0.0
        self.store: Store | None = None
        self.error: StoreError | None = None
        self.retry()

    def retry(self) -> None:
        if self._writer or time.monotonic() < self._next_try:
            return
        self._next_try = time.monotonic() + _BETWEEN_TRIES
        try:
            with ExitStack() as resources:
                store = resources.enter_context(Store.open(self._path, create=True))
                self._writer, self.store, self.error = Writer(store), store, None
                self._resources = resources.pop_all()
        except StoreError as error:
            self.error = error

    def _write(self, change: Callable[[Writer], Future[None]]) -> Future[None]:
        if self._writer:
            return change(self._writer)
        failed: Future[None] = Future()
        failed.set_exception(StoreError(str(self.error)))
        return failed

    def put_run(self, run: Run) -> Future[None]:
        return self._write(lambda writer: writer.put_run(run))

    def put_step(self, run_id: str, step: Step, *, can_wait: bool = False) -> Future[None]:
        return self._write(lambda writer: writer.put_step(run_id, step, can_wait=can_wait))

    def stage(self, run_id: str, step: Step) -> None:
        if self._writer:
            self._writer.stage(run_id, step)

    def put_note(self, run_id: str, note: Note) -> Future[None]:
        return self._write(lambda writer: writer.put_note(run_id, note))

    def rewrite(self, run_id: str, edit: Callable[[Recording], Recording]) -> Future[None]:
        return self._write(lambda writer: writer.rewrite(run_id, edit))

    def remove(self, run_id: str) -> Future[None]:
        return self._write(lambda writer: writer.remove(run_id))

    def expire(self, run_id: str) -> Future[None]:
        return self._write(lambda writer: writer.expire(run_id))

    def close(self) -> None:
        """Drains the writer. The store stays open for reading, until `release`."""
        if self._writer:
            self._writer.close()

    def release(self) -> None:
        self.close()
        self._resources.close()
