"""Exports a run as one OpenTelemetry trace, whose spans `spans` makes.

A file gets OTLP/JSON: one export request on one line, which is how a collector's file receiver reads it. A collector
gets protobuf over HTTP, which all of them take.
"""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats.otlp.spans import key_values, spans
from playhead_proxy.model import Json, Recording
from playhead_proxy.text import clip, count

_SCOPE = "playhead"
BATCH_BYTES = 2 << 20
BATCH_SPANS = 256
_PROTOBUF = "application/x-protobuf"
_TIMEOUT = 30
_PAUSES = (0.5, 2.0, 8.0)
_BUSY = (429, 502, 503, 504)
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+=[\t -~]*", re.ASCII)


def dump(recording: Recording, environ: Mapping[str, str]) -> Iterator[str]:
    """Yields the text in pieces, because every span holds its whole prompt."""
    about = _json({"attributes": _attributes(_resource(recording, environ))})
    yield f'{{"resourceSpans":[{{"resource":{about},"scopeSpans":[{{"scope":{{"name":"{_SCOPE}"}},"spans":['
    for position, span in enumerate(spans(recording)):
        yield ("," if position else "") + _json(_span(span))
    yield "]}]}]}\n"


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _span(span: Span) -> Json:
    """Unlike protobuf's usual JSON, OTLP writes ids in hex and enums as numbers."""
    return {
        "traceId": span.trace_id.hex(),
        "spanId": span.span_id.hex(),
        **({"parentSpanId": span.parent_span_id.hex()} if span.parent_span_id else {}),
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_time_unix_nano),
        "endTimeUnixNano": str(span.end_time_unix_nano),
        "attributes": _attributes(span),
        "status": {"code": span.status.code, **({"message": span.status.message} if span.status.message else {})},
    }


def _attributes(owner: Span | Resource) -> Json:
    return [
        {"key": each.key, "value": {field.json_name: str(value) if type(value) is int else value}}
        for each in owner.attributes
        for field, value in each.value.ListFields()
    ]


def _resource(recording: Recording, environ: Mapping[str, str]) -> Resource:
    attributes = {"service.name": recording.run.name, **_pairs_in(environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))}
    attributes["service.name"] = environ.get("OTEL_SERVICE_NAME") or attributes["service.name"]
    return Resource(attributes=key_values(attributes))


def _pairs_in(variable: str) -> dict[str, str]:
    """OpenTelemetry's variables hold `key=value,key=value`, with the values percent-encoded."""
    pairs = (each.partition("=") for each in variable.split(","))
    return {key.strip(): unquote(value.strip()) for key, equals, value in pairs if equals}


class _NoRedirects(HTTPRedirectHandler):
    """The headers hold credentials, and go only where the user said."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def send(recording: Recording, url: str, environ: Mapping[str, str]) -> str:
    """Returns the endpoint, in a form that is safe to print. Raises PlayheadError."""
    url, shown = _endpoint(url)
    headers = {**_headers(environ), "Content-Type": _PROTOBUF}
    about, sent = _resource(recording, environ), 0
    for batch in _batches(spans(recording)):
        scope = ScopeSpans(scope=InstrumentationScope(name=_SCOPE), spans=batch)
        body = service.ExportTraceServiceRequest(resource_spans=[ResourceSpans(resource=about, scope_spans=[scope])])
        if problem := _post(Request(url, body.SerializeToString(), headers)):
            earlier = f"; it had taken {count(sent, 'span')}" if sent else ""
            raise PlayheadError(f"cannot export to {shown}: {problem}{earlier}")
        sent += len(batch)
    return shown


def _endpoint(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url)
        is_valid = parts.hostname and parts.port != 0 and re.fullmatch(r"[!-~]+", url)
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc:
        advice = "credentials go in OTEL_EXPORTER_OTLP_HEADERS"
        raise PlayheadError(f"the endpoint must be a URL such as http://localhost:6006/v1/traces; {advice}")
    parts = parts._replace(path=parts.path if parts.path.strip("/") else "/v1/traces", fragment="")
    return parts.geturl(), parts._replace(query="").geturl()


def _headers(environ: Mapping[str, str]) -> dict[str, str]:
    name = next(filter(environ.get, ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")), "")
    given = environ.get(name, "")
    headers = _pairs_in(given)
    is_whole = all("=" in each for each in given.split(",") if each.strip())
    if not is_whole or not all(_HEADER.fullmatch(f"{key}={value}") for key, value in headers.items()):
        raise PlayheadError(f"{name} must be of the form NAME=VALUE,NAME=VALUE")
    return headers


def _batches(all_spans: Iterable[Span]) -> Iterator[list[Span]]:
    batch: list[Span] = []
    size = 0
    for span in all_spans:
        if batch and (size + span.ByteSize() > BATCH_BYTES or len(batch) == BATCH_SPANS):
            yield batch
            batch, size = [], 0
        batch.append(span)
        size += span.ByteSize()
    yield batch


def _post(request: Request) -> str:
    """Returns what went wrong, if anything did."""
    pauses = iter(_PAUSES)
    while True:
        try:
            with build_opener(_NoRedirects).open(request, timeout=_TIMEOUT) as response:
                if response.headers.get_content_type() == "text/html":
                    return "it answered with a web page; an OTLP endpoint usually ends in /v1/traces"
                return _rejection(response.read(1 << 16))
        except HTTPError as error:
            error.close()
            if error.code not in _BUSY or (pause := next(pauses, None)) is None:
                advice = "; set OTEL_EXPORTER_OTLP_HEADERS" if error.code in (401, 403) else ""
                return f"it answered {error.code} {clip(error.reason, 80)}".strip() + advice
            time.sleep(pause)
        except (OSError, HTTPException, ValueError) as error:
            return clip(str(error.reason if isinstance(error, URLError) else error), 200) or type(error).__name__


def _rejection(reply: bytes) -> str:
    with suppress(DecodeError):
        partly = service.ExportTraceServiceResponse.FromString(reply).partial_success
        if partly.rejected_spans:
            return f"it rejected {count(partly.rejected_spans, 'span')}: {clip(partly.error_message, 200)}"
    return ""
