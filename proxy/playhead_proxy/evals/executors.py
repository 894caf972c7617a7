"""An executor makes a trial's calls, here or on a Dask cluster. Counting, grading and storing always happen here."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, cast

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.budget import Stopped
from playhead_proxy.evals.client import ModelRequest, prepare

_CONNECT_TIMEOUT_S = 20


class Executor:
    is_remote = False
    capacity = 4

    def run[A, R](self, function: Callable[[A], R], argument: A) -> R:
        return function(argument)

    def check_ready(self, call: ModelRequest) -> None:
        """Raises `PlayheadError` if the call cannot be sent from every machine that a trial may be given to."""
        prepare(call)


class DaskExecutor(Executor):
    """Dask gives the work of a worker that died to another. Its result still arrives once, so it counts once."""

    is_remote = True

    def __init__(self, client: Any) -> None:
        self._client = client
        self.capacity = max(1, sum(client.nthreads().values()))

    def run[A, R](self, function: Callable[[A], R], argument: A) -> R:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        try:
            # Dask would otherwise take two trials of one case for one task.
            return cast(R, self._client.submit(function, argument, pure=False).result())
        except (KilledWorker, FutureCancelledError, OSError) as error:
            raise Stopped(f"the cluster could not run a trial: {' '.join(str(error).split())}") from None

    def check_ready(self, call: ModelRequest) -> None:
        # A worker must not send back the prepared request, which holds its key.
        for worker, answer in self._client.run(Executor().check_ready, call, on_error="return").items():
            if isinstance(answer, PlayheadError):
                raise PlayheadError(f"on the worker {worker}: {answer}")


def is_abandoned() -> bool:
    """Whether this thread runs a task on a worker, and whoever asked for it has gone."""
    with suppress(KeyError, ValueError):
        worker = sys.modules["distributed"].get_worker()
        task = worker.state.tasks.get(worker.get_current_task())
        return task is None or task.state == "cancelled" or worker.status.name.startswith("clos")
    return False


@contextmanager
def open_executor(scheduler: str | None) -> Iterator[Executor]:
    if scheduler is None:
        yield Executor()
        return
    try:
        import distributed
    except ImportError:
        raise PlayheadError("--scheduler needs Playhead's `dask` extra, as in pip install '.[dask]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    connect: Callable[..., Any] = distributed.Client
    try:
        client = connect(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise PlayheadError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise PlayheadError(f"the scheduler at {scheduler} has no workers") from None
        for worker, theirs in client.run(version, "playhead", on_error="return").items():
            if theirs != version("playhead"):
                has = f"Playhead {theirs}" if isinstance(theirs, str) else "no Playhead"
                raise PlayheadError(f"the worker {worker} has {has}. Install {version('playhead')} there, as here")
        yield DaskExecutor(client)
