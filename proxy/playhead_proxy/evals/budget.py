"""The cap on calls and tokens, and the pause after a 429, which all threads share."""

import threading
import time

from playhead_proxy.evals.results import Spent
from playhead_proxy.text import count

DEFAULT_CALLS = 2_000
DEFAULT_TOKENS = 10_000_000


class Stopped(Exception):
    """No more calls may be made. The message says why, as in `the cap of 200 calls was reached`."""


class Budget:
    """The cap on calls is exact. Tokens are known only afterwards, so the calls that are under way may pass theirs."""

    def __init__(self, calls: int = DEFAULT_CALLS, tokens: int = DEFAULT_TOKENS) -> None:
        self.spent = Spent()
        self.stopped = ""
        """This says why calls are refused, once they are."""
        self._calls, self._tokens = calls, tokens
        self.reserved = 0
        """This many calls are under way, or promised to a trial."""
        self.guessed_tokens = 0
        """These stand in for the calls whose replies gave no counts."""
        self._paused_until = 0.0
        self._changed = threading.Condition()

    @property
    def tokens_left(self) -> int:
        return self._tokens - self.spent.input_tokens - self.spent.output_tokens - self.guessed_tokens

    def reserve(self, wanted: int = 1) -> int:
        """Waits, and returns the calls granted: fewer than wanted only if no more can come free. Raises `Stopped`."""
        with self._changed:
            while not self.stopped:
                free = self._calls - self.spent.calls - self.reserved
                pause = self._paused_until - time.monotonic()
                if self.tokens_left <= 0:
                    self.stop(f"the cap of {count(self._tokens, 'token')} was reached")
                elif free <= 0 and not self.reserved:
                    self.stop(f"the cap of {count(self._calls, 'call')} was reached")
                elif pause > 0 or (free < wanted and self.reserved):
                    self._changed.wait(pause if pause > 0 else None)
                else:
                    self.reserved += min(free, wanted)
                    return min(free, wanted)
            raise Stopped(self.stopped)

    def settle(self, reserved: int, spent: Spent, guessed_tokens: int = 0) -> None:
        with self._changed:
            self.reserved -= reserved
            self.spent += spent
            self.guessed_tokens += guessed_tokens
            self._changed.notify_all()

    def pause(self, seconds: float) -> None:
        """Holds back every thread, since they all draw on the same rate limit."""
        with self._changed:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def sleep(self, seconds: float) -> None:
        """Holds back this thread alone, and no longer than until the budget is stopped."""
        with self._changed:
            self._changed.wait_for(lambda: self.stopped, seconds)

    def stop(self, why: str, *, override: bool = False) -> None:
        """Refuses all further calls. The first reason given stays, unless a later one overrides it."""
        with self._changed:
            if override or not self.stopped:
                self.stopped = why
            self._changed.notify_all()
