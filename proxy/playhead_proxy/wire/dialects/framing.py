"""A reply's body as a list of JSON events. The framing is told from the bytes: many streams have no Content-Type."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import dataclass

from playhead_proxy.model import Response, media_type
from playhead_proxy.wire import eventstream, sse
from playhead_proxy.wire.dialects.loose import NOTHING, Loose, parse

_DECODER = json.JSONDecoder(strict=False)
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+([\[{])")
_NEXT_OBJECT = re.compile(r"[\s,\[\]\ufeff]*+(?=\{)")
_STREAMED_TYPES = ("text/event-stream", "application/x-ndjson", "application/stream+json")


@dataclass(frozen=True, slots=True)
class Reply:
    events: list[Loose]
    """One for a reply that is not a stream."""
    is_streamed: bool


def unframe(response: Response) -> Reply:
    if response.messages:
        return Reply([parse(message.data) for message in response.messages if not message.from_client], True)
    body = response.body
    if frames := list(eventstream.frames(body)):
        return Reply([_aws_event(frame) for frame in frames], True)
    is_labelled = response.status < 400 and media_type(response.headers) in _STREAMED_TYPES
    if start := _JSON_START.match(body):
        events = list(_objects(body.decode(errors="replace")))
        return Reply(events, is_labelled or len(events) > 1 or (start[1] == b"[" and response.status < 400))
    sent = list(sse.events(body))
    events = [value for event in sent for value in _sse_values(event)]
    if sent and (bare := body.rfind(b"\n{")) >= 0:  # Gemini breaks off a stream with an error that is not an event.
        events.extend(_objects(body[bare:].decode(errors="replace")))
    return Reply(events, is_labelled or bool(sent))


def _objects(text: str) -> Iterator[Loose]:
    """The whole objects of a JSON document, a JSON array or JSON lines, up to where the text is cut."""
    position = 0
    while gap := _NEXT_OBJECT.match(text, position):
        try:
            value, position = _DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield Loose(value)


def _sse_values(event: sse.Event) -> Iterator[Loose]:
    if event.name != "error":
        return _objects(event.data)
    value = parse(event.data, otherwise=Loose(event.data))
    return iter([value if "error" in value else Loose({"error": value.raw})])


def _aws_event(frame: eventstream.Frame) -> Loose:
    """Converse names an event in a header. It becomes `{name: payload}`, which is how Nova itself writes it."""
    headers, payload = frame.headers, parse(frame.payload)
    if headers.get(":message-type", "event") != "event":
        named = headers.get(":error-message") or headers.get(":exception-type") or headers.get(":error-code")
        return Loose({"error": payload["message", "Message"].text or str(named or "error")})
    if "bytes" not in payload:
        return Loose({str(headers.get(":event-type", "")): payload.raw})
    try:
        return parse(b64decode(payload["bytes"].text))
    except ValueError:
        return NOTHING
