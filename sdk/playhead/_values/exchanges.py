"""The requests and responses that HTTP clients hang on their exceptions.

Only what a handler reads is kept: method, URL, status, the response's headers, and its body if that had been read.
A request's headers and body are not: they hold the credentials. So these are not values in their own right.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from playhead._values.classes import descends, required
from playhead._values.contract import Refusal, expect

# The body is kept decoded. Were the coding kept too, httpx would decompress whatever a fixture holds.
_DROPPED_HEADERS = ("content-encoding", "transfer-encoding", "set-cookie")


class _Part(NamedTuple):
    module: str
    name: str
    describe: Callable[[Any], dict[str, Any]]
    build: Callable[[Any, dict[str, Any]], object]


def describe(value: object) -> dict[str, Any] | None:
    """Ordinary values that stand for a request, a response or headers; None for anything else."""
    for key, part in _PARTS.items():
        if descends(type(value), part.module, part.name):
            return {"type": key, **part.describe(value)}
    return None


def build(description: object) -> object:
    fields = expect(description, dict)
    if (part := _PARTS.get(expect(fields["type"], str))) is None:
        raise Refusal("it is malformed: that is no request or response")
    return part.build(required(part.module, part.name), fields)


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
        "request": describe(request),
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
        request=None if fields["request"] is None else build(fields["request"]),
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
    for attribute, key, kind in (
        ("status_code", "status", int),
        ("reason", "reason", str),
        ("encoding", "encoding", str),
    ):
        if fields.get(key) is not None:
            setattr(response, attribute, expect(fields[key], kind))
    if fields["request"] is not None:
        response.request = build(fields["request"])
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


_PARTS = {
    f"{part.module}.{part.name}": part
    for part in (
        _Part("httpx", "Request", _describe_request, _build_httpx_request),
        _Part("httpx", "Response", _describe_response, _build_httpx_response),
        _Part("httpx2", "Request", _describe_request, _build_httpx_request),
        _Part("httpx2", "Response", _describe_response, _build_httpx_response),
        _Part("requests", "PreparedRequest", _describe_request, _build_requests_request),
        _Part("requests", "Response", _describe_response, _build_requests_response),
        _Part("aiohttp", "RequestInfo", _describe_request, _build_aiohttp_request),
        _Part("multidict", "CIMultiDictProxy", _describe_headers, _build_aiohttp_headers),
        _Part("http.client", "HTTPMessage", _describe_headers, _build_message),
    )
}
