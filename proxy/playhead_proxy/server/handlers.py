"""What the addon and the SDK's endpoint hand their work to: once for recording, and once for replay.

`before_each` reads what the start-up hooks have reported, so that it is known before the input that it bears on.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from playhead_addons import protocol
from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.decisions import ENDED
from playhead_proxy.engine.replay.executions import Executions
from playhead_proxy.engine.steps import Stamp, unstamped
from playhead_proxy.model import Json, Request, Response
from playhead_proxy.wire.bodies import UNREAD, is_heavy

_DISTRUSTED = "its client rejected Playhead's certificate. Make that client trust the output of `playhead ca`."
_NOT_RECORDED = protocol.Respond(
    503,
    "Playhead cannot record",
    (("content-type", "application/json"), ("x-playhead-outcome", "refused")),
    b'{"error": {"message": "Playhead cannot record this request, and --strict forbids forwarding it."}}',
)


def request_of(sent: protocol.RawRequest) -> tuple[Request, Stamp]:
    body = UNREAD if sent.is_too_large else sent.body
    whole = Request(sent.method, sent.scheme, sent.host, sent.port, sent.target, sent.headers, body, sent.http_version)
    return unstamped(whole, *sent.proxy_credentials)


async def _say_nothing(_: protocol.Client) -> None:
    await asyncio.Event().wait()


class RecordHandler:
    """Forwards everything, even when it cannot be recorded, unless it is strict."""

    forwards = True

    def __init__(
        self, recordings: RunRouter, before_each: Callable[[], None] = lambda: None, *, strict: bool = False
    ) -> None:
        self._is_strict = strict
        self._recordings = recordings
        self._before_each = before_each

    async def exchange(self, request: protocol.RawRequest) -> protocol.Verdict:
        try:
            self._before_each()
            capture = self._recordings.begin(*request_of(request))
        except Exception as error:
            self.crashed(error)
            return _NOT_RECORDED if self._is_strict else protocol.Forward()
        if self._is_strict and capture.begun:
            try:
                await capture.begun()
            except Exception:
                capture.failed("unreachable", "refused, because it could not be recorded")
                return _NOT_RECORDED
        return protocol.Forward(capture)

    def receive(self, process: str, numbered: Sequence[tuple[int, sdk_protocol.Event]]) -> list[Future[None]]:
        self._before_each()
        return self._recordings.feed.receive(process, numbered)

    def tunnel(self, host: str, port: int) -> bool:
        self._recordings.outside.unrecorded(f"{host}:{port}", "it is not HTTP")
        return not self._is_strict

    def distrusted(self, host: str) -> None:
        self._recordings.outside.unrecorded(host, _DISTRUSTED)

    def turned_away(self, cause: str) -> None:
        self._recordings.outside.gap(f"a request was refused: {cause}")

    def crashed(self, error: BaseException) -> None:
        self._recordings.outside.crashed(error)

    def stop(self) -> None:
        self._recordings.stop_steps()


class ReplayHandler:
    """Forwards only what the user has named."""

    def __init__(
        self,
        replays: ReplayCoordinator | Executions,
        before_each: Callable[[], None] = lambda: None,
        *,
        holds_after_until: bool = False,
    ) -> None:
        """`holds_after_until` is for an agent that is about to be ended, and should see no error first."""
        self._holds_after_until = holds_after_until
        self.forwards = replays.forwards
        self._replays = replays
        self._before_each = before_each

    async def exchange(self, request: protocol.RawRequest) -> protocol.Verdict:
        self._before_each()
        if self._replays.has_heavy_replies or is_heavy(request.headers, len(request.body), [request.body]):
            answer = await self._replays.heavy_http(*request_of(request))
        else:
            answer = self._replays.http(*request_of(request))
        if answer is ENDED and self._holds_after_until:
            return protocol.Play(_say_nothing)
        if isinstance(answer, Response):
            return protocol.Respond(answer.status, answer.reason, answer.headers, answer.body)
        return protocol.Forward(answer) if isinstance(answer, Capture) else protocol.Play(answer.play)

    async def call(self, began: sdk_protocol.Began) -> dict[str, Json]:
        self._before_each()
        return await self._replays.call(began)

    def receive(self, process: str, numbered: Sequence[tuple[int, sdk_protocol.Event]]) -> list[Future[None]]:
        return self._replays.receive(process, numbered)

    def tunnel(self, host: str, port: int) -> bool:
        if self._replays.allows(host, port):
            return True
        problem = "was blocked: it is not HTTP, so the run has no answer for it"
        self._replays.blocked(host, port, problem, f"let the agent reach it with --allow {host}:{port}")
        return False

    def distrusted(self, host: str) -> None:
        self._replays.blocked(host, None, f"failed: {_DISTRUSTED}")

    def turned_away(self, cause: str) -> None:
        self._replays.blocked("the proxy", None, f"sent a request that was refused: {cause}")

    def crashed(self, error: BaseException) -> None:
        self._replays.crashed(error)

    def stop(self) -> None:
        self._replays.stop()


type AnyHandler = RecordHandler | ReplayHandler
