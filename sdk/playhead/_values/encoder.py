"""Walks a value. Plain JSON is copied here, on the agent's time; everything else goes to its form."""

from typing import Any

from playhead._values import forms
from playhead._values.classes import name_of, qualname
from playhead._values.contract import MAX_DEPTH, Json, Put, Refusal, Tagged, Unencodable, is_plain_key, is_text
from playhead._values.exceptions import text_of, write_detail

# Larger integers could pass the smallest limit that Python allows on converting them to text.
_MAX_INT_BITS = 2000
_CYCLE = "it contains itself"
# Lists and dicts are not tracked, for speed: a cycle of those alone shows as depth.
_TOO_DEEP = f"it is nested over {MAX_DEPTH} deep, or contains itself"

# Agents use the same few keys over and over, and looking one up is quicker than checking it.
_plain_keys: set[str] = set()
_MAX_KEYS, _MAX_KEY_LENGTH = 4096, 64


def encode(value: object) -> Json:
    """An independent copy of the value as JSON. Raises Unencodable."""
    try:
        encoded: Json = _encode(value, 0, ())
    except RecursionError:
        raise Unencodable(name_of(type(value)), "it is nested too deep for the stack that is left") from None
    except RuntimeError as error:  # Another thread changed a dict while it was read.
        raise Unencodable(name_of(type(value)), str(error)) from None
    return encoded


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
            if type(key) is not str or (key not in _plain_keys and not _admit_key(key)):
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


def _admit_key(key: str) -> bool:
    if not is_plain_key(key):
        return False
    if len(_plain_keys) < _MAX_KEYS and len(key) <= _MAX_KEY_LENGTH:
        _plain_keys.add(key)
    return True


def _tag(value: object, depth: int, enclosing: tuple[int, ...]) -> Tagged:
    try:
        if id(value) in enclosing:
            raise Refusal(_CYCLE)
        if depth >= MAX_DEPTH:
            raise Refusal(_TOO_DEEP)
        return forms.write(value, _putter(depth + 1, (*enclosing, id(value))))
    except (Unencodable, RecursionError):
        raise
    except Refusal as refusal:
        raise Unencodable(name_of(type(value)), str(refusal)) from None
    except Exception as error:
        raise Unencodable(
            name_of(type(value)), f"reading it raised {type(error).__name__}: {text_of(error)}"
        ) from error


def _putter(depth: int, enclosing: tuple[int, ...]) -> Put:
    def put(part: object, step: str) -> Any:
        try:
            return _encode(part, depth, enclosing)
        except Unencodable as problem:
            problem.steps.append(step)
            raise

    return put
