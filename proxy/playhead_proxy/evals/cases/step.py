"""A case that resends one recorded model call."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.client import IDEMPOTENCY_KEYS, ModelClient, cautions, reply_view, resendable, send
from playhead_proxy.evals.executors import Executor
from playhead_proxy.evals.results import Result
from playhead_proxy.evals.suite import Case
from playhead_proxy.evals.variant import Variant
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.model import Failure, FailureKind, LazySteps, Outcome, Recording, Request, Run, Status, Step, new_id
from playhead_proxy.redact import Declared

_UNFINISHED = Failure(FailureKind.LOST, "the trial's model call is inside it, so it must be made --live")


class StepCase:
    def __init__(self, case: Case, number: int, source: Recording, secrets: Declared, on: Executor) -> None:
        self._step, self._request = resendable(source, number, hosted_tools=case.hosted_tools)
        self.first_step, self.identity = number, repr((source.run.id, self._request))
        self._source, self._secrets, self._timeout, self._executor = source, secrets, case.timeout, on
        self._ancestors = _ancestors(source.steps, number - 1)

    def prepare(self, variant: Variant) -> Iterator[str]:
        self._executor.check_ready(question := variant.question(self._request, self._secrets))
        return cautions(question.request)

    def observe(self, variant: Variant, budget: Budget) -> Observation:
        client = ModelClient(budget, partial(self._executor.run, send))
        reply = client.ask(variant.question(self._request, self._secrets, self._timeout))
        step = replace(reply.step, parent=self._step.parent)
        settled = (Result.ERROR, reply.error) if reply.error else None
        return Observation(self._recording(step), [step], reply_view(step), reply.spent, settled)

    def _recording(self, resent: Step) -> Recording:
        """Returns the source up to the step, and then the new answer, so that the agent can be replayed on it."""
        source, position = self._source, self.first_step - 1
        assert isinstance(resent.input, Request)
        # An idempotency key is not resent, but it counts in matching.
        keys = (pair for pair in self._request.headers if pair[0].lower() in IDEMPOTENCY_KEYS)
        resent = replace(resent, input=replace(resent.input, headers=(*resent.input.headers, *keys)))

        def step_at(at: int) -> Step:
            step = resent if at == position else source.steps[at]
            return replace(step, outcome=Outcome(resent.started, None, _UNFINISHED)) if at in self._ancestors else step

        # These tie a run to others, which know nothing of a trial.
        pins = replace(source.run.pins, prelude=None, neighbours=None, ambient=False, models=None, eval=None)
        pins = replace(pins, process_started=float(RunContext.of(source).started))
        run = Run(
            new_id(), "", resent.started, Status.COMPLETE, time.time(), source.run.labels, pins, source=source.run.id
        )
        return Recording(run, LazySteps(step_at, range(position + 1)), source.notes)


def _ancestors(steps: Sequence[Step], position: int) -> set[int]:
    found, parent = set(), steps[position].parent
    for at in reversed(range(position)) if parent else ():
        if (step := steps[at]).id == parent:
            found.add(at)
            parent = step.parent
    return found
