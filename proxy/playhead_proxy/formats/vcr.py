"""Reads cassettes: those of VCR.py in its dialects, of the recorders that it resembles, and nock's definitions."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlencode

from playhead_proxy.formats.foreign import messages, values
from playhead_proxy.formats.foreign.messages import ImportedExchange, ImportedFile
from playhead_proxy.formats.foreign.values import Fields
from playhead_proxy.model import Headers, Request, Response, header, media_type

_HTTP_ONLY = "which Playhead cannot import; record the agent with `playhead record` instead"
_GRPC_FIELDS = {"request_sample", "response_sample", "request_raw", "response_raw", "request_json", "chunks_raw"}
_WEBSOCKET_FIELDS = {"direction", "frames", "sent", "received"}
_LAST_LINE = re.compile(r"^ +(?:code: .+\n +message|message: .+\n +code|status_code|url): .+\n\s*\Z", re.MULTILINE)
_BODY_FIELDS = {"body", "content", "parsed_body"}
_WRAPPER = {"string", "base64_string", "encoding"}


def source(document: object, yaml_text: str | None) -> ImportedFile | None:
    """Returns None if it is no cassette. JSON that parses is whole, but YAML that was cut may still parse."""
    fields = document if isinstance(document, dict) else {}
    match document:
        case {"interactions": list() | None as stored}:
            _refuse_other_protocols(stored[0] if stored else None)
            if yaml_text and fields.get("version") is None:
                _require_an_ending(yaml_text, "the `version` that ends a VCR.py cassette")
            return _dialect(stored or []), _exchanges(stored or [])
        case {"http_interactions": list() | None as stored}:
            if yaml_text and fields.get("recorded_with") is None:
                raise ValueError("cut short: it lacks the `recorded_with` that ends a Ruby VCR cassette")
            dialect = "betamax" if "betamax" in str(fields.get("recorded_with")) else "ruby-vcr"
            return dialect, _exchanges(stored or [])
        case {"requests": [{"uri": _} | {"body": _}, *_] | [] as asked}:
            answered = values.sequence(fields.get("responses"), "responses")
            if len(answered) != len(asked):
                raise ValueError(f"cut short: it has {len(asked)} `requests` and {len(answered)} `responses`")
            if yaml_text and asked:
                _require_an_ending(yaml_text, "the status that ends its last response")
            pairs = ({"request": one, "response": other} for one, other in zip(asked, answered, strict=True))
            return "vcrpy-langchain", _exchanges(pairs)
        case [{"scope": _}, *_]:
            return "nock", values.read_each("definition", document, _nock_exchange)
        case [first, *_]:
            _refuse_other_protocols(first)
        case _:
            _refuse_other_protocols(document)
    return None


def _require_an_ending(yaml_text: str, ending: str) -> None:
    """Cassettes that were edited by hand may have no `version`. One is whole if it stops where a response does."""
    if not _LAST_LINE.search(yaml_text[-2000:]):
        raise ValueError(f"cut short: it lacks {ending}")


def _refuse_other_protocols(first: object) -> None:
    if not isinstance(first, dict) or "request" in first:
        return
    if _GRPC_FIELDS & first.keys():
        raise ValueError(f"a gRPC cassette, {_HTTP_ONLY}")
    if _WEBSOCKET_FIELDS & first.keys():
        raise ValueError(f"a WebSocket cassette with no HTTP request, {_HTTP_ONLY}")


def _dialect(stored: list[object]) -> str:
    for interaction in stored:
        match interaction:
            case {"request": {"parsed_body": _}} | {"response": {"parsed_body": _}}:
                return "vcrpy-parsed-body"
            case {"response": {"status_code": _}}:
                return "vcrpy-httpx"
            case {"response": {"code": _}}:
                return "go-vcr"
    return "vcrpy"


def _exchanges(stored: Iterable[object]) -> Iterator[ImportedExchange]:
    return values.read_each("interaction", stored, _exchange)


def _exchange(interaction: Fields) -> ImportedExchange:
    asked, answered = (values.mapping(interaction.get(name), name) for name in ("request", "response"))
    if not asked:
        raise ValueError("it has no `request`, so it is not an HTTP exchange")
    if not answered:
        raise ValueError("cut short: it has no `response`")
    request = _request(asked)
    code, reason = _status(answered)
    if code == 0:
        return ImportedExchange(request)
    stored = messages.parse_headers(answered.get("headers"))
    head = Response(code, stored, reason=reason, http_version=messages.http_version(answered.get("http_version")))
    has_body = values.number(header(stored, "content-length")) and not messages.is_bodiless(request, code)
    failure = values.NO_BODY if has_body and _BODY_FIELDS.isdisjoint(answered) else None
    return ImportedExchange(request, messages.build_response(request, head, _body(answered, stored)), failure)


def _request(asked: Fields) -> Request:
    stored = messages.parse_headers(asked.get("headers"))
    body = _unwrapped(_body(asked, stored), stored)
    return messages.build_request(asked.get("method"), asked.get("uri") or asked.get("url"), stored, body)


def _status(answered: Fields) -> tuple[int, str]:
    match answered:
        case {"status": {"code": code, "message": reason}}:
            return messages.parse_status(code), messages.parse_reason(reason, "message")
        case {"status": {"code": code}} | {"status_code": code} | {"code": code} | {"status": int(code)}:
            return messages.parse_status(code), ""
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
            is_multipart = messages.sniff_request_type(upload).startswith("multipart/")
            if is_multipart or (length == str(len(upload)) and not messages.is_text(upload)):
                return upload
    return body


def _nock_exchange(definition: values.Fields) -> ImportedExchange:
    url = values.text(definition.get("scope"), "scope") + values.text(definition.get("path"), "path")
    sent = messages.parse_headers(definition.get("reqheaders"))
    request = messages.build_request(definition.get("method", "GET"), url, sent, _plain(definition.get("body")))
    head = Response(messages.parse_status(definition.get("status", 200)), _reply_headers(definition))
    if head.status == 0:
        return ImportedExchange(request)
    content, body = definition.get("response"), None
    if definition.get("responseIsBinary") or (isinstance(content, list) and header(head.headers, "content-encoding")):
        body = values.unhex(content if isinstance(content, list) else [content])
    return ImportedExchange(request, messages.build_response(request, head, _plain(content) if body is None else body))


def _reply_headers(definition: values.Fields) -> Headers:
    stored = definition.get("rawHeaders") or definition.get("headers")
    pairs = list(zip(stored[::2], stored[1::2], strict=False)) if isinstance(stored, list) else stored
    return messages.parse_headers(pairs)


def _plain(content: object) -> bytes:
    """nock parses a body that is JSON."""
    if isinstance(content, dict | list):
        return values.utf8(json.dumps(content, ensure_ascii=False, separators=(",", ":"), default=str))
    return values.utf8(values.text(content, "body"))
