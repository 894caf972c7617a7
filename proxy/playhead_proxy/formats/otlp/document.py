"""OTLP/JSON: one export request on one line, which is also how a collector's file receiver reads it."""

import json
from collections.abc import Iterator, Mapping

from playhead_proxy.formats.otlp.spans import SCOPE, Attributes, Span, resource, spans
from playhead_proxy.model import Json, Recording

_FIELDS = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}


def dump(recording: Recording, environ: Mapping[str, str]) -> Iterator[str]:
    """In pieces, because every span holds its whole prompt."""
    about = _json({"attributes": _attributes(resource(recording.run, environ))})
    yield f'{{"resourceSpans":[{{"resource":{about},"scopeSpans":[{{"scope":{{"name":"{SCOPE}"}},"spans":['
    for position, span in enumerate(spans(recording)):
        yield "," * (position > 0) + _json(_span(span))
    yield "]}]}]}\n"


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _span(span: Span) -> Json:
    """Unlike protobuf's usual JSON, OTLP writes ids in hex and enums as numbers."""
    return {
        "traceId": span.trace_id.hex(),
        "spanId": span.id.hex(),
        **({"parentSpanId": span.parent_id.hex()} if span.parent_id else {}),
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start),
        "endTimeUnixNano": str(span.end),
        "attributes": _attributes(span.attributes),
        "status": {"code": span.status, **({"message": span.error} if span.error else {})},
    }


def _attributes(attributes: Attributes) -> Json:
    return [
        {"key": key, "value": {_FIELDS[type(value)]: str(value) if type(value) is int else value}}
        for key, value in attributes.items()
    ]
