"""Makes a request or a reply, as another recorder stored it, into one that could have been sent.

Recorders mask headers, decompress bodies, and leave the headers that described them. So a reply's headers are made to
agree with its body, and where a header is masked or stale, the body is sniffed.
"""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from playhead_proxy.formats.foreign import values
from playhead_proxy.model import DEFAULT_PORTS, Chunk, Failure, Headers, Request, Response, header, media_type, without
from playhead_proxy.wire.bodies import decoded_request, decoded_response

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_MASK = re.compile(
    r"""(?:(?:bearer|basic|token)\ )?
    (?: [*<\[{_]* (?:[\w-]*[-_])?
        (?:redacted|dummy|filtered|scrubbed|masked|censored|saniti[sz]ed|obfuscated|x{3,})
        (?:[-_\ ](?:api[-_]?key|key|token|secret|value|header))? [*>\]}_]*
      | \*{3,}
      | (?-i:<[A-Z][A-Z0-9_\ -]*>)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_LONGEST_MASK = 100
TICK = 0.001
SCHEMES = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
# No more is let in than a fixture can hold.
_METHOD = re.compile(r"[A-Z][A-Z_-]{0,255}")
_HOST = re.compile(r"[^/?#@\[\]\\]{1,1024}")
_VISIBLE = bytes(range(0x21, 0x7F))
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_BOUNDARY = re.compile(rb"--([\w'()+,./:=?-]{1,200})\r\ncontent-", re.IGNORECASE)
_FORM = re.compile(rb"[\w.%\[\]-]++=[^\s&=]*+(?:&[\w.%\[\]-]++=[^\s&]*+)*+")
_EVENT = re.compile(rb"(?:\s*+:[^\n]*+\n)*+\s*+(?:data|event|id|retry):")
_CODING_MARKS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class ImportedExchange(NamedTuple):
    request: Request
    response: Response | None = None
    failure: Failure | None = None
    started: float | None = None
    """None if the file keeps no times."""
    duration: float = TICK


type ImportedFile = tuple[str, Iterator[ImportedExchange]]
"""The name of a file's dialect, and its exchanges."""


def parse_headers(stored: object) -> Headers:
    """Takes a mapping to values or lists of them, or a list of `{name, value}`, pairs or `Name: value` lines.

    HTTP/2's pseudo-headers are left out, and whatever else could not be sent as a header.
    """
    return tuple(
        (name, on_the_wire(line.strip()))
        for name, value in _pairs(stored)
        if _NAME.fullmatch(name)
        for each in (value if isinstance(value, list) else [value])
        if each is not None
        # Browsers join the values of a repeated header with line ends.
        for line in values.text(each, "headers").strip().split("\n")
    )


def _pairs(stored: object) -> Iterator[tuple[str, object]]:
    if isinstance(stored, dict):
        yield from stored.items()
        return
    for entry in values.sequence(stored, "headers"):
        match entry:
            case {"name": name, "value": value} | [name, value]:
                yield values.text(name, "headers"), value
            case str():
                yield entry.partition(":")[::2]
            case {"name": _}:
                pass
            case _:
                raise ValueError("`headers` holds something that is not a header")


def on_the_wire(value: str) -> str:
    """Returns its bytes as Latin-1, which is how the model holds them."""
    return value if value.isascii() or max(value) <= "\xff" else values.utf8(value).decode("latin-1")


def parse_reason(stored: object, name: str) -> str:
    """A line end or a NUL would break the status line."""
    return on_the_wire(re.sub(r"[\x00\r\n]", " ", values.text(stored, name)))


def is_masked(value: str) -> bool:
    return len(value) <= _LONGEST_MASK and _MASK.fullmatch(value) is not None


def unmasked(headers: Headers) -> Headers:
    return tuple(pair for pair in headers if not is_masked(pair[1]))


def build_request(method: object, url: object, headers: Headers, body: bytes, version: object = None) -> Request:
    verb = values.text(method, "method").strip().upper()
    if not _METHOD.fullmatch(verb):
        raise ValueError("the request has no valid method")
    request = Request(verb, *_address(values.text(url, "url")), body=body, http_version=http_version(version))
    # The proxy takes these for itself.
    headers = without(unmasked(headers), "proxy-authorization", "proxy-connection")
    if header(headers, "host").lower() != request.authority:
        # A scrubber changed one and not the other, and a client will send the URL's.
        headers = without(headers, "host")
    request = decoded_request(replace(request, headers=headers))
    if not header(headers, "content-type") and (sniffed := sniff_request_type(request.body)):
        return replace(request, headers=(*headers, ("Content-Type", sniffed)))
    return request


def _address(url: str) -> tuple[str, str, int, str]:
    """A fragment, such as the `#stream` with which some SDKs tell their operations apart, is never sent."""
    try:
        parts = urlsplit(url.strip())
        scheme, host, port = SCHEMES[parts.scheme], parts.hostname, parts.port
    except (ValueError, KeyError):
        host = None
    with suppress(UnicodeError):
        host = host.encode("idna").decode() if host and not host.isascii() else host
    if not host or not _HOST.fullmatch(host := _escaped(host)):
        raise ValueError("the request has no valid http or https URL")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return scheme, host, port or DEFAULT_PORTS[scheme], _escaped(target)


def _escaped(part: str) -> str:
    return quote(values.utf8(part), _VISIBLE)


def http_version(stored: object) -> str:
    """HTTP/3 counts as HTTP/2, whose headers it shares."""
    spelling = str(stored).upper().removeprefix("HTTP/").removeprefix("H")
    return "HTTP/2.0" if spelling.startswith(("2", "3")) else "HTTP/1.0" if spelling == "1.0" else "HTTP/1.1"


def parse_status(stored: object) -> int:
    """Returns 0 if no reply came."""
    code = 0 if stored in (-1, "-1") else values.number(stored)
    if code is None or not (code == 0 or 100 <= code <= 999):
        raise ValueError("the response has no valid status")
    return int(code)


def is_bodiless(request: Request, code: int) -> bool:
    return request.method == "HEAD" or code < 200 or code in (204, 304)


def build_response(
    request: Request, head: Response, body: bytes, *, at: float = 0.0, said_decoded: bool = False
) -> Response:
    """`at` is when the body had arrived. `said_decoded` is for a format that promises decompressed bodies."""
    response = replace(head, headers=unmasked(head.headers))
    if is_bodiless(request, head.status):
        return response
    response = replace(response, chunks=(Chunk(at, body),) if body else ())
    response = _decoded(request, response, _codings(head, body, said_decoded))
    headers = response.headers
    if body and (not head.headers or is_masked(header(head.headers, "content-type"))):
        headers += (("Content-Type", sniff_reply_type(response.body)),)
    return replace(response, headers=_framed(headers, response))


def _codings(head: Response, body: bytes, said_decoded: bool) -> list[str]:
    """Lists the codings that the body may still be in. Recorders often decompress it and leave the header."""
    declared, marked = header(head.headers, "content-encoding").lower(), sniff_coding(body)
    if is_masked(declared) or (not declared and media_type(head.headers) in ("application/json", "text/event-stream")):
        guesses = ["br", "deflate"] if declared and not is_text(body) else []
        return [marked] if marked else guesses
    if not declared or (said_decoded and not marked) or is_text(body):
        return []
    return [declared]


def _decoded(request: Request, response: Response, codings: list[str]) -> Response:
    others = without(response.headers, "content-encoding")
    declared = header(response.headers, "content-encoding")
    for coding in codings:
        # Where the file does not say what the client accepted, it accepted what it got.
        asked = request.headers if header(request.headers, "accept-encoding") else (("accept-encoding", coding),)
        labelled = response if declared else replace(response, headers=(*others, ("Content-Encoding", coding)))
        decoded = decoded_response(replace(request, headers=asked), labelled)
        if decoded.coding and (decoded.chunks or sniff_coding(response.body)):
            return decoded if declared else replace(response, chunks=decoded.chunks)
    return replace(response, headers=others)


def _framed(headers: Headers, response: Response) -> Headers:
    """Leaves one way to tell where the body ends. A Content-Length that is stale is mended when it is replayed."""
    if header(headers, "transfer-encoding").lower() == "chunked" and response.http_version == "HTTP/1.1":
        return without(headers, "content-length")
    headers = without(headers, "transfer-encoding")
    length = header(headers, "content-length")
    if length.isascii() and length.isdecimal():
        return headers
    return (*without(headers, "content-length"), ("Content-Length", str(len(response.body))))


def is_text(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return not _CONTROL.search(body)


def sniff_coding(body: bytes) -> str:
    """Returns the content coding whose mark the body starts with. Brotli and deflate have none."""
    return next((name for mark, name in _CODING_MARKS.items() if body.startswith(mark)), "")


def sniff_request_type(body: bytes) -> str:
    """Finds only the types without which a body would be compared byte for byte."""
    if found := _BOUNDARY.match(body):
        return f"multipart/form-data; boundary={found[1].decode()}"
    return "application/x-www-form-urlencoded" if _FORM.fullmatch(body) else ""


def sniff_reply_type(body: bytes) -> str:
    if len(body) >= 16 and zlib.crc32(body[:8]) == int.from_bytes(body[8:12]):
        return "application/vnd.amazon.eventstream"
    if not is_text(body):
        return "application/octet-stream"
    if _EVENT.match(body):
        return "text/event-stream; charset=utf-8"
    if _is_json(body):
        return "application/json"
    if _is_json(body.partition(b"\n")[0]):
        return "application/x-ndjson"
    start = body[:100].lstrip().lower()
    if start.startswith((b"<!doctype html", b"<html")):
        return "text/html; charset=utf-8"
    return "application/xml" if start.startswith(b"<") else "text/plain; charset=utf-8"


def _is_json(body: bytes) -> bool:
    try:
        return isinstance(json.loads(body), dict | list)
    except (ValueError, RecursionError):
        return False
