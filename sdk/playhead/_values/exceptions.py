"""The form of an exception: its type, arguments, attributes and cause.

An exception is allocated by its built-in base and filled in, so the signature of its `__init__` does not matter.

HTTP clients attach requests and responses to their exceptions. Only what a handler reads of those is kept: method, URL,
status, the response's headers, and its body if that had been read. A request's headers and body hold the credentials.
"""

import io
import sys
from collections.abc import Callable
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from playhead._values import models
from playhead._values.contract import Get, Put, Refusal, TagForm, Tagged, Undecodable, Unencodable, expect, is_plain_key
from playhead._values.reflection import (
    ancestry,
    blank,
    descends,
    find,
    is_data_name,
    layout_bases,
    loaded,
    name_of,
    namespace,
    qualname,
    required,
    state_of,
    store,
)

_ARGS, _CAUSE = vars(BaseException)["args"], vars(BaseException)["__cause__"]


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def write_detail(error: BaseException, put: Put) -> Tagged:
    cls = type(error)
    detail: Tagged = {"type": name_of(cls), "args": _write_args(error, put)}
    if models.is_validation_error(cls):
        detail["validation"] = models.write_validation_error(error, put)
    state = _builtin_members(error) | state_of(error)
    for name, value in state.items():
        if is_plain_key(name) and is_data_name(cls, name):
            # A half-built response is no reason to lose the exception.
            with suppress(Exception):
                description = _describe_http(value)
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
    if models.is_validation_error(cls):
        blank_report = {"title": "", "errors": [], "mode": "python", "hide_input": False}
        error: BaseException = models.read_validation_error(
            cls, expect(detail.get("validation", blank_report), dict), get
        )
    elif _is_group(cls):
        message, members = args
        error = blank(cls, loaded("builtins", "BaseExceptionGroup"), expect(message, str), expect(members, list))
    else:
        error = blank(cls, next(filter(_is_builtin, layout_bases(cls))))
    _ARGS.__set__(error, args)

    attributes = {name: get(item) for name, item in expect(detail.get("attributes", {}), dict).items()}
    attributes |= {name: _build_http(get(item)) for name, item in expect(detail.get("http", {}), dict).items()}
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
    "builtins.BaseException",
    lambda value, put: {"$value": write_detail(value, put)},
    lambda data, get: read_detail(expect(data["$value"], dict), get),
    "exception",
)


# The body is kept decoded. Were the coding kept too, httpx would decompress whatever a fixture holds.
_DROPPED_HEADERS = ("content-encoding", "transfer-encoding", "set-cookie")


def _describe_http(value: object) -> dict[str, Any] | None:
    """Ordinary values that stand for a request, a response or headers; None for anything else."""
    for where, (describe, _) in _PARTS.items():
        if descends(type(value), *where.rsplit(".", 1)):
            return {"type": where, **describe(value)}
    return None


def _build_http(description: object) -> object:
    fields = expect(description, dict)
    if (where := expect(fields["type"], str)) not in _PARTS:
        raise Refusal("it is malformed: that is no request or response")
    return _PARTS[where][1](required(*where.rsplit(".", 1)), fields)


def _headers(headers: Any) -> dict[str, str]:
    pairs = ((expect(name, str), expect(value, str)) for name, value in headers.items())
    return {name: value for name, value in pairs if name.lower() not in _DROPPED_HEADERS}


def _describe_headers(headers: Any) -> dict[str, Any]:
    return {"headers": _headers({"".join(name): str(value) for name, value in headers.items()})}


def _describe_request(request: Any) -> dict[str, Any]:
    scheme, slashes, rest = str(request.url).partition("://")
    authority, slash, path = rest.partition("/")
    return {"method": request.method, "url": scheme + slashes + authority.rpartition("@")[2] + slash + path}


def _describe_response(response: Any) -> dict[str, Any]:
    # `.content` would read a body that is still streaming.
    state = vars(response)
    body, request = state.get("_content"), state.get("_request", state.get("request"))
    return {
        "status": None if response.status_code is None else int(response.status_code),
        **_describe_headers(response.headers),
        "body": body if type(body) is bytes else b"",
        "request": _describe_http(request),
        **{name: state[name] for name in ("reason", "encoding") if type(state.get(name)) is str},
    }


def _read_headers(fields: dict[str, Any]) -> dict[str, str]:
    return _headers(expect(fields["headers"], dict))


def _build_httpx_request(cls: Any, fields: dict[str, Any]) -> object:
    return cls(expect(fields["method"], str), expect(fields["url"], str))


def _build_httpx_response(cls: Any, fields: dict[str, Any]) -> object:
    return cls(
        expect(fields["status"], int),
        headers=[(name.encode(), value.encode()) for name, value in _read_headers(fields).items()],
        content=expect(fields["body"], bytes),
        request=None if fields["request"] is None else _build_http(fields["request"]),
    )


def _build_requests_request(cls: Any, fields: dict[str, Any]) -> object:
    request = cls()
    request.method, request.url = expect(fields["method"], str), expect(fields["url"], str)
    request.prepare_headers({})
    return request


def _build_requests_response(cls: Any, fields: dict[str, Any]) -> object:
    response = cls()
    response.headers.update(_read_headers(fields))
    response._content, response._content_consumed = expect(fields["body"], bytes), True
    for key, kind in (("status", int), ("reason", str), ("encoding", str)):
        if fields.get(key) is not None:
            setattr(response, "status_code" if key == "status" else key, expect(fields[key], kind))
    if fields["request"] is not None:
        response.request = _build_http(fields["request"])
        response.url = expect(fields["request"]["url"], str)
    return response


def _build_aiohttp_headers(cls: Any, fields: dict[str, Any]) -> object:
    return cls(sys.modules["multidict"].CIMultiDict(_read_headers(fields)))


def _build_aiohttp_request(cls: Any, fields: dict[str, Any]) -> object:
    url = required("yarl", "URL")(expect(fields["url"], str), encoded=True)
    headers = _build_aiohttp_headers(required("multidict", "CIMultiDictProxy"), {"headers": {}})
    return cls(url, expect(fields["method"], str), headers, url)


def _build_message(cls: Any, fields: dict[str, Any]) -> object:
    message = cls()
    for name, value in _read_headers(fields).items():
        message[name] = value
    return message


_PARTS: dict[str, tuple[Callable[[Any], Tagged], Callable[[Any, Tagged], object]]] = {
    "httpx.Request": (_describe_request, _build_httpx_request),
    "httpx.Response": (_describe_response, _build_httpx_response),
    "httpx2.Request": (_describe_request, _build_httpx_request),
    "httpx2.Response": (_describe_response, _build_httpx_response),
    "requests.PreparedRequest": (_describe_request, _build_requests_request),
    "requests.Response": (_describe_response, _build_requests_response),
    "aiohttp.RequestInfo": (_describe_request, _build_aiohttp_request),
    "multidict.CIMultiDictProxy": (_describe_headers, _build_aiohttp_headers),
    "http.client.HTTPMessage": (_describe_headers, _build_message),
}
