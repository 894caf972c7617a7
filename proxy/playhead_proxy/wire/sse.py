"""Server-sent events, `text/event-stream`, read from a body that has already arrived."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Event:
    data: str
    name: str = ""


def events(body: bytes) -> Iterator[Event]:
    """Unlike a browser, this also gives a last event that no blank line ends: it may be whole, or show a cut."""
    name, lines = b"", list[bytes]()
    # Split as bytes: `str.splitlines` also splits at U+2028 and others, which JSON leaves unescaped.
    for line in [*body.removeprefix(BOM_UTF8).splitlines(), b""]:
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif not line:
            if lines:
                yield Event(b"\n".join(lines).decode(errors="replace"), name.decode(errors="replace"))
            name, lines = b"", []
