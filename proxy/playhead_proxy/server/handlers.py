"""Joins the proxy and the SDK's endpoint to the engine. The addon's `Handler` describes the methods that it calls.

`before_each` reads what the start-up hooks have reported, so that it is known before the input that it bears on.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

from playhead_addons import protocol
from playhead_proxy.engine.record.router import Router
from playhead_proxy.engine.replay.coordinator import ReplaySource
from playhead_proxy.engine.replay.decisions import GoLive, Serve, Stop, as_response, as_verdict
from playhead_proxy.engine.sdk_protocol import Batch, Began, Secrets
from playhead_proxy.engine.steps import Stamp, unstamped
from playhead_proxy.model import Json, Request
from playhead_proxy.wire.bodies import UNREAD

ALLOW_HINT = "let the agent reach it with --allow {}"

_DISTRUSTED = "its client rejected Playhead's certificate. Make that client trust the output of `playhead ca`."
_NOT_RECORDED = protocol.Respond(
    503,
    "Playhead cannot record",
    (("content-type", "application/json"), ("x-playhead-outcome", "refused")),
    b'{"error": {"message": "Playhead cannot record this request, and --strict forbids forwarding it."}}',
)


class RecordHandler:
    """Forwards everything. Unless it is strict, it does so even when a request cannot be recorded."""

    forwards = True

    def __init__(self, router: Router, before_each: Callable[[], None] = lambda: None, *, strict: bool = False) -> None:
        self._router, self._before_each, self._is_strict = router, before_each, strict

    async def exchange(self, raw: protocol.RawRequest) -> protocol.Verdict:
        try:
            self._before_each()
            request, stamp = _unpacked(raw)
            recorder = self._router.route(request, stamp)
            capture = recorder.begin(request, stamp.parent)
        except Exception as error:
            self.crashed(error)
            return _NOT_RECORDED if self._is_strict else protocol.Forward()
        if self._is_strict and not await recorder.confirm(capture):
            capture.failed("unreachable", "refused, because it could not be recorded")
            return _NOT_RECORDED
        return protocol.Forward(capture)

    def receive(self, batch: Batch, run_name: str) -> list[Future[None]]:
        """Returns the writes that must be done before the batch is acknowledged."""
        self._before_each()
        return self._router.receive(batch, run_name)

    def tunnel(self, host: str, port: int) -> bool:
        self._router.outside.unrecorded(f"{host}:{port}", "it is not HTTP")
        return not self._is_strict

    def distrusted(self, host: str) -> None:
        self._router.outside.unrecorded(host, _DISTRUSTED)

    def turned_away(self, cause: str) -> None:
        self._router.outside.gap(f"a request was refused: {cause}")

    def crashed(self, error: BaseException) -> None:
        self._router.outside.crashed(error)

    def stop(self) -> None:
        self._router.stop_steps()


class ReplayHandler:
    """Forwards only what the user has named."""

    def __init__(
        self,
        source: ReplaySource,
        before_each: Callable[[], None] = lambda: None,
        *,
        holds_after_until: bool = False,
        intercept: Callable[[Request, protocol.Observer], protocol.Verdict | None] = lambda *_: None,
        allow_hint: str = ALLOW_HINT,
    ) -> None:
        """`holds_after_until` is for an agent that is about to be ended, and should see no error first.

        `intercept` may answer a live request in its origin's place. It must then tell the observer what it sent.
        `allow_hint` is the remedy for a blocked tunnel, and is formatted with its address.
        """
        self.forwards = source.forwards
        self._source, self._before_each = source, before_each
        self._holds_after_until, self._intercept, self._allow_hint = holds_after_until, intercept, allow_hint

    async def exchange(self, raw: protocol.RawRequest) -> protocol.Verdict:
        self._before_each()
        request, stamp = _unpacked(raw)
        replay = self._source.replay_for(stamp)
        match decision := await replay.decide_request(request, stamp):
            case Serve():
                return protocol.Play(replay.playback(decision).play)
            case GoLive():
                capture = replay.capture(decision, request)
                return self._intercept(request, capture) or protocol.Forward(capture)
            case Stop() if self._holds_after_until:
                return protocol.Play(_say_nothing)
            case _:
                reply = as_response(decision, request)
                return protocol.Respond(reply.status, reply.reason, reply.headers, reply.body)

    async def call(self, began: Began, run_name: str) -> dict[str, Json]:
        self._before_each()
        replay = self._source.replay_for(Stamp(began.block, name=run_name))
        if isinstance(decision := replay.decide_call(began), Serve):
            await replay.playback(decision).wait_for_call()
        return as_verdict(decision, replay.options.pace)

    def receive(self, batch: Batch, run_name: str) -> list[Future[None]]:
        for event in batch.events:
            if isinstance(event, Secrets):  # It may be the first that is heard of its execution.
                self._source.replay_for(Stamp(event.block, name=run_name))
        for replay in self._source.open_replays():
            replay.receive(batch)
        return []

    def tunnel(self, host: str, port: int) -> bool:
        replay = self._source.replay_for(Stamp())
        if (host, port) in replay.options.allowed:
            return True
        problem = "was blocked: it is not HTTP, so the run has no answer for it"
        replay.blocked(host, port, problem, self._allow_hint.format(f"{host}:{port}"))
        return False

    def distrusted(self, host: str) -> None:
        self._source.replay_for(Stamp()).blocked(host, None, f"failed: {_DISTRUSTED}")

    def turned_away(self, cause: str) -> None:
        self._source.replay_for(Stamp()).blocked("the proxy", None, f"sent a request that was refused: {cause}")

    def crashed(self, error: BaseException) -> None:
        self._source.replay_for(Stamp()).crashed(error)

    def stop(self) -> None:
        for replay in self._source.open_replays():
            replay.stop()


type AnyHandler = RecordHandler | ReplayHandler


def _unpacked(raw: protocol.RawRequest) -> tuple[Request, Stamp]:
    body = UNREAD if raw.is_too_large else raw.body
    request = Request(raw.method, raw.scheme, raw.host, raw.port, raw.target, raw.headers, body, raw.http_version)
    return unstamped(request, *raw.proxy_credentials)


async def _say_nothing(_: protocol.Client) -> None:
    await asyncio.Event().wait()
