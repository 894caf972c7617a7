"""Checks parsed TOML or JSON against a declared table, and says in plain words what a wrong key allows."""

import json
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec import inspect as types

from playhead_proxy.config import ConfigError, Place

# A type's `title` says what it allows. It completes the sentence "it must be ...".
type Text = Annotated[str, Meta(pattern=r"\S", title="a string that is not empty")]
type Count = Annotated[int, Meta(ge=1, le=10**15, title="a whole number from 1 up")]
type Variable = Annotated[
    str, Meta(pattern=r"^[A-Za-z_]\w*\Z", title="the name of an environment variable, and not the key itself")
]

# msgspec encodes the keys that it looks up, and JSON can spell half a surrogate pair.
_REFUSALS = (msgspec.ValidationError, UnicodeEncodeError)


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table in a file. Each field is a key, and the docstring under it is that key's entry in the manual."""


def convert[T: Table](data: object, table: type[T]) -> T:
    """Returns `data` as that table. Raises `ConfigError` for the first mistake in it."""
    try:
        return msgspec.convert(data, table)
    except _REFUSALS:
        raise next(_mistakes(data, table, ())) from None


def listed(value: str | tuple[str, ...]) -> tuple[str, ...]:
    """Returns the strings of a key that takes either one string or a list of them."""
    return (value,) if isinstance(value, str) else value


def _mistakes(data: object, table: type[Table], place: Place) -> Iterator[ConfigError]:
    """Tries the keys one by one, since msgspec's own message has no place as data and speaks of Python's types."""
    if not isinstance(data, Mapping):
        yield ConfigError(place, f"it must be a table{f', headed [{_header(place)}]' if place else ''}")
        return
    fields = {field.name: field for field in msgspec.structs.fields(table)}
    for key, value in data.items():
        if key in fields:
            yield from _mistakes_in_value(value, fields[key].type, (*place, key))
        else:
            close = get_close_matches(key, fields, 1)
            advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(fields)}"
            yield ConfigError((*place, key), f"there is no such key; {advice}")
    for key, field in fields.items():
        if field.required and key not in data:
            article = "" if key.endswith("s") else "an " if key[0] in "aeio" else "a "
            yield ConfigError(place, f"it needs {article}{key}")


def _mistakes_in_value(value: object, annotation: Any, place: Place) -> Iterator[ConfigError]:
    try:
        msgspec.convert(value, annotation)
    except _REFUSALS:
        kind = types.type_info(annotation)
        if not (inner := inner_table(kind)):
            yield ConfigError(place, f"it must be {allowed(kind)}")
        elif not isinstance(kind, types.VarTupleType):
            yield from _mistakes(value, inner, place)
        elif isinstance(value, list) and all(isinstance(each, Mapping) for each in value):
            for index, each in enumerate(value):
                yield from _mistakes(each, inner, (*place, index))
        else:
            header, keys = _header(place), ", ".join(inner.__struct_fields__)
            yield ConfigError(place, f"each one is a table of its own, headed [[{header}]], whose keys are {keys}")


def _header(place: Place) -> str:
    return ".".join(part for part in place if isinstance(part, str))


def inner_table(kind: types.Type) -> type[Table] | None:
    match kind:
        case types.StructType(cls=table) if issubclass(table, Table):
            return table
        case types.VarTupleType(item_type=inner) | types.UnionType(types=[inner, *_]):
            return inner_table(inner)
    return None


def allowed(kind: types.Type) -> str:
    match kind:
        case types.Metadata(extra_json_schema={"title": title}):
            return str(title)
        case types.UnionType(types=[first, *_]):
            return allowed(first)
        case types.IntType():
            return f"a whole number from {kind.ge} to {kind.le:,}"
        case types.FloatType():
            return "a number" if kind.le is None else f"a number from {kind.ge:g} to {kind.le:g}"
        case types.LiteralType():
            return " or ".join(map(json.dumps, kind.values))
        case types.BoolType():
            return "true or false"
        case types.StrType():
            return "a string"
        case types.VarTupleType():
            return "a list of tables" if inner_table(kind) else "a list of strings"
    return "a table"
