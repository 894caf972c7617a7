"""Whether the agent answered an inbound request as it did in the run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.report import Played, ReportEntry
from playhead_proxy.match.difference import Difference
from playhead_proxy.match.evidence import Provenance, RunContext
from playhead_proxy.match.miss import Miss
from playhead_proxy.match.outcomes import ONLY_AN_ID, OutcomeComparer
from playhead_proxy.model import Chunk, FailureKind, Outcome, Response, Step

_UNFINISHED = (FailureKind.ABANDONED, FailureKind.OPEN, FailureKind.LOST)
_STEERED = (Played.LIVE, Played.CHANGED, Played.INJECTED, Played.STALE)


@dataclass(slots=True)
class Reply:
    step: Step
    entry: ReportEntry
    outcome: Outcome | None = None


class Replies:
    def __init__(
        self,
        outputs: OutcomeComparer,
        steps: Sequence[Step],
        recorded: RunContext,
        live: RunContext,
        renamed: Callable[[int], Step],
    ) -> None:
        """`renamed` gives a recorded step with the ids of this replay."""
        self._outputs, self._steps, self._recorded, self._live = outputs, steps, recorded, live
        self._renamed = renamed
        self.all: list[Reply] = []

    def expect(self, step: Step, position: int | None, ledger: Ledger) -> Reply:
        reply = Reply(step, ReportEntry(step.name, Played.LIVE, position))
        ledger.add(reply.entry, step, lambda: reply.outcome)
        self.all.append(reply)
        return reply

    def judge(self, ledger: Ledger, *, was_steered: bool) -> None:
        """At the end, when every id that the agent made up is known."""
        for reply in self.all:
            position = reply.entry.position
            if position is None or reply.outcome is None or reply.entry.outcome is not Played.LIVE:
                continue
            differences = self._differences(self._renamed(position), replace(reply.step, outcome=reply.outcome))
            if differences and was_steered:
                reply.entry.outcome = Played.CHANGED
            elif differences:
                problem = f"was answered differently than in step {position + 1}"
                ledger.missed(reply.entry, Miss(reply.entry.name, problem, position, differences))

    def _differences(self, recorded: Step, actual: Step) -> tuple[Difference, ...]:
        """Of a reply that was not recorded to its end, only what was recorded counts."""
        was = recorded.outcome
        if was is None or (was.failure and was.failure.kind in _UNFINISHED):
            if was is None or not isinstance(was.result, Response):
                return ()
            if actual.outcome and isinstance(now := actual.outcome.result, Response):
                start = replace(now, chunks=(Chunk(0, now.body[: len(was.result.body)]),))
                actual = replace(actual, outcome=replace(actual.outcome, result=start, failure=was.failure))
        return tuple(each for each in self._outputs.differences(recorded, actual) if not self._is_fresh_id(each))

    def _is_fresh_id(self, difference: Difference) -> bool:
        """One that stands only in the reply, so that no input has renamed it."""
        if difference.why != ONLY_AN_ID or difference.actual.changed not in self._live.made:
            return False
        provenance = Provenance(self._recorded, self._live, self._steps.__getitem__, ())
        for step in self._steps:
            provenance.append(step)
        return not provenance.of_recorded(difference.recorded.changed)


def was_steered(entries: Sequence[ReportEntry], replies: Sequence[Reply]) -> bool:
    """Whether the user had some step answered otherwise than from the run."""
    inbound = {id(reply.entry) for reply in replies}
    return any(entry.outcome in _STEERED and id(entry) not in inbound for entry in entries)
