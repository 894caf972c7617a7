"""Subclasses of built-in types that add behaviour but no state, such as `class UserId(str)`."""

from collections.abc import Callable
from typing import Any

from playhead._values.classes import ABSENT, class_attribute
from playhead._values.contract import ClassForm, Get, Put, Tagged, expect
from playhead._values.instances import blank, native_base, refuse_undeclared, state_of

# How to get the content as the base type, past anything that the subclass overrides.
_CONTENT: dict[type, Callable[[Any], object]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: lambda value: bytes.__getitem__(value, slice(None)),
    tuple: lambda value: tuple(tuple.__iter__(value)),
    frozenset: lambda value: frozenset(frozenset.__iter__(value)),
    list: list.copy,
    set: lambda value: set(set.__iter__(value)),
    dict: lambda value: dict(dict.items(value)),
}
_FILL: dict[type, Callable[[Any, Any], None]] = {list: list.extend, set: set.update, dict: dict.update}


def _fits(cls: type) -> bool:
    base = native_base(cls)
    # A named tuple of the wrong length, or a member that its enum lacks, must not be made this way.
    is_special = any(class_attribute(cls, name) is not ABSENT for name in ("_fields", "_member_map_"))
    return base is not cls and not is_special and any(base is supported for supported in _CONTENT)


def _write(value: object, put: Put) -> Tagged:
    refuse_undeclared(type(value), state_of(value))
    return {"$value": put(_CONTENT[native_base(type(value))](value), "")}


def _read(cls: type, data: Tagged, get: Get) -> object:
    base = native_base(cls)
    content: object = expect(get(data["$value"]), base)
    if base not in _FILL:
        return blank(cls, base, content)
    instance = blank(cls, base)
    _FILL[base](instance, content)
    return instance


SUBCLASS = ClassForm(_fits, _write, _read, has_fields=False)
