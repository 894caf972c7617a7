"""The request that starts a run. The SDK's middleware and the ingress both leave it as an HTTP step of one form."""

from base64 import b64decode
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from playhead_proxy.engine.events import BadEvent
from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.model import (
    DEFAULT_PORTS,
    Call,
    Chunk,
    Headers,
    Kind,
    Outcome,
    Request,
    Response,
    Step,
    Value,
    header,
)
from playhead_proxy.redact import Redactor

_HTTP = "$http"


def is_inbound(step: Step) -> bool:
    return step.kind is Kind.INBOUND and isinstance(step.input, Request)


def is_from_middleware(step: Step) -> bool:
    """For a step as the SDK sent it."""
    return step.kind is Kind.INBOUND and isinstance(step.input, Call) and _HTTP in step.input.arguments


def addressed(scheme: str, headers: Headers) -> tuple[str, int]:
    """The host and port that the client asked for."""
    default = DEFAULT_PORTS.get(scheme, 80)
    try:
        parts = urlsplit(f"//{header(headers, 'host')}")
        return parts.hostname or "localhost", parts.port or default
    except ValueError:
        return "localhost", default


def as_http(step: Step, redactor: Redactor) -> Step:
    """The middleware's `begin` event, redacted like any request."""
    assert isinstance(step.input, Call)
    sent: Any = step.input.arguments[_HTTP]
    try:
        headers, scheme = _headers(sent["headers"]), str(sent.get("scheme", "http"))
        where = addressed(scheme, headers)
        body, version = b64decode(sent.get("body", "")), str(sent.get("version", "HTTP/1.1"))
        request = Request(str(sent["method"]), scheme, *where, str(sent["target"]), headers, body, version)
    except (KeyError, TypeError, ValueError):
        raise BadEvent(f"`{_HTTP}` needs a method, a target, headers as pairs, and a body in base64") from None
    made = http_step(request, step.started, redactor, kind=Kind.INBOUND)
    return replace(made, id=step.id, outcome=step.outcome or made.outcome)


def as_http_outcome(step: Step, outcome: Outcome, redactor: Redactor) -> Outcome:
    """The middleware's `end` event, redacted like any reply. `step` is what `as_http` gave."""
    value, response = outcome.result, None
    if isinstance(value, Value) and isinstance(value.returned, Mapping):
        head: Any = value.returned
        try:
            chunks = tuple(Chunk(item.at, b64decode(str(item.value))) for item in value.items or ())
            response = Response(int(head["status"]), _headers(head["headers"]), chunks, at=float(head.get("at", 0)))
        except (KeyError, TypeError, ValueError):
            raise BadEvent("an inbound step ends with a status, headers as pairs, and items in base64") from None
    return http_outcome(step, Outcome(outcome.ended - step.started, response, outcome.failure), redactor)


def _headers(pairs: Any) -> Headers:
    return tuple((str(name), str(value)) for name, value in pairs)
