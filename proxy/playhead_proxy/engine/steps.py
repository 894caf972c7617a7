"""How a request on the wire becomes a step, the same way in recording and in replay."""

from dataclasses import replace

from playhead_proxy.model import Kind, Request, Step, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.wire.bodies import decoded_request

HEAVY = 2 * 1024 * 1024
"""Work on a body of more bytes than this is kept out of the way of other exchanges."""


def http_step(request: Request, started: float, redactor: Redactor) -> Step:
    """Raises `codings.TooLarge`."""
    safe = redactor.request(decoded_request(request))
    return Step(new_id(), Kind.HTTP, f"{safe.method} {safe.authority}{safe.path}", started, safe)


def bodiless_step(request: Request, started: float, redactor: Redactor) -> Step:
    """For a request whose body is past the limit."""
    return http_step(replace(request, body=b""), started, redactor)
