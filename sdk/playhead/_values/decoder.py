"""Walks encoded data. Whatever is wrong with it, the only exception that comes out is Undecodable."""

from collections.abc import Callable
from typing import Any

from playhead._values import forms
from playhead._values.contract import MAX_DEPTH, Get, Json, Refusal, Tagged, Undecodable
from playhead._values.exceptions import read_detail, text_of

_Read = Callable[[Tagged, Get], Any]
_Readers = dict[tuple[str, bool, bool], _Read]
"""Finding a class can mean a search of all classes, so each is found once in a value."""


def decode(data: Json) -> object:
    """The value that was encoded. Raises Undecodable."""
    try:
        return _decode(data, 0, {})
    except RecursionError:
        raise Undecodable("the value", "it is nested too deep for the stack that is left") from None


def decode_error(error: dict[str, Any]) -> BaseException:
    """The exception of a protocol's `error`, or of a fault such as `{"type": "TimeoutError"}`. Raises Undecodable."""
    detail = error.get("detail") or error if type(error) is dict else None
    if type(detail) is not dict or type(detail.get("type")) is not str:
        raise Undecodable("the exception", "it is malformed: it names no type")
    if "args" not in detail and type(error.get("message")) is str and error["message"]:
        detail = {**detail, "args": [error["message"]]}
    try:
        return read_detail(detail, _getter(1, {}))
    except Exception as problem:
        raise _explained(detail["type"], problem) from problem.__cause__


def _decode(data: Any, depth: int, readers: _Readers) -> Any:
    cls = type(data)
    if cls is str or cls is int or cls is float or cls is bool or data is None:
        return data
    if depth >= MAX_DEPTH:
        raise Undecodable("the value", f"it is nested over {MAX_DEPTH} deep")
    if cls is list:
        return [_decode(item, depth + 1, readers) for item in data]
    if cls is not dict:
        raise Undecodable("the value", "it is malformed: it is not JSON")
    if "$type" not in data:
        return {key: _decode(item, depth + 1, readers) for key, item in data.items()}
    if type(tag := data["$type"]) is not str:
        raise Undecodable("the value", "it is malformed: its $type is not text")
    has_fields, by_codec = "$value" not in data, "$codec" in data
    try:
        if (read := readers.get((tag, has_fields, by_codec))) is None:
            read = readers[tag, has_fields, by_codec] = forms.reader(tag, has_fields=has_fields, by_codec=by_codec)
        return read(data, _getter(depth + 1, readers))
    except Exception as problem:
        raise _explained(tag, problem) from problem.__cause__


def _getter(depth: int, readers: _Readers) -> Get:
    return lambda part: _decode(part, depth, readers)


def _explained(type_name: str, problem: Exception) -> Undecodable:
    if isinstance(problem, Undecodable):
        return problem
    if isinstance(problem, Refusal):
        return Undecodable(type_name, str(problem))
    return Undecodable(type_name, f"it is malformed ({type(problem).__name__}: {text_of(problem)})")
