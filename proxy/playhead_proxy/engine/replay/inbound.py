"""Inbound requests in replay: the one that `--inbound` sends, and whether the agent answers each as it did."""

import time
from dataclasses import replace

from playhead_proxy.engine.replay.decisions import GoLive
from playhead_proxy.engine.replay.replayer import Replayer
from playhead_proxy.engine.replay.report import Played
from playhead_proxy.engine.steps import Block, http_outcome, http_step
from playhead_proxy.match.difference import Difference
from playhead_proxy.match.evidence import Provenance
from playhead_proxy.match.miss import Miss
from playhead_proxy.match.outcomes import ONLY_AN_ID
from playhead_proxy.model import Chunk, FailureKind, Kind, Outcome, Request, Response, Step
from playhead_proxy.redact import Redactor

_UNFINISHED = (FailureKind.ABANDONED, FailureKind.OPEN, FailureKind.LOST)


class SentRequest:
    """If the middleware sees the request too, its view of the reply counts: that is the view that was recorded."""

    def __init__(self, main: Replayer, redactor: Redactor) -> None:
        self._main, self._redactor = main, redactor
        self._heard: Outcome | None = None
        self.sent: GoLive | None = None
        self.block: Block | None = None
        """The run that the middleware opened for the request."""
        self.has_block_ended = False
        self.is_over = False
        """Whether the agent has been told to stop. What it does on its way out was never part of the run."""

    def send(self, position: int, request: Request) -> None:
        self.sent = self._main.admit(http_step(request, time.time(), self._redactor, kind=Kind.INBOUND), position)

    def claim(self, step: Step, block: Block | None) -> GoLive | None:
        """The first request that the middleware tells of after `send` is the one that was sent."""
        if not (self.sent and block) or self.block:
            return None
        self.block = block
        self._main.alias(step.id, self.sent.step.id)
        return self.sent

    def opened(self, block: Block | None) -> bool:
        return bool(block and self.block and block.id == self.block.id)

    def heard(self, captured: Outcome) -> None:
        """Takes the reply as its sender got it."""
        assert self.sent
        self._heard = http_outcome(self.sent.step, captured, self._redactor)
        if self.block is None:
            self.close()

    def close(self) -> None:
        """The sender's view counts if the middleware has given none."""
        if self.sent and self._heard:
            self._main.finish(self.sent, self._heard)


def judge_replies(replayer: Replayer, *, was_steered: bool) -> None:
    """Call it at the end, when every id that the agent made up is known. A steered agent may answer differently."""
    ledger = replayer.ledger
    for live in replayer.admitted:
        assert live.entry is not None
        entry, outcome = ledger.entries[live.entry], ledger.transcript.outcomes.get(live.entry)
        if live.position is None or outcome is None or entry.outcome is not Played.LIVE:
            continue
        differences = _differences(replayer, replayer.with_new_ids(live.position), live.step, outcome())
        if differences and was_steered:
            entry.outcome = Played.CHANGED
        elif differences:
            problem = f"was answered differently than in step {live.position + 1}"
            ledger.missed(entry, Miss(entry.name, problem, live.position, differences))


def _differences(replayer: Replayer, recorded: Step, step: Step, outcome: Outcome) -> tuple[Difference, ...]:
    """If a reply was not recorded to its end, only the part that was recorded counts."""
    was = recorded.outcome
    if was is None:
        return ()
    if was.failure and was.failure.kind in _UNFINISHED:
        if not isinstance(was.result, Response):
            return ()
        if isinstance(now := outcome.result, Response):
            start = replace(now, chunks=(Chunk(0, now.body[: len(was.result.body)]),))
            outcome = replace(outcome, result=start, failure=was.failure)
    found = replayer.comparer.differences(recorded, replace(step, outcome=outcome))
    return tuple(each for each in found if not _is_fresh_id(replayer, each))


def _is_fresh_id(replayer: Replayer, difference: Difference) -> bool:
    """Such an id stands only in the reply, so no input has renamed it."""
    if difference.why != ONLY_AN_ID or difference.actual.changed not in replayer.live.made:
        return False
    provenance = Provenance(replayer.recorded, replayer.live, replayer.recording.steps.__getitem__, ())
    for step in replayer.recording.steps:
        provenance.append(step)
    return not provenance.of_recorded(difference.recorded.changed)
