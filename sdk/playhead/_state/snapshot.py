"""Shallow copies of the objects that some roots lead to, by which a change to any of them is found later.

The copies form a graph of their own, which is the state that a replay has reached. A path is a way through that graph,
so it tells where an object stood before the changes that have not been taken over yet.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from math import inf
from operator import is_
from typing import Any

from playhead._state import libraries
from playhead._state.description import fingerprint
from playhead._state.layouts import SCALARS, layout_of, layout_of_root
from playhead._values.forms import codec_for

ROOT, ATTRIBUTE, ITEM = "argument", "attribute", "item"
MAX_NEAR = 1000
"""So many values are compared whenever the body stops. The rest are far, and are compared at its end."""
MAX_WATCHED = 100_000
"""Past so many values of the holders, a change to a large collection is repeated, and one inside its items is lost."""

Content = tuple[Any, Any]
"""A copy of an object's items, and one of its attributes. Each is None if it has no such thing."""
_NOTHING = None, None


class Place:
    """Where an object stands, and what it held when it was copied."""

    __slots__ = ("ignored", "is_entered", "is_held", "key", "layout", "now", "parent", "size", "then", "value", "way")

    def __init__(self, value: object, parent: Place | None, way: str, key: Any, ignored: Collection[str] = ()) -> None:
        self.value, self.parent, self.way, self.key, self.ignored = value, parent, way, key, ignored
        self.is_held: bool = parent.is_held if parent else key[:1] == "$"
        self.layout = layout = layout_of(type(value)) if parent else layout_of_root(value)
        self.size = layout.size(value) if layout else 0
        self.is_entered = False
        self.then: Content = _NOTHING
        self.now: Content = _NOTHING

    def trail(self) -> list[Place]:
        """The places from the root to here."""
        trail, place = [self], self
        while place.parent:
            trail.append(place := place.parent)
        return trail[::-1]

    def read(self) -> Content:
        """A library's object has, for items, a mark that differs once it has changed."""
        if (layout := self.layout) is None:
            return _mark(self.value), None
        attributes = layout.attributes(self.value) if layout.attributes else None
        if attributes and self.ignored:
            attributes = {name: part for name, part in attributes.items() if name not in self.ignored}
        return layout.items(self.value) if layout.items else None, attributes

    def has_changed(self) -> bool:
        if self.then == _NOTHING:
            return False
        self.now = items, attributes = self.read()
        return not (_is_same(self.then[0], items) and (attributes is None or _is_same(self.then[1], attributes)))


def _is_same(old: Any, new: Any) -> bool:
    if type(old) is list:
        return len(old) == len(new) and all(map(is_, old, new))
    if type(old) is dict:
        return len(old) == len(new) and all(map(is_, old.values(), new.values())) and all(map(is_, old, new))
    return old is new or bool(old == new)


def _mark(value: object) -> object:
    cls = type(value)
    if (sort := libraries.sort_of(cls)) is libraries.Sort.STREAM:
        return libraries.progress_of(value)
    return fingerprint(value) if codec_for(cls) or (sort is libraries.Sort.DATA and cls.__hash__ is None) else None


def _objects_in(content: Content) -> list[tuple[str, Any, object]]:
    items, attributes = content
    pairs = items.items() if type(items) is dict else enumerate(items) if type(items) is list else ()
    found = [(ITEM, key, part) for key, part in pairs if type(part) not in SCALARS]
    if attributes:
        found += [(ATTRIBUTE, name, part) for name, part in attributes.items() if type(part) not in SCALARS]
    return found


def _ids_in(content: Content) -> set[int]:
    return {id(part) for _, _, part in _objects_in(content)}


class Snapshot:
    def __init__(self, roots: Iterable[Place]) -> None:
        self.places: dict[int, Place] = {}
        self._roots = [self.places.setdefault(id(root.value), root) for root in roots]
        self._near: dict[Place, bool] | None = None
        self._has_old_paths = False
        self.is_complete = True
        """Whether the copies show every change since they were first made. They show none inside a library's object."""
        self._fingerprints: list[tuple[Place, object, list[object], object]] = []
        self._copy(list(self.places.values()))

    def find(self, value: object) -> Place | None:
        """Where the object stands among the copies, if it does."""
        if self._has_old_paths and (place := self.places.get(id(value))) and place not in self._nearest():
            self._everything()
        return self.places.get(id(value))

    def changed(self, *, near: bool, far: bool) -> list[Place]:
        if near and far:
            return [place for place in self._everything() if place.has_changed()]
        nearest = self._nearest()
        places = self._everything() if far else nearest
        return [place for place in places if nearest.get(place, False) is near and place.has_changed()]

    def would_hide_changes(self, changed: list[Place]) -> bool:
        """Whether these changes take a far part out of its place, where no later look would find it."""
        far = (place for place, is_near in self._nearest().items() if not is_near)
        leading = {id(each.value) for place in far for each in place.trail()}
        return bool(leading) and any(leading & (_ids_in(place.then) - _ids_in(place.now)) for place in changed)

    def changed_out_of_sight(self) -> Place | None:
        """A large collection, if something in it that was not copied has changed."""
        for place, parts, known, was in self._fingerprints:
            if fingerprint(parts, known) != was:
                return place
        return None

    def take_over(self, changed: list[Place]) -> None:
        """Makes the new content of these places, which may be another snapshot's, the one to compare with."""
        pairs = ((self.find(other.value), other) for other in changed)
        mine = [
            (own, other) for own, other in pairs if own and own.then != _NOTHING and {*own.ignored} == {*other.ignored}
        ]
        added = {
            id(part): Place(part, own, way, key)
            for own, other in mine
            for way, key, part in (_objects_in(other.now) if own.is_entered else ())
            if not self.find(part)
        }
        for own, other in mine:
            own.then, own.size = other.now, own.layout.size(own.value) if own.layout else 0
            self._near, self._has_old_paths, self.is_complete = None, True, False
        self.places.update(added)
        self._copy(list(added.values()))

    def _copy(self, waiting: list[Place]) -> None:
        """Copies these and what they lead to, nearest first. What has no room is fingerprinted, to notice a change."""
        room, places = MAX_WATCHED, self.places
        unwatched: dict[Place, list[object]] = {}
        for number, place in enumerate(waiting):
            size = place.size if place.is_held else 0  # An argument has been read whole already, to be stored.
            place.is_entered = size <= room
            if not (place.is_entered and place.layout) or place.layout.inherited:
                self.is_complete = False
            if place.is_entered or number < MAX_NEAR:
                place.then = place.read()
            if place.is_entered:
                room = max(0, room - size - len(place.then[1] or ())) if place.is_held else room
                for way, key, part in _objects_in(place.then):
                    if id(part) not in places:
                        waiting.append(places.setdefault(id(part), Place(part, place, way, key)))
            elif type(place.then[0]) is not bytes:
                attribute = place.trail()[:2][-1]
                unwatched.setdefault(attribute, []).append(place.then if number < MAX_NEAR else place.value)
        known = [place.value for place in places.values() if place.then != _NOTHING] if unwatched else []
        self._fingerprints += [(place, parts, known, fingerprint(parts, known)) for place, parts in unwatched.items()]

    def _nearest(self) -> dict[Place, bool]:
        if self._near is None:
            self._near = self._walk(MAX_NEAR)
        return self._near

    def _everything(self) -> Iterable[Place]:
        if self._has_old_paths:
            self.places, self._has_old_paths = {id(place.value): place for place in self._walk(inf)}, False
        return self.places.values()

    def _walk(self, room: float) -> dict[Place, bool]:
        """Gives each place that it reaches through the copies its path, and says whether there was room for it."""
        reached = dict.fromkeys(self._roots, False)
        waiting = list(reached)
        for place in waiting:
            if place.size <= room:
                reached[place], room = True, room - place.size - len(place.then[1] or ())
                for way, key, part in _objects_in(place.then):
                    if (found := self.places.get(id(part))) and found not in reached:
                        found.parent, found.way, found.key, reached[found] = place, way, key, False
                        waiting.append(found)
        return reached
