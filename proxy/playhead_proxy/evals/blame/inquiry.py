"""Runs the search against the live model."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.blame.context import Context, Part
from playhead_proxy.evals.blame.decision import Decision
from playhead_proxy.evals.blame.sampling import Failed, Removal, Seen
from playhead_proxy.evals.blame.search import Doubt, Finding, search
from playhead_proxy.evals.calling import Caller
from playhead_proxy.evals.resending import cautions, reply_view, resendable
from playhead_proxy.evals.results import Spent
from playhead_proxy.evals.sending import ready
from playhead_proxy.evals.variant import Variant
from playhead_proxy.model import Recording, Step
from playhead_proxy.redact import Declared
from playhead_proxy.text import clip
from playhead_proxy.wire.dialects import answer_of
from playhead_proxy.wire.dialects.finish_reasons import is_abnormal
from playhead_proxy.wire.meaning import Answer

_KEPT_HISTORY = ("previous_response_id", "cachedContent", "cached_content", "context")


@dataclass(frozen=True, slots=True)
class Blame:
    run: str
    step: int
    decision: Decision
    parts: Sequence[Part]
    finding: Finding
    spent: Spent
    warnings: tuple[str, ...]


class Inquiry:
    def __init__(
        self, recording: Recording, number: int, check: str, variant: Variant, secrets: Declared, *, hosted_tools: bool
    ) -> None:
        """Raises `PlayheadError` for whatever is wrong that can be known without a call."""
        step, request = resendable(recording, number, hosted_tools=hosted_tools, how_to_allow="add --hosted-tools")
        answer = _answer(step)
        if not (answer.text or answer.tool_calls or answer.finish_reason):
            raise PlayheadError(f"the model gave no answer at step {number}, so there is no decision to explain")
        if is_abnormal(answer.finish_reason):
            if "finish_reason" not in check:
                raise PlayheadError(
                    f"the model gave no whole answer at step {number}: its finish reason is "
                    f"{clip(answer.finish_reason, 100)}. To look for the cause of that, check finish_reason"
                )
            variant = replace(variant, accept_finish=(answer.finish_reason,))
        self.decision = Decision.recorded(check, reply_view(step))
        self._run, self._number = recording.run.id, number
        self._question = variant.question(request, secrets)
        self.context = Context(self._question.request, [recording.steps[at] for at in range(number - 1)])
        ready(self._question)
        body = json.loads(request.body.decode("utf-8", "surrogateescape"))
        self._history = next(filter(body.get, _KEPT_HISTORY), "")
        self._warnings = tuple(cautions(request))
        if self._history:
            self._warnings += (f"the provider keeps part of its context ({self._history}), which was not searched",)

    def run(self, caller: Caller, *, repeat: int, concurrency: int, progress: Callable[[int], None]) -> Blame:
        """`progress` is told after each answer how many parts were left out for it."""

        def ask(removal: Removal) -> Seen | Failed:
            asked = caller.ask(replace(self._question, request=self.context.without(removal)))
            return Failed(asked.error) if asked.error else self.decision.seen_in(reply_view(asked.step))

        def model(removals: Sequence[Removal]) -> Iterator[Seen | Failed]:
            for removal, seen in zip(removals, pool.map(ask, removals), strict=True):
                progress(len(removal))
                yield seen

        with ThreadPoolExecutor(concurrency) as pool:
            try:
                finding = search([part.standing for part in self.context.parts], model, repeat)
            finally:
                caller.budget.stop("the search has ended")
        if self._history and finding.doubt is Doubt.NO_PART_MATTERS:
            detail = "no part that the request itself holds was found to matter"
            finding = replace(finding, doubt=Doubt.HISTORY_AT_PROVIDER, detail=detail)
        spent = caller.budget.spent
        return Blame(self._run, self._number, self.decision, self.context.parts, finding, spent, self._warnings)


def _answer(step: Step) -> Answer:
    reply, call = step.response, answer_of(step)
    return call.answer if reply and reply.status < 300 and call else Answer()
