"""The JSON that `--report` writes. The manual lists its keys."""

from dataclasses import asdict

from playhead_proxy.evals.summary import Comparison, SeriesSummary, Summary
from playhead_proxy.model import Json

_OF_A_RUBRIC = (
    *("name", "votes", "unreadable", "pairs", "agreement", "labelled", "correct", "accuracy", "interval"),
    *("false_passes", "false_fails", "errors"),
)


def document(summary: Summary) -> dict[str, Json]:
    evaluation, rubrics = summary.evaluation, [_attributes(each, *_OF_A_RUBRIC) for each in summary.rubrics]
    return {
        **_attributes(summary, "ok", "reasons", "warnings"),
        "stopped": evaluation.stopped or None,
        **_attributes(evaluation, "id", "suite", "started", "seconds", "k"),
        "spent": asdict(evaluation.spent),
        "cases": [_case(summary, each) for each in summary.tallies],
        "variants": [{"name": each.variant, "cases": each.cases, **_verdict(each)} for each in summary.overall],
        "judge": {"model": evaluation.judge_model, "rubrics": rubrics} if rubrics else None,
    }


def _case(summary: Summary, tally: SeriesSummary) -> Json:
    series, comparison, problems = tally.series, summary.comparison(tally), summary.problems(tally)
    trajectories: list[Json] = [
        {"count": len(trials), "forks_at": forks_at, "steps": steps, "runs": [trial.run for trial in trials]}
        for steps, trials, forks_at in tally.trajectories
    ]
    return {
        "name": series.case,
        "variant": series.variant,
        "ok": not problems,
        "reasons": problems,
        "planned": series.planned,
        **_attributes(tally, "trials", "passed", "failed", "left", "errors", "graded"),
        "pass_rate": tally.rate,
        "interval": tally.interval,
        "min_pass_rate": series.min_pass_rate,
        "gates": tally.gates,
        "pass_at_k": tally.pass_at(summary.evaluation.k),
        "pass_all_k": tally.pass_all(summary.evaluation.k),
        "comparison": _verdict(comparison) if comparison else None,
        "spent": asdict(tally.spent),
        "forks_at": tally.forks_at,
        "trajectories": trajectories,
        # A trial's steps are left out, because `trajectories` lists them once for all the trials that took them.
        "results": [{key: each[key] for key in each if key != "trajectory"} for each in map(asdict, series.trials)],
    }


def _verdict(comparison: Comparison) -> dict[str, Json]:
    figures = _attributes(comparison, "alpha", "p", "raw_p", "difference", "too_small")
    named = {"verdict": comparison.verdict.value, "test": comparison.test, "correction": "Holm"}
    return {**named, **figures, "uneven": bool(comparison.uneven)}


def _attributes(holder: object, *names: str) -> dict[str, Json]:
    return {name: getattr(holder, name) for name in names}
