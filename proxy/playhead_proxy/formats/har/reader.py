"""The entries of a HAR file as exchanges."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from playhead_proxy.formats.foreign import headers, replies, requests, values
from playhead_proxy.formats.foreign.exchanges import NO_REPLY, Exchange, Source
from playhead_proxy.formats.foreign.values import Fields
from playhead_proxy.formats.har import bodies, websockets
from playhead_proxy.model import Failure, FailureKind, Request, Response, header

_NO_BODY = Failure(FailureKind.LOST, "the imported file does not hold the body of its reply")
_NO_MESSAGES = Failure(FailureKind.LOST, "the imported file does not hold what followed the switch of protocols")
_UNREACHABLE = re.compile("NAME_NOT_RESOLVED|UNKNOWN_HOST|REFUSED|UNREACHABLE|DISCONNECTED|ERR_CERT", re.IGNORECASE)
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):", re.IGNORECASE)
_LONGEST = 1e9
"""Seconds past which a duration is taken for a mistake."""


def source(document: object) -> Source | None:
    """None if it is no HAR."""
    if not isinstance(document, dict) or not isinstance(log := document.get("log"), dict):
        return None
    if not isinstance(log.get("entries"), list):
        raise ValueError("a HAR file with no list of `entries`")
    by_polly = "polly" in str(log.get("creator")).lower()
    return Source("har-polly" if by_polly else "har", _exchanges(log["entries"], by_polly))


def _exchanges(entries: list[object], by_polly: bool) -> Iterator[Exchange]:
    for number, stored in enumerate(entries, 1):
        with values.within(f"entry {number}"):
            entry = values.mapping(stored, "entry")
            request = _request(values.mapping(entry.get("request"), "request"))
            exchange = request and _exchange(entry, request, by_polly)
        if exchange:
            yield exchange


def _request(asked: Fields) -> Request | None:
    """None for what no origin saw: a `data:` URL, a browser's own page, the opening of a tunnel."""
    scheme = _SCHEME.match(values.text(asked.get("url"), "url"))
    if asked.get("method") == "CONNECT" or (scheme and scheme[1].lower() not in requests.SCHEMES):
        return None
    sent, body = bodies.posted(values.mapping(asked.get("postData"), "postData"), headers.parse(asked.get("headers")))
    return requests.build(asked.get("method"), asked.get("url"), sent, body, asked.get("httpVersion"))


def _exchange(entry: Fields, request: Request, by_polly: bool) -> Exchange:
    answered = values.mapping(entry.get("response"), "response")
    started, (waited, duration) = _started(entry), _timings(entry)
    code, failure = replies.status(answered.get("status") or 0), _failure(answered)
    if code == 0:
        return Exchange(request, None, failure or NO_REPLY, started, duration)
    head = _head(answered, code, waited, by_polly)
    if code == 101:
        response = websockets.conversation(entry, replies.build(request, head, b""), started)
        duration = max([duration, *(message.at for message in (response or head).messages)])
        return Exchange(request, response or head, failure if response else _NO_MESSAGES, started, duration)
    body = b"" if replies.is_bodiless(request, code) else bodies.received(answered, head, by_polly=by_polly)
    response = replies.build(request, head, body or b"", at=duration, said_decoded=not by_polly)
    response = replace(response, trailers=headers.parse(answered.get("_trailers")))
    # A browser also reports an error for a whole reply that it would not use, so only Playhead's own word counts here.
    failure = failure if "_failure" in answered else _NO_BODY if body is None else None
    return Exchange(request, response, failure, started, duration)


def _head(answered: Fields, code: int, at: float, by_polly: bool) -> Response:
    stored = headers.parse(answered.get("headers"))
    content = values.mapping(answered.get("content"), "content")
    # Polly.js and Chrome make up a type for a reply that had none.
    media = "" if by_polly else values.text(content.get("mimeType"), "mimeType").replace("x-unknown", "")
    location = values.text(answered.get("redirectURL"), "redirectURL") if 300 <= code < 400 else ""
    for name, value in (("Content-Type", media), ("Location", location)):
        if value and not header(stored, name.lower()):
            stored += headers.parse({name: value})
    reason = headers.on_the_wire(values.text(answered.get("statusText"), "statusText"))
    return Response(code, stored, reason=reason, at=at, http_version=requests.http_version(answered.get("httpVersion")))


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
    """Seconds until the reply's head and until its end."""
    timings = values.mapping(entry.get("timings"), "timings")
    # `ssl` is part of `connect`.
    phases = [_seconds(timings.get(name)) for name in ("blocked", "dns", "connect", "send", "wait", "receive")]
    duration = _seconds(entry.get("time")) or sum(phases)
    return max(duration - phases[-1], 0.0), duration


def _seconds(milliseconds: object) -> float:
    seconds = (values.number(milliseconds) or 0.0) / 1000
    return seconds if seconds < _LONGEST else 0.0
