"""Shallow copies of the objects that some roots lead to, by which a change to any of them is found later."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from operator import is_
from typing import Any

from playhead._state import description, libraries
from playhead._state.layouts import SCALARS, Layout, editable_layout
from playhead._values.forms import codec_for

ROOT, ATTRIBUTE, ITEM = "argument", "attribute", "item"
_LONG = 100_000

Content = tuple[Any, "dict[str, Any] | None"]


class Place:
    """Where an object was first found, and what it held then."""

    __slots__ = ("attributes", "ignored", "items", "key", "layout", "now", "parent", "value", "way")

    def __init__(self, value: object, parent: Place | None, way: str, key: Any, ignored: Collection[str] = ()) -> None:
        self.value, self.parent, self.way, self.key, self.ignored = value, parent, way, key, ignored
        self.layout: Layout | None = None
        self.items: Any = None
        self.attributes: dict[str, Any] | None = None
        self.now: Content = None, None
        """What `has_changed` found."""

    def trail(self) -> list[Place]:
        """From the root to here."""
        trail, place = [self], self
        while place.parent:
            trail.append(place := place.parent)
        return trail[::-1]

    def read(self) -> Content:
        """Its items and attributes now. A library's object has, for items, a mark that differs once it has changed."""
        if (layout := self.layout) is None:
            return _mark(self.value), None
        attributes = layout.attributes(self.value) if layout.attributes else None
        if attributes and self.ignored:
            attributes = {name: part for name, part in attributes.items() if name not in self.ignored}
        return layout.items(self.value) if layout.items else None, attributes

    def has_changed(self) -> bool:
        self.now = items, attributes = self.read()
        return not (_is_same(self.items, items) and _is_same(self.attributes, attributes))


def _is_same(old: Any, new: Any) -> bool:
    # Many times quicker, and as good where most items are the very same objects.
    if type(old) in (list, dict) and len(old) == len(new) > _LONG:
        with suppress(Exception):
            return bool(old == new)
    if type(old) is list:
        return len(old) == len(new) and all(map(is_, old, new))
    if type(old) is dict:
        return len(old) == len(new) and all(map(is_, old.values(), new.values())) and all(map(is_, old, new))
    return old is new or bool(old == new)


def _mark(value: object) -> object:
    cls = type(value)
    if (sort := libraries.sort_of(cls)) is libraries.Sort.STREAM:
        return libraries.progress_of(value)
    if codec_for(cls) or (sort is libraries.Sort.DATA and cls.__hash__ is None):
        return description.fingerprint(value)
    return None


class Snapshot:
    def __init__(
        self,
        roots: Iterable[Place],
        most: float,
        *,
        outer: Snapshot | None = None,
        earlier: Snapshot | None = None,
    ) -> None:
        """Copies up to `most` values, nearest first. What an `earlier` snapshot holds is not read again.

        With `outer`, it goes on where that one had no room: the roots themselves are copied however large they are.
        What there is still no room for is fingerprinted, so that a change there is at least noticed.
        """
        self.places: dict[int, Place] = {}
        self.beyond: list[Place] = []
        """The objects that there was no room for."""
        self._copied: list[Place] = []
        self._fingerprints: list[tuple[Place, object, object]] = []
        places, known = self.places, outer.places if outer else {}
        waiting = [places.setdefault(id(root.value), root) for root in roots if id(root.value) not in places]
        always_copied = len(waiting) if outer else 0
        unwatched: dict[Place, list[object]] = {}
        for number, place in enumerate(waiting):
            layout = place.layout = editable_layout(place.value, is_root=place.way is ROOT)
            size = layout.size(place.value) if layout else 0
            before = earlier.places.get(id(place.value)) if earlier else None
            is_known = before is not None and (before.items is not None or before.attributes is not None)
            fits = is_known or size <= most
            if not fits and number >= always_copied:
                self.beyond.append(place)
                continue
            items, attributes = (before.items, before.attributes) if before and is_known else place.read()
            place.items, place.attributes = items, attributes
            if items is not None or attributes is not None:
                self._copied.append(place)
            if not fits:
                if type(items) is not bytes:
                    unwatched[place] = [items, attributes]
                continue
            most -= size + len(attributes or ())
            parts = items.items() if type(items) is dict else enumerate(items) if type(items) is list else ()
            for way, named in ((ITEM, parts), (ATTRIBUTE, attributes.items() if attributes else ())):
                for key, part in named:
                    if type(part) not in SCALARS and id(part) not in places and id(part) not in known:
                        waiting.append(places.setdefault(id(part), Place(part, place, way, key)))
        if outer:
            for place in self.beyond:
                root = next(each for each in reversed(place.trail()) if id(each.value) in known)
                unwatched.setdefault(root, []).append(place.value)
            self._watched = [place.value for place in (*outer._copied, *self._copied)] if unwatched else []
            self._fingerprints = [(place, parts, self._fingerprint(parts)) for place, parts in unwatched.items()]

    def _fingerprint(self, parts: object) -> object:
        return description.fingerprint(parts, self._watched)

    def changed_out_of_sight(self) -> Place | None:
        """A large collection, if something in it that was not copied has changed."""
        return next((place for place, parts, was in self._fingerprints if self._fingerprint(parts) != was), None)

    def update(self, changed: list[Place]) -> bool:
        """Takes over the new content of another snapshot's places. Says whether any was in this one."""
        pairs = ((self.places.get(id(other.value)), other) for other in changed)
        mine = [
            (own, other)
            for own, other in pairs
            if own and {*own.ignored} == {*other.ignored} and own not in self.beyond
        ]
        for own, other in mine:
            own.items, own.attributes = other.now
        return bool(mine)

    def changed(self) -> Iterator[Place]:
        return filter(Place.has_changed, self._copied)
