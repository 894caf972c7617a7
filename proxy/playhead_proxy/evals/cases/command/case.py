"""Makes each trial's task, and gives it a share of the budget."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from playhead_proxy.config.replay_options import ReplayOptions, Where
from playhead_proxy.engine.replay.cuts import Cut
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.budget import Stopped
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.cases.command import files
from playhead_proxy.evals.cases.command.trial import Done, Task, perform
from playhead_proxy.evals.client import ModelClient, check_ready, check_resendable
from playhead_proxy.evals.executors import Executor
from playhead_proxy.evals.results import Spent
from playhead_proxy.evals.suite import Case, Command
from playhead_proxy.evals.variant import Variant
from playhead_proxy.launch import inbound
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Kind, Recording, Request, Step
from playhead_proxy.session.messages import shortcomings
from playhead_proxy.session.options import resolve
from playhead_proxy.session.replay import ReplaySession

_RETRIES = 16
"""The calls that a trial is allowed besides one for each turn."""


class CommandCase:
    first_step = 1

    def __init__(
        self,
        case: Case,
        command: Command,
        source: Recording,
        relatives: Sequence[Recording],
        rules: Rules,
        flags: ReplayOptions,
    ) -> None:
        """`flags` are those of `playhead eval`, to which the case adds its own options."""
        source, *relatives = (replace(each, steps=list(each.steps)) for each in (source, *relatives))
        calls = [(number, step) for number, step in enumerate(source.steps, 1) if step.kind is Kind.LLM]
        if not calls:
            raise PlayheadError("its run has no model call, so every trial would be the same replay")
        self._requests = [step.input for _, step in calls if isinstance(step.input, Request)]
        hosted = [
            step.name
            for number, step in calls
            if isinstance(step.input, Request)
            and check_resendable(step, number, hosted_tools=case.hosted_tools, how_to_allow="set hosted_tools = true")
        ]
        options = flags.with_values(command.options, Where.REPLAY)
        live = (*options.live, *dict.fromkeys(hosted), "kind:llm")
        # With a live model, the agent need not do all that it did.
        options = resolve(replace(options, live=live, partial=True), rules)
        if options.inbound:
            inbound.request_for(source, options)
        # This reports a cut that could have no effect, before any call is paid for.
        session = ReplaySession(source, options, None, relatives=lambda: relatives)
        self._files = files.listed(command)
        self._root = command.cwd
        self._task = Task(
            recording=source,
            relatives=relatives,
            command=command.words,
            folder=command.cwd,
            options=options,
            secrets=session.options.rules.secrets,
            variant=Variant(),
            timeout=case.timeout,
            turns=command.max_turns or 3 * len(calls) + 10,
        )
        stubs = [cut.stub for cut in options.cuts if cut.stub]
        self.identity = repr((source.run.id, len(source.steps), stubs, files.digest(command)))

    def prepare(self, variant: Variant, site: Executor) -> Iterator[str]:
        if site.is_remote and self._task.folder == self._root:
            self._task = replace(self._task, folder=files.packed(self._root, self._files))
        if (variant.steering or variant.endpoint) and not self._requests:
            raise PlayheadError(f"{variant.name} can change only a model call over HTTP, and its run has none")
        for request in {request.url: request for request in self._requests}.values():
            site.check(check_ready, variant.question(request, self._task.secrets, is_agents=True))
        return chain(
            shortcomings(self._task.recording), _served_calls(self._task.recording.steps, self._task.options.cuts)
        )

    def observe(self, variant: Variant, site: Executor, caller: ModelClient) -> Observation:
        budget, wanted = caller.budget, self._task.turns + _RETRIES
        calls = budget.reserve(wanted)
        done = Done(None, Spent())
        try:
            done = site.run(perform, replace(self._task, variant=variant, calls=calls, tokens=budget.tokens_left))
        finally:
            budget.settle(calls, done.spent, done.guessed_tokens)
        if done.observation is None:
            budget.settle(budget.reserve(), Spent())  # It raises if the cap is the reason.
            budget.stop(f"one trial took {calls} calls, mostly to be told to wait")
            raise Stopped(budget.stopped)
        return done.observation


def _served_calls(steps: Sequence[Step], cuts: Sequence[Cut]) -> Iterator[str]:
    live = [cut.selector.resolved(steps) for cut in cuts if cut.is_live]
    served_by: dict[str | None, str] = {}
    for step in steps:
        if outer := served_by.get(step.parent):
            served_by[step.id] = outer
            if step.kind is Kind.LLM:
                yield f"the model calls inside {outer} are not made, unless you name it under `live`"
        elif step.kind is not Kind.INBOUND and not any(each.selects(step) for each in live):
            served_by[step.id] = step.name
