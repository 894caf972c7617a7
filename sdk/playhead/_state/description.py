"""An object's state as JSON that is only compared, never rebuilt.

Attributes keep their names, so that redaction knows a secret by the attribute that holds it. A part that is too large
to spell out counts by a digest of all of its content.
"""

from __future__ import annotations

import json
import marshal
import re
from _pickle import Pickler
from binascii import crc32
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from playhead._hook import generated_ids
from playhead._state import libraries
from playhead._state.layouts import BYTES_PER_VALUE, CLASS, SCALARS, Layout, layout_of, layout_of_root
from playhead._state.libraries import Sort, is_of_this_process, without_inherited
from playhead._values import Unencodable, encode
from playhead._values.contract import is_plain_key
from playhead._values.forms import codec_for
from playhead._values.reflection import state_of

MAX_SPELT = 2000
"""The number of values in one attribute that are spelt out."""

_MAX_MEMBERS = 100
_MAX_SPLITS = 3
_DEEPEST = 30
_MANGLED = re.compile(r"_[A-Z][A-Za-z0-9]*(__\w+)")
_UUID = re.compile(r"[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}")
_HELD = "$held"

_has_met_held = False
"""Most programs hold no cookies and no connection, and need not look for them in each description."""


class _TooLarge(Exception):
    pass


class Large(str):
    """Stands for a large part until its digest is needed. It is equal to another only for the very same object."""

    __slots__ = ()


class Describer:
    def __init__(self) -> None:
        self._left = 0
        self._large: dict[str, object] = {}
        self._marks: dict[tuple[int, int], Large] = {}

    def of_holder(self, value: object, ignored: Collection[str]) -> Any:
        layout = layout_of_root(value)
        if layout is None or layout.base is not None or codec_for(type(value)):
            return self.of(value)
        return _whole(value, layout, partial(self.of, enclosing=(id(value),)), ignored)

    def of_view(self, value: object, parts: dict[str, Any]) -> Any:
        described = {_key(name): self.of(part) for name, part in parts.items()}
        return _with_held({"$type": type(value).__name__, **described}, value)

    def of(self, value: object, splits: int = 0, enclosing: tuple[int, ...] = ()) -> Any:
        if type(value) is str and len(value) < BYTES_PER_VALUE and value.isascii():
            return value
        self._left = MAX_SPELT
        try:
            return self._spell(value, enclosing)
        except _TooLarge:
            layout = layout_of(type(value))
        if layout and splits < _MAX_SPLITS and layout.size(value) <= _MAX_MEMBERS and layout.base in (None, dict):
            return _whole(value, layout, partial(self.of, splits=splits + 1, enclosing=(*enclosing, id(value))))
        key = id(value), layout.size(value) if layout else 0
        if key not in self._marks:
            self._marks[key] = Large(f"{key} {fingerprint(value)}")
            self._large[self._marks[key]] = value
        return self._marks[key]

    def look_again(self) -> None:
        """A large part is read once, until this is called."""
        self._marks.clear()

    def with_digests(self, description: Any) -> Any:
        """A description of this describer's, as it is to be sent."""
        if type(description) is Large:
            value = self._large[description]
            hashed, ids = _digest(value)
            return {"$type": "large", "$value": f"{type(value).__name__} {hashed}", **({"ids": ids} if ids else {})}
        if self._large and type(description) is dict:
            return {name: self.with_digests(part) for name, part in description.items()}
        return description

    def _spell(self, value: Any, enclosing: tuple[int, ...]) -> Any:
        cls = type(value)
        self._left -= 1 + len(value) // BYTES_PER_VALUE if cls is str or cls is bytes else 1
        if self._left < 0:
            raise _TooLarge
        if cls in SCALARS:
            if (cls is str and value.isascii()) or (cls is int and value.bit_length() < 64):
                return value
            return None if cls is float and is_of_this_process("", value) else encode(value)
        if id(value) in enclosing:
            return {"$type": "cycle", "$value": len(enclosing) - enclosing.index(id(value))}
        if len(enclosing) > _DEEPEST:
            raise _TooLarge
        describe = partial(self._spell, enclosing=(*enclosing, id(value)))
        if codec := codec_for(cls):
            return {"$type": codec.name, "$value": describe(codec.encode(value))}
        if (layout := layout_of(cls)) is None:
            leaf = _leaf(value, describe)
            return _with_held(leaf, value) if libraries.sort_of(cls) in (Sort.CLIENT, Sort.OTHER) else leaf
        if layout.size(value) > self._left:
            raise _TooLarge
        return _whole(value, layout, describe)


def _whole(value: Any, layout: Layout, describe: Any, ignored: Collection[str] = ()) -> Any:
    content = _content(layout.items(value), value, describe) if layout.items else None
    if layout.attributes is None:
        return content
    whole = {"$type": (value if layout is CLASS else type(value)).__name__}
    for name, part in _named(layout.attributes(value)):
        # One that is None, or holds a lock or a connection, is as good as one that is not there.
        if name not in ignored and not is_of_this_process(name, part) and (found := describe(part)) is not None:
            whole[name] = found
    if layout.inherited:
        inherited = {name: part for name, part in state_of(value).items() if name in layout.inherited}
        whole = _with_held(describe(libraries.settings_of(inherited)) | whole, value)
    return whole if content is None else {**whole, "items()": content}


def _with_held(description: Any, value: object) -> Any:
    global _has_met_held
    if not (held := libraries.held_by(value)):
        return description
    _has_met_held = True
    return {**(description or {}), _HELD: held}


def without_held(description: Any, path: str, found: dict[str, Any]) -> Any:
    """Moves cookies and databases to `found`, under their paths. A replay may lack them, and they then do not count."""
    if not _has_met_held or type(description) not in (dict, list):
        return description
    if type(description) is list:
        return [without_held(item, f"{path}[{index}]", found) for index, item in enumerate(description)]
    rest = {}
    for name, part in description.items():
        if name == _HELD:
            found.update((f"{path}.{what}", held) for what, held in part.items())
            continue
        left = without_held(part, f"{path}.{name}", found)
        if left is not None or part is None or "$type" not in description:
            rest[name] = left
    return None if _HELD in description and not rest else rest


def _content(items: Any, value: object, describe: Any) -> Any:
    if type(items) is list:
        return [describe(item) for item in items]
    if type(items) is set:
        return {"$type": "set", "$value": sorted(map(describe, items), key=_spelling)}
    if type(items) is dict:
        named = ((_key(key), item) for key, item in without_inherited(items).items())
        return {name: describe(item) for name, item in named if not is_of_this_process(name, item)}
    try:
        return encode(value)
    except Unencodable:  # An array of objects, whose bytes are addresses.
        return describe(value.tolist()) if hasattr(value, "tolist") else describe(items)


def _key(key: Any) -> str:
    if (type(key) is str and key.isidentifier()) or is_plain_key(key):
        return key  # type: ignore[no-any-return]
    describer = Describer()
    return f"<{_spelling(without_held(describer.with_digests(describer.of(key)), '', {}))}>"


def _spelling(description: object) -> str:
    return json.dumps(description, sort_keys=True)


def _named(attributes: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Under the names that the class's code uses."""
    for name, part in attributes.items():
        if name in ("__pydantic_private__", "__pydantic_extra__"):
            yield from ((_key(key), item) for key, item in (part or {}).items())
        elif name[:1] != "_":
            yield name if name.isidentifier() else _key(name), part
        elif name[:2] != "__":
            yield found[1] if (found := _MANGLED.fullmatch(name)) else name, part


def _leaf(value: Any, describe: Any) -> Any:
    """None for an object of which nothing counts."""
    cls = type(value)
    if cls is FunctionType and "__playhead_boundary__" in vars(value):
        return None
    if cls in (FunctionType, BuiltinFunctionType, ModuleType) or issubclass(cls, type):
        return f"<{value.__name__}>"
    if cls is MethodType:
        return {"$type": "method", "name": describe(value.__func__), "of": describe(value.__self__)}
    if cls is partial:
        return {"$type": "partial", "of": describe([value.func, *value.args]), "keywords": describe(value.keywords)}
    if (sort := libraries.sort_of(cls)) is Sort.SECRET:
        # Under this name it is always redacted, and its placeholder tells one user from another.
        secret = state_of(value).get("_secret_value")
        return {"$type": "secret", "password": secret.decode("latin-1") if type(secret) is bytes else str(secret)}
    if sort is Sort.ENCODABLE:
        with suppress(Unencodable):
            return encode(value)
    if sort is Sort.DATA:
        return {"$type": cls.__name__, "$value": describe(libraries.value_of(value))}
    settings = libraries.settings_of(value) if sort is Sort.CLIENT else None
    return {"$type": cls.__name__, **describe(settings)} if settings else None


def fingerprint(value: object, known: Iterable[object] = ()) -> object:
    """Differs once anything that the value leads to has changed. What is `known` is not looked into.

    It holds only within one process, and is many times quicker than a digest, because pickle walks the containers.
    """
    pickler = _Fingerprinter()
    pickler.memo = {id(each): (number, each) for number, each in enumerate(known)}
    try:
        pickler.dump(value)
    except RuntimeError:  # It is nested too deep, or another thread is changing it.
        return _digest(value)[0]
    return pickler.checksum


class _Fingerprinter(Pickler):
    def __init__(self) -> None:
        self.checksum = 0
        super().__init__(self, protocol=4)

    def write(self, data: bytes) -> None:
        self.checksum = crc32(data, self.checksum)

    def reducer_override(self, value: Any) -> Any:
        """Writes any object but a built-in container as a list of its parts, so that none of its own code runs."""
        if value is list:
            return NotImplemented
        layout = layout_of(type(value))
        parts: list[object] = []
        if layout and layout.attributes and not layout.items and not codec_for(type(value)):
            parts.append(layout.attributes(value))
        else:
            content = _parts(value, parts.append)
            parts.append(content if type(content) is list else crc32(content))
        return list, (), None, iter(parts)


def _digest(root: object) -> tuple[str, list[str]]:
    """A hash of all that the object leads to, which is the same in each process, and the fresh ids among that.

    An id that this process made stands in the hash as its number in that list, so that matching can pair it.
    """
    hashed = blake2b(digest_size=8)
    waiting, seen = [root], {id(root)}
    ids: dict[str, int] = {}

    def later(part: object) -> object:
        if type(part) in SCALARS:
            return part
        is_new = id(part) not in seen
        if is_new or type(part) in (tuple, bytes):  # Whether equal constants are one object is up to Python.
            seen.add(id(part))
            waiting.append(part)
        return ()

    for value in waiting:
        data = parts = _parts(value, later)
        if type(parts) is list:
            data = marshal.dumps(parts if set(map(type, parts)) <= SCALARS else list(map(later, parts)), 2)
        if generated_ids.made and (type(parts) is list or type(value) is str):
            text = replace_fresh_ids(data.decode("latin-1"), lambda fresh, _: ids.setdefault(fresh, len(ids)))
            data = text.encode("latin-1")
        hashed.update(data)
    return hashed.hexdigest(), list(ids)


def replace_fresh_ids(text: str, number: Callable[[str, int], int]) -> str:
    """`number` is given each id that this process made, and its place in the order of their making."""

    def replace(found: re.Match[str]) -> str:
        place = generated_ids.made.get(found[0].replace("-", ""))
        return found[0] if place is None else f"<{number(found[0], place):09}>"

    return _UUID.sub(replace, text)


def _sorted(texts: Iterable[str]) -> list[str]:
    """Fresh ids sort in the order of their making, which is the same in the next process."""
    return sorted(texts, key=partial(replace_fresh_ids, number=lambda _, place: place) if generated_ids.made else None)


def _parts(value: Any, later: Callable[[object], object]) -> Any:
    """A list of what the object holds, in an order that is the same in each process; or its bytes."""
    cls = type(value)
    if cls is str or cls is bytes:
        return value if cls is bytes else value.encode(errors="surrogatepass")
    if codec := codec_for(cls):
        return [codec.encode(value)]
    if (layout := layout_of(cls)) is None:
        if libraries.sort_of(cls) is Sort.SECRET:  # A digest cannot be redacted.
            return []
        return [_spelling(_leaf(value, lambda part: part if _is_flat_dict(part) else later(part)))]
    parts: list[Any] = []
    if layout.attributes:
        named = sorted(_named(layout.attributes(value)), key=lambda pair: pair[0])
        parts += [each for pair in named if not is_of_this_process(*pair) for each in pair]
    if layout.items is None:
        return [cls.__name__, *parts]
    if cls.__name__ == "ndarray" and value.dtype.hasobject:
        return value.tolist()
    items = layout.items(value)
    if type(items) is dict:
        keys = _sorted(items) if set(map(type, items)) == {str} else list(items)
        return [*parts, *keys, *map(items.__getitem__, keys)]
    if type(items) is set:
        return [*parts, *_sorted(repr(item) if type(item) in SCALARS else _key(item) for item in items)]
    return items if type(items) is bytes else [*parts, *items]


def _is_flat_dict(value: object) -> bool:
    return type(value) is dict and all(type(key) is str and type(part) in SCALARS for key, part in value.items())
