"""One request of a cassette and its response."""

import json
from contextlib import suppress
from urllib.parse import urlencode

from playhead_proxy.formats.foreign import headers, replies, requests, sniffing, values
from playhead_proxy.formats.foreign.exchanges import NO_REPLY, Exchange
from playhead_proxy.formats.foreign.values import Fields
from playhead_proxy.model import Headers, Request, Response, header, media_type

_WRAPPER = {"string", "base64_string", "encoding"}


def exchange(interaction: Fields) -> Exchange:
    asked, answered = (values.mapping(interaction.get(name), name) for name in ("request", "response"))
    if not asked:
        raise ValueError("it has no `request`, so it is not an HTTP exchange")
    if not answered:
        raise ValueError("cut short: it has no `response`")
    request = _request(asked)
    code, reason = _status(answered)
    if code == 0:
        return Exchange(request, None, NO_REPLY)
    stored = headers.parse(answered.get("headers"))
    head = Response(code, stored, reason=reason, http_version=requests.http_version(answered.get("http_version")))
    return Exchange(request, replies.build(request, head, _body(answered, stored)))


def _request(asked: Fields) -> Request:
    stored = headers.parse(asked.get("headers"))
    body = _body(asked, stored)
    return requests.build(asked.get("method"), asked.get("uri") or asked.get("url"), stored, _unwrapped(body, stored))


def _status(answered: Fields) -> tuple[int, str]:
    match answered:
        case {"status": {"code": code, "message": reason}}:
            return replies.status(code), headers.on_the_wire(values.text(reason, "message"))
        case {"status": {"code": code}} | {"status_code": code} | {"code": code} | {"status": int(code)}:
            return replies.status(code), ""
    raise ValueError("cut short: its response has no status")


def _body(message: Fields, stored: Headers) -> bytes:
    if message.get("parsed_body") is not None:
        return _as_json(message["parsed_body"])
    body = message.get("body", message.get("content"))
    if isinstance(body, dict) and body.keys() <= _WRAPPER and body.keys() - {"encoding"}:
        if packed := body.get("base64_string"):
            return values.unbase64(values.text(packed, "base64_string"), "base64_string")
        body = body.get("string")
    match body:
        case bytes():
            return body
        case list() if body and all(isinstance(piece, bytes) for piece in body):
            return b"".join(body)
        # aiohttp's `data=` and `json=` are stored as they were passed.
        case dict() if media_type(stored) == "application/x-www-form-urlencoded":
            return urlencode(body, doseq=True).encode()
        case dict() | list():
            return _as_json(body)
    return values.utf8(values.text(body, "body"))


def _as_json(parsed: object) -> bytes:
    try:
        return json.dumps(parsed).encode()
    except TypeError:
        raise ValueError("a body that is stored as JSON holds binary data") from None


def _unwrapped(body: bytes, stored: Headers) -> bytes:
    """Some projects store an upload that is not UTF-8 in base64, unmarked. Its length or type gives it away."""
    length = header(stored, "content-length")
    if length != str(len(body)) and body[:1].isalnum():
        with suppress(ValueError):
            upload = values.unbase64(body.decode("ascii"), "body")
            is_multipart = sniffing.request_type(upload).startswith("multipart/")
            if is_multipart or (length == str(len(upload)) and not sniffing.is_text(upload)):
                return upload
    return body
