"""How much a file may ask of the machine that imports it.

Typed access to parsed JSON or YAML. An error names the field and never its value, which may be a secret.
"""

import base64
import math
from collections.abc import Iterator
from contextlib import contextmanager

from playhead_proxy.wire.codings import TooLarge

MAX_FILE_BYTES = 256 << 20
"""Bytes in a file, also once it is decompressed or its YAML aliases are expanded."""
MAX_FIXTURE_BYTES = 512 << 20
"""The same for a fixture, which may hold the largest body that can be recorded, in base64."""
MAX_BODY_BYTES = 512 << 20
"""Bytes in all of a file's bodies, decompressed."""
MAX_YAML_DEPTH = 256
"""Levels of nesting in YAML."""
MAX_YAML_VALUES = 5_000_000
"""Scalars, lists and mappings in YAML."""
MAX_JSON_VALUES = 10_000_000


def too_large(what: str, limit: int) -> ValueError:
    return ValueError(f"too large: {what} more than {limit >> 20} MiB")


type Fields = dict[str, object]


@contextmanager
def within(place: str) -> Iterator[None]:
    """Adds the place to any error."""
    try:
        yield
    except TooLarge as limit:
        raise ValueError(f"too large: {place}: {limit}") from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def mapping(value: object, name: str) -> Fields:
    """An absent one is empty."""
    if value is None or isinstance(value, dict):
        return value or {}
    raise ValueError(f"`{name}` is not a mapping")


def sequence(value: object, name: str) -> list[object]:
    """An absent one is empty."""
    if value is None or isinstance(value, list):
        return value or []
    raise ValueError(f"`{name}` is not a list")


def text(value: object, name: str) -> str:
    """Any scalar as it was probably spelt. Bytes are read as Latin-1."""
    match value:
        case None:
            return ""
        case bytes():
            return value.decode("latin-1")
        case bool():
            return str(value).lower()
        case str() | int() | float():
            return str(value)
    raise ValueError(f"`{name}` is not text")


def number(value: object) -> float | None:
    """None for what is absent or not a count, such as HAR's -1."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        found = float(value)
    except (ValueError, OverflowError):
        return None
    return found if math.isfinite(found) and found >= 0 else None


def utf8(content: str) -> bytes:
    """Python recorders keep bytes that are not UTF-8 as lone surrogates; JavaScript ones may split a pair."""
    try:
        return content.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return content.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def unbase64(content: str, name: str) -> bytes:
    """Line breaks, missing padding and the URL-safe alphabet are all accepted."""
    packed = "".join(content.split()).rstrip("=")
    try:
        return base64.b64decode(packed + "=" * (-len(packed) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise ValueError(f"`{name}` is not valid base64") from None


def unhex(pieces: list[object]) -> bytes | None:
    """The pieces joined, or None unless all are hexadecimal."""
    try:
        return b"".join(bytes.fromhex(text(piece, "")) for piece in pieces)
    except ValueError:
        return None
