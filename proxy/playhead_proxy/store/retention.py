"""Which runs a store can let go of, to stay within an age and a size."""

import time
from collections.abc import Callable

from playhead_proxy.model import Run, Status
from playhead_proxy.store.catalog import is_kept
from playhead_proxy.store.reader import Store


def expired(
    store: Store, *, max_age: float | None, max_size: int | None, spare: Callable[[Run], bool] = lambda run: False
) -> list[Run]:
    """Oldest first: the runs that ended over `max_age` seconds ago, and more until the rest fit in `max_size` bytes.

    A run that is recording, kept or spared is never among them, so the rest may still not fit.
    """
    if max_age is None and max_size is None:
        return []
    sizes = {} if max_size is None else store.sizes()
    excess = sum(sizes.values()) - (max_size or 0)
    now = time.time()
    chosen = []
    for run in sorted(store.runs(), key=lambda run: (_last_active(run), run.started)):
        if excess <= 0 and (max_age is None or now - _last_active(run) <= max_age):
            break
        if run.status is not Status.RECORDING and not is_kept(run) and not spare(run):
            chosen.append(run)
            excess -= sizes.get(run.id, 0)
    return chosen


def _last_active(run: Run) -> float:
    return run.started if run.ended is None else run.ended
