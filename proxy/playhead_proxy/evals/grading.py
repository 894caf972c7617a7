"""From what was observed to a result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from playhead_proxy.evals.calling import Caller
from playhead_proxy.evals.checks import Check, Expression, Judged
from playhead_proxy.evals.judge import Judge
from playhead_proxy.evals.observation import Observation
from playhead_proxy.evals.results import Result, majority
from playhead_proxy.model import Json
from playhead_proxy.redact import Declared
from playhead_proxy.wire.dialects.finish_reasons import is_abnormal, is_out_of_tokens


@dataclass(frozen=True, slots=True)
class Grade:
    result: Result
    reasons: Sequence[str] = ()
    votes: dict[str, tuple[bool | None, ...]] = field(default_factory=dict)


def grade(seen: Observation, checks: Sequence[Check], judge: Judge | None, caller: Caller, secrets: Declared) -> Grade:
    """The judge is not paid to look at a trial that has failed already. Raises `Stopped`."""
    if seen.settled:
        failures = _wrong_endings(seen.view, checks)
        return Grade(Result.FAILED, failures) if failures else Grade(seen.settled[0], [seen.settled[1]])
    failures = [why for check in checks if not isinstance(check, Judged) and (why := check.failure(seen.view))]
    if failures or judge is None:
        return Grade(Result.FAILED if failures else Result.PASSED, failures)
    rubrics = dict.fromkeys(check.rubric for check in checks if isinstance(check, Judged))
    judgements = {rubric: judge.judge(caller, secrets, rubric, seen.steps) for rubric in rubrics}
    verdicts = {rubric: majority(judgement.votes) for rubric, judgement in judgements.items()}
    result = (
        Result.FAILED if False in verdicts.values() else Result.ERROR if None in verdicts.values() else Result.PASSED
    )
    reasons = [f"judge:{rubric}: {judgements[rubric].reason}" for rubric, verdict in verdicts.items() if not verdict]
    return Grade(result, reasons, {rubric: judgement.votes for rubric, judgement in judgements.items()})


def _wrong_endings(view: Json, checks: Sequence[Check]) -> list[str]:
    """A check that is there to catch a cut or refused reply must fail on one, or the pass rate would leave it out."""
    reason = view.get("finish_reason") if isinstance(view, dict) else None
    if not (isinstance(reason, str) and is_abnormal(reason)):
        return []
    on_it = [check for check in checks if isinstance(check, Expression) and "finish_reason" in check.text]
    return [
        why for check in on_it if (is_out_of_tokens(reason) or reason in check.text) and (why := check.failure(view))
    ]
