"""Writes down how the objects of a snapshot have changed. docs/internals/protocol.md has the JSON.

A change's `value` is nested under the names on its path, because redaction knows a secret by the name above it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from operator import is_
from typing import Any

from playhead._state.layouts import PYDANTIC_PARTS, SCALARS, is_handle, is_own, layout_of
from playhead._state.libraries import Sort, sort_of
from playhead._state.snapshot import ATTRIBUTE, ITEM, ROOT, Place
from playhead._values import Unencodable, encode, forms
from playhead._values.containers import write_mapping
from playhead._values.contract import MAX_DEPTH, Refusal, is_plain_key
from playhead._values.reflection import ABSENT, name_of

COUNTED, GREW, REPLACED = EFFECTS = ("counted", "grew", "replaced")
MAX_VALUES = 500_000
"""The number of values in one new object that a call stores."""

Change = dict[str, Any]
_Edit = tuple[str, Change]
"""A change without its path, after its effect."""


class Unrecordable(Exception):
    """A change that no replay could repeat."""


def path_of(place: Place) -> list[dict[str, Any]]:
    return [{each.way: encode(each.key)} for each in place.trail()]


def names_on(path: list[dict[str, Any]]) -> list[str]:
    return [key for step in path for key in step.values() if type(key) is str]


def spelt(place: Place) -> str:
    """As in Python, for a message. A dict's keys are left out, because nothing has redacted them."""
    parts = {ROOT: "{}", ATTRIBUTE: ".{}", ITEM: "[...]"}
    return "".join(parts[each.way].format(each.key) for each in place.trail()).lstrip("$")


class Writer:
    """Writes the changes that one look at a snapshot has found."""

    def __init__(self, find: Callable[[object], Place | None], effects: dict[str, str], *, is_alone: bool) -> None:
        """`effects` is kept up to date with the most that was done to each root. If `is_alone`, no other code ran."""
        self.effects = effects
        self.unrepeated: list[tuple[str, str]] = []
        """Each holder's name, with an attribute in which the body put what a replay cannot make."""
        self._find, self._is_alone = find, is_alone
        self._left = 0
        self._met: dict[int, object] = {}
        self._labels: dict[int, int] = {}

    def write(self, places: list[Place]) -> list[Change]:
        """Raises Unrecordable."""
        changes = [change for place in places for change in self._of(place)]
        if self._labels:  # Only now is it known which new objects stand in several places.
            self._met.clear()
            changes = [change for place in places for change in self._of(place)]
        return changes

    def _of(self, place: Place) -> Iterator[Change]:
        if place.layout is None:
            # Workers take jobs from a queue while each other's calls are running.
            is_others = not self._is_alone and sort_of(type(place.value)) is Sort.STREAM
            if not (is_others or _is_private(place, None)):
                raise Unrecordable(f"it changed {spelt(place)}, a {type(place.value).__name__}")
            return
        (old_items, old_attributes), (items, attributes) = place.then, place.now
        try:
            edits = list(self._to_items(place, old_items, items))
            if attributes is not None:
                edits += self._to_mapping(place, ATTRIBUTE, old_attributes, attributes)
            path = path_of(place) if edits else []
        except Unencodable as problem:
            if _is_private(place, None):
                return
            raise Unrecordable(f"what it put in {spelt(place)} could not be recorded: {problem}") from None
        for effect, edit in edits:
            root = place.trail()[0].key
            self.effects[root] = max(self.effects.get(root, COUNTED), effect, key=EFFECTS.index)
            for name in reversed(names_on(path)):
                edit["value"] = {name: edit["value"]}
            yield {"path": path, **edit}

    def _to_items(self, place: Place, old: Any, new: Any) -> Iterable[_Edit]:
        if type(old) is dict:
            return self._to_mapping(place, ITEM, old, new)
        if type(old) is list:
            return self._to_list(place, old, new)
        if old == new:
            return ()
        if type(old) is set:
            added, removed = (encode(members)["$value"] for members in (new - old, old - new))  # type: ignore
            effect = COUNTED if place.key in PYDANTIC_PARTS else GREW
            return [(effect, {"do": "members", "value": added, "remove": removed})]
        is_bytes = isinstance(place.value, bytearray)
        return [(GREW, {"do": "fill", "value": encode(new if is_bytes else place.value)})]

    def _to_list(self, place: Place, old: list[Any], new: list[Any]) -> Iterator[_Edit]:
        at = _common(old, new)
        if at == len(old) == len(new):
            return
        dropped = 0 if at == len(old) else _slid(old, new)
        if dropped is not None:
            added = [self._stored(place, None, item) for item in new[len(old) - dropped :]]
            kept = {"keep": len(new)} if dropped else {}
            yield GREW, {"do": "append", "at": len(old), "length": len(old), **kept, "value": added}
            return
        tail = _common(old[at:][::-1], new[at:][::-1])
        added = [self._stored(place, None, item) for item in new[at : len(new) - tail]]
        yield GREW, {"do": "splice", "at": at, "remove": len(old) - tail - at, "length": len(old), "value": added}

    def _to_mapping(self, place: Place, way: str, old: dict[Any, Any], new: dict[Any, Any]) -> Iterator[_Edit]:
        differing = {key: part for key, part in new.items() if not _is_same(old.get(key, ABSENT), part)}
        counted = {key: n for key, n in differing.items() if type(n) is int and _is_same(old.get(key, 0), n - 1)}
        if counted:
            yield COUNTED, {"do": "count", "way": way, "names": encode(list(counted)), "value": _mapping(counted)}
        written, effect = {}, COUNTED
        for key, part in differing.items():
            was = old.get(key, ABSENT)
            if key in counted or (stored := self._stored(place, (way, key, was), part)) is ABSENT:
                continue
            written[key] = stored
            is_stand_in = type(stored) is dict and stored.get("$type") == "stand-in"
            is_cache = any("cache" in name for name in _attributes_on(place, key if way is ATTRIBUTE else None))
            if not (is_stand_in or is_cache):
                has_grown = type(part) in (int, float) or (was is ABSENT and way is ITEM)
                effect = max(effect, GREW if has_grown else REPLACED, key=EFFECTS.index)
        removed = [key for key in old if key not in new]
        last = _moved(old, new) if way is ITEM else []
        if written or removed or last:
            edit = {"do": "set", "way": way, "value": _mapping(written)}
            edit.update((name, encode(keys)) for name, keys in (("remove", removed), ("last", last)) if keys)
            yield GREW if removed and effect is COUNTED else effect, edit

    def _stored(self, place: Place, slot: tuple[str, Any, object] | None, value: object) -> Any:
        """A value that the body stored, or what a replay is to do without it. ABSENT means to leave the old one."""
        self._left = MAX_VALUES
        try:
            return self._put(value, ())
        except Unencodable:
            way, key, was = slot or (ITEM, None, ...)
            root, name = place.trail()[0].key, key if way is ATTRIBUTE or place.key in PYDANTIC_PARTS else None
            is_private = _is_private(place, name)
            if not (is_private or root[:1] == "$"):
                raise
            if type(key) is str:
                self.unrepeated.append((root, key))
            # Code that makes a private client when it is first needed will make it in a replay too.
            if is_private and (was is None or was is ABSENT):
                return ABSENT
            return {"$type": "stand-in", "$value": type(value).__name__, "$handle": is_handle(type(value))}

    def _put(self, value: Any, enclosing: tuple[int, ...]) -> Any:
        cls = type(value)
        self._left -= 1
        if self._left < 0 or len(enclosing) > MAX_DEPTH // 3 or id(value) in enclosing:
            raise Unencodable(name_of(cls), "it is too large or too deep, or contains itself")
        if cls in SCALARS:
            return encode(value)
        layout, place = layout_of(cls), self._find(value)
        if layout is None:
            try:
                return encode(value)
            except Unencodable:
                if place is None or callable(value):
                    raise
        is_mutable = layout is None or layout.base not in (tuple, frozenset)
        if place is not None and is_mutable:
            return {"$type": "same-as", "$value": path_of(place)}
        if is_mutable and id(value) in self._met:
            self._labels.setdefault(id(value), len(self._labels))
        self._met[id(value)] = value
        written = self._new(value, lambda part, _: self._put(part, (*enclosing, id(value))))
        label = self._labels.get(id(value))
        return written if label is None else {"$type": "shared", "$label": label, "$value": written}

    def _new(self, value: Any, put: Callable[[object, str], Any]) -> Any:
        cls = type(value)
        if cls is list:
            return [put(item, "") for item in value]
        if cls is dict and all(map(is_plain_key, value)):
            return {key: put(item, "") for key, item in value.items()}
        try:
            return forms.write(value, put)
        except Refusal as refusal:
            layout = layout_of(cls)
            if not (layout and layout.attributes and forms.is_plain_class(cls) and is_own(cls)):
                raise Unencodable(name_of(cls), str(refusal)) from None
        return {"$type": "object", "$class": name_of(cls), "$value": write_mapping(layout.attributes(value), put)}


def _mapping(values: dict[Any, Any]) -> object:
    """The values are JSON already, and the keys are not."""
    if all(map(is_plain_key, values)):
        return values
    return [{key: part} if is_plain_key(key) else [encode(key), part] for key, part in values.items()]


def _is_private(place: Place, name: object) -> bool:
    """Whether the place is reached through an attribute that only its own class should use, or through a cache."""
    return any(each[:1] == "_" or "cache" in each for each in _attributes_on(place, name))


def _attributes_on(place: Place, last: object) -> list[str]:
    names = [*(each.key for each in place.trail() if each.way is ATTRIBUTE), last]
    return [name for name in names if type(name) is str and name not in PYDANTIC_PARTS]


def _is_same(old: object, new: object) -> bool:
    return old is new or (type(old) is type(new) and type(old) in SCALARS and old == new)


def _common(one: list[Any], other: list[Any]) -> int:
    """How many items at their starts are the same."""
    return sum(takewhile(bool, map(is_, one, other)))


def _slid(old: list[Any], new: list[Any]) -> int | None:
    """How many items fell off the front, if the list is a window onto which others were appended."""
    dropped = next((at for at, item in enumerate(old) if new and item is new[0]), 0)
    rest = len(old) - dropped
    return dropped if dropped and len(new) > rest == _common(old[dropped:], new) else None


def _moved(old: dict[Any, Any], new: dict[Any, Any]) -> list[Any]:
    """The keys to move to the end, in turn, for the dict to have its new order. Empty if they were all just added."""
    earlier, keys = iter(old), list(new)
    last = keys[sum(1 for _ in takewhile(lambda key: key in old and key in earlier, keys)) :]
    return last if any(key in old for key in last) else []
