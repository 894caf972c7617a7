"""A `serve` verdict, read as what the caller is to get and when. One that cannot be carried out is a miss."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby
from typing import Any

from playhead import _runtime
from playhead._state import Unrepeatable, Watch
from playhead._values import decode, decode_error, encode

CANCELLED = "cancelled"
# How much longer than in the recording a call waits to be cancelled again.
CANCEL_TIMEOUT_S = 10.0
_ANSWERED = "answered-item"


def with_reply(item: object, sent: object, thrown: BaseException | None) -> dict[str, object]:
    """A generator's item, along with what its consumer sent or threw in return."""
    return {"$type": _ANSWERED, "$value": item, "$reply": _reply(sent, thrown)}


def _reply(sent: object, thrown: BaseException | None) -> dict[str, object]:
    return {"sent": sent} if thrown is None else {"thrown": type(thrown).__qualname__}


class Served:
    def __init__(self, verdict: dict[str, Any], watch: Watch | None, miss: Callable[[str], Exception]) -> None:
        """`miss` reports a miss, and gives the exception to raise."""
        changed = verdict.get("changed")
        self._changed: dict[str, Any] = changed if isinstance(changed, dict) else {}
        self._changes = self._changed.get("changes") or []
        self._watch, self._miss = watch, miss
        self._received = _runtime.now()
        self._returned = verdict.get("returned")
        self._items: list[list[Any]] = verdict.get("items") or []
        self._error: Any = verdict.get("error") or {}
        self._seconds: float = verdict.get("seconds") or 0.0
        self._pace: float = verdict.get("pace") or 0.0
        self._given = 0
        self._expected = _reply(None, None)
        self._thrown: BaseException | None = None

    @property
    def has_items(self) -> bool:
        return self._given < len(self._items)

    def delay(self) -> float:
        """The seconds until the next item, or the outcome, is due."""
        if self.has_items:
            due = self._items[self._given][0] * self._pace
        elif self._error.get("kind") == "abandoned" and self._error.get("message") == CANCELLED:
            self._repeat_changes()
            return self._seconds + CANCEL_TIMEOUT_S
        else:
            due = self._seconds * self._pace
        return max(0.0, float(self._received + due - _runtime.now()))

    def next_item(self) -> Any:
        self._repeat_changes()
        item: Any = self._items[self._given][1]
        self._expected = _reply(None, None)
        self._given += 1
        if isinstance(item, dict) and item.get("$type") == _ANSWERED:
            self._expected = item.get("$reply", {})
            item = item.get("$value")
        return self._rebuilt(decode, item, "a recorded value")

    def check_reply(self, sent: object, thrown: BaseException | None) -> None:
        """What follows an item holds only if the consumer answers it as it did in the recording."""
        try:
            reply = _reply(encode(sent), thrown)
        except Exception as error:
            raise self._miss(f"the value sent after item {self._given} cannot be compared: {error}") from None
        if isinstance(thrown, GeneratorExit) and reply != self._expected:
            if not self.has_items and self._error.get("kind") == "abandoned":
                self._repeat_changes()
            raise thrown
        if reply != self._expected:
            # The values stay out of the message, which nothing has redacted.
            raise self._miss(f"what was sent or thrown into it after item {self._given} differs from the recording")
        self._thrown = thrown

    def outcome(self) -> Any:
        """Returns or raises as the call did."""
        self._repeat_changes()
        if not self._error:
            result = self._rebuilt(decode, self._returned, "a recorded value")
            return self._watch.with_aliases(result, self._changed.get("aliases")) if self._watch else result
        kind, message = self._error.get("kind"), self._error.get("message")
        detail: Any = self._error.get("detail") or {}
        if kind == "abandoned":
            raise self._miss(f"in the recording it was {message or 'abandoned'}, so what came next is not known")
        if kind != "exception":
            raise self._miss(str(message))
        name = str(detail.get("type")).rpartition(":")[2]
        # `contextmanager` requires the very exception that it threw.
        if self._thrown is not None and name == type(self._thrown).__qualname__:
            raise self._thrown
        raise self._rebuilt(decode_error, self._error, "its exception")

    def result(self) -> Any:
        """The outcome, for a function that yields nothing."""
        if self._items:
            raise self._miss("it was recorded as a generator, and is none now")
        return self.outcome()

    def _repeat_changes(self) -> None:
        """Does what the body had done by the next item, or by its end."""
        if not self._changes and not self._changed.get("unrepeated"):
            return
        try:
            due = [each for each in self._changes if not self.has_items or each.get("after", 0) <= self._given]
            batches = [list(batch) for _, batch in groupby(due, lambda each: each.get("time"))]
        except (AttributeError, TypeError):
            raise self._miss("its recorded changes are malformed") from None
        self._changes = self._changes[len(due) :]
        if self._watch is None:
            if due:
                raise self._miss("it changed an argument or an instance that it is not given now")
            return
        try:
            self._watch.repeat(batches, self._changed.pop("unrepeated", None), self._miss)
        except Unrepeatable as reason:
            raise self._miss(f"what it changed cannot be changed again: {reason}") from None

    def _rebuilt(self, read: Callable[[Any], Any], data: Any, what: str) -> Any:
        try:
            return read(data)
        except Exception as error:
            raise self._miss(f"{what} cannot be rebuilt: {error}") from None
