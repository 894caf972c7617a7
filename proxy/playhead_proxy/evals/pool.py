"""A pool of threads that works through a list of jobs, until it or the budget ends or the user interrupts."""

import queue
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from playhead_proxy.evals.budget import Budget, Stopped

INTERRUPTED = "it was interrupted"


class _Event(Enum):
    THREAD_ENDED = auto()
    INTERRUPTED = auto()


def run_jobs[T](jobs: Iterable[Callable[[], T]], size: int, budget: Budget) -> Generator[T]:
    """Yields the jobs' results as they finish. An error but `Stopped` is raised once the jobs under way are over."""
    pending, taking = iter(jobs), threading.Lock()
    # Its `put` may be called from a signal handler.
    finished: queue.SimpleQueue[T | Exception | _Event] = queue.SimpleQueue()

    def work() -> None:
        try:
            while not budget.stopped:
                with taking:
                    job = next(pending, None)
                if job is None:
                    break
                finished.put(job())
        except Stopped as why:
            budget.stop(str(why))
        except Exception as error:
            budget.stop("of an error")
            finished.put(error)
        finally:
            finished.put(_Event.THREAD_ENDED)

    errors: list[Exception] = []
    with _on_signals(lambda: finished.put(_Event.INTERRUPTED)):
        for _ in range(size):
            threading.Thread(target=work, daemon=True).start()
        while size:
            match finished.get():
                case _Event.INTERRUPTED:
                    budget.stop(INTERRUPTED, override=True)
                    return
                case _Event.THREAD_ENDED:
                    size -= 1
                case Exception() as error:
                    errors.append(error)
                case result:
                    yield result
    if errors:
        raise errors[0]


@contextmanager
def _on_signals(handle: Callable[[], None]) -> Iterator[None]:
    numbers = (
        (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    )
    before = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        if before[number] is not signal.SIG_IGN or number is not signal.SIGHUP:
            signal.signal(number, lambda *_: handle())
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
