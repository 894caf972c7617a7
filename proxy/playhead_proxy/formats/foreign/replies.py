"""A stored reply as one whose headers agree with its body, so that a client can read it."""

from dataclasses import replace

from playhead_proxy.formats.foreign import sniffing, values
from playhead_proxy.formats.foreign.headers import is_masked, unmasked
from playhead_proxy.model import Chunk, Headers, Request, Response, header, media_type, without
from playhead_proxy.wire.bodies import decoded_response


def status(stored: object) -> int:
    """Zero if no reply came."""
    code = 0 if stored in (-1, "-1") else values.number(stored)
    if code is None or not (code == 0 or 100 <= code <= 999):
        raise ValueError("the response has no valid status")
    return int(code)


def is_bodiless(request: Request, code: int) -> bool:
    return request.method == "HEAD" or code < 200 or code in (204, 304)


def build(request: Request, head: Response, body: bytes, *, at: float = 0.0, said_decoded: bool = False) -> Response:
    """`at` is when the body had arrived. `said_decoded` is for a format that promises decompressed bodies."""
    response = replace(head, headers=unmasked(head.headers))
    if is_bodiless(request, head.status):
        return response
    response = replace(response, chunks=(Chunk(at, body),) if body else ())
    response = _decoded(request, response, _codings(head, body, said_decoded))
    headers = response.headers
    if body and (not head.headers or is_masked(header(head.headers, "content-type"))):
        headers += (("Content-Type", sniffing.reply_type(response.body)),)
    return replace(response, headers=_framed(headers, response))


def _codings(head: Response, body: bytes, said_decoded: bool) -> list[str]:
    """Those that the body may still be in. Recorders often decompress it and leave the header."""
    declared, marked = header(head.headers, "content-encoding").lower(), sniffing.coding(body)
    if is_masked(declared) or (not declared and media_type(head.headers) in ("application/json", "text/event-stream")):
        guesses = ["br", "deflate"] if declared and not sniffing.is_text(body) else []
        return [marked] if marked else guesses
    if not declared or (said_decoded and not marked) or sniffing.is_text(body):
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
        if decoded.coding and (decoded.chunks or sniffing.coding(response.body)):
            return decoded if declared else replace(response, chunks=decoded.chunks)
    return replace(response, headers=others)


def _framed(headers: Headers, response: Response) -> Headers:
    """With one way to tell where the body ends. A Content-Length that is stale is mended when it is replayed."""
    if header(headers, "transfer-encoding").lower() == "chunked" and response.http_version == "HTTP/1.1":
        return without(headers, "content-length")
    headers = without(headers, "transfer-encoding")
    length = header(headers, "content-length")
    if length.isascii() and length.isdecimal():
        return headers
    return (*without(headers, "content-length"), ("Content-Length", str(len(response.body))))
