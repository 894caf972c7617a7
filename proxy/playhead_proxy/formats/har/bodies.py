"""The bytes that an entry's `postData` and `content` stand for."""

import json
import re
from contextlib import suppress
from urllib.parse import urlencode

from playhead_proxy.formats.foreign import sniffing, values
from playhead_proxy.formats.foreign.values import Fields
from playhead_proxy.model import Headers, Response, header, without

_CHARSET = re.compile(r'charset="?([\w.:-]+)', re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_LEGACY = ("iso", "latin", "windows", "cp", "shift", "euc", "gb", "big5", "koi", "utf-16")
_FIREFOX_LIMIT = 1 << 20


def posted(post: Fields, headers: Headers) -> tuple[Headers, bytes]:
    """A form that is stored as `params` alone is put together again, and its type added if the headers lack it."""
    text = values.text(post.get("text"), "postData.text")
    content_type = header(headers, "content-type") or values.text(post.get("mimeType"), "mimeType")
    if text and "base64" in (post.get("encoding"), post.get("_encoding")):
        return headers, values.unbase64(text, "postData.text")
    params = [values.mapping(param, "params") for param in values.sequence(post.get("params"), "params")]
    if text or not params:
        return headers, encoded(text, content_type)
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


def received(answered: Fields, head: Response, *, by_polly: bool) -> bytes | None:
    """None if there was a body and the file does not hold it."""
    content = values.mapping(answered.get("content"), "content")
    text, size = values.text(content.get("text"), "content.text"), values.number(content.get("size"))
    if not text:
        return b"" if _was_empty(answered, head, content) else None
    is_base64, is_hex = content.get("encoding") == "base64", bool(content.get("_isBinary"))
    chunks = _chunks(text, is_base64) if is_base64 or is_hex or header(head.headers, "content-encoding") else None
    # Unmarked, it may as well be a reply that is a list of strings.
    if chunks and (is_base64 or is_hex or sniffing.coding(chunks) or (by_polly and not sniffing.is_text(chunks))):
        return chunks
    if is_base64:
        return values.unbase64(text, "content.text")
    if is_hex and (body := values.unhex([text])):
        return body
    body = encoded(text, header(head.headers, "content-type"))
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
            if joined and (not is_base64 or sniffing.coding(joined)):
                return joined
            return b"".join(values.unbase64(piece, "content.text") for piece in pieces)
    return None


def encoded(text: str, content_type: str) -> bytes:
    """HAR holds text as Unicode, whichever character set it was sent in."""
    found = _CHARSET.search(content_type)
    if found and found[1].lower().startswith(_LEGACY):
        with suppress(LookupError, UnicodeError):
            return text.encode(found[1])
    return values.utf8(text)
