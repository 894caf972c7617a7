"""Enums, by their member's name, and flags, by their bits."""

from enum import Enum, Flag
from typing import Any

from playhead._values.classes import class_attribute
from playhead._values.contract import ClassForm, Get, Put, Refusal, Tagged, Unencodable, expect

MAX_FLAG_BITS = 1024


def _write(member: Enum, put: Put) -> Tagged:
    if isinstance(member, Flag):
        return {"$value": put(member._value_, ".value")}
    try:
        return {"$value": put(member._value_, ".value"), "$name": member._name_}
    except Unencodable:
        return {"$value": member._name_, "$name": member._name_}


def _read(cls: type, data: Tagged, get: Get) -> object:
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


ENUM = ClassForm(lambda cls: issubclass(cls, Enum), _write, _read, has_fields=False)
