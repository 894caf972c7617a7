"""A case that resends one recorded model call."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.client import (
    IDEMPOTENCY_KEYS,
    ModelClient,
    ModelRequest,
    cautions,
    check_ready,
    reply_view,
    resendable,
)
from playhead_proxy.evals.executors import Executor
from playhead_proxy.evals.results import Result
from playhead_proxy.evals.suite import Case
from playhead_proxy.evals.variant import Variant
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.model import (
    Failure,
    FailureKind,
    Headers,
    LazySteps,
    Outcome,
    Pins,
    Recording,
    Request,
    Run,
    Status,
    Step,
    new_id,
)
from playhead_proxy.redact import Declared

_UNFINISHED = Failure(FailureKind.LOST, "the trial's model call is inside it, so it must be made --live")


class StepCase:
    def __init__(self, case: Case, number: int, source: Recording, secrets: Declared) -> None:
        self.first_step = number
        self._case, self._source, self._secrets = case, source, secrets
        self._step, self._request = resendable(
            source, number, hosted_tools=case.hosted_tools, how_to_allow="set hosted_tools = true"
        )
        self.identity = repr((source.run.id, self._request))
        self._ancestors = _ancestors(source.steps, number - 1)

    def _question(self, variant: Variant) -> ModelRequest:
        return variant.question(self._request, self._secrets, self._case.timeout)

    def prepare(self, variant: Variant, executor: Executor) -> Iterator[str]:
        executor.check(check_ready, question := self._question(variant))
        return cautions(question.request)

    def observe(self, variant: Variant, executor: Executor, client: ModelClient) -> Observation:
        reply = client.ask(self._question(variant))
        step = replace(reply.step, parent=self._step.parent)
        settled = (Result.ERROR, reply.error) if reply.error else None
        return Observation(self._recording(step), [step], reply_view(step), reply.spent, settled)

    def _recording(self, resent: Step) -> Recording:
        """Returns the source up to the step, and then the new answer, so that the agent can be replayed on it."""
        source, position = self._source, self.first_step - 1

        def step_at(at: int) -> Step:
            if at == position:
                return _as_the_agent_sends_it(resent, self._request.headers)
            step = source.steps[at]
            return replace(step, outcome=Outcome(resent.started, None, _UNFINISHED)) if at in self._ancestors else step

        # These tie a run to others, which know nothing of a trial.
        pins = replace(source.run.pins, prelude=None, neighbours=None, ambient=False, models=None, eval=None)
        pins |= Pins(process_started=float(RunContext.of(source).started))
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


def _as_the_agent_sends_it(step: Step, recorded: Headers) -> Step:
    """An idempotency key is not resent, but it counts in matching."""
    assert isinstance(step.input, Request)
    keys = tuple(pair for pair in recorded if pair[0].lower() in IDEMPOTENCY_KEYS)
    return replace(step, input=replace(step.input, headers=(*step.input.headers, *keys)))
