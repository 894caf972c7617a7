"""Chooses among runs: those that a user asks to see, and those that have expired."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from playhead_proxy.model import Run, Status
from playhead_proxy.store.catalog import is_kept
from playhead_proxy.store.reader import Store


@dataclass(frozen=True, slots=True)
class RunFilter:
    """What `ls` is asked. A store and a remote are judged by the same code, so they give the same answers."""

    since: float | None = None
    until: float | None = None
    labels: tuple[str, ...] = ()
    """Each is `K=V`, or `K` for any value."""
    grep: str | None = None

    def admits(self, run: Run) -> bool:
        """Judges by all but `grep`, which needs the steps."""
        ended = run.ended or (float("inf") if run.status is Status.RECORDING else run.started)
        return (
            (self.since is None or ended >= self.since)
            and (self.until is None or run.started <= self.until)
            and all(_has_label(run, label) for label in self.labels)
        )


def _has_label(run: Run, label: str) -> bool:
    name, equals, value = label.partition("=")
    return name in run.labels and (not equals or run.labels[name] == value)


def expired(
    store: Store, *, max_age: float | None, max_size: int | None, spare: Callable[[Run], bool] = lambda run: False
) -> list[Run]:
    """Lists, oldest first, the runs that ended over `max_age` seconds ago, and more until the rest fit in `max_size`.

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
