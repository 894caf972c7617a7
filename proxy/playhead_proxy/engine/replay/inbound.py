"""The inbound requests of one replay: the one that `--inbound` sends, and those that the middleware tells of."""

import time
from collections.abc import Callable
from dataclasses import replace

from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.replay.decisions import Decision, GoLive
from playhead_proxy.engine.replay.replayer import Replayer
from playhead_proxy.engine.sdk_steps import as_http, as_http_outcome
from playhead_proxy.engine.steps import Block, http_outcome, http_step
from playhead_proxy.model import Kind, Outcome, Request, Step
from playhead_proxy.redact import Redactor


class SentRequest:
    """Where both see a request, the middleware's view of the reply counts: that is the view that was recorded."""

    def __init__(self, main: Replayer, redactor: Redactor, decide: Callable[[Step, Block | None], Decision]) -> None:
        self._main, self._redactor, self._decide = main, redactor, decide
        self._sent: tuple[Step, GoLive] | None = None
        self._heard: Outcome | None = None
        self._running: dict[str, tuple[Step, GoLive]] = {}
        self.block: Block | None = None
        """The run that the middleware opened for the request that was sent."""
        self.has_block_ended = False
        self.is_over = False
        """Whether the agent has been told to stop. What it does on its way out was never part of the run."""

    @property
    def has_sent(self) -> bool:
        return self._sent is not None

    def send(self, position: int, request: Request) -> None:
        step = http_step(request, time.time(), self._redactor, kind=Kind.INBOUND)
        self._sent = step, self._main.admit(step, position)

    def heard(self, captured: Outcome) -> None:
        """The reply as its sender got it."""
        assert self._sent
        self._heard = http_outcome(self._sent[0], captured, self._redactor)
        if self.block is None:
            self.close()

    def began(self, began: sdk_protocol.Began) -> Decision:
        step = as_http(replace(began.step, started=time.time(), outcome=None), self._redactor)
        if self._sent and self.block is None and began.block:
            self.block = began.block
            self._main.alias(step.id, self._sent[0].id)
            self._running[step.id] = self._sent
            return self._sent[1]
        decision = self._decide(step, began.block)
        if isinstance(decision, GoLive):
            self._running[step.id] = step, decision
        return decision

    def receive(self, event: sdk_protocol.Event) -> None:
        if isinstance(event, sdk_protocol.RunEnded) and self.block and event.block.id == self.block.id:
            self.has_block_ended = True
        elif isinstance(event, sdk_protocol.Ended) and (running := self._running.pop(event.id, None)):
            running[1].finish(as_http_outcome(running[0], replace(event.outcome, ended=time.time()), self._redactor))

    def close(self) -> None:
        """The sender's view counts if the middleware has given none."""
        if self._sent and self._heard:
            self._sent[1].finish(self._heard)
