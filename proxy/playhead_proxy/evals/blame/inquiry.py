"""Runs the search against the live model, and gives what it found as JSON.

The bad decision is whatever value the user's expression has on the recorded reply.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial

import jmespath
from jmespath.exceptions import JMESPathError

from playhead_proxy.engine.replay.checks import validate
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.blame.context import Context, ContextPart, Standing
from playhead_proxy.evals.blame.search import LEVEL, Cause, Doubt, Failed, Removal, Sample, SampleCounts, Search
from playhead_proxy.evals.budget import Stopped
from playhead_proxy.evals.client import ModelClient, cautions, prepare, reply_view, resendable
from playhead_proxy.evals.pool import INTERRUPTED, run_jobs
from playhead_proxy.evals.results import Spent
from playhead_proxy.evals.statistics import wilson
from playhead_proxy.evals.variant import Variant
from playhead_proxy.model import Json, Recording
from playhead_proxy.redact import Declared
from playhead_proxy.text import clip
from playhead_proxy.wire.decoding import answer_of
from playhead_proxy.wire.finish_reasons import is_abnormal
from playhead_proxy.wire.llm import Answer

_KEPT_HISTORY = ("previous_response_id", "cachedContent", "cached_content", "context")
_EXPLANATIONS = {
    Doubt.NOT_REPRODUCED: "the bad decision came back in {bad} of {total} live calls, too seldom to search on. "
    "A higher --repeat tries for longer",
    Doubt.NO_PART_MATTERS: "the bad decision outlived every removal that was tried. "
    "It may come from the request itself, the tools' descriptions, an earlier tool call or the model",
    Doubt.UNCONFIRMED: "some removals seemed to matter, but that did not hold on fresh samples. "
    "A higher --repeat finds weaker effects",
    Doubt.SPREAD: "the decision depends on more parts than can be singled out",
    Doubt.CAP: "{detail}. Raise --max-calls or --max-tokens",
    Doubt.PROVIDER_ERRORS: "the provider kept failing, the last time with {detail}",
    Doubt.HISTORY_AT_PROVIDER: "the provider keeps this call's history, "
    "and no part that the request itself holds was found to matter",
}


@dataclass(frozen=True, slots=True)
class Decision:
    check: str
    bad: bool

    @classmethod
    def recorded(cls, check: str, reply: Json) -> "Decision":
        """The check must give a boolean, or a misspelt field would look like a decision that nothing can change."""
        validate([check])
        try:
            value = _value(check, reply)
        except (JMESPathError, TypeError) as error:
            raise PlayheadError(f"--check fails on the recorded reply: {clip(str(error), 300)}") from None
        if isinstance(value, bool):
            return cls(check, value)
        advice = "Compare it with something"
        if value is None:
            advice = "Compare its names with `llm` in `playhead show RUN STEP --json`. "
            advice += f"If the absence is the bad decision, write: ({check}) == `null`"
        shown = clip(json.dumps(value, ensure_ascii=False), 100)
        raise PlayheadError(f"--check is {shown} on the recorded reply, and must be true or false. {advice}")

    def seen_in(self, reply: Json) -> Sample:
        with suppress(JMESPathError, TypeError):
            if isinstance(value := _value(self.check, reply), bool):
                return Sample.BAD if value is self.bad else Sample.OPPOSITE
        return Sample.NEITHER


def _value(check: str, reply: Json) -> object:
    # JMESPath takes only lists for arrays, and a view has tuples.
    return jmespath.search(check, json.loads(json.dumps(reply)))


@dataclass(frozen=True, slots=True)
class Blame:
    run: str
    step: int
    decision: Decision
    parts: Sequence[ContextPart]
    finding: Search
    spent: Spent
    warnings: tuple[str, ...]


class Inquiry:
    def __init__(
        self, recording: Recording, number: int, check: str, variant: Variant, secrets: Declared, *, hosted_tools: bool
    ) -> None:
        """Raises `PlayheadError` for whatever is wrong that can be known without a call."""
        step, request = resendable(recording, number, hosted_tools=hosted_tools, advice="add --hosted-tools")
        call = answer_of(step)
        answer = call.answer if call and step.response and step.response.status < 300 else Answer()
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
        self.context = Context(self._question.request, recording.steps[: number - 1])
        prepare(self._question)
        body = json.loads(request.body.decode("utf-8", "surrogateescape"))
        self._history = next(filter(body.get, _KEPT_HISTORY), "")
        self._warnings = tuple(cautions(request))
        if self._history:
            self._warnings += (f"the provider keeps part of its context ({self._history}), which was not searched",)

    def run(self, client: ModelClient, *, repeat: int, concurrency: int, progress: Callable[[int], None]) -> Blame:
        """`progress` is told after each answer how many parts were left out for it."""

        def ask(removal: Removal) -> tuple[Removal, Sample | Failed]:
            reply = client.ask(replace(self._question, request=self.context.without(removal)))
            return removal, Failed(reply.error) if reply.error else self.decision.seen_in(reply_view(reply.step))

        def model(removals: Sequence[Removal]) -> Iterator[tuple[Removal, Sample | Failed]]:
            for removal, seen in run_jobs([partial(ask, each) for each in removals], concurrency, client.budget):
                progress(len(removal))
                yield removal, seen
            if why := client.budget.stopped:
                raise KeyboardInterrupt if why == INTERRUPTED else Stopped(why)

        finding = Search([part.standing for part in self.context.parts], model, repeat)
        finding.run()
        if self._history and finding.doubt is Doubt.NO_PART_MATTERS:
            finding.doubt = Doubt.HISTORY_AT_PROVIDER
        spent = client.budget.spent
        return Blame(self._run, self._number, self.decision, self.context.parts, finding, spent, self._warnings)


def explanation(finding: Search) -> str:
    template, seen = _EXPLANATIONS[finding.doubt] if finding.doubt else "", finding.unchanged
    return template.format(bad=seen.bad, total=seen.total, detail=finding.detail)


def blame_view(blame: Blame) -> Json:
    finding = blame.finding
    return {
        "run": blame.run,
        "step": blame.step,
        "check": blame.decision.check,
        "bad_value": blame.decision.bad,
        "found": bool(finding.causes),
        "causes": [_cause_view(cause, blame) for cause in finding.causes],
        "reason": finding.doubt and finding.doubt.value,
        "explanation": explanation(finding) or None,
        "unchanged": _tally_view(finding.unchanged),
        "parts": len(blame.parts),
        "request": next((_part_view(part) for part in blame.parts if part.standing is Standing.REQUEST), None),
        **asdict(blame.spent),
        "errors": finding.errors,
        "warnings": blame.warnings,
    }


def _cause_view(cause: Cause, blame: Blame) -> Json:
    alone = zip(cause.parts, cause.alone, strict=True)
    return {
        "parts": [_part_view(blame.parts[at]) | {"alone": _tally_view(tally)} for at, tally in alone],
        "with": _tally_view(cause.present),
        "without": _tally_view(cause.absent),
        "flips": cause.absent.flips,
        "p": cause.p,
        "level": LEVEL,
    }


def _part_view(part: ContextPart) -> dict[str, Json]:
    return {
        "text": part.text,
        "role": part.role,
        "path": part.path,
        "within": part.within or None,
        "retrieved_by": part.retrieved_by,
        "may_be_request": part.standing >= Standing.MAYBE_REQUEST,
    }


def _tally_view(tally: SampleCounts) -> Json:
    return {"trials": tally.total, **asdict(tally), "interval": wilson(tally.bad, tally.total)}
