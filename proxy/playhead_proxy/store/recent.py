"""A cache with a bound on its memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Self


class Recent[K: Hashable, V]:
    """A mapping that drops its oldest entries while they weigh more than `limit`. The newest always stays.

    Several threads may `get` and `put` at once.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._weight = 0
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: K, value: V, weight: int) -> None:
        with self._lock:
            self.drop(key)
            while self._entries and self._weight + weight > self._limit:
                self.drop(next(iter(self._entries)))
            self._entries[key] = (value, weight)
            self._weight += weight

    def drop(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            self._weight -= entry[1]

    def drop_where(self, condition: Callable[[K], bool]) -> None:
        for key in list(filter(condition, self._entries)):
            self.drop(key)

    def copy(self) -> Self:
        twin = type(self)(self._limit)
        twin._weight, twin._entries = self._weight, self._entries.copy()
        return twin
