"""One call's arguments and holders: what counts of them, and what the call does to them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from playhead import _context, _runtime
from playhead._state.changes import Change, Unrecordable, Writer, path_of, spelt
from playhead._state.description import Describer, without_held
from playhead._state.holders import VARIABLES, Holder, history_of, lock, new_name
from playhead._state.layouts import SCALARS, layout_of, layout_of_root
from playhead._state.repeating import Repeater
from playhead._state.snapshot import MAX_NEAR, ROOT, Place, Snapshot
from playhead._values import Unencodable, encode, models

_lanes: WeakKeyDictionary[object, str] = WeakKeyDictionary()
_running: set[Watch] = set()


def watch(arguments: Mapping[str, object], holders: Mapping[str, Holder]) -> Watch | None:
    """None if there is nothing that a call could change. A holder's name starts with `$`, as in `$config.user`."""
    # A class with a metaclass of its own is no scalar, and may not be hashable.
    changeable = {
        name: value for name, value in arguments.items() if type(type(value)) is not type or type(value) not in SCALARS
    }
    return Watch(changeable, holders) if changeable or holders else None


class Watch:
    def __init__(self, arguments: dict[str, object], holders: Mapping[str, Holder]) -> None:
        """`arguments` are those that a body could change."""
        self._holders = holders
        self._histories = {name: history_of(one.value) for name, one in holders.items() if _has_history(one)}
        self._variables = {
            name: {*each.unrepeated} for name, each in self._histories.items() if holders[name].is_variable
        }
        """For each variable that holds an object, the names in it that had stopped counting before this call."""
        self._roots = {name: one.value for name, one in holders.items() if _is_watched(one)} | arguments
        self.has_objects = bool(self._roots or self._histories)
        """If not, there is only `state` to ask for."""
        self._describer = Describer()
        self._snapshot: Snapshot | None = None
        self._changes: list[Change] = []
        self._effects: dict[str, str] = {}
        self._unrepeated: list[tuple[str, str]] = []
        self._yielded = 0
        self._overlapped = False
        self._is_inside: Callable[[], bool] = bool
        self._enclosing: set[Watch] = set()
        self.lost: str | None = None
        """Why what the body did cannot be repeated."""

    def state(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What the holders add to the step's encoded arguments."""
        described = {name: self._given(name) for name, holder in self._holders.items() if holder.counts}
        run = _context.current().run
        state: dict[str, Any] = {}
        held: dict[str, Any] = {}
        for name, given in described.items():
            if run and name in self._histories:
                others = {key: part for key, part in described.items() if key != name}
                given = self._histories[name].own_part(given, self._holders[name], run.id, arguments | others)
            group, _, member = name.partition(".")
            given = without_held(given, member or group[1:], held)
            if member:
                state.setdefault(group, {})[member] = given
            else:
                state[name] = given
        if held:
            state.setdefault(VARIABLES, {}).update(held)
        if models.masked_types and (secrets := self._secrets()):
            state["$secrets"] = secrets
        if objects := {name: each.serial for name, each in self._histories.items() if name not in self._variables}:
            state["$objects"] = {"lane": _lane(), **objects}
        return state

    def _given(self, name: str) -> Any:
        if history := self._histories.get(name):
            return history.given(self._holders[name], self._describer)
        return self._describer.with_digests(self._describer.of(self._holders[name].value))

    def _secrets(self) -> list[Any]:
        """A `SecretStr` among the arguments is stored as a mask, which would not tell one user from another."""
        roots = [self._root(name) for name in self._roots if name not in self._holders]
        found = (place.value for place in Snapshot(roots).places.values() if place.layout is None)
        described = (self._describer.of(value) for value in found if models.SECRET.fits(type(value)))
        return list({repr(each): each for each in described}.values())

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """In a replay, the wait for an answer stands for the body: what other workers do meanwhile does not count.

        A call in a lane, where nothing is a matter of timing, still counts the state as it is.
        """
        with lock:
            for history in self._histories.values():
                history.running[self] = lambda: _lane() is not None
        try:
            yield
        finally:
            with lock:
                self._describer.look_again()
                with suppress(Exception):  # The call's own state has been refused for that already.
                    self._leave(self._histories, has_run=False)
                self._stop()

    def resume(self, is_inside: Callable[[], bool]) -> None:
        """The body is about to run, or to go on. Whatever has changed since it stopped is not its doing."""
        with lock:
            self._is_inside = is_inside
            self._enclosing = {other for other in _running if other._is_inside()}
            rivals = [other for other in _running if other not in self._enclosing]
            for value in self._roots.values() if rivals else ():
                if rival := next((other for other in rivals if other._holds(value)), None):
                    rival._catch_up()  # What has changed so far is its doing.
            try:
                if self._snapshot is None:
                    for history in self._histories.values():
                        while history.undo:
                            history.undo.pop()()
                    self._snapshot = Snapshot(map(self._root, self._roots))
                elif changed := self._snapshot.changed(near=True, far=False):
                    self._take_in(self._histories)
                    self._snapshot.take_over(changed)
                else:
                    self._take_in(self._variables)
            except Exception as error:
                self._lose(error)
            for history in self._histories.values():
                history.running[self] = is_inside
            _running.add(self)
            self._overlapped = bool(rivals)
            for rival in rivals:
                rival._overlapped = True

    def share(self) -> None:
        """The body is waiting for work of its own, and other code runs meanwhile."""
        self._overlapped = True

    def pause(self, *, has_yielded: bool = False) -> None:
        """The body has stopped for now."""
        with lock:
            self._catch_up()
            self._stop()
        if has_yielded:
            self._yielded += 1

    def finish(self, result: object) -> dict[str, Any]:
        """The protocol's `changed`, once the body has ended."""
        aliases: list[dict[str, Any]] = []
        with lock:
            try:
                if self._snapshot and not self.lost:
                    is_running, may_alias = self in _running, type(result) is not str and result is not None
                    has_changed = self._note(near=is_running, far=True, is_last=not may_alias)
                    self._describer.look_again()
                    if has_changed or (is_running and not self._snapshot.is_complete):
                        self._leave(self._histories)
                    elif is_running:
                        self._leave(self._histories.keys() - self._roots.keys())
                    aliases = list(_aliases(self._snapshot, result)) if may_alias else []
            except Exception as error:
                self._lose(error)
            self._stop()
            self._snapshot = None
            for name, before in self._variables.items():
                self._unrepeated += [(name, part) for part in sorted(self._histories[name].unrepeated - before)]
        effects = {name: effect for name, effect in self._effects.items() if name in self._histories}
        found = {"changes": self._changes, "effects": effects, "unrepeated": self._unrepeated, "aliases": aliases}
        return {name: part for name, part in found.items() if part}

    def repeat(self, batches: list[list[Change]], unrepeated: Any, miss: Callable[[str], Exception]) -> None:
        """In a replay, does what the body did. A batch is what it did at one go. Raises Unrepeatable."""
        if not (batches or unrepeated):
            return
        with lock:
            self._take_in(self._histories)
            with suppress(TypeError, ValueError):
                self._freeze(unrepeated or ())
            for batch in batches:
                Repeater(self._roots, self._holders, self._histories, miss).repeat(batch)
            self._describer.look_again()
            self._leave(self._histories, has_run=False)

    def with_aliases(self, result: Any, aliases: Any) -> Any:
        """A recorded result, with today's objects where it was or held ones that the call could reach."""
        follow = Repeater(self._roots, self._holders, self._histories, LookupError).follow
        for alias in aliases if type(aliases) is list else ():
            # A path that leads nowhere, or to something else, leaves the recorded value in place.
            with suppress(Exception):
                value = follow(alias["path"])
                recorded = result[alias["at"]] if "at" in alias and type(result) in (list, dict) else result
                is_certain = len(alias["path"]) == 1 or alias.get("only")
                if _is_alias(value) and (is_certain or encode(value) == encode(recorded)):
                    if "at" not in alias:
                        return value
                    if recorded is not result:
                        result[alias["at"]] = value
        return result

    def _root(self, name: str) -> Place:
        return Place(self._roots[name], None, ROOT, name, self._holders[name].ignored if name in self._holders else ())

    def _holds(self, value: object) -> bool:
        return self._snapshot is not None and id(value) in self._snapshot.places

    def _catch_up(self) -> None:
        """Writes down what the body has done so far to what is near."""
        try:
            has_changed = self._note(near=True, far=False)
            # That may have brought far objects near. Their changes would otherwise be taken for the agent's.
            if has_changed and self._snapshot and self._snapshot.changed(near=True, far=False):
                self._note(near=True, far=True)
            self._leave(self._histories if has_changed else self._variables)
        except Exception as error:
            self._lose(error)

    def _note(self, *, near: bool, far: bool, is_last: bool = False) -> bool:
        """Writes down what has changed, and says whether anything has. After the last look, the copies are not used."""
        if (snapshot := self._snapshot) is None or self.lost:
            return False
        if far and (large := snapshot.changed_out_of_sight()):
            raise Unrecordable(
                f"it changed something inside {spelt(large)}, which is too large to watch item by item. "
                "Leave that attribute out with ignore="
            )
        if not (changed := snapshot.changed(near=near, far=far)):
            return False
        if not far and snapshot.would_hide_changes(changed):
            return self._note(near=near, far=True)
        writer = Writer(snapshot.find, self._effects, is_alone=not self._overlapped and _lane() is not None)
        when: dict[str, object] = {"time": _runtime.now()}
        if self._yielded:
            when["after"] = self._yielded
        if self._overlapped:
            when["overlapped"] = True
        self._changes += [change | when for change in writer.write(changed)]
        # Of bodies that run side by side, only the first to look records a change, or it would be repeated twice.
        for watcher in (_running - self._enclosing) | {self}:
            if watcher._snapshot and not (is_last and watcher is self):
                watcher._snapshot.take_over(changed)
        self._unrepeated += [pair for pair in dict.fromkeys(writer.unrepeated) if pair not in self._unrepeated]
        self._freeze(writer.unrepeated)
        return True

    def _freeze(self, unrepeated: Any) -> None:
        for name, attribute in unrepeated:
            if name in self._histories:
                self._histories[name].unrepeated.add(attribute)

    def _take_in(self, names: Iterable[str]) -> None:
        """Takes the changes to these holders to be the agent's."""
        for name in names:
            self._given(name)

    def _leave(self, names: Iterable[str], *, has_run: bool = True) -> None:
        """Takes the changes to these holders to be the body's."""
        for name in names:
            history = self._histories[name]
            grown = history.changed_by_a_body(self._holders[name], self._describer)
            if has_run and name in self._variables:
                history.unrepeated.update(grown)

    def _stop(self) -> None:
        _running.discard(self)
        self._is_inside, self._enclosing = bool, set()
        for history in self._histories.values():
            history.running.pop(self, None)

    def _lose(self, error: Exception) -> None:
        """No failure to record a change may reach the agent."""
        reason = str(error) if type(error) is Unrecordable else f"its changes could not be recorded: {error!r}"
        self.lost = self.lost or reason
        with suppress(Exception):
            self._leave(self._histories)


def _has_history(holder: Holder) -> bool:
    return holder.counts and bool(holder.view or layout_of_root(holder.value) or type(holder.value).__weakrefoffset__)


def _is_watched(holder: Holder) -> bool:
    return not (holder.view or holder.is_variable) and (_has_history(holder) or not holder.counts)


def _is_alias(value: object) -> bool:
    """Whether it matters that a result is this very object."""
    layout = layout_of(type(value))
    return layout is not None and layout.base not in (tuple, frozenset)


def _aliases(snapshot: Snapshot, result: Any) -> Iterator[dict[str, Any]]:
    """The paths of the objects that the call could reach and that its result is, or holds as items."""
    parts: Iterable[tuple[object, object]] = [(None, result)]
    if type(result) in (list, dict) and len(result) <= MAX_NEAR and not snapshot.find(result):
        items = enumerate(result) if type(result) is list else result.items()
        parts = [(at, part) for at, part in items if type(at) in (int, str)]
    for at, part in parts:
        if type(part) not in SCALARS and (place := snapshot.find(part)) and _is_alias(part):
            with suppress(Unencodable):
                yield {"path": path_of(place)} if at is None else {"at": at, "path": path_of(place)}


def _lane() -> str | None:
    """Names the task or the main thread. Which calls another thread makes may be a matter of timing."""
    asyncio = _runtime.running_asyncio()
    owner = asyncio.current_task() if asyncio else None
    if owner is None and (owner := threading.current_thread()) is not threading.main_thread():
        return None
    if owner not in _lanes:
        _lanes[owner] = new_name()
    return _lanes[owner]
