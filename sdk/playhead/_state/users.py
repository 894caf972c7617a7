"""Keeps other runs' data out of the state of an object that serves many runs, as `self.carts[user]` does.

A dict, list or set is *shared* once the agent has added to it between two calls. When a second run uses the object,
each run sees only its own entries of such a collection:

- those that were added while it was the only run that was open;
- those under a key that one of its calls names.

That is what a fresh process, which replays the run alone, has there. An entry that is in doubt is left out, so that the
worst outcome is a miss and not a leak.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

MAX_RUNS = 1024
_START = "start"
"""Owns what a collection held before it first grew. That may be the first run's data, or may belong to no run."""

Path = tuple[str, ...]


class Users:
    """Knows which run added each entry to the description of one object."""

    def __init__(self) -> None:
        self._description: Any = None
        self._at_start: Any = None
        self._owners: dict[Path, dict[Hashable, str | None]] = {}
        self._keyed_by_argument: set[Path] = set()
        self._named: dict[str, set[str]] = {}
        self._first_run: str | None = None
        self._named_by_first_run: set[str] = set()
        self._last_alone: str | None = None

    def begin(self, run: str, description: Any, whole: Any) -> None:
        """A run begins alone. `whole` also has what bodies added, which the agent's next addition brings to light."""
        self.observe(description, run)
        self._at_start = whole

    def observe(self, description: Any, alone: str | None) -> None:
        """`alone` is the run that has been the only open one since it began, if there is such a run."""
        self._note(self._description, description, self._at_start, (), alone if alone == self._last_alone else None)
        self._description, self._last_alone = description, alone

    def own_part(self, run: str, arguments: object) -> Any:
        """The description that was last observed, as a call of this run with these encoded arguments is to see it."""
        named = self._named[run] = self._named.pop(run, set())
        named.update(_keys_in(arguments))
        if len(self._named) > MAX_RUNS:
            del self._named[next(iter(self._named))]
        if self._first_run is None:
            self._first_run, self._named_by_first_run = run, named
        if len(self._named) == 1 or not self._owners:
            return self._description
        return self._narrowed(self._description, (), run)

    def _note(self, old: Any, new: Any, at_start: Any, path: Path, owner: str | None) -> None:
        if old == new or type(new) not in (dict, list):
            return
        if old is None and path[-1:] == ("ids",):  # A collection has just become large, and these are everyone's.
            old, owner = [], None
        if type(old) is not type(new):
            self._owners.pop(path, None)
            return
        if type(new) is list or "$type" not in new:
            before, now = _entries(old), _entries(new)
            if path in self._owners or set(before) < set(now):
                owners = self._owners.get(path, dict.fromkeys(before, _START))
                others = set(_entries(at_start)) if type(at_start) is type(new) else set()
                self._owners[path] = {entry: owners.get(entry, None if entry in others else owner) for entry in now}
        for key, part in new.items() if type(new) is dict else ():
            self._note(old.get(key), part, at_start.get(key) if type(at_start) is dict else None, (*path, key), owner)

    def _narrowed(self, description: Any, path: Path, run: str) -> Any:
        owners = self._owners.get(path)
        if type(description) is list and owners:
            own = (run, _START) if run == self._first_run else (run,)
            return [item for item, owner in zip(description, owners.values(), strict=False) if owner in own]
        if type(description) is not dict:
            return description
        keys = self._own_keys(owners, path, run) if owners else description
        return {key: self._narrowed(part, (*path, key), run) for key, part in description.items() if key in keys}

    def _own_keys(self, owners: dict[Hashable, str | None], path: Path, run: str) -> set[Hashable]:
        named = self._named[run]
        if any(owners.get(key, _START) != _START for key in named):
            self._keyed_by_argument.add(path)
        initial = {key for key, owner in owners.items() if owner == _START}
        if run != self._first_run:
            # Only where calls name their keys can the first run's entries be told from those that belong to no run.
            initial = initial - self._named_by_first_run if path in self._keyed_by_argument else set()
        return {*named, *initial, *(key for key, owner in owners.items() if owner == run)}


def _entries(collection: Any) -> list[Hashable]:
    """A dict's keys. A list's items go by their content, and equal ones are numbered."""
    if type(collection) is dict:
        return list(collection)
    counts: Counter[str] = Counter()
    entries: list[Hashable] = []
    for spelling in (json.dumps(item, sort_keys=True) for item in collection):
        counts[spelling] += 1
        entries.append((spelling, counts[spelling]))
    return entries


def _keys_in(value: object, depth: int = 0) -> Iterator[str]:
    """The values that could be a dict's key, spelt as a description spells one. `order.user.id` is still found."""
    if type(value) is str and len(value) <= 256:
        yield value
    elif type(value) is int and value.bit_length() <= 128:
        yield f"<{value}>"
    elif type(value) is dict and depth < 3:
        if "$value" in value:  # A UUID, say.
            yield f"<{json.dumps(value, sort_keys=True)}>"
        for part in value.values():
            yield from _keys_in(part, depth + 1)
