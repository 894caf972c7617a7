"""An input's canonical form: a tree that holds everything that it means and nothing of how it was spelt.

Inputs arrive here already redacted. Whatever cannot be parsed with certainty is compared as text or as bytes.
"""

import json
import re
from decimal import Decimal
from typing import cast
from urllib.parse import unquote_to_bytes

from playhead_proxy.match.batches import Batches
from playhead_proxy.match.headers import counted_headers, credential_headers
from playhead_proxy.model import Call, Message, Request, header, media_type
from playhead_proxy.redact import PLACEHOLDER, Declared, neutral
from playhead_proxy.redact.placeholders import is_marked
from playhead_proxy.wire import jsonsize, multipart, tagged

type Node = bool | int | Decimal | str | bytes | list[Node] | dict[str, Node] | None
type Tree = dict[str, Node]

MAX_DEPTH = 200
"""JSON nested deeper than this is compared as text."""
MAX_VALUES = 2_000_000
"""A body of JSON with more values than this is compared byte for byte."""

_FORM = "application/x-www-form-urlencoded"
_JSON_START = re.compile(r"[ \t\r\n]*[\[{]")
# Decoding these two would change where a path's segments or escapes begin.
_STRUCTURAL_ESCAPE = re.compile("%(2[5Ff])")


def new_batches() -> Batches:
    return Batches(_DECODER, _too_deep)


def canonical(name: str, given: Request | Call, secrets: Declared, batches: Batches | None = None) -> Tree:
    """With `batches`, the items of the body's lists may be shared with other trees."""
    if isinstance(given, Call):
        arguments = tagged.without_modules(tagged.compared(given.arguments))
        return {"name": name, "arguments": _parsed(json.dumps(arguments), batches)}
    body_format, body = _body(given, batches)
    query = _fields(given.query.encode("latin-1"))
    return {
        "method": given.method,
        "scheme": given.scheme,
        "host": given.host.lower(),
        "port": given.port,
        "path": _unescape(_STRUCTURAL_ESCAPE.sub(lambda found: "%25" + found[1].upper(), given.path).encode("latin-1")),
        "query": {name: value for name, value in query.items() if not _is_secret(value)},
        "headers": dict(counted_headers(given, secrets)),
        "format": body_format,
        "body": body,
    }


def presented(request: Request, secrets: Declared) -> Tree:
    """The credentials and cookies in its headers and query, which its canonical form leaves out."""
    query = _fields(request.query.encode("latin-1")) if is_marked(request.query) else {}
    return {
        "headers": cast(Tree, credential_headers(request, secrets)),
        "query": {name: value for name, value in query.items() if _is_secret(value)},
    }


def _is_secret(value: Node) -> bool:
    return isinstance(value, str) and neutral(value) == PLACEHOLDER


def canonical_message(message: Message) -> Tree:
    content = _text_or_bytes(message.data) if message.is_text else message.data
    return {"message": json_or_text(content) if isinstance(content, str) else content}


def json_or_text(text: str) -> Node:
    """A JSON object or array as a tree; anything else, such as an object that repeats a name, as it is."""
    if not _JSON_START.match(text):
        return text
    try:
        parsed: Node = _DECODER.decode(text)
    except (ValueError, ArithmeticError, RecursionError):
        return text
    return text if _too_deep(parsed) else parsed


def _parsed(text: str, batches: Batches | None) -> Node:
    return (batches and batches.parse(text)) or json_or_text(text)


def _unrepeated(pairs: list[tuple[str, Node]]) -> Tree:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("servers disagree on which of two members with one name counts")
    return members


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=_unrepeated)


def _too_deep(root: Node) -> bool:
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def _body(request: Request, batches: Batches | None) -> tuple[str, Node]:
    media = media_type(request.headers)
    if media.startswith("multipart/"):
        try:
            return "multipart", [_part(part) for part in multipart.parse(request.body, _content_type(request))]
        except ValueError:
            pass
    content = _text_or_bytes(request.body)
    # curl labels whatever it is given as a form, and some clients label nothing.
    if isinstance(content, str) and ("json" in media or media in ("", _FORM)):
        if jsonsize.has_more_values(content, MAX_VALUES) and _JSON_START.match(content):
            return "raw", request.body
        parsed = _parsed(content, batches)
        if not isinstance(parsed, str):
            return "json", parsed
        if media == _FORM and not _JSON_START.match(content):
            return "form", _fields(request.body)
    return "raw", content


def _content_type(request: Request) -> str:
    return header(request.headers, "content-type")


def _part(part: multipart.Part) -> Tree:
    headers: Tree = {name.lower(): value for name, value in part.headers if name.lower() != "content-length"}
    if part.name is not None:
        headers.pop("content-disposition", None)
    content = _text_or_bytes(part.data)
    if isinstance(content, str) and part.filename is None and "json" in media_type(part.headers):
        return {"name": part.name, "headers": headers, "content": json_or_text(content)}
    return {"name": part.name, "filename": part.filename, "headers": headers, "content": content}


def _fields(encoded: bytes) -> Tree:
    """A query or form. `a=` is the empty string, a bare `a` is None, and a repeated name is a list in its order."""
    values: dict[str, list[Node]] = {}
    for pair in encoded.replace(b"+", b" ").split(b"&"):
        if pair:
            name, equals, value = pair.partition(b"=")
            values.setdefault(_unescape(name), []).append(_unescape(value) if equals else None)
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def _unescape(escaped: bytes) -> str:
    return unquote_to_bytes(escaped).decode(errors="surrogateescape")


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
