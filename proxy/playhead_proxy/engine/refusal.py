"""The replies that Playhead makes up: to ignored traffic, and to a miss, which no client retries and all show."""

import json

from playhead_proxy.match.canonical import json_or_text
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Chunk, Failure, FailureKind, Json, Outcome, Request, Response, Step
from playhead_proxy.text import clip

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
        return Outcome(step.started, refusal(miss, step.input))
    return Outcome(step.started, None, Failure(FailureKind.LOST, f"a miss: {miss.summary()}"))


def refusal(miss: Miss, request: Request) -> Response:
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
