"""What a replay does with one input, and how that is spelt for an HTTP client and for the SDK.

A decision is plain data. It names its run, its recorded step and its place in the ledger by id and by number.
"""

import json
from dataclasses import dataclass

from playhead_proxy.match.canonical import json_or_text
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Chunk, Failure, FailureKind, Json, Outcome, Request, Response, Step, Value
from playhead_proxy.text import clip

_JSON_RPC_SERVER_ERROR = -32000
_JSON = ("content-type", "application/json")
_NO_RETRY = ("x-should-retry", "false")
_ENDED_BODY = b'{"error": {"message": "Playhead: the replay has ended, at its --until."}}'


@dataclass(frozen=True, slots=True)
class Serve:
    """The input is answered with the outcome of `step`, which has this replay's ids in it already.

    A WebSocket's messages get theirs only as they are sent, because the client may bring a new id at any time.
    """

    step: Step
    run: str
    position: int | None
    """The input's counterpart in that run. A stub may have none."""
    entry: int | None
    """The input's number in the ledger. Ignored traffic has none."""
    is_match: bool = True
    """Whether the answer is the counterpart's own, and so keeps its place in the order of replies."""


@dataclass(frozen=True, slots=True)
class GoLive:
    """The input, which is `step`, runs for real. `run`, `position` and `entry` are as for `Serve`."""

    step: Step
    run: str
    position: int | None
    entry: int | None
    is_news: bool = True
    """Whether its answer may change what the agent does next. That of an allowed host was live when recorded, too."""


@dataclass(frozen=True, slots=True)
class Refuse:
    miss: Miss


@dataclass(frozen=True, slots=True)
class Ignore:
    """A rule keeps the input out of the report, and the run has no answer for it. It gets an empty one."""


@dataclass(frozen=True, slots=True)
class Stop:
    """The replay has passed its `--until`."""


type Decision = Serve | GoLive | Refuse | Ignore | Stop


def as_response(decision: Refuse | Ignore | Stop, request: Request) -> Response:
    """Makes up the reply to a request that is neither served nor sent on. No client retries it."""
    match decision:
        case Refuse(miss):
            return _miss_response(miss, request)
        case Ignore():
            return Response(200, (_JSON, ("x-playhead-outcome", "ignored")), (Chunk(0, b"{}"),), "OK")
        case Stop():
            return Response(422, (_JSON, _NO_RETRY), (Chunk(0, _ENDED_BODY),), "Replay ended")


def _miss_response(miss: Miss, request: Request) -> Response:
    # Provider SDKs show `error.message`, AWS shows `message`, and plain clients only the reason phrase.
    message = "Playhead miss: " + "\n".join(miss.lines())
    error: dict[str, Json] = {"message": message, "type": "playhead_miss", "code": "playhead_miss"}
    body: dict[str, object] = {"type": "error", "error": error, "message": message}
    call = json_or_text(request.body.decode(errors="replace")) if b'"jsonrpc"' in request.body else None
    if isinstance(call, dict) and "jsonrpc" in call:
        body = {"jsonrpc": "2.0", "id": call.get("id"), "error": {"code": _JSON_RPC_SERVER_ERROR, "message": message}}
    reason = clip(f"Playhead miss: {miss.summary()}", 600).replace("…", "...").encode("ascii", "backslashreplace")
    headers = (_JSON, _NO_RETRY, ("x-playhead-outcome", "miss"))
    return Response(422, headers, (Chunk(0, json.dumps(body, default=str).encode()),), reason.decode())


def as_verdict(decision: Decision, pace: float) -> dict[str, Json]:
    """Spells the decision on a call as the SDK's protocol does."""
    match decision:
        case Serve(step):
            assert step.outcome
            return {"verdict": "serve", **_served(step.outcome, step.started), "pace": pace}
        case GoLive():
            return {"verdict": "run"}
        case Refuse(miss):
            return {"verdict": "miss", "message": "\n".join(miss.lines())}
        case Ignore():
            return {"verdict": "serve", "returned": None, "items": None, "error": None, "seconds": 0, "pace": 0}
        case Stop():
            return {"verdict": "stop"}


def _served(outcome: Outcome, started: float) -> dict[str, Json]:
    value = outcome.result if isinstance(outcome.result, Value) else Value()
    error: Json = None
    if failure := outcome.failure:
        kind = FailureKind.ABANDONED if is_left_waiting(failure) else failure.kind
        error = {"kind": kind, "message": failure.message, "detail": failure.detail}
    return {
        "returned": value.returned,
        "items": None if value.items is None else [[item.at, item.value] for item in value.items],
        "changed": value.changed,
        "error": error,
        "seconds": outcome.ended - started,
    }


def is_left_waiting(failure: Failure | None) -> bool:
    """Whether the caller never got the end of its answer, and so must again be the one to give up."""
    return failure is not None and failure.kind in (FailureKind.ABANDONED, FailureKind.OPEN)
