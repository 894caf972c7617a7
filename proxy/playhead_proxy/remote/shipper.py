"""Sends a store's finished runs to a remote, from a thread of its own, for as long as it takes."""

import logging
import random
import threading
import time
from collections.abc import Callable

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Status
from playhead_proxy.remote.bucket import BucketError
from playhead_proxy.remote.shipped import ShippedRuns
from playhead_proxy.store import Store, StoreError

logger = logging.getLogger(__name__)

_SHORTEST_WAIT, _LONGEST_WAIT = 0.25, 30.0
_WAIT_FOR_OTHERS = 1.0
_WAIT_AFTER_BAD_RUN = 300.0
_SECONDS_BETWEEN_PRUNINGS = 3600.0
# The proxy shares this interpreter, so after a burst of CPU time the thread rests, for a multiple of that time.
_BURST = 0.01
_MOST_REST, _LEAST_REST = 2.0, 0.25
_BACKLOG_THAT_HALVES_REST = 10
# This stands in the queue like a run, and is retried like one. No run has such an id.
_CATCH_UP = ""


class Shipper:
    """Only `drain` and `close` block. `say` is called on the shipper's thread, when shipping fails or resumes."""

    def __init__(self, store: Store, url: str, say: Callable[[str], None]) -> None:
        """Raises PlayheadError for a bad URL. Nothing is sent yet, so a bucket that is down is no error."""
        self.shipped = 0
        self.failures = 0
        self._shipped_runs = ShippedRuns(store, url)
        self._store, self._say, self._url = store, say, self._shipped_runs.bucket.url
        self._queue: dict[str, float] = {}
        """When each run may next be tried, by the monotonic clock."""
        self._current: str | None = None
        self._bad_runs: set[str] = set()
        self._outage_wait = self._resume_at = self._rested_at = self._prune_at = 0.0
        self._is_draining = self._is_closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="playhead-shipper", daemon=True)
        self._thread.start()

    @property
    def pending(self) -> int:
        with self._changed:
            return len({*self._queue, self._current} - {None, _CATCH_UP})

    @property
    def is_failing(self) -> bool:
        return bool(self._outage_wait or self._bad_runs)

    def ship(self, run_id: str) -> None:
        """Call this for a finished run, and again when it has changed. If its end is not written yet, it is awaited."""
        with self._changed:
            self._queue[run_id] = 0.0
            self._changed.notify_all()

    def catch_up(self) -> None:
        """Ships every complete or interrupted run that has not been shipped as it is now."""
        self._shipped_runs.promise_all()
        self.ship(_CATCH_UP)

    def replace(self, run_id: str) -> None:
        """Call this once a secret has been taken out of a stored run, whether or not it has been shipped.

        The run and those that borrow from it are shipped again, and their earlier objects are then deleted. If the
        process ends first, the next `catch_up` or `playhead push` on this store does it.
        """
        try:
            self._shipped_runs.note_rewrite(run_id)
        except OSError as error:
            self._say(f"cannot replace run {run_id} in {self._url}, so a token may stay there: {error.strerror}")
        self.ship(_CATCH_UP)

    def is_shipped(self, run_id: str) -> bool:
        with self._changed:
            if any(each in self._queue or each == self._current for each in (run_id, _CATCH_UP)):
                return False
        try:
            return self._shipped_runs.has(self._store.run(run_id))
        except StoreError:
            return False

    def drain(self, seconds: float) -> bool:
        """Works without rest and retries often. Returns whether all was shipped before the time was up."""
        with self._changed:
            self._is_draining, self._resume_at = True, 0.0
            self._queue = dict.fromkeys(self._queue, 0.0)
            self._changed.notify_all()
            is_done = self._changed.wait_for(lambda: not self._queue and self._current is None, seconds)
            self._is_draining = False
            return is_done

    def close(self) -> None:
        """Abandons what is pending, which the next `catch_up` on this store finds."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join(2)  # A request to a silent host cannot be interrupted.

    def _work(self) -> None:
        while (run_id := self._take()) is not None:
            retry_in = self._attempt(run_id)
            with self._changed:
                if retry_in is not None:
                    self._queue.setdefault(run_id, time.monotonic() + retry_in)
                self._current = None
                self._changed.notify_all()

    def _take(self) -> str | None:
        with self._changed:
            while not self._is_closed:
                now = time.monotonic()
                ready = next((run_id for run_id, due in self._queue.items() if due <= now), None)
                if ready is not None and now >= self._resume_at:
                    del self._queue[ready]
                    self._current = ready
                    return ready
                self._changed.wait(max(min(self._queue.values()), self._resume_at) - now if self._queue else None)
        return None

    def _attempt(self, run_id: str) -> float | None:
        """Returns in how many seconds to try again, if at all."""
        try:
            if run_id == _CATCH_UP:
                for each in self._shipped_runs.unshipped():
                    self.ship(each)
            elif retry_in := self._send(run_id):
                return retry_in
        except BucketError as error:
            logger.debug("Run %s was not shipped: %s", run_id, error)
            self.failures += 1
            if not self._outage_wait:
                self._say(f"{error}. Runs stay in {self._store.path} until it is back")
            with self._changed:
                self._outage_wait = min(max(self._outage_wait * 2, _SHORTEST_WAIT), _LONGEST_WAIT)
                wait = _SHORTEST_WAIT if self._is_draining else self._outage_wait
                self._resume_at = time.monotonic() + wait * random.uniform(0.5, 1)
            return 0.0
        except Exception as error:  # Whatever is wrong with one run, the others must still leave.
            if not self._is_closed:
                self.failures += 1
                if run_id not in self._bad_runs:
                    cause = error if isinstance(error, PlayheadError) else type(error).__name__
                    self._say(f"cannot ship {f'run {run_id}' if run_id else 'earlier runs'}: {cause}")
                self._bad_runs.add(run_id)
            return _WAIT_AFTER_BAD_RUN
        self._bad_runs.discard(run_id)
        return None

    def _send(self, run_id: str) -> float | None:
        self._shipped_runs.forget(run_id)
        try:
            recording = self._store.load(run_id)
        except StoreError:
            if any(run.id == run_id for run in self._store.runs()):
                raise
            # It has been removed. With nothing left to send, nothing is failing.
            self._outage_wait = self._outage_wait if self._queue else 0.0
            return None
        if recording.run.status is Status.RECORDING:
            return _SHORTEST_WAIT
        if not self._is_draining and self._shipped_runs.copier.is_early(recording.run):
            return _WAIT_FOR_OTHERS
        self._shipped_runs.send(recording, self._say, self._rest)
        logger.debug("Run %s was shipped to %s", run_id, self._url)
        self.shipped += 1
        if self._outage_wait:
            self._outage_wait = 0.0
            self._say(f"shipping to {self._url} again")
        if time.monotonic() >= self._prune_at and not self._is_draining:
            self._prune_at = time.monotonic() + _SECONDS_BETWEEN_PRUNINGS
            self._shipped_runs.prune()
        return None

    def _rest(self) -> None:
        if (used := time.thread_time() - self._rested_at) >= _BURST:
            with self._changed:
                multiple = max(_MOST_REST / (1 + len(self._queue) / _BACKLOG_THAT_HALVES_REST), _LEAST_REST)
                self._changed.wait_for(lambda: self._is_draining or self._is_closed, multiple * used)
            self._rested_at = time.thread_time()
        if self._is_closed:
            raise PlayheadError("the shipper was closed")
