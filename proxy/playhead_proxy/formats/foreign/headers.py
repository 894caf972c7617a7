"""Headers as recorders store them, and the values with which recorders hide them."""

import re
from collections.abc import Iterator

from playhead_proxy.formats.foreign import values
from playhead_proxy.model import Headers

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


def parse(stored: object) -> Headers:
    """From a mapping to values or lists of them, a list of `{name, value}`, of pairs, or of `Name: value` lines.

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
    """Its bytes as Latin-1, which is how the model holds them."""
    return value if value.isascii() or max(value) <= "\xff" else values.utf8(value).decode("latin-1")


def is_masked(value: str) -> bool:
    return len(value) <= _LONGEST_MASK and _MASK.fullmatch(value) is not None


def unmasked(headers: Headers) -> Headers:
    return tuple(pair for pair in headers if not is_masked(pair[1]))
