"""The forms of the user's own classes.

Dataclasses, attrs classes and named tuples go by their fields, enums by their member's name, and flags by their bits.
A subclass of a built-in type that adds no state, such as `class UserId(str)`, goes by its content.
"""

from collections.abc import Callable, Collection
from enum import Enum, Flag
from types import MemberDescriptorType
from typing import Any

from playhead._values.contract import ClassForm, Get, Put, Refusal, Tagged, Unencodable, expect
from playhead._values.reflection import (
    ABSENT,
    blank,
    class_attribute,
    descends,
    fresh_default,
    native_base,
    refuse_undeclared,
    state_of,
    store,
)

Fields = dict[str, tuple[Any, Any]]
"""Each field's default (ABSENT if it has none) and default factory, by name."""


def write_fields(names: Collection[str], state: dict[str, Any], put: Put) -> Tagged:
    """`$missing` tells a field that held nothing from one that the class has gained since."""
    data = {name: put(state[name], f".{name}") for name in names if name in state}
    if len(data) < len(names):
        data["$missing"] = [name for name in names if name not in state]
    return data


def read_fields(fields: Fields, data: Tagged, get: Get) -> dict[str, Any]:
    if unknown := [name for name in data if name[:1] != "$" and name not in fields]:
        raise Refusal(f"its fields changed: the class has no {', '.join(unknown)}")
    state = {}
    for name, default in fields.items():
        if name in data:
            state[name] = get(data[name])
        elif name not in expect(data.get("$missing", []), list):
            state[name] = fresh_default(*default)
            if state[name] is ABSENT:
                raise Refusal(f"its fields changed: {name} was not recorded, and has no plain default")
    return state


def _is_record(cls: type) -> bool:
    declares = any(class_attribute(cls, name) is not ABSENT for name in ("__dataclass_fields__", "__attrs_attrs__"))
    return declares and native_base(cls) is object


def declared_fields(cls: type) -> Fields:
    if (fields := class_attribute(cls, "__dataclass_fields__")) is not ABSENT:
        from dataclasses import MISSING

        return {
            name: (ABSENT if field.default is MISSING else field.default, field.default_factory)
            for name, field in fields.items()
            if field._field_type.name == "_FIELD"  # Neither a ClassVar nor an InitVar.
        }
    return {field.name: _attrs_default(field.default) for field in class_attribute(cls, "__attrs_attrs__")}


def _attrs_default(default: Any) -> tuple[Any, Any]:
    if descends(type(default), "attr._make", "Factory"):
        return ABSENT, default.factory
    return ABSENT if descends(type(default), "attr._make", "_Nothing") else default, None


def _write_record(value: object, put: Put) -> Tagged:
    cls = type(value)
    fields = declared_fields(cls)
    state = state_of(value)
    refuse_undeclared(cls, state, fields)
    for name in fields.keys() - state.keys():
        inherited = class_attribute(cls, name)
        if inherited is ABSENT or type(inherited) is MemberDescriptorType:
            continue
        if class_attribute(type(inherited), "__get__") is not ABSENT:
            raise Refusal(f"its field {name} is kept by a descriptor")
        state[name] = inherited
    return write_fields(fields, state, put)


def _read_record(cls: type, data: Tagged, get: Get) -> object:
    instance = blank(cls)
    for name, value in read_fields(declared_fields(cls), data, get).items():
        store(instance, name, value)
    return instance


def _is_named_tuple(cls: type) -> bool:
    return type(class_attribute(cls, "_fields")) is tuple and native_base(cls) is tuple


def _write_named_tuple(value: Any, put: Put) -> Tagged:
    names = class_attribute(type(value), "_fields")
    refuse_undeclared(type(value), state_of(value))
    return write_fields(names, dict(zip(names, tuple.__iter__(value), strict=True)), put)


def _read_named_tuple(cls: type, data: Tagged, get: Get) -> object:
    defaults = class_attribute(cls, "_field_defaults")
    defaults = defaults if type(defaults) is dict else {}
    fields: Fields = {name: (defaults.get(name, ABSENT), None) for name in class_attribute(cls, "_fields")}
    state = read_fields(fields, data, get)
    return blank(cls, tuple, [state[name] for name in fields])


RECORD = ClassForm(_is_record, _write_record, _read_record, has_fields=True)
NAMED_TUPLE = ClassForm(_is_named_tuple, _write_named_tuple, _read_named_tuple, has_fields=True)


MAX_FLAG_BITS = 1024


def _write_enum(member: Enum, put: Put) -> Tagged:
    if isinstance(member, Flag):
        return {"$value": put(member._value_, ".value")}
    try:
        return {"$value": put(member._value_, ".value"), "$name": member._name_}
    except Unencodable:
        return {"$value": member._name_, "$name": member._name_}


def _read_enum(cls: type, data: Tagged, get: Get) -> object:
    members = class_attribute(cls, "_member_map_")
    if issubclass(cls, Flag):
        return _read_flag(cls, expect(data["$value"], int))
    if "$name" in data:
        found = [members[data["$name"]]] if data["$name"] in members else []
    else:  # A stub may give the value alone.
        value = data["$value"]
        found = [each for each in members.values() if type(each._value_) is type(value) and each._value_ == value]
    if not found:
        raise Refusal(f"its members changed: it has no {data.get('$name', data['$value'])}")
    return found[0]


def _read_flag(cls: type, bits: int) -> Any:
    if (known := class_attribute(cls, "_value2member_map_").get(bits)) is not None:
        return known
    if bits.bit_length() > MAX_FLAG_BITS:
        raise Refusal(f"it has over {MAX_FLAG_BITS} bits")
    # The standard library's way to combine members, not the class's own `_missing_`.
    return vars(Flag)["_missing_"].__func__(cls, bits)


ENUM = ClassForm(lambda cls: issubclass(cls, Enum), _write_enum, _read_enum, has_fields=False)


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


def _is_subclass(cls: type) -> bool:
    base = native_base(cls)
    # A named tuple of the wrong length, or a member that its enum lacks, must not be made this way.
    is_special = any(class_attribute(cls, name) is not ABSENT for name in ("_fields", "_member_map_"))
    return base is not cls and not is_special and any(base is supported for supported in _CONTENT)


def _write_subclass(value: object, put: Put) -> Tagged:
    refuse_undeclared(type(value), state_of(value))
    return {"$value": put(_CONTENT[native_base(type(value))](value), "")}


def _read_subclass(cls: type, data: Tagged, get: Get) -> object:
    base = native_base(cls)
    content: object = expect(get(data["$value"]), base)
    if base not in _FILL:
        return blank(cls, base, content)
    instance = blank(cls, base)
    _FILL[base](instance, content)
    return instance


SUBCLASS = ClassForm(_is_subclass, _write_subclass, _read_subclass, has_fields=False)
