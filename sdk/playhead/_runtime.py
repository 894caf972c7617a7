"""The real clock, and waiting under whichever event loop is running: asyncio's, trio's, or none that is known.

The clock stays real whatever the agent or `--clock recorded` does to the time module.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

T = TypeVar("T")

# The functions in which asyncio, anyio and trio wait.
_IDLE = frozenset({"sleep", "acquire", "drain", "_wait_for_data", "receive", "receive_some", "sock_recv", "recv"})


def _real(function: Any) -> Any:
    return getattr(function, "__wrapped__", function)


# A library that freezes time also replaces each module's own reference to a clock. It does not look inside a partial.
now: Callable[[], float] = (
    partial(_real(time.clock_gettime), time.CLOCK_REALTIME) if hasattr(time, "clock_gettime") else partial(time.time)
)
sleep: Callable[[float], None] = partial(time.sleep)


def running_asyncio() -> Any:
    """Returns the asyncio module, if this thread is running one of its loops."""
    asyncio = sys.modules.get("asyncio")
    return asyncio if asyncio and asyncio._get_running_loop() else None


def _running_trio() -> Any:
    trio: Any = sys.modules.get("trio")
    try:
        return trio if trio and trio.lowlevel.current_task() else None
    except RuntimeError:
        return None


async def in_thread(call: Callable[[], T]) -> T:
    if asyncio := running_asyncio():
        return cast(T, await asyncio.to_thread(call))
    return cast(T, await trio.to_thread.run_sync(call)) if (trio := _running_trio()) else call()


async def sleep_async(seconds: float) -> None:
    if library := running_asyncio() or _running_trio():
        await library.sleep(seconds)
    else:
        sleep(seconds)


def is_idle(coroutine: Any) -> bool:
    """Tells whether it waits for a clock, a lock or the network, and not for a task or a thread that works for it."""
    while code := getattr(coroutine, "cr_code", None) or getattr(coroutine, "ag_code", None):
        if code.co_name in _IDLE:
            return True
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "ag_await", None)
    return False


def is_cancellation(error: BaseException) -> bool:
    """Tells whether the caller gave up. A body that only awaited something cancelled has failed like any other."""
    kind = type(error)
    if (kind.__module__, kind.__name__) == ("trio", "Cancelled"):
        return True
    asyncio = running_asyncio()
    if asyncio is None or not isinstance(error, asyncio.CancelledError):
        return False
    cancelling = getattr(asyncio.current_task(), "cancelling", None)  # Python 3.10 cannot tell.
    return cancelling is None or cancelling() > 0
