"""Keeps other runs' data out of the state of an object that serves many runs, as `self.carts[user]` does.

A dict, list or set is *shared* once the agent has added to it between two calls. When a second run uses the object,
each run sees only its own entries of such a collection:

- those that were added while it was the only run that was open;
- those under a key that one of its calls names.

That is what a fresh process, which replays the run alone, has there. An entry that is in doubt is left out, so that the
worst outcome is a miss and not a leak.

Three more rules rest on what the code does with an attribute (`bytecode`):

- A counter stands where it stood at the first call, plus what the run itself has added.
- An attribute that was empty at the first call, and that another run has filled, stays empty unless the body reads it.
- Of a table in which the body only looks keys up, and which has the run's user, only the keys that the run names count.

In any other table of users, the rows that are not those of the call's user count by a digest, and so are not stored.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from hashlib import blake2b
from itertools import product
from typing import Any

from playhead._state.bytecode import Use, amounts_added
from playhead._state.description import replace_fresh_ids, without_held

MAX_RUNS = 1024
_START = "start"
"""Owns what a collection held before it first grew. That may be the first run's data, or may belong to no run."""

_NOUNS = "user", "tenant", "customer", "account", "org"
_SPELLINGS = product(("", "_"), ("", "current_", "active_"), _NOUNS, ("", "id", "_id", "name", "_name"))
USER_NAMES = {case("".join(words)) for words in _SPELLINGS for case in (str.lower, str.upper)}

_CREDENTIAL_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:(?:api)?keys?|tokens?|secrets?|auth(?:orization)?|pass(?:word|wd|phrase)?s?|pwd?|pin|cookies?"
    r"|credentials?|session|jwt)(?:$|[\W_]))|(?:Key|Token|Secret|Password)s?$"
)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z-]{0,20}")
_EPOCH_TIME = re.compile(r"1[7-9]\d{8}(?:\d{3}|\.\d+)?")

Path = tuple[str, ...]


class _Run:
    """What one run has done with the object."""

    def __init__(self) -> None:
        self.named: set[str] = set()
        self.users: set[str] = set()
        """Those of the named keys that an argument such as `user_id` held."""
        self.added: dict[Path, float] = {}


class Users:
    """Knows which run added each entry to the description of one object."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        self._description: Any = None
        self._first: Any = None
        self._at_start: Any = None
        self._owners: dict[Path, dict[Hashable, str | None]] = {}
        self._keyed_by_argument: set[Path] = set()
        self._first_numbers: dict[Path, float] = {}
        self._amounts: dict[str, set[int | None]] = {}
        self._writers: dict[str, str | None] = {}
        """For each attribute that has changed, the run that changed it after its own first call, if one did."""
        self.runs: dict[str, _Run] = {}
        self._first_run: str | None = None
        self._named_by_first_run: set[str] = set()
        self._last_alone: str | None = None

    def begin(self, run: str, description: Any, whole: Any) -> None:
        """A run begins alone. `whole` also has what bodies added, which the agent's next addition brings to light."""
        self.observe(description, run, run)
        self._at_start = whole

    def observe(self, description: Any, run: str, alone: str | None) -> None:
        """`alone` is the run that has been the only open one since it began, if that is this one."""
        owner = alone if alone == self._last_alone else None
        writer = run if run in self.runs else None
        adder = self.runs[run] if writer and (owner or len(self.runs) == 1) else None
        self._note(self._description, description, self._at_start, (), owner, writer, adder)
        self._description, self._last_alone = description, alone

    def own_part(self, run: str, arguments: object, use: Callable[[str], Use]) -> Any:
        """The description that was last observed, as a call of this run with these encoded arguments is to see it."""
        own = self.runs[run] = self.runs.pop(run) if run in self.runs else _Run()
        keys = list(_keys_in("", arguments))
        users = {key for name, key in keys if name in USER_NAMES}
        own.named.update(key for _, key in keys)
        own.users |= users
        if len(self.runs) > MAX_RUNS:
            del self.runs[next(iter(self.runs))]
        if self._first_run is None:
            self._first_run, self._named_by_first_run, self._first = run, own.named, self._description
        description = self._description
        if len(self.runs) > 1 and (self._owners or self._first_numbers):
            description = self._narrowed(description, (), run, use)
        if type(description) is not dict or "$type" not in description:
            return _looked_up(description, "", own, users, use)
        left = [name for name, writer in self._writers.items() if writer not in (None, run)]
        filled = [name for name in left if type(self._first) is dict and not self._first.get(name)]
        unread = [name for name in filled if not self._is_tracked(name) and use(name) is Use.NONE]
        kept = {
            name: _looked_up(part, name, own, users, use) for name, part in description.items() if name not in unread
        }
        return kept | {name: self._first[name] for name in unread if name in self._first}

    def _is_tracked(self, name: str) -> bool:
        return (name,) in self._owners or bool(self._amounts.get(name))

    def _note(
        self, old: Any, new: Any, at_start: Any, path: Path, owner: str | None, writer: str | None, adder: _Run | None
    ) -> None:
        if old == new:
            return
        if len(path) == 1:
            self._writers[path[0]] = writer
        if path and {type(old), type(new)} <= {int, float}:
            self._first_numbers.setdefault(path, old)
            if adder:
                adder.added[path] = adder.added.get(path, 0) + new - old
        if type(new) not in (dict, list):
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
            part_at_start = at_start.get(key) if type(at_start) is dict else None
            self._note(old.get(key), part, part_at_start, (*path, key), owner, writer, adder)

    def _narrowed(self, description: Any, path: Path, run: str, use: Callable[[str], Use]) -> Any:
        if path in self._first_numbers and type(description) in (int, float):
            if (name := path[-1]) not in self._amounts:
                self._amounts[name] = amounts_added(name, self._cls)
            # A total that the body reads may decide its answer.
            if self._amounts[name] == {1} or (self._amounts[name] and use(path[0]) is Use.NONE):
                return self._first_numbers[path] + self.runs[run].added.get(path, 0)
        owners = self._owners.get(path)
        if type(description) is list and owners:
            own = (run, _START) if run == self._first_run else (run,)
            return [item for item, owner in zip(description, owners.values(), strict=False) if owner in own]
        if type(description) is not dict:
            return description
        keys = self._own_keys(owners, path, run) if owners else description
        return {key: self._narrowed(part, (*path, key), run, use) for key, part in description.items() if key in keys}

    def _own_keys(self, owners: dict[Hashable, str | None], path: Path, run: str) -> set[Hashable]:
        named = self.runs[run].named
        if any(owners.get(key, _START) != _START for key in named):
            self._keyed_by_argument.add(path)
        initial = {key for key, owner in owners.items() if owner == _START}
        if run != self._first_run:
            # Only where calls name their keys can the first run's entries be told from those that belong to no run.
            initial = initial - self._named_by_first_run if path in self._keyed_by_argument else set()
        return {*named, *initial, *(key for key, owner in owners.items() if owner == run)}


def _looked_up(table: Any, name: str, run: _Run, users: set[str], use: Callable[[str], Use]) -> Any:
    """`users` are this call's alone. The run's include those of calls inside a body, which a replay does not make."""
    if type(table) is not dict or "$type" in table or run.users.isdisjoint(table) or use(name) is Use.WHOLE:
        return _without_others(table, name, users)
    return {key: entry for key, entry in table.items() if key in run.named}


def _without_others(table: Any, name: object, users: set[str]) -> Any:
    """The description, with a digest in place of the other users' rows of each table in it.

    Credentials stay as they are, because a digest can be neither redacted nor compared with a dummy's.
    """
    if type(table) not in (dict, list) or not table or _CREDENTIAL_NAME.search(str(name)):
        return table
    rows = table if type(table) is dict else dict(enumerate(table))
    others = {} if "$type" in rows else _rows_of_others(rows, users)
    rest = {key: _without_others(row, key, users) for key, row in rows.items() if key not in others}
    if others:
        return {"$type": "table", "own": {str(key): row for key, row in rest.items()}, **_digested(others)}
    return rest if type(table) is dict else list(rest.values())


def _rows_of_others(rows: dict[Any, Any], users: set[str]) -> dict[Any, Any]:
    """A row's user is its key, or stands in a column that is named for users or in which the call's user stands."""
    if not users.isdisjoint(rows):
        return {key: row for key, row in rows.items() if key not in users}
    columns: dict[Any, dict[Any, set[str]]] = {}
    for key, row in rows.items():
        for column, cell in row.items() if type(row) is dict else enumerate(row) if type(row) is list else ():
            if (column in USER_NAMES or users) and (names := {name for _, name in _keys_in("", cell, depth=2)}):
                columns.setdefault(column, {})[key] = names
    with_user = [cells for cells in columns.values() if any(names & users for names in cells.values())]
    named = [cells for name, cells in columns.items() if name in USER_NAMES and (cells in with_user or _are_ids(cells))]
    others = {key for cells in named or with_user[:1] for key, names in cells.items() if not names & users}
    return {key: row for key, row in rows.items() if key in others}


def _are_ids(cells: dict[Any, set[str]]) -> bool:
    """Whether these name several users. A conversation may also keep what was said under `user`."""
    ids = {frozenset(name for name in names if " " not in name or name[0] == "<") for names in cells.values()}
    return len(ids) > 1 and all(ids)


def _digested(rows: dict[Any, Any]) -> dict[str, Any]:
    """What may be a credential or a clock stands beside the digest under its name, for redaction and matching."""
    beside: list[dict[str, Any]] = []
    variables = {value for value in os.environ.values() if len(value) >= 8}

    def steady(name: str, part: Any) -> Any:
        is_clock = type(part) in (int, float) and _EPOCH_TIME.fullmatch(str(part))
        if is_clock or _CREDENTIAL_NAME.search(name) or (type(part) is str and part in variables):
            beside.append({name: part})
            return None
        if type(part) is dict:
            return {key: steady(name if key[:1] == "$" else key, each) for key, each in sorted(part.items())}
        if type(part) is list:
            return [steady(name, each) for each in part]
        if type(part) is str:
            beside.extend({name: time} for time in _TIME.findall(part))
            return _TIME.sub("", part)
        return part

    ids: dict[str, int] = {}
    spelling = json.dumps([[key, steady("value", without_held(rows[key], "", {}))] for key in sorted(rows)])
    spelling = replace_fresh_ids(spelling, lambda fresh, _: ids.setdefault(fresh, len(ids)))
    return {"others": f"digest {blake2b(spelling.encode(), digest_size=8).hexdigest()}", "beside": beside}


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


def _keys_in(name: str, value: object, depth: int = 0) -> Iterator[tuple[str, str]]:
    """The values that could be a dict's key, spelt as a description spells one, each after the name that it has.

    `order.user.id` is still found.
    """
    if type(value) is str and len(value) <= 256:
        yield name, value
    elif type(value) is int and value.bit_length() <= 128:
        yield name, f"<{value}>"
    elif type(value) is dict and depth < 3:
        if "$value" in value:  # A UUID, say.
            yield name, f"<{json.dumps(value, sort_keys=True)}>"
        for key, part in value.items():
            yield from _keys_in(name if key == "id" else key.rpartition(".")[2], part, depth + 1)
