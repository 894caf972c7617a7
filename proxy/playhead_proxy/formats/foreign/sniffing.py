"""What a body is, for when the header that said so was masked or is stale."""

import json
import re
import zlib

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_BOUNDARY = re.compile(rb"--([\w'()+,./:=?-]{1,200})\r\ncontent-", re.IGNORECASE)
_FORM = re.compile(rb"[\w.%\[\]-]++=[^\s&=]*+(?:&[\w.%\[\]-]++=[^\s&]*+)*+")
_EVENT = re.compile(rb"(?:\s*+:[^\n]*+\n)*+\s*+(?:data|event|id|retry):")
_CODINGS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


def is_text(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return not _CONTROL.search(body)


def coding(body: bytes) -> str:
    """The content coding whose mark the body starts with. Brotli and deflate have none."""
    return next((name for mark, name in _CODINGS.items() if body.startswith(mark)), "")


def request_type(body: bytes) -> str:
    """Only the types without which a body would be compared byte for byte."""
    if found := _BOUNDARY.match(body):
        return f"multipart/form-data; boundary={found[1].decode()}"
    return "application/x-www-form-urlencoded" if _FORM.fullmatch(body) else ""


def reply_type(body: bytes) -> str:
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
