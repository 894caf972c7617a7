"""Classes with declared fields: dataclasses, attrs classes and named tuples."""

from collections.abc import Collection
from types import MemberDescriptorType
from typing import Any

from playhead._values.classes import ABSENT, class_attribute, descends
from playhead._values.contract import ClassForm, Get, Put, Refusal, Tagged, expect
from playhead._values.instances import blank, fresh_default, native_base, refuse_undeclared, state_of, store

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
