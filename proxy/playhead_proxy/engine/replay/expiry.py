"""Keeps a recorded cookie or JWT from having expired by the time it is replayed.

A client would drop the cookie, or sign in again, and so take another path than it did. An expiry that is still far off
stays as it was recorded. One that is near or past is moved on by the time that has gone by since the recording.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from email.utils import formatdate
from http.cookiejar import http2time  # type: ignore[attr-defined]

from playhead_proxy.model import Outcome, Response, Value
from playhead_proxy.redact import key_formats, placeholders
from playhead_proxy.wire import streams
from playhead_proxy.wire.edits import Edit, apply

_EXPIRES = re.compile(r"(?i)(;\s*expires\s*=\s*)([^;]{1,64})")
_EXP = re.compile(rb'"exp"\s*:\s*(\d{9,13})')
_CLOCK = re.compile(rb'("(?:exp|iat|nbf)"\s*:\s*)(\d{9,13})')
_COOKIE_MARGIN = 60.0
_TOKEN_MARGIN = 900.0
"""Clients renew a token some minutes before it expires."""
_SLACK = 60.0
"""A replay that follows its recording at once may find a token this much nearer to its end."""


@dataclass(frozen=True, slots=True)
class Elapsed:
    then: float
    """When the step was recorded."""
    now: float
    to_go: float
    """How long the recorded run went on after that."""
    clock_shift: float = 0.0
    """How far the agent's clock has been moved. It reads its tokens itself, but a child may read a cookie."""

    def expiry(self, recorded: float, now: float, margin: float, slack: float = 0.0) -> float:
        lifetime = recorded - self.then
        is_near = recorded - now < min(max(lifetime - slack, lifetime / 2), self.to_go + margin)
        return now + lifetime if lifetime > 0 and is_near else recorded


def in_response(response: Response, elapsed: Elapsed) -> Response:
    def in_header(name: str, value: str) -> str:
        if name.lower() == "set-cookie":
            value = _EXPIRES.sub(lambda found: found[1] + _cookie_date(found[2], elapsed), value, count=1)
        return in_text(value, elapsed)

    response = replace(response, headers=tuple((name, in_header(name, value)) for name, value in response.headers))
    contents = (response.body, *(message.data for message in response.messages))
    if any(b"." + placeholders.MARK in content for content in contents):
        return streams.edited(response, lambda data: _tokens(data, elapsed))
    return response


def in_outcome(outcome: Outcome, elapsed: Elapsed) -> Outcome:
    """This is for the outcome of a call inside the agent."""
    if not isinstance(value := outcome.result, Value):
        return outcome
    text = json.dumps([value.returned, value.changed])
    if (renewed := in_text(text, elapsed)) == text:
        return outcome
    returned, changed = json.loads(renewed)
    return replace(outcome, result=replace(value, returned=returned, changed=changed))


def in_text(text: str, elapsed: Elapsed) -> str:
    if f".{placeholders.PLACEHOLDER}" not in text:
        return text
    data = text.encode(errors="surrogatepass")
    return apply(data, list(_tokens(data, elapsed))).decode(errors="surrogatepass")


def _cookie_date(date: str, elapsed: Elapsed) -> str:
    recorded = http2time(date)
    if recorded is None or (expiry := elapsed.expiry(recorded, elapsed.now, _COOKIE_MARGIN)) == recorded:
        return date
    return formatdate(expiry + 1, usegmt=True)


def _tokens(data: bytes, elapsed: Elapsed) -> Iterator[Edit]:
    def renewed(claims: bytes) -> bytes:
        """Its start moves with its end, since a client may renew it after a share of its lifetime."""
        if not (end := _EXP.search(claims)):
            return claims
        unit = 1000 if len(end[1]) == 13 else 1
        expiry = elapsed.expiry(int(end[1]) / unit, elapsed.now + elapsed.clock_shift, _TOKEN_MARGIN, _SLACK)
        delay = round(expiry * unit) - int(end[1])
        return _CLOCK.sub(lambda clock: clock[1] + b"%d" % (int(clock[2]) + delay), claims)

    for found in placeholders.find(data):
        token = data[found.start : found.mark]
        if found.is_jwt and (new := key_formats.with_jwt_claims(token, renewed)) != token:
            yield Edit(found.start, found.mark, new)
