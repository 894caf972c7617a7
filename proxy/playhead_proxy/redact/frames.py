"""AWS event frames. They carry lengths and checksums, so a frame that holds a secret is built anew."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable

from playhead_proxy.redact.placeholders import neutral
from playhead_proxy.wire import eventstream
from playhead_proxy.wire.edits import Edit


def find(body: bytes, redact: Callable[[bytes], bytes]) -> list[Edit] | None:
    """None if the body is not an event stream. Its checksums tell, so the Content-Type is not needed."""

    def rewrap(found: re.Match[bytes]) -> bytes:
        try:
            event = b64decode(found[2])
        except ValueError:
            return found[0]
        redacted = redact(event)
        # Like any other base64, it gets the plain placeholder.
        return (
            found[0]
            if redacted == event
            else found[1] + b64encode(neutral(redacted.decode("latin-1")).encode("latin-1"))
        )

    edits = []
    end = 0
    for frame in eventstream.frames(body):
        end = frame.end
        payload = redact(eventstream.WRAPPED.sub(rewrap, frame.payload))
        headers = frame.raw_headers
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
