"""A step's input and outcome as records. The names here are the format: they do not follow a renaming in the model."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Headers,
    Item,
    Message,
    Outcome,
    Request,
    Response,
    Value,
)
from playhead_proxy.store import codec
from playhead_proxy.store.bodies import BodyReader, BodyWriter, Stored

type Record = Mapping[str, Any]


def dump_input(given: Request | Call, bodies: BodyWriter, staged: Stored | None = None) -> Record:
    if isinstance(given, Call):  # a call's arguments carry a growing history just as a request does
        return {"arguments": bodies.shared(codec.encode(given.arguments))}
    return {
        "to": [given.method, given.scheme, given.host, given.port, given.target, given.http_version],
        "headers": _flat(given.headers),
        "body": staged or bodies.shared(bytes(given.body)),
    }


def load_input(record: Record, bodies: BodyReader, *, with_body: bool) -> Request | Call:
    if "arguments" in record:
        return Call(codec.decode(bodies.body(record["arguments"])))
    method, scheme, host, port, target, http_version = record["to"]
    body = bodies.body(record["body"]) if with_body else b""
    return Request(method, scheme, host, port, target, _paired(record["headers"]), body, http_version)


def dump_outcome(outcome: Outcome, bodies: BodyWriter, staged: Stored | None = None) -> Record:
    record: dict[str, object] = {"ended": outcome.ended}
    if isinstance(result := outcome.result, Response):
        record["response"] = _dump_response(result, bodies, staged)
    elif result is not None:
        items = None if result.items is None else [[item.at, item.value] for item in result.items]
        changed = [] if result.changed is None else [result.changed]
        record["value"] = bodies.whole(codec.encode([result.returned, items, *changed]))
    if failure := outcome.failure:
        record["failure"] = [FailureKind(failure.kind), failure.message, failure.detail]
    return record


def load_outcome(record: Record, bodies: BodyReader) -> Outcome:
    result: Response | Value | None = None
    failure = None
    if "response" in record:
        result = _load_response(record["response"], bodies)
    elif "value" in record:
        returned, items, *changed = codec.decode(bodies.body(record["value"]))
        result = Value(returned, None if items is None else tuple(Item(at, value) for at, value in items), *changed)
    if "failure" in record:
        kind, message, detail = record["failure"]
        failure = Failure(FailureKind(kind), message, detail)
    return Outcome(record["ended"], result, failure)


def _dump_response(response: Response, bodies: BodyWriter, staged: Stored | None) -> Record:
    """The bytes of all chunks and messages are kept end to end, where they compress best, and their sizes apart."""
    chunks, messages, close = response.chunks, response.messages, response.close
    record: dict[str, object] = {
        "head": [response.status, response.reason, response.at, response.coding, response.http_version],
        "headers": _flat(response.headers),
        "times": [chunk.at for chunk in chunks],
        "sizes": [len(chunk.data) for chunk in chunks],
        "data": staged or bodies.whole(b"".join([each.data for each in chunks] + [each.data for each in messages])),
    }
    if response.verbatim is not None:
        record["verbatim"] = bodies.whole(response.verbatim)
    if response.trailers:
        record["trailers"] = _flat(response.trailers)
    if messages:
        record["messages"] = [[each.at, each.from_client, each.is_text, len(each.data)] for each in messages]
    if close:
        record["close"] = [close.at, close.from_client, close.code, close.reason]
    return record


def _load_response(record: Record, bodies: BodyReader) -> Response:
    status, reason, at, coding, http_version = record["head"]
    data = BytesIO(bodies.body(record["data"]))
    chunks = tuple(Chunk(at, data.read(size)) for at, size in zip(record["times"], record["sizes"], strict=True))
    messages = tuple(
        Message(at, from_client, is_text, data.read(size))
        for at, from_client, is_text, size in record.get("messages", ())
    )
    return Response(
        status=status,
        headers=_paired(record["headers"]),
        chunks=chunks,
        reason=reason,
        at=at,
        coding=coding,
        http_version=http_version,
        verbatim=bodies.body(record["verbatim"]) if "verbatim" in record else None,
        trailers=_paired(record.get("trailers", ())),
        messages=messages,
        close=Close(*record["close"]) if "close" in record else None,
    )


def _flat(headers: Headers) -> list[str]:
    return [text for name, value in headers for text in (name, value)]


def _paired(flat: list[str]) -> Headers:
    return tuple(zip(flat[::2], flat[1::2], strict=True))
