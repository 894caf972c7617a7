"""Whom the ingress has been answering, so that one user's background work is not put into the next user's run."""

from dataclasses import replace

from playhead_proxy.insight import values
from playhead_proxy.insight.related import LATECOMERS
from playhead_proxy.model import Kind, Request, Step
from playhead_proxy.redact import is_credential_header

_LARGEST_BODY = 16384


def names_in(request: Request) -> set[str]:
    """The credentials, cookies and user names of a request that has not been redacted."""
    brief = request if len(request.body) <= _LARGEST_BODY else replace(request, body=b"")
    credentials = {value for name, value in request.headers if is_credential_header(name.lower())}
    return credentials | values.sent(Step("", Kind.HTTP, "", 0, brief)).personal


class Visitors:
    def __init__(self) -> None:
        self._left: dict[str, float] = {}
        """When the last request with each name ended, oldest first."""

    def leave(self, names: set[str], now: float) -> None:
        for name in names:
            self._left.pop(name, None)
            self._left[name] = now
        while self._left and self._left[oldest := next(iter(self._left))] < now - LATECOMERS:
            del self._left[oldest]

    def is_for_another(self, call: Request, present: set[str], now: float) -> bool:
        """Whether the call names a user who has just left, and not the one whose request is open."""
        if not self._left:
            return False
        return any(self._left.get(name, 0) >= now - LATECOMERS for name in names_in(call) - present)
