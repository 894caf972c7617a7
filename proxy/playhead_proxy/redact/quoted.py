"""JSON strings as they stand in raw text: perhaps inside other JSON strings, perhaps cut off.

Each level of nesting doubles the backslashes before a quote and adds one, so an opening quote tells how deep it is.
"""

import json
import re
from collections.abc import Iterator

NUMBER_TOKEN = re.compile(rb"-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?")

_STOP = {quote: re.compile(rb"(?<!\\)(\\*+)([%s\r\n]|\Z)" % stops) for quote, stops in ((b'"', b'"'), (b"'", b"'\""))}
_TOKEN = re.compile(rb'(?<!\\)(\\*+)"|[\[\]{}]|\\(?:u[0-9a-fA-F]{4}|[nrt])|[A-Za-z][\w.-]*+|' + NUMBER_TOKEN.pattern)
_COLON = re.compile(rb"\s*+:")


def string_end(data: bytes, start: int, escapes: int, quote: bytes = b'"') -> tuple[int, bool]:
    """Where the content that begins at `start` ends, and whether its own closing quote is what ends it."""
    backslash = 2 * (escapes + 1)
    for stop in _STOP[quote].finditer(data, start):
        spare = len(stop[1]) % backslash
        if stop[2] not in (b'"', b"'"):
            return stop.start(2), False
        if spare != backslash - 1:
            return stop.start(2) - spare, spare == escapes and stop[2] == quote
    return len(data), False


def unescape(raw: bytes, escapes: int = 0) -> bytes:
    for _ in range((escapes + 1).bit_length()):
        if b"\\" not in raw:
            break
        try:
            raw = json.loads(b'"%s"' % raw, strict=False).encode("utf-8", "surrogatepass")
        except ValueError:
            break
    return raw


def scalars(data: bytes, start: int, escapes: int) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each string value and number in the object or array at `start`, and if it is a string."""
    depth = 0
    position = start
    while token := _TOKEN.search(data, position):
        position = token.end()
        if token[1] is not None:
            if len(token[1]) != escapes:
                break
            end, closed = string_end(data, position, escapes)
            if not (closed and _COLON.match(data, end + escapes + 1)):
                yield position, end, True
            position = end + escapes + 1
            if not closed:
                position = end
                break
        elif token[0] in b"[{":
            depth += 1
        elif token[0] in b"]}":
            depth -= 1
            if depth == 0:
                break
        elif NUMBER_TOKEN.match(token[0]):
            yield token.start(), position, False
    else:
        position = len(data)
    # An empty span tells the caller how far this has read, so that nothing is read twice.
    yield position, position, True
