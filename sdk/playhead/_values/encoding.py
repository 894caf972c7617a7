"""Walks a value to encode it, and walks encoded data to decode it.

Plain JSON is copied here with as few calls as possible, because the agent waits for that. The rest goes to its form.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from playhead._values import forms
from playhead._values.contract import MAX_DEPTH, Json, Put, Read, Refusal, Tagged, Undecodable, Unencodable, is_text
from playhead._values.exceptions import read_detail, text_of, write_detail
from playhead._values.reflection import name_of, qualname

# Larger integers could pass the smallest limit that Python allows on converting them to text.
_MAX_INT_BITS = 2000
# Lists and dicts are not tracked, for speed: a cycle of those alone shows as depth.
_TOO_DEEP = f"it is nested over {MAX_DEPTH} deep, or contains itself"


def encode(value: object) -> Json:
    """An independent copy of the value as JSON. Raises Unencodable."""
    try:
        return _encode(value, 0, ())  # type: ignore[no-any-return]
    except RecursionError:
        raise Unencodable(name_of(type(value)), "it is nested too deep for the stack that is left") from None
    except RuntimeError as error:  # Another thread changed a dict while it was read.
        raise Unencodable(name_of(type(value)), str(error)) from None


def encode_error(error: BaseException) -> dict[str, Any]:
    """The protocol's `error` for an exception. Whatever cannot be encoded is left out."""
    cls = type(error)
    text = text_of(error).encode(errors="backslashreplace").decode()
    try:
        detail = write_detail(error, _putter(1, (id(error),)))
    except Exception:
        detail = {"type": name_of(cls), "args": [text]}
    name = qualname(cls).rpartition(".")[2]
    return {"kind": "exception", "message": f"{name}: {text}" if text else name, "detail": detail}


def _encode(value: Any, depth: int, enclosing: tuple[int, ...]) -> Any:
    cls = type(value)
    if cls is dict and depth < MAX_DEPTH:
        for key in value:
            if type(key) is not str or key[:1] == "$" or not (key.isascii() or is_text(key)):
                return _tag(value, depth, enclosing)
        copy = value.copy()
        for key, item in copy.items():
            kind = type(item)
            if (kind is str and item.isascii()) or (kind is int and item.bit_length() <= _MAX_INT_BITS):
                continue
            try:
                copy[key] = _encode(item, depth + 1, enclosing)
            except Unencodable as problem:
                problem.steps.append(f"[{key!r}]")
                raise
        return copy
    if cls is list and depth < MAX_DEPTH:
        items = []
        try:
            for item in value:
                items.append(item if type(item) is str and item.isascii() else _encode(item, depth + 1, enclosing))
        except Unencodable as problem:
            problem.steps.append(f"[{len(items)}]")
            raise
        return items
    if (
        (cls is float and value - value == 0)  # Not so for NaN and the infinities.
        or value is None
        or cls is bool
        or (cls is str and (value.isascii() or is_text(value)))
        or (cls is int and value.bit_length() <= _MAX_INT_BITS)
    ):
        return value
    return _tag(value, depth, enclosing)


def _tag(value: object, depth: int, enclosing: tuple[int, ...]) -> Tagged:
    try:
        if id(value) in enclosing:
            raise Refusal("it contains itself")
        if depth >= MAX_DEPTH:
            raise Refusal(_TOO_DEEP)
        return forms.write(value, _putter(depth + 1, (*enclosing, id(value))))
    except (Unencodable, RecursionError):
        raise
    except Refusal as refusal:
        raise Unencodable(name_of(type(value)), str(refusal)) from None
    except Exception as error:
        reason = f"reading it raised {type(error).__name__}: {text_of(error)}"
        raise Unencodable(name_of(type(value)), reason) from error


def _putter(depth: int, enclosing: tuple[int, ...]) -> Put:
    def put(part: object, step: str) -> Any:
        try:
            return _encode(part, depth, enclosing)
        except Unencodable as problem:
            problem.steps.append(step)
            raise

    return put


_Readers = dict[tuple[str, bool, bool], Read]
"""Finding a class can mean a search of all classes, so each is found once in a value."""


def decode(data: Json, extra: Mapping[str, Read] | None = None) -> object:
    """The value that was encoded. `extra` reads the caller's own tags. Raises Undecodable."""
    try:
        return _decode(data, 0, {(tag, False, False): read for tag, read in (extra or {}).items()})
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
        return read_detail(detail, partial(_decode, depth=1, readers={}))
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
        return read(data, lambda part: _decode(part, depth + 1, readers))
    except Exception as problem:
        raise _explained(tag, problem) from problem.__cause__


def _explained(type_name: str, problem: Exception) -> Undecodable:
    if isinstance(problem, Undecodable):
        return problem
    if isinstance(problem, Refusal):
        return Undecodable(type_name, str(problem))
    return Undecodable(type_name, f"it is malformed ({type(problem).__name__}: {text_of(problem)})")
