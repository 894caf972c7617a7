"""Keeps other users' entries out of the state of an instance that serves many runs, such as `self.carts[user]`.

A dict is taken to be kept by user once it has gained a key that a call of a later run has among its arguments. From
then on, a run's calls see only the entries that its own calls have named, and those from the start that the first run
did not name. That is what a fresh process, which replays that run alone, has in it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

MOST_RUNS = 1024


class Users:
    """Of one holder."""

    def __init__(self) -> None:
        self._first: Any = None
        self._first_run: str | None = None
        self._named_in: dict[str, set[str]] = {}
        self._named_first: set[str] = set()
        """By the first run, whose user may be in the holder by the time that it is first seen."""
        self._by_user: set[tuple[str, ...]] = set()

    def own_part(self, description: Any, run: str, arguments: Iterable[object]) -> Any:
        named = self._named_in[run] = self._named_in.pop(run, set())
        # As a description spells a dict's keys.
        named.update(each if type(each) is str else f"<{each}>" for each in arguments if _can_be_a_key(each))
        if len(self._named_in) > MOST_RUNS:
            del self._named_in[next(iter(self._named_in))]
        if self._first_run is None:
            self._first, self._first_run, self._named_first = description, run, named
        if run == self._first_run and not self._by_user:
            return description
        return self._narrowed(description, self._first, (), named)

    def _narrowed(self, now: Any, first: Any, path: tuple[str, ...], named: set[str]) -> Any:
        if type(now) is not dict or type(first) is not dict:
            return now
        if "$type" not in now and any(key not in first for key in named.intersection(now)):
            self._by_user.add(path)
        if path in self._by_user:
            shared = first.keys() - self._named_first
            return {key: part for key, part in now.items() if key in named or key in shared}
        return {key: self._narrowed(part, first.get(key), (*path, key), named) for key, part in now.items()}


def _can_be_a_key(value: Any) -> bool:
    return (type(value) is str and len(value) <= 256) or (type(value) is int and value.bit_length() <= 128)
