"""Builds steps, and frames events in each of the ways that providers do."""

import json
from base64 import b64encode
from dataclasses import replace
from urllib.parse import urlsplit

from playhead_proxy.model import Chunk, Outcome, Request, Response, Step
from playhead_proxy.wire import streams
from playhead_proxy.wire.decoding import kind_of


def encoded(value) -> bytes:
    return value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode()


def request(url: str, body, method: str = "POST", headers=()) -> Request:
    parts = urlsplit(url if "://" in url else f"https://gateway.test{url}")
    target = parts.path + (f"?{parts.query}" if parts.query else "")
    return Request(method, "https", parts.hostname, 443, target, headers, encoded(body))


def step(url: str, body, reply=None, status: int = 200, headers=()) -> Step:
    sent = request(url, body)
    outcome = None if reply is None else Outcome(1.0, Response(status, headers, (Chunk(0.0, encoded(reply)),)))
    return Step("id", kind_of(sent), "name", 0.0, sent, outcome)


def with_request(original: Step, body) -> Step:
    return replace(original, input=replace(original.input, body=encoded(body)))


def with_reply(original: Step, reply) -> Step:
    response = replace(original.outcome.result, chunks=(Chunk(0.0, encoded(reply)),))
    return replace(original, outcome=Outcome(1.0, response))


def sse(events) -> bytes:
    return b"".join(b"data: " + encoded(event) + b"\n\n" for event in events)


def named_sse(events) -> bytes:
    return b"".join(f"event: {event['type']}\n".encode() + sse([event]) for event in events)


def lines(events) -> bytes:
    return b"".join(encoded(event) + b"\n" for event in events)


def whole(events) -> bytes:
    return encoded(events[0])


def frame(name: str, payload) -> bytes:
    return streams.build_aws_frame({":message-type": "event", ":event-type": name}, encoded(payload))


def converse_frames(events) -> bytes:
    return b"".join(frame(name, payload) for event in events for name, payload in event.items())


def invoke_frames(events) -> bytes:
    return b"".join(frame("chunk", {"bytes": b64encode(encoded(event)).decode()}) for event in events)
