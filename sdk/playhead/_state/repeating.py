"""Makes recorded changes to today's objects.

The changes come from a fixture, so nothing in them is trusted. A path leads only through objects that are looked into,
and an edit goes to a container's or an instance's raw storage, and to no name that would hide a method.
"""

from __future__ import annotations

import sys
from array import array
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import MemberDescriptorType
from typing import Any

from playhead._state.changes import Change, names_on
from playhead._state.description import Describer
from playhead._state.holders import History, Holder
from playhead._state.layouts import PYDANTIC_PARTS, Layout, is_class_data, is_own, layout_of, layout_of_root
from playhead._state.snapshot import ATTRIBUTE, ITEM, ROOT
from playhead._values import Undecodable, decode, forms
from playhead._values.containers import read_mapping
from playhead._values.contract import Get, Refusal, Tagged, expect
from playhead._values.reflection import ABSENT, blank, class_attribute, descends, find, is_data_name, store


class Unrepeatable(Exception):
    """The recorded changes do not fit today's objects."""


class _Gone(Refusal):
    """A container lacks the item that a path names."""


class Repeater:
    def __init__(
        self,
        roots: Mapping[str, object],
        holders: Mapping[str, Holder],
        histories: Mapping[str, History],
        miss: Callable[[str], Exception],
    ) -> None:
        self._roots, self._holders, self._histories = roots, holders, histories
        self._shared: dict[int, object] = {}
        readers = {"same-as": self._same_as, "shared": self._one_object, "object": _object}
        self._get = partial(decode, extra={**readers, "stand-in": lambda data, _: StandIn(data, miss)})

    def repeat(self, changes: list[Change]) -> None:
        """All paths are followed before any edit, because they tell where things were before. Raises Unrepeatable."""
        try:
            for edit in [self._prepared(expect(change, dict)) for change in changes]:
                edit()
        except (Refusal, Undecodable) as problem:
            raise Unrepeatable(str(problem)) from None
        except Exception as error:
            raise Unrepeatable(f"a recorded change is malformed ({type(error).__name__})") from None

    def follow(self, path: Any) -> Any:
        """Raises Refusal."""
        name = expect(expect(expect(path, list)[0], dict)[ROOT], str)
        if name not in self._roots:
            raise Refusal(f"it has no {name.lstrip('$')} now that could be changed")
        value = self._roots[name]
        for position, step in enumerate(path[1:]):
            layout = _layout(value, is_root=position == 0)
            if ATTRIBUTE in expect(step, dict):
                key, attributes = expect(step[ATTRIBUTE], str), layout.attributes(value) if layout.attributes else {}
                self._refuse_ignored(name, [key] if position == 0 else [])
                if (value := attributes.get(key, ABSENT)) is ABSENT:
                    raise _Gone(f"{name.lstrip('$')} has no {key} now")
            else:
                value = _item(value, layout, decode(step[ITEM]))
        return value

    def _refuse_ignored(self, root: str, names: Iterable[object]) -> None:
        if root in self._holders and any(name in self._holders[root].ignored for name in names):
            raise Refusal("a recorded change reaches an attribute that is ignored")

    def _prepared(self, change: Change) -> Callable[[], None]:
        path = expect(change["path"], list)
        history = self._histories.get(path[0][ROOT])
        try:
            target = self.follow(path)
            layout = _layout(target, is_root=len(path) == 1)
        except _Gone:
            if history is None:
                raise
            return lambda: None  # It was made by a call of another run, which this process has not been through.
        content = change["value"]
        for _ in names_on(path):
            [content] = expect(content, dict).values()
        match change["do"], layout.base:
            case "set" | "count", _:
                values = read_mapping(content, self._get)
                if len(path) == 1 and change["way"] == ATTRIBUTE:
                    self._refuse_ignored(path[0][ROOT], [*values, *expect(decode(change.get("remove", [])), list)])
                return lambda: _edit_mapping(target, layout, change, values, history)
            case "append" | "splice", base if base is list or base is deque:
                items = [self._get(item) for item in expect(content, list)]
                return lambda: _edit_list(target, base, change, items, history)
            case "members", base if base is set:
                sets = [decode({"$type": "set", "$value": each}) for each in (content, change["remove"])]
                return lambda: _edit_set(target, *sets)
            case "fill", base if base is not None:
                filling = decode(content)
                return lambda: _fill(target, base, filling)
        raise Refusal(f"the change that was recorded does not fit a {type(target).__name__}")

    def _same_as(self, data: Tagged, get: Get) -> object:
        if callable(value := self.follow(data["$value"])) and layout_of(type(value)) is None:
            raise Refusal("a recorded change would move a function")
        return value

    def _one_object(self, data: Tagged, get: Get) -> object:
        if (label := expect(data["$label"], int)) not in self._shared:
            self._shared[label] = get(data["$value"])
        return self._shared[label]


def _layout(value: object, *, is_root: bool) -> Layout:
    if value is None or type(value) is StandIn:
        raise _Gone("the object that it changed is not there now")
    if layout := layout_of_root(value) if is_root else layout_of(type(value)):
        return layout
    raise Refusal(f"a recorded change leads into a {type(value).__name__}")


def _item(container: Any, layout: Layout, key: Any) -> Any:
    if layout.base in (dict, OrderedDict):
        found = dict.get(container, key, ABSENT)
    elif layout.base in (list, tuple, deque):
        is_there = 0 <= expect(key, int) < layout.base.__len__(container)
        found = layout.base.__getitem__(container, key) if is_there else ABSENT
    else:
        raise Refusal(f"a {type(container).__name__} has no items")
    if found is ABSENT:
        raise _Gone("the item that it changed is not there now")
    return found


def _object(data: Tagged, get: Get) -> object:
    name = expect(data["$class"], str)
    try:
        instance = blank(find(name, lambda cls: forms.is_plain_class(cls) and is_own(cls)))
        for attribute, value in read_mapping(data["$value"], get).items():
            _set_attribute(instance, attribute, value)
    except Refusal as refusal:
        raise Undecodable(name, str(refusal)) from None
    return instance


def _set_attribute(target: Any, name: object, value: object) -> None:
    """ABSENT removes it."""
    name = expect(name, str)
    if issubclass(type(target), type):
        if not is_class_data(target, name) or class_attribute(type(target), name) is not ABSENT:
            raise Refusal(f"{name} is no data of the class")
        if value is not ABSENT:
            type.__setattr__(target, name, value)
        elif name in vars(target):
            type.__delattr__(target, name)
        return
    hidden = class_attribute(type(target), name)
    is_pydantics = name in PYDANTIC_PARTS and type(hidden) is MemberDescriptorType
    if not (is_data_name(type(target), name) or is_pydantics or descends(type(hidden), "functools", "cached_property")):
        raise Refusal(f"setting {name} would hide a method")
    store(target, name, value)


def _edit_mapping(target: Any, layout: Layout, change: Change, values: dict[Any, Any], history: History | None) -> None:
    base, is_attributes = layout.base, change["way"] == ATTRIBUTE
    if layout.attributes is None if is_attributes else base not in (dict, OrderedDict):
        raise Refusal(f"the change that was recorded does not fit a {type(target).__name__}")

    def read(key: Any) -> Any:
        return dict.get(layout.attributes(target) if is_attributes and layout.attributes else target, key, ABSENT)

    def write(key: Any, value: object) -> None:
        if is_attributes:
            _set_attribute(target, key, value)
        elif value is not ABSENT:
            base.__setitem__(target, key, value)
        elif read(key) is not ABSENT:
            base.__delitem__(target, key)

    def undoer(key: Any, old: object, stand_in: object) -> Callable[[], None]:
        return lambda: write(key, old) if read(key) is stand_in else None

    removed = dict.fromkeys(expect(decode(change.get("remove", [])), list), ABSENT)
    for key, value in (removed | values).items():
        if history and _is_overtaken(history, change, key if type(key) in (str, int) else id(key)):
            continue
        if history and type(value) is StandIn:
            history.undo.append(undoer(key, read(key), value))
        write(key, value)
    for key in expect(decode(change.get("last", [])), list):
        if (value := read(key)) is not ABSENT:
            write(key, ABSENT)
            write(key, value)


def _is_overtaken(history: History, change: Change, key: object = "") -> bool:
    """Calls that race may be served in another order, and a counter must still end where it did."""
    place, moment = f"{change['path']} {key}", float(change.get("time", 0))
    if moment < history.written.get(place, 0):
        return True
    history.written[place] = moment
    return False


def _edit_list(target: Any, base: Any, change: Change, added: list[Any], history: History | None) -> None:
    items = list(base.__iter__(target))
    at, length = expect(change["at"], int), expect(change["length"], int)
    if change["do"] == "append":
        is_late = history is not None and _is_overtaken(history, change)
        items += _not_among(items[at:], added) if change.get("overlapped") and not is_late else added
        items = items[-expect(change["keep"], int) :] if "keep" in change else items
    elif len(items) == length:
        items[at : at + expect(change["remove"], int)] = added
    elif at == 0 and change["remove"] == length:
        items = added
    elif not (change.get("overlapped") and len(items) == length - change["remove"] + len(added)):
        raise Refusal(f"it edited a list of {length} items, which has {len(items)} now")
    base.clear(target)
    base.extend(target, items)


def _not_among(present: list[Any], added: list[Any]) -> list[Any]:
    """What other code appended while the body ran was recorded with it, and that code has appended it again."""
    describer = Describer()
    known, missing = [describer.of(item) for item in present], []
    for item in added:
        if known and (described := describer.of(item)) in known:
            known.remove(described)
        else:
            missing.append(item)
    return missing


def _edit_set(target: Any, added: Any, removed: Any) -> None:
    set.difference_update(target, removed)
    set.update(target, added)


def _fill(target: Any, base: type, filling: Any) -> None:
    if base is bytearray:
        bytearray.__setitem__(target, slice(None), expect(filling, bytes))
    elif base is array and expect(filling, array).typecode == target.typecode:
        target[:] = filling
    elif base.__name__ == "ndarray" and (expect(filling, base).shape, filling.dtype) == (target.shape, target.dtype):
        sys.modules["numpy"].copyto(target, filling)
    else:
        raise Refusal(f"what it wrote does not fit the {type(target).__name__} now")


class StandIn:
    """Takes the place of what a body stored and a replay cannot make. To use it is a miss; to close it does nothing."""

    __slots__ = ("__is_handle", "__miss", "__name")

    def __init__(self, data: Tagged, miss: Callable[[str], Exception]) -> None:
        self.__name, self.__is_handle, self.__miss = (
            expect(data["$value"], str)[:200],
            data.get("$handle") is True,
            miss,
        )

    def __getattr__(self, name: str) -> Any:
        if self.__is_handle and name in ("close", "aclose", "shutdown", "dispose"):
            return lambda *_, **__: _Done()
        return self._used()

    def __bool__(self) -> bool:
        return self.__is_handle or bool(self._used())

    def _used(self, *_: object, **__: object) -> Any:
        raise self.__miss(f"the agent uses the {self.__name} that it stored, which could not be recorded")

    __repr__ = __len__ = __iter__ = __getitem__ = __setitem__ = __contains__ = __call__ = __eq__ = _used
    __enter__ = __exit__ = __aenter__ = __aexit__ = __aiter__ = __next__ = __anext__ = __await__ = _used
    __hash__ = object.__hash__


class _Done:
    """Some handles are closed with `await`."""

    def __await__(self) -> Any:
        return iter(())
