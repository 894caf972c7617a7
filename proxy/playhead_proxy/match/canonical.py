"""An input's canonical form: a tree that holds everything that it means and nothing of how it was spelt.

Inputs arrive here already redacted. Every header and cookie counts, unless a table here says why not. Whatever cannot
be parsed with certainty is compared as text or as bytes. A `Path` is a place in the tree, and is written as a miss
shows it and a rule names it: `body.messages[0].content`.
"""

import json
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from typing import Any
from urllib.parse import unquote_to_bytes

from cachetools import FIFOCache

from playhead_proxy.model import Call, Headers, Request, header, media_type
from playhead_proxy.redact import PLACEHOLDER, Declared, is_credential_header, neutral
from playhead_proxy.wire import bodies, multipart, tagged

type Node = bool | int | Decimal | str | bytes | list[Node] | dict[str, Node] | None
type Tree = dict[str, Node]
type Path = tuple[str | int, ...]
type PathPattern = tuple[str | int | Wild, ...]

ROOTS = ("body", "headers", "query", "path", "arguments", "message")
_PLAIN_NAME = re.compile(r"[\w$@-]+")
_SEGMENT = re.compile(r'(\.\.|\.|)(?:([\w$@-]+)|(\*|\[\*\])|\[(\d+)\]|\[("(?:[^"\\]|\\.)*+")\])')

# A name that ends in * is a prefix.
_UNCOUNTED_HEADERS = (
    # How the bytes travelled.
    "accept-encoding connection content-encoding content-length expect http2-settings keep-alive priority "
    "proxy-connection sec-websocket-extensions sec-websocket-key te trailer transfer-encoding x-playhead-* "
    # Computed from the body, which is compared itself.
    "content-digest content-md5 x-amz-checksum-crc* x-amz-checksum-sha* x-amz-content-sha256 "
    "x-amz-decoded-content-length x-amz-sdk-checksum-algorithm x-amz-trailer x-goog-hash x-ms-content-sha256 "
    # Which library sent it, when, and on which attempt.
    "amz-sdk-* date user-agent x-amz-date x-amz-user-agent x-fern-* x-goog-api-client x-ms-date x-ms-useragent "
    "x-stainless-* "
    # Ids that follow a request through logs and traces.
    "b3 baggage langsmith-trace newrelic sentry-trace traceparent tracestate uber-trace-id x-amzn-trace-id x-b3-* "
    "x-cloud-trace-context x-datadog-*"
)
# Clients make these for each request, and agents also set them. So they count only on evidence: see `explain`.
_REQUEST_IDS = ("request-id", "x-client-request-id", "x-correlation-id", "x-ms-client-request-id", "x-request-id")
_UNCOUNTED = re.compile("|".join(_UNCOUNTED_HEADERS.replace("*", ".*").split()))
# Load balancers, bot filters and analytics set these, and they say nothing of who is asking or for what.
_INFRASTRUCTURE_COOKIES = """
    __cf_bm __cflb __cfruid __cfwaitingroom _cfuvid cf_clearance awsalb* awselb* arraffinity* gclb gcilb bigipserver*
    applicationgatewayaffinity* serverid ingresscookie x-ms-gateway-slice stsservicecookie ak_bmsc bm_sv bm_sz bm_mi
    _abck incap_ses_* visid_incap_* nlbi_* datadome _ga _ga_* _gid _gat* _gcl_* __utm* _fbp _fbc _hj* _uet* _clck _clsk
    amp_(?:mktg_)?[0-9a-f]{6}* mp_*_mixpanel ph_*_posthog ajs_anonymous_id _dd_s __hs* hubspotutk
"""
_UNCOUNTED_COOKIE = re.compile("|".join(_INFRASTRUCTURE_COOKIES.replace("*", ".*").split()), re.IGNORECASE)
_BOUNDARY_OR_UTF8 = re.compile(r';\s*(?:boundary=(?:"[^"]*"|[^;]*)|charset="?utf-?8"?)', re.IGNORECASE)

MAX_DEPTH = 200
"""JSON nested deeper than this is compared as text."""
MAX_VALUES = 2_000_000
"""A body of JSON with more values than this is compared byte for byte."""

BATCH_SIZE = 8192
"""The least characters in a `Batch`."""

_CACHED_BYTES = 48 << 20
_MARK = re.compile(r"[ \t\r\n]*(.?)[ \t\r\n]*", re.DOTALL)
_FORM = "application/x-www-form-urlencoded"
_JSON_START = re.compile(r"[ \t\r\n]*[\[{]")
# Decoding these two would change where a path's segments or escapes begin.
_STRUCTURAL_ESCAPE = re.compile("%(2[5Ff])")


def canonical(name: str, given: Request | Call, secrets: Declared, cache: "ParseCache | None" = None) -> Tree:
    """With a `cache`, the items of the body's lists may be shared with other trees."""
    parse = cache.parse if cache else json_or_text
    if isinstance(given, Call):
        return {"name": name, "arguments": parse(json.dumps(tagged.without_modules(tagged.compared(given.arguments))))}
    body_format, body = _body(given, parse)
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


def _is_secret(value: Node) -> bool:
    return isinstance(value, str) and neutral(value) == PLACEHOLDER


def content_of(data: bytes) -> Node:
    """A message or a reply as a tree of JSON, or else as text, or else as the bytes that it is."""
    return json_or_text(text) if isinstance(text := _text_or_bytes(data), str) else data


def json_or_text(text: str) -> Node:
    """A JSON object or array as a tree; anything else, such as an object that repeats a name, as it is."""
    if not _JSON_START.match(text):
        return text
    try:
        parsed: Node = _DECODER.decode(text)
    except (ValueError, ArithmeticError, RecursionError):
        return text
    return text if _too_deep(parsed) else parsed


def _unrepeated(pairs: list[tuple[str, Node]]) -> Tree:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("servers disagree on which of two members with one name counts")
    return members


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=_unrepeated)


def _too_deep(root: Node) -> bool:
    level = [root] if isinstance(root, dict | list) else []
    for _ in range(MAX_DEPTH):
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for each in children for child in each if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def _body(request: Request, parse: Callable[[str], Node]) -> tuple[str, Node]:
    media = media_type(request.headers)
    if media.startswith("multipart/"):
        with suppress(ValueError):
            parts = multipart.parse(request.body, header(request.headers, "content-type"))
            return "multipart", [_part(part) for part in parts]
    content = _text_or_bytes(request.body)
    # curl labels whatever it is given as a form, and some clients label nothing.
    if isinstance(content, str) and ("json" in media or media in ("", _FORM)):
        if bodies.has_more_json_values(content, MAX_VALUES) and _JSON_START.match(content):
            return "raw", request.body
        if not isinstance(parsed := parse(content), str):
            return "json", parsed
        if media == _FORM and not _JSON_START.match(content):
            return "form", _fields(request.body)
    return "raw", content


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


def counted_headers(request: Request, secrets: Declared) -> dict[str, str]:
    counted: dict[str, str] = {}
    for spelling, value in request.headers:
        name, value = spelling.lower(), value.strip()
        if _UNCOUNTED.fullmatch(name) or name in _REQUEST_IDS or is_credential_header(name, secrets):
            continue
        if name == "host" and value.lower() in (request.authority, f"{request.authority}:{request.port}"):
            continue
        if name == "content-type":
            media, semicolon, parameters = _BOUNDARY_OR_UTF8.sub("", value).partition(";")
            value = media.strip().lower() + semicolon + parameters.strip()
        _add(counted, name, value)
    return counted


def request_ids(request: Request) -> dict[str, str]:
    return {name.lower(): value.strip() for name, value in request.headers if name.lower() in _REQUEST_IDS}


def presented(credential_headers: Headers, query: str) -> Tree:
    """The credentials and cookies that the canonical form leaves out. `cookie` has each cookie by its name."""
    headers: dict[str, str] = {}
    cookies: dict[str, str] = {}
    for spelling, value in credential_headers:
        if (name := spelling.lower()) == "cookie":
            for cookie in filter(None, map(str.strip, value.split(";"))):
                key, equals, content = cookie.partition("=")
                if not _UNCOUNTED_COOKIE.fullmatch(key):
                    _add(cookies, key if equals else "", content if equals else key)
        elif name != "proxy-authorization":
            _add(headers, name, value.strip())
    return {
        "headers": {**headers, "cookie": {**cookies}} if cookies else {**headers},
        "query": {name: value for name, value in _fields(query.encode("latin-1")).items() if _is_secret(value)},
    }


def _add(values: dict[str, str], name: str, value: str) -> None:
    values[name] = f"{values[name]}, {value}" if name in values else value


@dataclass(frozen=True, slots=True)
class Batch:
    text: str
    """The text includes the comma after its last item, which shows that a number there has no more digits."""
    items: list[Any]
    """Every tree that has this batch shares the items, so they must not be changed."""
    derived: dict[Hashable, Any] = field(default_factory=dict)


class Batched(list[Any]):
    """A list that starts with the items of its `batches`."""

    def __init__(self) -> None:
        self.batches: list[Batch] = []


class ParseCache:
    """Parses a long JSON object, and remembers the items of its lists in batches.

    A conversation resends its history, so all but the last batch of a request has usually been parsed before. A batch
    is known again only by its whole text, in the same list and at the same index, so what follows from it is kept too.
    """

    def __init__(self) -> None:
        self._seen: FIFOCache[tuple[str, int, str], Batch] = FIFOCache(_CACHED_BYTES, _size)

    def parse(self, text: str) -> Node:
        """Gives what `json_or_text` does, and leaves to it all but long and sound objects with members."""
        if len(text) > BATCH_SIZE:
            with suppress(ValueError, ArithmeticError, RecursionError):
                return self._object(text)
        return json_or_text(text)

    def _object(self, text: str) -> dict[str, Any]:
        members: dict[str, Any] = {}
        mark, at = _next(text, 0, "{")
        while mark != "}":
            name, at = _DECODER.raw_decode(text, at)
            _require(isinstance(name, str) and name not in members)
            _, at = _next(text, at, ":")
            if text.startswith("[", at):
                members[name], at = self._list(text, at, name)
            else:
                members[name], at = _DECODER.raw_decode(text, at)
                _require(not _too_deep([members[name]]))
            mark, at = _next(text, at, ",}")
        _require(at == len(text))
        return members

    def _list(self, text: str, at: int, name: str) -> tuple[Batched, int]:
        items = Batched()
        mark, at = _next(text, at, "[")
        if text.startswith("]", at):
            return items, at + 1
        while mark != "]":
            sample = name, len(items), text[at + BATCH_SIZE // 2 : at + min(BATCH_SIZE, BATCH_SIZE // 2 + 48)]
            batch = self._seen.get(sample)
            if batch is None or not text.startswith(batch.text, at):
                batch, mark = self._batch(text, at)
                if mark == "," and _size(batch) <= _CACHED_BYTES // 2:
                    self._seen[sample] = batch
            if mark != "]":
                items.batches.append(batch)
            items += batch.items
            at += len(batch.text)
        return items, at

    def _batch(self, text: str, start: int) -> tuple[Batch, str]:
        """Parses one batch, and returns it with the comma or the bracket that ends it."""
        items, at, mark = [], start, ","
        while mark == "," and at - start < BATCH_SIZE:
            item, end = _DECODER.raw_decode(text, at)
            items.append(item)
            mark, at = _next(text, end, ",]")
        _require(not _too_deep([items]))
        return Batch(text[start:at], items), mark


def _size(batch: Batch) -> int:
    """Estimates the bytes that a batch and the objects made of it take."""
    return 2 * len(batch.text) + 200 * batch.text.count(",")


def _next(text: str, at: int, expected: str) -> tuple[str, int]:
    """The punctuation that comes next, and where what follows it starts."""
    found = _MARK.match(text, at)
    if not (found and found[1] and found[1] in expected):
        raise ValueError
    return found[1], found.end()


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


class Wild(Enum):
    ONE = "*"
    ANY_DEPTH = ".."


def format_path(path: Path) -> str:
    text = ""
    for name in path:
        if isinstance(name, int) or not _PLAIN_NAME.fullmatch(name):
            text += f"[{json.dumps(name)}]"
        else:
            text += f".{name}" if text else name
    return text


def parse_path(text: str) -> PathPattern:
    """Raises ValueError with the cause. `$` is JSONPath's name for the body."""
    source = "body" + text[1:] if text[:2] in ("$.", "$[") else text
    pattern: list[str | int | Wild] = []
    position = 0
    while position < len(source):
        found = _SEGMENT.match(source, position)
        if not found or (position and not found[1] and source[position] != "["):
            raise ValueError(f"cannot read it from {source[position:]!r} on")
        dots, name, wild, index, quoted = found.groups()
        if dots == "..":
            pattern.append(Wild.ANY_DEPTH)
        pattern.append(name or (Wild.ONE if wild else int(index) if index else json.loads(quoted)))
        position = found.end()
    if not pattern or pattern[0] not in ROOTS:
        raise ValueError(f"it must start with one of {', '.join(ROOTS)}, as in body.metadata.build")
    return tuple(part.lower() if isinstance(part, str) and pattern[0] == "headers" else part for part in pattern)


def descend(pattern: PathPattern, name: str | int) -> list[PathPattern]:
    """What may remain to be matched of a pattern below the member `name`. An empty pattern has been matched."""
    if pattern[0] is Wild.ANY_DEPTH:
        return [pattern, *descend(pattern[1:], name)]
    return [pattern[1:]] if pattern[0] in (Wild.ONE, name) else []
