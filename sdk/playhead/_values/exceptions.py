"""Exceptions: their type, arguments, attributes and cause.

An exception is allocated by its built-in base and filled in, so the signature of its `__init__` does not matter.
"""

import io
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from playhead._values import exchanges, validation
from playhead._values.classes import ancestry, descends, find, loaded, name_of, namespace, qualname
from playhead._values.contract import Get, Put, Refusal, TagForm, Tagged, Undecodable, Unencodable, expect, is_plain_key
from playhead._values.instances import blank, is_data_name, layout_bases, state_of, store

_ARGS, _CAUSE = vars(BaseException)["args"], vars(BaseException)["__cause__"]


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def write_detail(error: BaseException, put: Put) -> Tagged:
    cls = type(error)
    detail: Tagged = {"type": name_of(cls), "args": _write_args(error, put)}
    if validation.is_validation_error(cls):
        detail["validation"] = validation.write(error, put)
    state = _builtin_members(error) | state_of(error)
    for name, value in state.items():
        if is_plain_key(name) and is_data_name(cls, name):
            # A half-built response is no reason to lose the exception.
            with suppress(Exception):
                description = exchanges.describe(value)
                encoded = put(description or value, f".{name}")
                detail.setdefault("http" if description else "attributes", {})[name] = encoded
    for key, value in (("notes", state.get("__notes__")), ("cause", _CAUSE.__get__(error))):
        if value is not None:
            with suppress(Unencodable):
                detail[key] = put(value, f".__{key}__")
    return detail


def _write_args(error: BaseException, put: Put) -> list[Any]:
    group: Any = error
    args = (group.message, list(group.exceptions)) if _is_group(type(error)) else _ARGS.__get__(error)
    try:
        return [put(argument, f".args[{index}]") for index, argument in enumerate(args)]
    except Unencodable:
        return [put(text_of(error), ".args")]  # As the only argument, the text keeps str() the same.


def _builtin_members(error: BaseException) -> dict[str, Any]:
    """What built-in exceptions keep outside `__dict__`, such as `errno`. Unset members read as None."""
    members = {
        name: member.__get__(error)
        for base in filter(_is_builtin, ancestry(type(error)))
        for name, member in namespace(base).items()
        if type(member) is MemberDescriptorType and not _is_group(base)
    }
    if isinstance(error, AttributeError):
        members.pop("obj", None)  # The whole object that lacked the attribute.
    return {name: value for name, value in members.items() if value is not None}


def read_detail(detail: Tagged, get: Get) -> BaseException:
    cls = _resolve(expect(detail["type"], str))
    args = tuple(get(argument) for argument in expect(detail.get("args", []), list))
    if validation.is_validation_error(cls):
        blank_report = {"title": "", "errors": [], "mode": "python", "hide_input": False}
        error = validation.read(cls, expect(detail.get("validation", blank_report), dict), get)
    elif _is_group(cls):
        message, members = args
        error = blank(cls, loaded("builtins", "BaseExceptionGroup"), expect(message, str), expect(members, list))
    else:
        error = blank(cls, next(filter(_is_builtin, layout_bases(cls))))
    _ARGS.__set__(error, args)

    attributes = {name: get(item) for name, item in expect(detail.get("attributes", {}), dict).items()}
    attributes |= {name: exchanges.build(get(item)) for name, item in expect(detail.get("http", {}), dict).items()}
    if issubclass(cls, (UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError)) and attributes:
        _check_unicode_error(cls, attributes)
    if descends(cls, "urllib.error", "HTTPError"):
        # It is also a file, and looks up whatever it lacks on that file.
        store(error, "file", io.BytesIO())
        store(error, "_closer", io.BytesIO())
    for name, value in attributes.items():
        if not is_data_name(cls, name):
            raise Refusal(f"its attribute {name} would hide a method")
        store(error, name, value)
    if "notes" in detail:
        store(error, "__notes__", [expect(note, str) for note in expect(get(detail["notes"]), list)])
    if "cause" in detail:
        # A cause often comes from a lower library, which only the boundary's body would have imported.
        with suppress(Undecodable):
            _CAUSE.__set__(error, get(detail["cause"]))
    return error


def _check_unicode_error(cls: type, attributes: dict[str, Any]) -> None:
    """Before Python 3.13, str() of these reads `object[start]` in C without checking either."""
    if "object" in attributes:
        expect(attributes["object"], bytes if issubclass(cls, UnicodeDecodeError) else str)
    if expect(attributes.get("start", 0), int) < 0 or expect(attributes.get("end", 0), int) < 0:
        raise Refusal("it is malformed: its position is negative")


def _resolve(name: str) -> type:
    """A recording says `MODULE:NAME`. A user who injects a fault says `TimeoutError` or `openai.RateLimitError`."""
    if ":" in name:
        return find(name, _is_exception)
    parts = name.split(".", 16)
    for cut in range(len(parts)):
        cls = loaded(".".join(parts[:cut]) or "builtins", ".".join(parts[cut:]))
        if cls is not None and _is_exception(cls):
            return cls  # type: ignore[no-any-return]
    return find(":".join(name.rsplit(".", 1)), _is_exception)


def _is_exception(cls: type) -> bool:
    return issubclass(cls, BaseException)


def _is_builtin(cls: type) -> bool:
    return loaded("builtins", qualname(cls)) is cls


def _is_group(cls: type) -> bool:
    return descends(cls, "builtins", "BaseExceptionGroup")


EXCEPTION = TagForm(
    "exception",
    "builtins",
    "BaseException",
    lambda value, put: {"$value": write_detail(value, put)},
    lambda data, get: read_detail(expect(data["$value"], dict), get),
)
