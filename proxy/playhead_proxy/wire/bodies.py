"""Converts between the wire's form of a message and the model's, in which bodies are not compressed."""

import logging
import re
from dataclasses import replace
from itertools import islice

from playhead_proxy.model import Chunk, Headers, Request, Response, header, without
from playhead_proxy.wire import codings

logger = logging.getLogger(__name__)

BODY_LIMIT = 256 * 1024 * 1024
"""The most bytes kept of one body, compressed or not."""
HEAVY = 2 << 20
"""Work on a body of more bytes than this is kept out of the way of other exchanges."""
_DIGESTS = ("content-md5", "content-digest", "repr-digest", "digest", "x-goog-hash", "x-amz-checksum-", "x-amz-crc32")
_UP_TO_A_VALUE = re.compile(r'(?:[^",\[{]++|"(?:[^"\\]++|\\.?)*+"?)*+(?:[,\[{]|\Z)', re.DOTALL)


class _Unread(bytes):
    pass


UNREAD = _Unread()
"""Stands for the body of a request that was past the limit, and so was never held."""


def decoded_request(request: Request) -> Request:
    """Raises `codings.TooLarge`. A body that is not in its declared coding stays as it is."""
    if request.body is UNREAD or len(request.body) > BODY_LIMIT:
        raise codings.TooLarge.past(BODY_LIMIT)
    coding = header(request.headers, "content-encoding")
    if "aws-chunked" not in coding and header(request.headers, "x-amz-content-sha256").startswith("STREAMING-"):
        coding += ", aws-chunked"
    if not coding:
        return request
    try:
        return replace(request, body=b"".join(codings.decode([request.body], coding, BODY_LIMIT)))
    except codings.Undecodable:
        logger.debug("a request to %s is not in its declared content coding, so it is kept as it came", request.host)
        return request


def decoded_response(request: Request, response: Response) -> Response:
    """Raises `codings.TooLarge`. A body that is not in its declared coding stays as it is."""
    coding = header(response.headers, "content-encoding").lower()
    if coding in ("", "identity") or "aws-chunked" in coding or not response.chunks:
        return response
    try:
        contents = codings.decode([chunk.data for chunk in response.chunks], coding, BODY_LIMIT)
    except codings.Undecodable:
        logger.debug("a reply from %s is not in its declared content coding, so it is kept as it came", request.host)
        return response
    chunks = tuple(Chunk(chunk.at, data) for chunk, data in zip(response.chunks, contents, strict=True) if data)
    # A client that did not ask for this coding will not undo it, and a range or a digest is of the compressed bytes.
    sees_the_bytes = (
        coding not in header(request.headers, "accept-encoding").lower()
        or response.status == 206
        or any(name.lower().startswith(_DIGESTS) for name, _ in response.headers)
    )
    verbatim = response.body if sees_the_bytes or not chunks else None
    return replace(response, chunks=chunks, coding=coding, verbatim=verbatim)


def on_the_wire(request: Request, response: Response, *, whole: bool) -> Response:
    """Returns the response as it is to be sent: compressed as its headers say, with a Content-Length that agrees."""
    if request.method == "HEAD" or response.status in (101, 204, 304):
        return replace(response, chunks=())
    chunks = response.chunks
    if response.verbatim is not None:
        chunks = (Chunk(chunks[-1].at if chunks else response.at, response.verbatim),)
    elif response.coding:
        encoded = codings.encode([chunk.data for chunk in chunks], response.coding, whole=whole)
        chunks = tuple(Chunk(chunk.at, data) for chunk, data in zip(chunks, encoded, strict=True))
    size = sum(len(chunk.data) for chunk in chunks)
    return replace(
        response, headers=_with_length(response.headers, size, whole), chunks=chunks, coding="", verbatim=None
    )


def _with_length(headers: Headers, size: int, whole: bool) -> Headers:
    declared = header(headers, "content-length")
    if not declared:
        return headers
    if header(headers, "transfer-encoding"):
        return without(headers, "content-length")
    if not whole:
        # The client must still be owed something when the body stops.
        size = max(size + 1, int(declared) if declared.isdecimal() and len(declared) < 19 else 0)
    elif declared != str(size):
        headers = tuple(pair for pair in headers if not pair[0].lower().startswith(_DIGESTS))
    return tuple((name, str(size) if name.lower() == "content-length" else value) for name, value in headers)


def has_more_json_values(text: str, most: int) -> bool:
    """Counts the commas and opening brackets outside strings. Once parsed, a value of two bytes can take a hundred."""
    if len(text) <= most or sum(map(text.count, ",[{")) <= most:
        return False
    found = next(islice(_UP_TO_A_VALUE.finditer(text), most, None), None)
    return found is not None and found.end() < len(text)


def is_heavy(response: Response) -> bool:
    return sum(len(chunk.data) for chunk in response.chunks) > HEAVY
