"""Whether two steps were told the same, so that it does not matter which of them answers an input."""

import json
import re
from collections.abc import Hashable
from hashlib import sha256

from playhead_proxy.match import clocks
from playhead_proxy.model import FailureKind, Headers, Kind, Response, Step
from playhead_proxy.redact import PLACEHOLDER
from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import ModelCall

_HANDED_OUT = ("set-cookie", "location", "mcp-session-id")
_REQUEST_ID = re.compile(r"(?:request|trace|correlation)[_-]?id", re.IGNORECASE)
_LIFETIME = re.compile(r".*(?:expir|issued|ttl|not[_-]?before).*|jti|nonce|session_state", re.IGNORECASE)
_STAMP = re.compile(r"now|time(?:stamp)?|created|(?:generated|server|fetched)[_-]?(?:at|time)", re.IGNORECASE)
"""These say when a reply was made, if they hold that time. Any other, such as a date of birth, counts."""
_ANY_ZONE_S = 15 * 3600
"""How far from UTC an origin's clock may be."""
_LARGEST_READ = 1 << 20


def answer(step: Step, *, is_sign_in: bool = False) -> Hashable:
    """Returns what the step was told, without what only dates or numbers the reply.

    With `is_sign_in`, new tokens and sessions do not count either. That is only for steps with the same credentials.
    """
    result, failure = (step.outcome.result, step.outcome.failure) if step.outcome else (None, None)
    ending = failure and (repr(failure) if failure.kind is FailureKind.EXCEPTION else failure.kind)
    if not isinstance(result, Response):
        parts = result and [result.returned, [item.value for item in result.items or ()], result.changed]
        return ending, _steady(step, json.dumps(parts).encode(), is_sign_in)
    if sum(len(chunk.data) for chunk in result.chunks) > _LARGEST_READ:
        return ending, result.status, sha256(result.body).digest()
    call = decode(step) if step.kind is Kind.LLM else None
    if isinstance(call, ModelCall) and call.answer.text and not (call.answer.tool_calls or "responses" in call.dialect):
        return ending, result.status, call.answer.text
    given = [(name, value.partition(";")[0]) for name, value in handed_out(result)]
    if is_sign_in:
        given = [(name, value) for name, value in given if PLACEHOLDER not in value and "session" not in name.lower()]
    return ending, result.status, *given, _steady(step, result.body, is_sign_in), *(m.data for m in result.messages)


def handed_out(response: Response) -> Headers:
    """Returns the headers by which a reply gives its caller something to use."""
    return tuple(pair for pair in response.headers if pair[0].lower() in _HANDED_OUT)


def _steady(step: Step, body: bytes, is_sign_in: bool) -> Hashable:
    window = clocks.Window(step.started - _ANY_ZONE_S, (step.outcome.ended if step.outcome else 0) + _ANY_ZONE_S)

    def is_now(text: str) -> bool:
        return clocks.looks_like_a_time(text) and bool(clocks.readings(text, window))

    def steady(members: dict[str, object]) -> dict[str, object]:
        return {
            name: value
            for name, value in members.items()
            if not (_REQUEST_ID.fullmatch(name) or (name == "id" and "jsonrpc" in members))
            and not (_STAMP.fullmatch(name) and is_now(str(value)))
            and not (is_sign_in and (_LIFETIME.fullmatch(name) or (isinstance(value, str) and PLACEHOLDER in value)))
        }

    events = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
    try:
        return json.dumps([json.loads(each, object_hook=steady) for each in events or [body]], sort_keys=True)
    except (ValueError, RecursionError):
        return body
