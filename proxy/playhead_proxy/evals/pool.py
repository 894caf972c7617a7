"""Runs jobs on threads, until they or the budget end, or the user interrupts."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from queue import SimpleQueue

from playhead_proxy.evals.budget import Budget, Stopped

INTERRUPTED = "it was interrupted"


def in_thread[T](work: Callable[[], T]) -> Future[T]:
    """Unlike with an executor's thread, the process can end while a provider keeps this one waiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def run_jobs[T](jobs: Iterable[Callable[[], T]], size: int, budget: Budget) -> Generator[T]:
    """Yields the jobs' results as they finish. An error but `Stopped` is raised once the jobs under way are over."""
    pending, running, errors = deque(jobs), 0, list[BaseException]()
    # None stands for a signal. It waits in line, so that it cannot interrupt the storing of a result.
    finished: SimpleQueue[Future[T] | None] = SimpleQueue()
    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            is_under_nohup = number is signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN
            if threading.current_thread() is threading.main_thread() and not is_under_nohup:
                handlers.callback(signal.signal, number, signal.signal(number, lambda *_: finished.put(None)))
        while running or (pending and not budget.stopped):
            if pending and running < size and not budget.stopped and finished.empty():
                in_thread(pending.popleft()).add_done_callback(finished.put)
                running += 1
            elif (done := finished.get()) is None:
                budget.stop(INTERRUPTED, override=True)
                return
            else:
                running -= 1
                if (error := done.exception()) is None:
                    yield done.result()
                elif isinstance(error, Stopped):
                    budget.stop(str(error))
                else:
                    budget.stop("of an error")
                    errors.append(error)
    if errors:
        raise errors[0]
