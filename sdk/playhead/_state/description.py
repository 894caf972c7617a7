"""An object's state as JSON that is only compared, never rebuilt.

Attributes keep their names, so that redaction knows a secret by the attribute that holds it. A part that is too large
to spell out counts by a digest.
"""

from __future__ import annotations

import json
import marshal
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from playhead._state import libraries
from playhead._state.layouts import BYTES_PER_VALUE, CLASS, SCALARS, Layout, layout_of
from playhead._state.libraries import Sort, is_of_this_process, without_inherited
from playhead._values import Unencodable, encode
from playhead._values.contract import is_plain_key
from playhead._values.forms import codec_for
from playhead._values.reflection import state_of

MOST_SPELT = 2000
"""Values in one attribute."""
MOST_SAMPLED = 20_000
"""Values of a large part that are read at each call, to tell whether its digest must be worked out again."""

_SAMPLE = 100
_MOST_MEMBERS = 100
_MOST_SPLITS = 3
_DEEPEST = 30
_MANGLED = re.compile(r"_[A-Z][A-Za-z0-9]*(__\w+)")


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
        layout = CLASS if issubclass(type(value), type) else layout_of(type(value))
        if layout is None or layout.base is not None or codec_for(type(value)):
            return self.of(value)
        return self._by_member(value, layout, 0, (id(value),), ignored)

    def of_library_object(self, value: object) -> Any:
        found = libraries.public_text_of(value) | libraries.settings_of(value if type(value) is not dict else None)
        return {"$type": type(value).__name__, **encode(found)}  # type: ignore[dict-item]

    def of(self, value: object, splits: int = 0, enclosing: tuple[int, ...] = ()) -> Any:
        self._left = MOST_SPELT
        try:
            return self._spell(value, enclosing)
        except _TooLarge:
            layout = layout_of(type(value))
        if layout and splits < _MOST_SPLITS and layout.size(value) <= _MOST_MEMBERS and layout.base in (None, dict):
            return self._by_member(value, layout, splits + 1, (*enclosing, id(value)), ())
        key = id(value), layout.size(value) if layout else 0
        if key not in self._marks:
            self._marks[key] = Large(f"{key} {_checksum(value, layout)} {digest(value, MOST_SAMPLED)}")
            self._large[self._marks[key]] = value
        return self._marks[key]

    def look_again(self) -> None:
        """Large parts are sampled once, until this is called."""
        self._marks.clear()

    def with_digests(self, description: Any) -> Any:
        """A description of this describer's, as it is to be sent."""
        if type(description) is Large:
            value = self._large[description]
            return {"$type": "large", "$value": f"{type(value).__name__} {digest(value)}"}
        if self._large and type(description) is dict:
            return {name: self.with_digests(part) for name, part in description.items()}
        return description

    def _by_member(
        self, value: Any, layout: Layout, splits: int, enclosing: tuple[int, ...], ignored: Collection[str]
    ) -> Any:
        def describe(part: object) -> Any:
            return self.of(part, splits, enclosing)

        return self._whole(value, layout, describe, ignored)

    def _spell(self, value: Any, enclosing: tuple[int, ...]) -> Any:
        cls = type(value)
        self._spend(1 + len(value) // BYTES_PER_VALUE if cls is str or cls is bytes else 1)
        if cls in SCALARS:
            return None if cls is float and is_of_this_process("", value) else encode(value)
        if id(value) in enclosing:
            return {"$type": "cycle", "$value": len(enclosing) - enclosing.index(id(value))}
        if len(enclosing) > _DEEPEST:
            raise _TooLarge
        describe = partial(self._spell, enclosing=(*enclosing, id(value)))
        if codec := codec_for(cls):
            return {"$type": codec.name, "$value": describe(codec.encode(value))}
        if (layout := layout_of(cls)) is None:
            return _leaf(value, describe)
        if layout.size(value) > self._left:
            raise _TooLarge
        return self._whole(value, layout, describe, ())

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise _TooLarge

    def _whole(self, value: Any, layout: Layout, describe: Any, ignored: Collection[str]) -> Any:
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
            whole = describe(libraries.settings_of(inherited)) | whole
        return whole if content is None else {**whole, "items()": content}


def _checksum(value: Any, layout: Layout | None) -> int:
    """Differs once any item of a list or a dict has been replaced, which a sample might not show."""
    if layout is None or layout.base not in (list, dict):
        return 0
    items = tuple(list.__iter__(value) if layout.base is list else dict.values(value))
    if items and type(items[0]) in SCALARS:
        with suppress(TypeError):
            return hash(items)
    return hash(tuple(map(id, items)))


def _content(items: Any, value: object, describe: Any) -> Any:
    if type(items) is list:
        return [describe(item) for item in items]
    if type(items) is set:
        return {"$type": "set", "$value": sorted(map(describe, items), key=_spelling)}
    if type(items) is dict:
        return {
            key if is_plain_key(key) else _key(key): describe(item)
            for key, item in without_inherited(items).items()
            if not (type(key) is str and is_of_this_process(key, item))
        }
    try:
        return encode(value)
    except Unencodable:  # An array of objects, whose bytes are addresses.
        return describe(value.tolist()) if hasattr(value, "tolist") else describe(items)


def _key(key: object) -> str:
    describer = Describer()
    return f"<{_spelling(describer.with_digests(describer.of(key)))}>"


def _spelling(description: object) -> str:
    return json.dumps(description, sort_keys=True)


def _named(attributes: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Under the names that the class's code uses."""
    for name, part in attributes.items():
        if name in ("__pydantic_private__", "__pydantic_extra__"):
            yield from ((key if is_plain_key(key) else _key(key), item) for key, item in (part or {}).items())
        elif name[:1] != "_":
            yield name if is_plain_key(name) else _key(name), part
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


def digest(root: object, most: float = float("inf")) -> str:
    """Of everything that the object leads to; or, past `most` values, of an even sample of each container."""
    hashed = blake2b(digest_size=8)
    waiting, seen = [root], {id(root)}

    def later(part: object) -> object:
        if type(part) in SCALARS:
            return part
        is_new = id(part) not in seen
        if is_new or type(part) in (tuple, bytes):  # Whether equal constants are one object is up to Python.
            seen.add(id(part))
            waiting.append(part)
        return ()

    for value in waiting:
        if most < 0:
            break
        parts = _parts(value, later, most)
        if type(parts) is not list:
            hashed.update(parts)
            most -= len(parts) // BYTES_PER_VALUE
            continue
        flat = parts if set(map(type, parts)) <= SCALARS else list(map(later, parts))
        hashed.update(data := marshal.dumps(flat, 2))
        most -= len(flat) + len(data) // BYTES_PER_VALUE
    return hashed.hexdigest()


def _parts(value: Any, later: Any, most: float) -> Any:
    """A list of what the object holds, in an order that is the same in each process; or its bytes."""
    cls = type(value)
    if cls is str or cls is bytes:
        sample = value[:: _stride(len(value) // BYTES_PER_VALUE, most)]
        return sample if cls is bytes else sample.encode(errors="surrogatepass")
    if codec := codec_for(cls):
        return [codec.encode(value)]
    if (layout := layout_of(cls)) is None:
        if libraries.sort_of(cls) is Sort.SECRET:  # A digest cannot be redacted.
            return []
        return [_spelling(_leaf(value, lambda part: part if type(part) is dict and _is_flat(part) else later(part)))]
    parts: list[Any] = []
    if layout.attributes:
        named = sorted(_named(layout.attributes(value)), key=lambda pair: pair[0])
        parts += [each for pair in named if not is_of_this_process(*pair) for each in pair]
    if layout.items is None:
        return [cls.__name__, *parts]
    stride = _stride(layout.size(value), most)
    if cls.__name__ == "ndarray":
        return value.tolist() if value.dtype.hasobject else value.flat[::stride].tobytes()
    if cls is list:
        return value[::stride]
    if cls is dict and stride > 1:
        return list(islice(value.values(), 0, None, stride))
    items = layout.items(value)
    if type(items) is dict:
        keys = sorted(items) if stride == 1 and set(map(type, items)) == {str} else list(items)[::stride]
        return [*parts, *keys, *map(items.__getitem__, keys)]
    if type(items) is set and stride == 1:
        return [*parts, *sorted(repr(item) if type(item) in SCALARS else _key(item) for item in items)]
    return [*parts, *list(items)[::stride]] if type(items) is not bytes else items[::stride]


def _is_flat(mapping: dict[Any, Any]) -> bool:
    return all(type(key) is str and type(part) in SCALARS for key, part in mapping.items())


def _stride(size: int, most: float) -> int:
    return 1 if size <= most else max(1, size // _SAMPLE)
