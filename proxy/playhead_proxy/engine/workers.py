"""The threads on which exchanges are redacted, shared by all the runs that one process records."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.overhearing import Listener, overhear
from playhead_proxy.redact import Redactor

_HEAVY = 2 * 1024 * 1024
"""Work on a body of more bytes than this is kept out of the way of other exchanges."""


class Workers:
    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self.open: dict[Capture, Listener] = {}
        # One thread, so that a secret met in one exchange is known by the next.
        self._in_order = ThreadPoolExecutor(1, "playhead-record")
        self._aside = ThreadPoolExecutor(2, "playhead-record-large")
        self._overheard: list[Future[None]] = []

    def submit[T](self, work: Callable[[], T], size: int, check: Callable[[Future[None]], None]) -> Future[T]:
        """Redaction first catches up with the open replies. A stream that overlaps nothing is so read only once."""
        if news := [(listener, part) for capture, listener in self.open.items() if (part := capture.news())]:
            self._overheard = [self._in_order.submit(overhear, news, self.redactor)]
            self._overheard[0].add_done_callback(check)
        if size <= _HEAVY:
            return self._in_order.submit(work)
        return self._aside.submit(_after, self._overheard, work)

    def settle(self) -> None:
        """Waits for the work that has been given so far. Nothing large may follow."""
        self._aside.shutdown()
        self._in_order.submit(lambda: None).result()

    def close(self) -> None:
        """Waits for all work."""
        self._aside.shutdown()
        self._in_order.shutdown()


def _after[T](earlier: Iterable[Future[None]], work: Callable[[], T]) -> T:
    wait(earlier)
    return work()
