"""Shallow copies of the objects that some roots lead to, by which a change to any of them is found later."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from operator import is_
from typing import Any

from playhead._state import description, libraries
from playhead._state.layouts import CLASS, SCALARS, Layout, layout_of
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
        return description.digest(value, description.MOST_SAMPLED)
    return None


class Snapshot:
    def __init__(
        self,
        roots: Iterable[Place],
        most: float,
        known: Container[int] = (),
        *,
        whole: bool = False,
        earlier: Snapshot | None = None,
    ) -> None:
        """Copies up to `most` values, nearest first, and passes over the ids that are `known`.

        With `whole`, the roots themselves are copied however large they are. What an `earlier` snapshot holds is
        taken over, and not read again.
        """
        self.places: dict[int, Place] = {}
        self.beyond: list[Place] = []
        """The objects that there was no room for."""
        self._copied: list[Place] = []
        places = self.places
        waiting = [places.setdefault(id(root.value), root) for root in roots if id(root.value) not in places]
        sure = len(waiting) if whole else 0
        for number, place in enumerate(waiting):
            cls = type(place.value)
            layout = place.layout = CLASS if place.way is ROOT and issubclass(cls, type) else layout_of(cls)
            size = layout.size(place.value) if layout else 0
            before = earlier.places.get(id(place.value)) if earlier else None
            is_known = before is not None and (before.items is not None or before.attributes is not None)
            fits = is_known or size <= most
            if not fits and number >= sure:
                self.beyond.append(place)
                continue
            items, attributes = (before.items, before.attributes) if before and is_known else place.read()
            place.items, place.attributes = items, attributes
            if items is not None or attributes is not None:
                self._copied.append(place)
            if not fits:
                continue
            most -= size
            if type(items) is dict or type(items) is list:
                for key, part in items.items() if type(items) is dict else enumerate(items):
                    if type(part) not in SCALARS and id(part) not in places and id(part) not in known:
                        waiting.append(places.setdefault(id(part), Place(part, place, ITEM, key)))
            for name, part in attributes.items() if attributes else ():
                most -= 1
                if type(part) not in SCALARS and id(part) not in places and id(part) not in known:
                    waiting.append(places.setdefault(id(part), Place(part, place, ATTRIBUTE, name)))

    def update(self, changed: list[Place]) -> bool:
        """Takes over the new content of another snapshot's places. Says whether any was in this one."""
        mine = [(self.places[id(each.value)], each) for each in changed if id(each.value) in self.places]
        mine = [
            (own, other) for own, other in mine if set(own.ignored) == set(other.ignored) and own not in self.beyond
        ]
        for own, other in mine:
            own.items, own.attributes = other.now
        return bool(mine)

    def changed(self) -> Iterator[Place]:
        return filter(Place.has_changed, self._copied)
