"""Objects that live on from call to call, and the part of their state that the agent gave them."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from threading import RLock
from typing import Any, NamedTuple

from playhead._state.bytecode import Use
from playhead._state.description import Describer
from playhead._state.users import Users
from playhead._values.reflection import ABSENT

VARIABLES = "$variables"
MAX_KEPT_ALIVE = 1024
"""A dict, or an object with slots, cannot be referred to weakly. The history of so many of those is kept."""
MAX_RECENT = 16
"""So many of the holders that runs have used are described again at a run's start and end, to tell what it adds."""
_WHOLE = ""
"""Among the names that no longer count, this stands for the holder itself."""

lock = RLock()
"""Held while state is read or changed. There is only one, because calls may share any of their objects."""


class Holder(NamedTuple):
    value: object
    ignored: Collection[str] = ()
    """The attributes that neither count nor are watched."""
    view: Callable[[Any], dict[str, Any]] | None = None
    """Picks what counts of a value that is not looked into. Changes to such a value are not repeated."""
    counts: bool = True
    """If not, it is only watched for changes."""
    is_variable: bool = False
    """What a body does to a variable is not repeated."""
    use: Callable[[str], Use] = lambda _: Use.WHOLE
    """How the boundary's code uses an attribute of this name. The empty name stands for the value itself."""

    def described(self, describer: Describer) -> Any:
        if self.view:
            return describer.of_view(self.value, self.view(self.value))
        return describer.of_holder(self.value, self.ignored)


class History:
    """What is known of one holder between its calls."""

    def __init__(self, value: Callable[[], object]) -> None:
        self.value = value
        self.serial = new_name()
        self.running: dict[object, Callable[[], bool]] = {}
        """For each call whose body may be changing it, a function that says whether the running code is inside that."""
        self.unrepeated: set[str] = set()
        """The attributes in which a body put what a replay cannot make. They no longer count."""
        self.written: dict[str, float] = {}
        """In a replay, the recorded time of the last change to each place."""
        self.undo: list[Callable[[], None]] = []
        """In a replay, these take the stand-ins out again, for a body that is to run."""
        self.users = Users(type(value()))
        self._given: Any = ABSENT
        self._seen: Any = ABSENT

    def given(self, holder: Holder, describer: Describer) -> Any:
        """Takes whatever has changed since it was last seen to be the agent's doing, unless a body is running."""
        with lock:
            enclosing = [is_inside() for is_inside in list(self.running.values())]
            if self._given is not ABSENT and (not all(enclosing) or _WHOLE in self.unrepeated):
                return self._given
            now = holder.described(describer)
            given = self._merged(self._given, self._seen, now, describer)
            # What an enclosing body did counts for this call alone: a replay of that body would not make this call.
            if not enclosing:
                self._given, self._seen = given, now
            return given

    def own_part(self, given: Any, holder: Holder, run: str, arguments: object) -> Any:
        """What was given, without the entries that other runs added."""
        with lock:
            _recent.pop(self, None)
            _recent[self] = Holder(None, holder.ignored, holder.view)
            if len(_recent) > MAX_RECENT:
                del _recent[next(iter(_recent))]
            self.users.observe(given, run, run if run == _alone else None)
            return self.users.own_part(run, arguments, holder.use)

    def begin_run(self, holder: Holder, run: str) -> None:
        self.users.begin(run, self.given(holder, Describer()), self._seen)

    def end_run(self, holder: Holder, run: str) -> None:
        if run in self.users.runs:
            self.users.observe(self.given(holder, Describer()), run, run if run == _alone else None)

    def changed_by_a_body(self, holder: Holder, describer: Describer) -> Iterator[str]:
        """Takes whatever has changed since it was last seen to be a body's doing. Gives the names of what has grown."""
        with lock:
            before, self._seen = self._seen, holder.described(describer)
            return _accumulated(before, self._seen, _WHOLE)

    def _merged(self, given: Any, seen: Any, now: Any, describer: Describer) -> Any:
        if type(seen) is type(now) and seen == now:
            return given
        if type(seen) is not dict or type(now) is not dict or seen.get("$type") != now.get("$type") or "$value" in now:
            return describer.with_digests(now)
        merged = dict(given) if type(given) is dict and "$value" not in given else {}
        for name in (seen | now).keys() - self.unrepeated:
            merged[name] = self._merged(
                merged.get(name, ABSENT), seen.get(name, ABSENT), now.get(name, ABSENT), describer
            )
        return {name: part for name, part in merged.items() if part is not ABSENT}


def _accumulated(before: Any, now: Any, name: str) -> Iterator[str]:
    """The lists, sets and numbers that differ. The agent's own later changes to those would build on the body's."""
    if before == now or type(before) is not type(now) or type(now) in (str, bool):
        return
    if type(now) is dict and "$value" not in now:
        for key in before.keys() & now.keys():
            yield from _accumulated(before[key], now[key], key)
    else:
        yield name


_process = os.urandom(3).hex()
_serials = count(1)
_histories: dict[int, History] = {}
_kept_alive: dict[int, History] = {}
_recent: dict[History, Holder] = {}
_open_runs: set[str] = set()
_alone: str | None = None
"""The run that has been the only open one since it began."""


def run_started(run: str) -> None:
    global _alone
    with lock:
        _alone = None if _open_runs else run
        _open_runs.add(run)
        if _alone:
            _tell_recent(History.begin_run, run)


def run_ended(run: str) -> None:
    with lock:
        _tell_recent(History.end_run, run)
        _open_runs.discard(run)


def _tell_recent(tell: Callable[[History, Holder, str], None], run: str) -> None:
    for history, holder in list(_recent.items()):
        if (value := history.value()) is not None:
            with suppress(Exception):  # The next call on it will report that.
                tell(history, holder._replace(value=value), run)


def history_of(value: object) -> History:
    key = id(value)
    if found := _histories.get(key):
        return found
    forget = partial(_histories.pop, key)  # It needs none of the module's names, which may go before the value does.
    with suppress(TypeError):
        return _histories.setdefault(key, History(weakref.ref(value, forget)))
    with lock:
        if key not in _kept_alive:
            # What nothing else refers to may hold a connection, as the locals of a finished thread do.
            for unused in [each for each, kept in _kept_alive.items() if sys.getrefcount(kept.value()) <= 2]:
                _recent.pop(_kept_alive.pop(unused), None)
        history = _kept_alive[key] = _kept_alive.pop(key) if key in _kept_alive else History(lambda: value)
        if len(_kept_alive) > MAX_KEPT_ALIVE:
            del _kept_alive[next(iter(_kept_alive))]
        return history


def new_name() -> str:
    """Unlike any other in any process of the run."""
    return f"{_process}-{next(_serials)}"


def _after_fork() -> None:
    global _process
    lock._at_fork_reinit()  # type: ignore[attr-defined]
    _process = os.urandom(3).hex()
    for history in (*_histories.values(), *_kept_alive.values()):
        history.serial, history.running = new_name(), {}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
