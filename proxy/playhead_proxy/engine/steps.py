"""Turns an HTTP exchange into a redacted step, and reads the stamp that says which run and boundary it belongs to."""

import re
from dataclasses import dataclass, replace
from typing import Annotated
from urllib.parse import unquote, urlsplit

from msgspec import Meta

from playhead_proxy.model import (
    DEFAULT_PORTS,
    Failure,
    FailureKind,
    Headers,
    Kind,
    Outcome,
    Request,
    Response,
    Step,
    header,
    new_id,
)
from playhead_proxy.redact import Redactor
from playhead_proxy.wire.bodies import decoded_request, decoded_response
from playhead_proxy.wire.codings import TooLarge
from playhead_proxy.wire.decoding import kind_of, name_of

LOOK_BACK_S = 10.0
"""A sidecar sees no process start, and takes one to have read its clock at most this long before its first step."""

_ID = re.compile(r"[0-9a-f]{16}")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-((?!0{32})[0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
# A header that could not be parsed may be a credential's, and no rule can tell where its value starts.
_UNPARSED_HEADER = re.compile(r"(?<=Invalid header line): .*", re.DOTALL)

Id = Annotated[str, Meta(pattern=rf"^{_ID.pattern}\Z")]


@dataclass(frozen=True, slots=True)
class Block:
    """One `playhead.run` block."""

    id: Id
    name: str


@dataclass(frozen=True, slots=True)
class Stamp:
    """What an input says about where it was made. `name` and `trace` choose a run only in a sidecar."""

    block: Block | None = None
    parent: str | None = None
    name: str = ""
    trace: str = ""


def unstamped(request: Request, proxy_user: str, proxy_password: str) -> tuple[Request, Stamp]:
    """Returns the request as its origin will see it, and what was stamped on it. Headers win over the proxy URL."""
    name, run, parent = (header(request.headers, f"x-playhead-{each}") for each in ("run", "run-id", "parent"))
    if not (run or parent):
        run, _, parent = proxy_password.partition(".")
    name = name or proxy_user
    block = Block(run, unquote(name)) if _ID.fullmatch(run) else None
    stamp = Stamp(block, parent if _ID.fullmatch(parent) else None, run_name(name), trace_of(request))
    headers = tuple(pair for pair in request.headers if not pair[0].lower().startswith(("x-playhead-", "proxy-")))
    return replace(request, headers=headers), stamp


def run_name(stamped: str) -> str:
    return "" if stamped == "-" else unquote(stamped)


def trace_of(request: Request) -> str:
    trace = _TRACEPARENT.match(header(request.headers, "traceparent"))
    return trace[1] if trace else ""


def http_step(
    request: Request, started: float, redactor: Redactor, parent: str | None = None, kind: Kind | None = None
) -> Step:
    """A request whose body is past the limit is kept without it, and its step has ended already, as lost."""
    try:
        safe, outcome = redactor.request(decoded_request(request)), None
    except TooLarge as limit:
        lost = Failure(FailureKind.LOST, str(limit))
        safe, outcome = redactor.request(replace(request, body=b"")), Outcome(started, None, lost)
    # The agent's own address differs from one deployment to the next.
    name = f"{safe.method} {'' if kind is Kind.INBOUND else safe.authority}{safe.path}"
    step = Step(new_id(), kind or kind_of(safe), name, started, safe, outcome, parent)
    return replace(step, name=name_of(step)) if step.kind is Kind.TOOL else step


def http_outcome(step: Step, captured: Outcome, redactor: Redactor) -> Outcome:
    """`captured` is what a `Capture` gathered: it is compressed, unredacted, and timed from the step's start."""
    assert isinstance(step.input, Request)
    result, failure = captured.result, captured.failure
    if isinstance(result, Response):
        try:
            result = redactor.response(decoded_response(step.input, result), is_cut=failure is not None)
        except TooLarge as limit:
            result, failure = redactor.response(replace(result, chunks=())), Failure(FailureKind.LOST, str(limit))
    failure = failure and replace(failure, message=redactor.text(_UNPARSED_HEADER.sub("", failure.message)))
    return Outcome(step.started + captured.ended, result, failure)


def is_inbound(step: Step) -> bool:
    """Whether it is the request that started a run. The middleware and the ingress both leave it in this form."""
    return step.kind is Kind.INBOUND and isinstance(step.input, Request)


def host_and_port(scheme: str, headers: Headers) -> tuple[str, int]:
    """Returns the address that the client of an inbound request asked for."""
    default = DEFAULT_PORTS.get(scheme, 80)
    try:
        parts = urlsplit(f"//{header(headers, 'host')}")
        return parts.hostname or "localhost", parts.port or default
    except ValueError:
        return "localhost", default
