"""Bodies whose content the rules cannot read as it lies. One that holds a secret is opened, redacted and built anew.

Each function gives None for a body that it leaves to the others.
"""

import re
from collections.abc import Callable

from playhead_proxy.wire import codings, deltas, eventstream
from playhead_proxy.wire.bodies import BODY_LIMIT
from playhead_proxy.wire.edits import Edit

type Redact = Callable[[bytes], bytes]

# A byte order mark, or the zero bytes of two ASCII characters.
_WIDE = (
    (re.compile(rb"\xff\xfe\0\0|[\t-~]\0\0\0[\t-~]\0\0\0"), "utf-32-le"),
    (re.compile(rb"\0\0\xfe\xff|\0\0\0[\t-~]\0\0\0[\t-~]"), "utf-32-be"),
    (re.compile(rb"\xff\xfe|[\t-~]\0[\t-~]\0"), "utf-16-le"),
    (re.compile(rb"\xfe\xff|\0[\t-~]\0[\t-~]"), "utf-16-be"),
)


def in_compressed(body: bytes, coding: str, redact: Redact) -> list[Edit] | None:
    """For a body that is still compressed because it is damaged or oddly labelled. A damaged one stays damaged."""
    salvaged = codings.salvage(body, coding, BODY_LIMIT)
    if not salvaged.coding or (redacted := redact(salvaged.content)) == salvaged.content:
        return None
    return [Edit(0, len(body), salvaged.rebuilt(redacted))]


def in_wide_text(body: bytes, redact: Redact) -> list[Edit] | None:
    encoding = next((name for start, name in _WIDE if start.match(body)), None)
    if encoding is None:
        return None
    text = body.decode(encoding, "ignore").encode()
    if (redacted := redact(text)) == text:
        return None
    return [Edit(0, len(body), redacted.decode(errors="replace").encode(encoding))]


def in_frames(body: bytes, redact: Redact) -> list[Edit] | None:
    """For AWS's event stream. Its checksums tell it from other bodies, so the Content-Type is not needed."""
    edits = []
    end = 0
    for frame in eventstream.frames(body):
        end = frame.end
        payload, headers = frame.payload, frame.raw_headers
        if (event := deltas.unwrapped(payload)) != payload and (redacted := redact(event)) != event:
            payload = deltas.rewrapped(payload, redacted)
        payload = redact(payload)
        for value in frame.headers.values():
            if isinstance(value, str) and (redacted := redact(value.encode())) != value.encode():
                headers = headers.replace(_sized(value.encode()), _sized(redacted[:0xFFFF]))
        if (headers, payload) != (frame.raw_headers, frame.payload):
            edits.append(Edit(frame.start, end, eventstream.build(headers, payload)))
    if not end:
        return None
    if (tail := redact(body[end:])) != body[end:]:
        edits.append(Edit(end, len(body), tail))
    return edits


def _sized(value: bytes) -> bytes:
    return len(value).to_bytes(2) + value
