"""What a replay does with one input, whether that came through the proxy or from the SDK.

The replies that Playhead makes up: to ignored traffic, and to a miss, which no client retries and all show.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from playhead_proxy.engine.replay.reply_order import Lane
from playhead_proxy.engine.replay.report import ReportEntry
from playhead_proxy.match.canonical import json_or_text
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Chunk, Failure, FailureKind, Json, Message, Outcome, Request, Response, Step
from playhead_proxy.text import clip


@dataclass(frozen=True, slots=True)
class Serve:
    step: Step
    """With the outcome to give."""
    lane: Lane | None
    adapt: Callable[[Response], Response]
    check: Callable[[Message | None, Message | None], Miss | None]
    """Is given each recorded and actual client message of a WebSocket; None stands for a missing one."""
    done: Callable[[], None]
    entry: ReportEntry | None = None


@dataclass(frozen=True, slots=True)
class GoLive:
    finish: Callable[[Outcome], None]
    """Takes the redacted outcome."""


@dataclass(frozen=True, slots=True)
class Refuse:
    miss: Miss


@dataclass(frozen=True, slots=True)
class Ignore:
    pass


@dataclass(frozen=True, slots=True)
class Stop:
    """The replay has passed its `--until`."""


type Decision = Serve | GoLive | Refuse | Ignore | Stop


_JSON_RPC_SERVER_ERROR = -32000

IGNORED = Response(
    200, (("content-type", "application/json"), ("x-playhead-outcome", "ignored")), (Chunk(0, b"{}"),), "OK"
)


_ENDED = b'{"error": {"message": "Playhead: the replay has ended, at its --until."}}'
ENDED = Response(
    422, (("content-type", "application/json"), ("x-should-retry", "false")), (Chunk(0, _ENDED),), "Replay ended"
)


def refused(miss: Miss, step: Step) -> Outcome:
    """What the agent got for a step that missed."""
    if isinstance(step.input, Request):
        return Outcome(step.started, miss_response(miss, step.input))
    return Outcome(step.started, None, Failure(FailureKind.LOST, f"a miss: {miss.summary()}"))


def miss_response(miss: Miss, request: Request) -> Response:
    # Provider SDKs show `error.message`, AWS shows `message`, and plain clients only the reason phrase.
    message = "Playhead miss: " + "\n".join(miss.lines())
    error: dict[str, Json] = {"message": message, "type": "playhead_miss", "code": "playhead_miss"}
    body: dict[str, object] = {"type": "error", "error": error, "message": message}
    call = json_or_text(request.body.decode(errors="replace")) if b'"jsonrpc"' in request.body else None
    if isinstance(call, dict) and "jsonrpc" in call:
        body = {"jsonrpc": "2.0", "id": call.get("id"), "error": {"code": _JSON_RPC_SERVER_ERROR, "message": message}}
    reason = clip(f"Playhead miss: {miss.summary()}", 600).replace("…", "...").encode("ascii", "backslashreplace")
    headers = (("content-type", "application/json"), ("x-should-retry", "false"), ("x-playhead-outcome", "miss"))
    return Response(422, headers, (Chunk(0, json.dumps(body, default=str).encode()),), reason.decode())
