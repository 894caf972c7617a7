"""A process's events, on their way to the sidecar in numbered batches.

A signal handler or the garbage collector may put an event, or flush, in the middle of any line here. Both locks are
therefore re-entrant, and whoever sends never needs the lock that those who put events take.
"""

from __future__ import annotations

import _thread
import signal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from threading import RLock

from playhead import _context, _runtime
from playhead._client.control import Refused, Unreachable
from playhead._errors import warn_once

CAPACITY = 64 << 20
LARGEST_EVENT = 250 << 20
_BATCH_SIZE = 1 << 20
_GATHER_S = 0.02
_IDLE_ROUNDS = 50
_LONGEST_PAUSE_S = 2.0
_SEND_TIMEOUT_S = 30.0


class Outbox:
    def __init__(self, post: Callable[[str, float], None]) -> None:
        self._post = post
        self._process = _context.new_id()
        self._putting = RLock()
        # Each event comes with the number dropped before it, which is how far its `seq` skips.
        self._events: deque[tuple[int, str]] = deque()
        self._size_put = self._dropped = 0
        self._has_pump = False
        self._sending = RLock()
        self._size_taken = self._taken = 0
        self._batch = ""
        self._is_closed = False

    def put(self, event: str) -> None:
        """Takes a JSON object. An event beyond the capacity is dropped, unless it is the only one waiting."""
        with self._putting:
            waiting = self._size_put - self._size_taken
            if len(event) + waiting > (CAPACITY if waiting else LARGEST_EVENT):
                self._dropped += 1
                warn_once("dropped", "events are being dropped for lack of room; the run will show a gap")
                return
            self._size_put += len(event)
            self._events.append((self._dropped, event))
            if not self._has_pump:
                self._has_pump = True
                try:
                    _thread.start_new_thread(self._pump, ())
                except RuntimeError:
                    self._has_pump = False  # No threads are left, or the interpreter is ending. A flush will do it.

    def flush(self, timeout: float) -> None:
        """Sends what has been put so far, in the caller's thread. Raises Unreachable."""
        goal, deadline = self._size_put, _runtime.now() + timeout
        if not self._sending.acquire(timeout=timeout):
            raise Unreachable("it did not answer in time")
        try:
            while self._batch or (self._events and self._size_taken < goal):
                self._batch = self._batch or self._take_batch()
                try:
                    self._post(self._batch, max(deadline - _runtime.now(), 0.001))
                except Refused:
                    self._batch = ""  # It would be refused again, and hold up all that follows.
                    raise
                self._batch = ""
        finally:
            self._sending.release()

    def close(self, timeout: float) -> None:
        """Says `bye`, if there was ever anything else to say. Raises Unreachable."""
        if self._is_closed or not (self._size_put or self._dropped):
            return
        bye = '{"event":"bye"}'
        self._size_put += len(bye)
        self._events.append((self._dropped, bye))
        self._is_closed = True
        self.flush(timeout)

    def _take_batch(self) -> str:
        events, limit = [], self._size_taken + _BATCH_SIZE
        while self._events and self._size_taken < limit:
            dropped, event = self._events.popleft()
            self._taken += 1
            self._size_taken += len(event)
            events.append(f'{{"seq":{self._taken + dropped},{event[1:]}')
        return f'{{"process":"{self._process}","events":[{",".join(events)}]}}'

    def _pump(self) -> None:
        """Runs in a thread that `threading` does not list, and ends when it has had nothing to do for a while."""
        if hasattr(signal, "pthread_sigmask"):
            # A signal that landed here would not wake the main thread.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        pause, idle = _GATHER_S, 0
        while not self._is_closed:
            _runtime.sleep(pause)
            idle = 0 if self._events or self._batch else idle + 1
            if idle > _IDLE_ROUNDS:
                with self._putting:
                    if not self._events:
                        self._has_pump = False
                        return
            pause = min(pause * 2, _LONGEST_PAUSE_S)
            with suppress(Unreachable):
                self.flush(_SEND_TIMEOUT_S)
                pause = _GATHER_S
