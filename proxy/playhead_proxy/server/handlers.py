"""The addon's `Handler`, once for recording and once for replay."""

from collections.abc import Callable
from dataclasses import dataclass

from playhead_addons import protocol
from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.recorder import Recorder
from playhead_proxy.engine.replayer import Replayer
from playhead_proxy.engine.report import Played
from playhead_proxy.model import Request, Response

_DISTRUSTED = "its client rejected Playhead's certificate. Make that client trust the output of `playhead ca`."


@dataclass(frozen=True, slots=True)
class Vitals:
    mode: str
    run: str
    healthy: bool
    steps: int
    misses: int = 0


def _request(sent: protocol.Request) -> Request:
    return Request(
        sent.method, sent.scheme, sent.host, sent.port, sent.target, sent.headers, sent.body, sent.http_version
    )


class Recording:
    """Forwards everything, even when it cannot be recorded."""

    forwards = True

    def __init__(self, recorder: Recorder, before_each: Callable[[], None] = lambda: None) -> None:
        self._recorder = recorder
        self._before_each = before_each

    async def exchange(self, request: protocol.Request) -> protocol.Verdict:
        try:
            self._before_each()
            return protocol.Forward(self._recorder.begin(_request(request)))
        except Exception as error:
            self.crashed(error)
            return protocol.Forward()

    def tunnel(self, host: str, port: int) -> bool:
        self._recorder.unrecorded(f"{host}:{port}", "it is not HTTP")
        return True

    def distrusted(self, host: str) -> None:
        self._recorder.unrecorded(host, _DISTRUSTED)

    def crashed(self, error: BaseException) -> None:
        self._recorder.crashed(error)

    def stop(self) -> None:
        self._recorder.stop_steps()

    def vitals(self) -> Vitals:
        return Vitals("record", self._recorder.run.id, not self._recorder.failed, self._recorder.steps)


class Replaying:
    """Forwards nothing but to an address that the user has allowed."""

    def __init__(self, replayer: Replayer, before_each: Callable[[], None] = lambda: None) -> None:
        self.forwards = bool(replayer.options.allowed)
        self._replayer = replayer
        self._before_each = before_each

    async def exchange(self, request: protocol.Request) -> protocol.Verdict:
        self._before_each()
        answer = self._replayer.http(_request(request))
        if isinstance(answer, Response):
            return protocol.Refuse(answer.status, answer.reason, answer.headers, answer.body)
        return protocol.Forward(answer) if isinstance(answer, Capture) else protocol.Serve(answer.play)

    def tunnel(self, host: str, port: int) -> bool:
        if self._replayer.allows(host, port):
            return True
        problem = "was blocked: it is not HTTP, so the run has no answer for it"
        self._replayer.blocked(host, port, problem, f"let the agent reach it with --allow {host}:{port}")
        return False

    def distrusted(self, host: str) -> None:
        self._replayer.blocked(host, None, f"failed: {_DISTRUSTED}")

    def crashed(self, error: BaseException) -> None:
        self._replayer.crashed(error)

    def stop(self) -> None:
        self._replayer.stop()

    def vitals(self) -> Vitals:
        replayer = self._replayer
        outcomes = [entry.outcome for entry in replayer.entries]
        return Vitals(
            "replay", replayer.recording.run.id, not replayer.failed, len(outcomes), outcomes.count(Played.MISS)
        )


type Mode = Recording | Replaying
