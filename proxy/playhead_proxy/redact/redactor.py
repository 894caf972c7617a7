"""Takes each part of the recorded model to the rules that fit it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from playhead_proxy.model import Headers, Json, Message, Request, Response, media_type
from playhead_proxy.redact import command, frames
from playhead_proxy.redact.looks import SHORTEST
from playhead_proxy.redact.named import hide, is_secret_number
from playhead_proxy.redact.names import NOTHING_DECLARED, Declared, Holds, field_holds, header_holds
from playhead_proxy.redact.placeholders import NUMBER
from playhead_proxy.redact.scanner import Scan, Scanner
from playhead_proxy.wire.edits import Edit, apply, cut_like, shifted

# Browsers cannot set headers on a WebSocket, so clients pass the key as a subprotocol.
_SUBPROTOCOL = re.compile(rb"(?i)(?:api-?key\.|bearer\.authorization\.k8s\.io\.|(?:bearer|token)(?:\.|, *+))([^,\s]++)")
# Google's APIs, and whatever stands in for them, take their key as `?key=`.
_GOOGLE = re.compile(r"\.googleapis\.com/|/models/[^/:]++:[a-z]")
_FORM = re.compile(rb"[\w.%\[\]-]++=")


class Redactor:
    """Replaces secrets by placeholders, and leaves all else as it is. It may be shared between threads.

    It learns the credentials that it meets, so give it a request before the response to that request.
    """

    def __init__(self, environ: Mapping[str, str], declared: Declared = NOTHING_DECLARED) -> None:
        self._scanner = Scanner(environ, declared)

    def request(self, request: Request) -> Request:
        redacted = self._scanner.settled(lambda scan: _request(scan, request))
        self._scanner.known.note_public(redacted.body)
        return redacted

    def response(self, response: Response) -> Response:
        return self._scanner.settled(lambda scan: _response(scan, response))

    def message(self, message: Message) -> Message:
        return self._scanner.settled(lambda scan: _message(scan, message))

    def value(self, value: Json) -> Json:
        return self._scanner.settled(lambda scan: _value(scan, value, None))

    def text(self, text: str) -> str:
        return self._scanner.settled(lambda scan: scan.text(text))

    def command(self, argv: Sequence[str]) -> list[str]:
        return self._scanner.settled(lambda scan: [_argument(scan, *pair) for pair in pairwise(["", *argv])])

    def credentials(self) -> dict[str, str]:
        """Each secret environment variable, with the dummy value to give it in replay."""
        return dict(self._scanner.dummies)


def _request(scan: Scan, request: Request) -> Request:
    def query(target: bytes) -> Iterator[Edit]:
        path, _, rest = target.partition(b"?")
        is_google = _GOOGLE.search(request.host + request.path) is not None
        return shifted(scan.scanner.fields.in_form(rest, key_is_secret=is_google), len(path) + 1)

    return replace(
        request,
        headers=_headers(scan, request.headers),
        target=scan.wire(request.target, query),
        body=_body(scan, request.headers, request.body)[0],
    )


def _response(scan: Scan, response: Response) -> Response:
    body, passes = _body(scan, response.headers, response.body)
    if passes:
        response = replace(response, chunks=cut_like(response.chunks, body, passes), verbatim=None)
    return replace(
        response,
        headers=_headers(scan, response.headers),
        trailers=_headers(scan, response.trailers),
        reason=scan.wire(response.reason),
        messages=tuple(_message(scan, message) for message in response.messages),
        close=response.close and replace(response.close, reason=scan.text(response.close.reason)),
    )


def _message(scan: Scan, message: Message) -> Message:
    return replace(message, data=_body(scan, (), message.data)[0])


def _headers(scan: Scan, headers: Headers) -> Headers:
    return tuple((name, _header(scan, name, value)) for name, value in headers)


def _header(scan: Scan, name: str, value: str) -> str:
    judge = scan.scanner.judge
    if holds := header_holds(name, judge.declared):
        return scan.wire(value, partial(judge.header, holds))
    return scan.wire(value, _subprotocols if name.lower() == "sec-websocket-protocol" else None)


def _subprotocols(value: bytes) -> Iterator[Edit]:
    for found in _SUBPROTOCOL.finditer(value):
        yield from hide(*found.span(1), found[1])


def _body(scan: Scan, headers: Headers, body: bytes) -> tuple[bytes, list[list[Edit]]]:
    if (edits := frames.find(body, scan.data)) is not None:
        return apply(body, edits), [edits] if edits else []
    # curl labels any body as a form unless it is told otherwise.
    is_form = media_type(headers) == "application/x-www-form-urlencoded" and _FORM.match(body)
    return scan.passes(body, scan.scanner.fields.in_form if is_form else None)


def _value(scan: Scan, value: Json, holds: Holds | None) -> Json:
    judge = scan.scanner.judge
    inherited = holds if holds is Holds.DECLARED else None
    if isinstance(value, str):
        return scan.text(value, partial(judge.field, holds) if holds else None)
    if isinstance(value, Mapping):
        return {
            scan.text(name): _value(scan, item, inherited or field_holds(name, judge.declared))
            for name, item in value.items()
        }
    if isinstance(value, Sequence):
        items = [_value(scan, item, inherited) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if value is None or isinstance(value, bool):
        return value
    # Python refuses to spell out an integer of thousands of digits.
    digits = str(min(value, 10**64) if value > 0 else max(value, -(10**64))).encode()
    is_known = len(digits) >= SHORTEST and digits in judge.certain
    if is_known or is_secret_number(holds, digits):
        return float(NUMBER) if isinstance(value, float) else int(NUMBER)
    return value


def _argument(scan: Scan, previous: str, argument: str) -> str:
    def find(data: bytes) -> Iterator[Edit]:
        yield from command.find(scan.scanner.judge, previous.encode(errors="replace"), data)
        if _FORM.match(data) and b" " not in data and b"&" in data:
            yield from scan.scanner.fields.in_form(data)

    return scan.text(argument, find)
