"""Reads and writes HTTP Archives (HAR 1.2), as browsers, proxies and Polly.js write them.

What HAR has no field for goes in fields that start with an underscore, such as Chrome's `_webSocketMessages`.
"""

import base64
import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from urllib.parse import parse_qsl, quote, urlencode

from playhead_proxy.formats.foreign import messages, values
from playhead_proxy.formats.foreign.messages import ImportedExchange, ImportedFile
from playhead_proxy.formats.foreign.values import Fields
from playhead_proxy.model import (
    Close,
    Failure,
    FailureKind,
    Headers,
    Message,
    Outcome,
    Recording,
    Request,
    Response,
    Step,
    header,
    without,
)

_NO_MESSAGES = Failure(FailureKind.LOST, "the imported file does not hold what followed the switch of protocols")
_UNREACHABLE = re.compile("NAME_NOT_RESOLVED|UNKNOWN_HOST|REFUSED|UNREACHABLE|DISCONNECTED|ERR_CERT", re.IGNORECASE)
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):", re.IGNORECASE)
_LONGEST = 1e9
"""Seconds past which a duration is taken for a mistake."""
_CHARSET = re.compile(r'charset="?([\w.:-]+)', re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_LEGACY = ("iso", "latin", "windows", "cp", "shift", "euc", "gb", "big5", "koi", "utf-16")
_FIREFOX_LIMIT = 1 << 20
_TEXT, _BINARY = 1, 2
_UPGRADE = (("Upgrade", "websocket"), ("Connection", "Upgrade"))
_INTERRUPTED = Failure(FailureKind.LOST, "the recording was interrupted before its reply")
_VISIBLE = bytes(range(0x21, 0x7F)).replace(b"#", b"")


def source(document: object) -> ImportedFile | None:
    """Returns None if it is no HAR."""
    if not isinstance(document, dict) or not isinstance(log := document.get("log"), dict):
        return None
    if not isinstance(log.get("entries"), list):
        raise ValueError("a HAR file with no list of `entries`")
    by_polly = "polly" in str(log.get("creator")).lower()
    exchanges = values.read_each("entry", log["entries"], lambda entry: _exchange(entry, by_polly))
    return "har-polly" if by_polly else "har", exchanges


def _request(asked: Fields) -> Request | None:
    """Returns None for what no origin saw: a `data:` URL, a browser's own page, the opening of a tunnel."""
    scheme = _SCHEME.match(values.text(asked.get("url"), "url"))
    if asked.get("method") == "CONNECT" or (scheme and scheme[1].lower() not in messages.SCHEMES):
        return None
    headers = messages.parse_headers(asked.get("headers"))
    sent, body = _posted(values.mapping(asked.get("postData"), "postData"), headers)
    return messages.build_request(asked.get("method"), asked.get("url"), sent, body, asked.get("httpVersion"))


def _exchange(entry: Fields, by_polly: bool) -> ImportedExchange | None:
    if not (request := _request(values.mapping(entry.get("request"), "request"))):
        return None
    answered = values.mapping(entry.get("response"), "response")
    started, (waited, duration) = _started(entry), _timings(entry)
    code, failure = messages.parse_status(answered.get("status") or 0), _failure(answered)
    if code == 0:
        return ImportedExchange(request, None, failure, started, duration)
    head = _head(answered, code, waited, by_polly)
    if code == 101:
        response = _websocket(entry, messages.build_response(request, head, b""), started)
        duration = max([duration, *(message.at for message in (response or head).messages)])
        return ImportedExchange(request, response or head, failure if response else _NO_MESSAGES, started, duration)
    body = b"" if messages.is_bodiless(request, code) else _received(answered, head, by_polly=by_polly)
    response = messages.build_response(request, head, body or b"", at=duration, said_decoded=not by_polly)
    response = replace(response, trailers=messages.parse_headers(answered.get("_trailers")))
    # A browser also reports an error for a whole reply that it would not use, so only Playhead's own word counts here.
    failure = failure if "_failure" in answered else values.NO_BODY if body is None else None
    return ImportedExchange(request, response, failure, started, duration)


def _head(answered: Fields, code: int, at: float, by_polly: bool) -> Response:
    stored = messages.parse_headers(answered.get("headers"))
    content = values.mapping(answered.get("content"), "content")
    # Polly.js and Chrome make up a type for a reply that had none.
    media = "" if by_polly else values.text(content.get("mimeType"), "mimeType").replace("x-unknown", "")
    location = values.text(answered.get("redirectURL"), "redirectURL") if 300 <= code < 400 else ""
    for name, value in (("Content-Type", media), ("Location", location)):
        if value and not header(stored, name.lower()):
            stored += messages.parse_headers({name: value})
    reason = messages.parse_reason(answered.get("statusText"), "statusText")
    http_version = messages.http_version(answered.get("httpVersion"))
    return Response(code, stored, reason=reason, at=at, http_version=http_version)


def _failure(answered: Fields) -> Failure | None:
    error = answered.get("_error") or answered.get("_failureText")
    message = values.utf8(error).decode(errors="replace") if isinstance(error, str) else ""
    if (kind := answered.get("_failure")) in list(FailureKind):
        return Failure(FailureKind(str(kind)), message)
    if not message:
        return None
    return Failure(FailureKind.UNREACHABLE if _UNREACHABLE.search(message) else FailureKind.RESET, message)


def _started(entry: Fields) -> float | None:
    try:
        moment = datetime.fromisoformat(str(entry.get("startedDateTime")))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _timings(entry: Fields) -> tuple[float, float]:
    """Returns the seconds until the reply's head and until its end."""
    timings = values.mapping(entry.get("timings"), "timings")
    # `ssl` is part of `connect`.
    phases = [_seconds(timings.get(name)) for name in ("blocked", "dns", "connect", "send", "wait", "receive")]
    duration = _seconds(entry.get("time")) or sum(phases)
    return max(duration - phases[-1], 0.0), duration


def _seconds(milliseconds: object) -> float:
    seconds = (values.number(milliseconds) or 0.0) / 1000
    return seconds if seconds < _LONGEST else 0.0


def _posted(post: Fields, headers: Headers) -> tuple[Headers, bytes]:
    """A form that is stored as `params` alone is put together again, and its type added if the headers lack it."""
    text = values.text(post.get("text"), "postData.text")
    content_type = header(headers, "content-type") or values.text(post.get("mimeType"), "mimeType")
    if text and "base64" in (post.get("encoding"), post.get("_encoding")):
        return headers, values.unbase64(text, "postData.text")
    params = [values.mapping(param, "params") for param in values.sequence(post.get("params"), "params")]
    if text or not params:
        return headers, _encoded(text, content_type)
    if not content_type.lower().startswith("multipart/"):
        return headers, urlencode([(_field(param, "name"), _field(param, "value")) for param in params]).encode()
    found = _BOUNDARY.search(content_type)
    boundary = found[1] if found else "playhead-imported-form"
    if not found or not header(headers, "content-type"):
        headers = (*without(headers, "content-type"), ("Content-Type", f"multipart/form-data; boundary={boundary}"))
    delimiter = b"--" + values.utf8(boundary)
    return headers, b"".join(delimiter + _part(param) for param in params) + delimiter + b"--\r\n"


def _field(param: Fields, name: str) -> bytes:
    return values.utf8(values.text(param.get(name), f"params.{name}"))


def _part(param: Fields) -> bytes:
    head = b'\r\nContent-Disposition: form-data; name="%s"' % _field(param, "name")
    if filename := _field(param, "fileName"):
        head += b'; filename="%s"' % filename
    if content_type := _field(param, "contentType"):
        head += b"\r\nContent-Type: " + content_type
    return head + b"\r\n\r\n" + _field(param, "value") + b"\r\n"


def _received(answered: Fields, head: Response, *, by_polly: bool) -> bytes | None:
    """Returns None if there was a body and the file does not hold it."""
    content = values.mapping(answered.get("content"), "content")
    text, size = values.text(content.get("text"), "content.text"), values.number(content.get("size"))
    if not text:
        return b"" if _was_empty(answered, head, content) else None
    is_base64, is_hex = content.get("encoding") == "base64", bool(content.get("_isBinary"))
    chunks = _chunks(text, is_base64) if is_base64 or is_hex or header(head.headers, "content-encoding") else None
    # Unmarked, it may as well be a reply that is a list of strings.
    if chunks and (is_base64 or is_hex or messages.sniff_coding(chunks) or (by_polly and not messages.is_text(chunks))):
        return chunks
    if is_base64:
        return values.unbase64(text, "content.text")
    if is_hex and (body := values.unhex([text])):
        return body
    body = _encoded(text, header(head.headers, "content-type"))
    is_truncated = _FIREFOX_LIMIT in (len(text), len(body)) and (size or 0) > len(body)
    return None if is_truncated else body


def _was_empty(answered: Fields, head: Response, content: Fields) -> bool:
    if 300 <= head.status < 400:
        # Browsers never read the body of a redirect, nor will the client that replays it.
        return True
    size, length = values.number(content.get("size")), values.number(header(head.headers, "content-length"))
    if size is not None:
        return size == 0 and (not length or bool(header(head.headers, "content-encoding")))
    return content.get("text") == "" or 0 in (length, values.number(answered.get("bodySize")))


def _chunks(text: str, is_base64: bool) -> bytes | None:
    """Polly.js stores a compressed body as a JSON list of its chunks: in base64, or before version 6 in hexadecimal."""
    with suppress(ValueError, RecursionError):
        pieces = json.loads(text) if text.startswith("[") else None
        if isinstance(pieces, list) and all(isinstance(piece, str) for piece in pieces):
            joined = values.unhex(pieces)
            if joined and (not is_base64 or messages.sniff_coding(joined)):
                return joined
            return b"".join(values.unbase64(piece, "content.text") for piece in pieces)
    return None


def _encoded(text: str, content_type: str) -> bytes:
    """HAR holds text as Unicode, whichever character set it was sent in."""
    found = _CHARSET.search(content_type)
    if found and found[1].lower().startswith(_LEGACY):
        with suppress(LookupError, UnicodeError):
            return text.encode(found[1])
    return values.utf8(text)


def _websocket(entry: Fields, head: Response, started: float | None) -> Response | None:
    """Returns None if the entry does not hold it."""
    if "_webSocketMessages" not in entry:
        return None
    sent: list[Message] = []
    at = head.at
    for stored in values.sequence(entry["_webSocketMessages"], "_webSocketMessages"):
        frame = values.mapping(stored, "_webSocketMessages")
        opcode, data = values.number(frame.get("opcode", _TEXT)), values.text(frame.get("data"), "data")
        if opcode in (_TEXT, _BINARY) and frame.get("type") in ("send", "receive"):
            at = _at(frame, started, at)
            content = values.utf8(data) if opcode == _TEXT else values.unbase64(data, "data")
            sent.append(Message(at, frame["type"] == "send", opcode == _TEXT, content))
    close, closing = None, values.mapping(entry.get("_webSocketClose"), "_webSocketClose")
    if 1000 <= (code := values.number(closing.get("code")) or 0) < 5000:
        reason = values.utf8(values.text(closing.get("reason"), "reason")).decode(errors="replace")
        close = Close(_at(closing, started, at), closing.get("type") == "send", int(code), reason)
    missing = tuple(pair for pair in _UPGRADE if not header(head.headers, pair[0].lower()))
    return replace(head, headers=head.headers + missing, messages=tuple(sent), close=close)


def _at(frame: Fields, started: float | None, earliest: float) -> float:
    moment = values.number(frame.get("time"))
    # A message cannot come years after its connection: such a time is in milliseconds, or in unknown units.
    if moment and started and moment > 2 * started:
        moment /= 1000
    if moment is None or started is None or moment > 2 * started:
        return earliest
    return max(round(moment - started, 6), earliest)


def _dump_websocket(response: Response, started: float) -> Fields:
    """Returns what an entry adds for this conversation."""
    frames = [
        {
            **_frame(message, started),
            "opcode": _TEXT if message.is_text else _BINARY,
            "data": (message.data if message.is_text else base64.b64encode(message.data)).decode(errors="replace"),
        }
        for message in response.messages
    ]
    added: Fields = {"_resourceType": "websocket", "_webSocketMessages": frames}
    if close := response.close:
        added["_webSocketClose"] = {**_frame(close, started), "code": close.code, "reason": close.reason}
    return added


def _frame(event: Message | Close, started: float) -> Fields:
    return {"type": "send" if event.from_client else "receive", "time": round(started + event.at, 6)}


def dump(recording: Recording) -> str:
    log = {
        "version": "1.2",
        "creator": {"name": "Playhead", "version": version("playhead")},
        "comment": recording.run.name,
        "entries": [_dump_entry(step, step.input) for step in recording.steps if isinstance(step.input, Request)],
    }
    return json.dumps({"log": log}, indent=2) + "\n"


def _dump_entry(step: Step, request: Request) -> Fields:
    outcome = step.outcome or Outcome(step.started, None, _INTERRUPTED)
    response = step.response
    total = max(round((outcome.ended - step.started) * 1000, 3), 0)
    waited = min(round(response.at * 1000, 3), total) if response else total
    is_websocket = response is not None and response.status == 101
    entry: Fields = {
        "startedDateTime": datetime.fromtimestamp(step.started, UTC).isoformat(timespec="microseconds"),
        "time": total,
        "request": _dump_request(request, is_websocket),
        "response": _dump_response(response or Response(0, http_version=""), outcome.failure),
        "cache": {},
        "timings": {"send": 0, "wait": waited, "receive": round(total - waited, 3)},
    }
    if response and is_websocket and not (outcome.failure and outcome.failure.kind is FailureKind.LOST):
        entry |= _dump_websocket(response, step.started)
    return entry


def _dump_request(request: Request, is_websocket: bool) -> Fields:
    scheme = request.scheme.replace("http", "ws") if is_websocket else request.scheme
    target = quote(request.target.encode("latin-1", "replace"), _VISIBLE)
    stored: Fields = {
        "method": request.method,
        "url": f"{scheme}://{request.authority}{target}",
        "httpVersion": request.http_version,
        "cookies": [],
        "headers": _named(request.headers),
        "queryString": _named(tuple(parse_qsl(target.partition("?")[2], keep_blank_values=True))),
        "headersSize": -1,
        "bodySize": len(request.body),
    }
    if request.body:
        # HAR 1.2 gives `encoding` to a response alone.
        stored["postData"] = _dump_content(request.body, request.headers, "_encoding")
    return stored


def _dump_response(response: Response, failure: Failure | None) -> Fields:
    body = response.body
    stored: Fields = {
        "status": response.status,
        "statusText": response.reason,
        "httpVersion": response.http_version,
        "cookies": [],
        "headers": _named(response.headers),
        "content": {"size": len(body), **_dump_content(body, response.headers, "encoding")},
        "redirectURL": header(response.headers, "location"),
        "headersSize": -1,
        "bodySize": -1 if response.coding else len(body),
    }
    if response.trailers:
        stored["_trailers"] = _named(response.trailers)
    if failure:
        stored |= {"_error": failure.message, "_failure": failure.kind.value}
    return stored


def _dump_content(body: bytes, headers: Headers, encoding_field: str) -> Fields:
    content_type = header(headers, "content-type")
    if messages.is_text(body) and _encoded(body.decode(), content_type) == body:
        return {"mimeType": content_type, "text": body.decode()}
    return {"mimeType": content_type, "text": base64.b64encode(body).decode(), encoding_field: "base64"}


def _named(pairs: Headers) -> list[Fields]:
    return [{"name": name, "value": value} for name, value in pairs]
