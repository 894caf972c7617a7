"""Which run and which boundary a request says that it belongs to. See docs/protocol.md.

How an exchange on the wire becomes a step, the same way in recording and in replay.
"""

import re
from dataclasses import dataclass, replace
from urllib.parse import unquote

from playhead_proxy.engine import apart
from playhead_proxy.model import Failure, FailureKind, Kind, Outcome, Request, Response, Step, header, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.wire.bodies import decoded_request, decoded_response
from playhead_proxy.wire.codings import TooLarge
from playhead_proxy.wire.decoding import kind_of, name_of

ID = re.compile(r"[0-9a-f]{16}")
LOOK_BACK = 10.0
"""A sidecar sees no process start, and takes one to have read its clock at most this long before its first step."""

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-((?!0{32})[0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


@dataclass(frozen=True, slots=True)
class Block:
    """One `playhead.run` block."""

    id: str
    name: str


@dataclass(frozen=True, slots=True)
class Stamp:
    block: Block | None = None
    parent: str | None = None
    name: str = ""
    trace: str = ""
    """These two name a run only in a sidecar."""


def unstamped(request: Request, proxy_user: str, proxy_password: str) -> tuple[Request, Stamp]:
    """The request as its origin will see it, and what was stamped on it. Headers win over the proxy URL."""
    name, run, parent = (header(request.headers, f"x-playhead-{each}") for each in ("run", "run-id", "parent"))
    if not (run or parent):
        run, _, parent = proxy_password.partition(".")
    name = name or proxy_user
    block = Block(run, unquote(name)) if ID.fullmatch(run) else None
    headers = tuple(pair for pair in request.headers if not pair[0].lower().startswith(("x-playhead-", "proxy-")))
    return replace(request, headers=headers), Stamp(
        block, parent if ID.fullmatch(parent) else None, run_name(name), trace_of(request)
    )


def run_name(written: str) -> str:
    return "" if written == "-" else unquote(written)


def trace_of(request: Request) -> str:
    trace = _TRACEPARENT.match(header(request.headers, "traceparent"))
    return trace[1] if trace else ""


# A header that could not be parsed may be a credential's, and no rule can tell where its value starts.
_UNPARSED_HEADER = re.compile(r"(?<=Invalid header line): .*", re.DOTALL)


def http_step(
    request: Request, started: float, redactor: Redactor, parent: str | None = None, kind: Kind | None = None
) -> Step:
    """One whose body is past the limit is kept without it, and has ended already, as lost."""
    try:
        safe, outcome = apart.request(redactor, decoded_request(request)), None
    except TooLarge as limit:
        lost = Failure(FailureKind.LOST, str(limit))
        safe, outcome = redactor.request(replace(request, body=b"")), Outcome(started, None, lost)
    # The agent's own address differs from one deployment to the next.
    name = f"{safe.method} {'' if kind is Kind.INBOUND else safe.authority}{safe.path}"
    step = Step(new_id(), kind or kind_of(safe), name, started, safe, outcome, parent)
    return replace(step, name=name_of(step)) if step.kind is Kind.TOOL else step


def http_outcome(step: Step, captured: Outcome, redactor: Redactor) -> Outcome:
    """From what a `Capture` gathered, which is compressed, unredacted, and timed from the step's start."""
    assert isinstance(step.input, Request)
    result, failure = captured.result, captured.failure
    if isinstance(result, Response):
        try:
            result = apart.response(redactor, decoded_response(step.input, result), is_cut=failure is not None)
        except TooLarge as limit:
            result, failure = redactor.response(replace(result, chunks=())), Failure(FailureKind.LOST, str(limit))
    failure = failure and replace(failure, message=redactor.text(_UNPARSED_HEADER.sub("", failure.message)))
    return Outcome(step.started + captured.ended, result, failure)
