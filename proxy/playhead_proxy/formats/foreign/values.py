"""Typed access to parsed JSON or YAML, and the limits on what a file may ask of the machine that imports it.

An error names the field and never its value, which may be a secret.
"""

import base64
import math
from collections.abc import Callable, Iterable, Iterator

from playhead_proxy.model import Failure, FailureKind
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
NO_BODY = Failure(FailureKind.LOST, "the imported file does not hold the body of its reply")
type Fields = dict[str, object]


def too_large(what: str, limit: int) -> ValueError:
    return ValueError(f"too large: {what} more than {limit >> 20} MiB")


def read_each[T](noun: str, items: Iterable[object], read: Callable[[Fields], T | None]) -> Iterator[T]:
    """Reads each item as a mapping, leaves out those that give None, and adds the item's place to any error."""
    for place, item in enumerate(items, 1):
        try:
            if found := read(mapping(item, noun)):
                yield found
        except TooLarge as limit:
            raise ValueError(f"too large: {noun} {place}: {limit}") from None
        except ValueError as error:
            raise ValueError(f"{noun} {place}: {error}") from None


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
    """Returns any scalar as it was probably spelt. Bytes are read as Latin-1."""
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
    """Returns None for what is absent or not a count, such as HAR's -1."""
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
    """Joins the pieces. Returns None unless all are hexadecimal."""
    try:
        return b"".join(bytes.fromhex(text(piece, "")) for piece in pieces)
    except ValueError:
        return None
