"""The JSON that `--report` writes. The manual lists its keys."""

from dataclasses import asdict

from playhead_proxy.evals.results import Trial
from playhead_proxy.evals.summary import Comparison, RubricSummary, SeriesSummary, Summary
from playhead_proxy.model import Json


def document(summary: Summary) -> dict[str, Json]:
    evaluation = summary.evaluation
    judge: Json = {"model": evaluation.judge_model, "rubrics": [_rubric(each) for each in summary.rubrics]}
    return {
        "ok": summary.ok,
        "reasons": summary.reasons,
        "warnings": summary.warnings,
        "stopped": evaluation.stopped or None,
        "id": evaluation.id,
        "suite": evaluation.suite,
        "started": evaluation.started,
        "seconds": evaluation.seconds,
        "k": evaluation.k,
        "spent": asdict(evaluation.spent),
        "cases": [_case(summary, each) for each in summary.tallies],
        "variants": [{"name": each.variant, "cases": list(each.cases), **_verdict(each)} for each in summary.overall],
        "judge": judge if summary.rubrics else None,
    }


def _case(summary: Summary, tally: SeriesSummary) -> dict[str, Json]:
    series, comparison, problems = tally.series, summary.comparison(tally), summary.problems(tally)
    return {
        "name": series.case,
        "variant": series.variant,
        "ok": not problems,
        "reasons": problems,
        "planned": series.planned,
        "trials": tally.trials,
        "passed": tally.passed,
        "failed": tally.failed,
        "left": tally.left,
        "errors": tally.errors,
        "graded": tally.graded,
        "pass_rate": tally.rate,
        "interval": list(tally.interval),
        "min_pass_rate": series.min_pass_rate,
        "gates": tally.gates,
        "pass_at_k": tally.pass_at(summary.evaluation.k),
        "pass_all_k": tally.pass_all(summary.evaluation.k),
        "comparison": _verdict(comparison) if comparison else None,
        "spent": asdict(tally.spent),
        "forks_at": tally.forks_at,
        "trajectories": [
            {
                "count": len(each.trials),
                "forks_at": each.forks_at,
                "steps": list(each.steps),
                "runs": [trial.run for trial in each.trials],
            }
            for each in tally.trajectories
        ],
        "results": [_trial(each) for each in series.trials],
    }


def _trial(trial: Trial) -> Json:
    """The steps are left out, because `trajectories` lists them once for all the trials that took them."""
    return {name: value for name, value in asdict(trial).items() if name != "trajectory"}


def _verdict(comparison: Comparison) -> dict[str, Json]:
    return {
        "verdict": comparison.verdict.value,
        "test": comparison.test,
        "correction": "Holm",
        "alpha": comparison.alpha,
        "p": comparison.p,
        "raw_p": comparison.raw_p,
        "difference": comparison.difference,
        "too_small": comparison.too_small,
        "uneven": bool(comparison.uneven),
    }


def _rubric(rubric: RubricSummary) -> dict[str, Json]:
    return {
        "name": rubric.name,
        "votes": rubric.votes,
        "unreadable": rubric.unreadable,
        "pairs": rubric.pairs,
        "agreement": rubric.agreement,
        "labelled": rubric.labelled,
        "correct": rubric.correct,
        "accuracy": rubric.accuracy,
        "interval": list(rubric.interval),
        "false_passes": rubric.false_passes,
        "false_fails": rubric.false_fails,
        "errors": rubric.errors,
    }
