"""Reads a reply's body as a list of JSON events, and finds the error among them, if there is one.

The framing is told from the bytes, because many streams have no Content-Type.
"""

import json
import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from playhead_proxy.model import Response, media_type
from playhead_proxy.text import clip
from playhead_proxy.wire import streams
from playhead_proxy.wire.llm.loose import NOTHING, Loose, parse

_DECODER = json.JSONDecoder(strict=False)
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+([\[{])")
_NEXT_OBJECT = re.compile(r"[\s,\[\]\ufeff]*+(?=\{)")
_STREAMED_TYPES = ("text/event-stream", "application/x-ndjson", "application/stream+json")
_MOST_OF_A_PAGE = 300


@dataclass(frozen=True, slots=True)
class ReplyEvents:
    events: list[Loose]
    """One for a reply that is not a stream."""
    is_streamed: bool


def events_of(response: Response) -> ReplyEvents:
    if response.messages:
        return ReplyEvents([parse(message.data) for message in response.messages if not message.from_client], True)
    body = response.body
    if frames := list(streams.aws_frames(body)):
        return ReplyEvents([_aws_event(frame) for frame in frames], True)
    is_labelled = response.status < 400 and media_type(response.headers) in _STREAMED_TYPES
    if start := _JSON_START.match(body):
        events = list(_objects(body.decode(errors="replace")))
        return ReplyEvents(events, is_labelled or len(events) > 1 or (start[1] == b"[" and response.status < 400))
    sent = list(streams.sse_events(body))
    events = [value for event in sent for value in _sse_values(event)]
    if sent and (bare := body.rfind(b"\n{")) >= 0:  # Gemini breaks off a stream with an error that is not an event.
        events.extend(_objects(body[bare:].decode(errors="replace")))
    return ReplyEvents(events, is_labelled or bool(sent))


def _objects(text: str) -> Iterator[Loose]:
    """Yields the whole objects of a JSON document, a JSON array or JSON lines, up to where the text is cut."""
    position = 0
    while gap := _NEXT_OBJECT.match(text, position):
        try:
            value, position = _DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield Loose(value)


def _sse_values(event: streams.SseEvent) -> Iterator[Loose]:
    if event.name != "error":
        return _objects(event.data)
    value = parse(event.data, otherwise=Loose(event.data))
    return iter([value if "error" in value else Loose({"error": value.raw})])


def _aws_event(frame: streams.AwsFrame) -> Loose:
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


def error_of(response: Response, events: Sequence[Loose]) -> str:
    """Returns the message of an error reply, or of an error in the middle of a successful one, or else nothing."""
    for event in events:
        if event["error"]:
            return message_of(event["error"])
        if event["type"].text == "error" or event["object"].text == "error":
            return message_of(event)
    if response.status < 400:
        return ""
    if events and events[0]:
        return message_of(events[0]["errors"].first or events[0])
    page = " ".join(response.body[: 8 * _MOST_OF_A_PAGE].decode(errors="replace").split())
    return clip(page, _MOST_OF_A_PAGE) or f"HTTP {response.status} {response.reason}".strip()


def message_of(error: Loose) -> str:
    return (error["message"] or error["Message"] or error["detail"] or error).spelt
