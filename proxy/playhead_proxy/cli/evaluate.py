"""`playhead eval`, which runs a suite against the live model."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import click
from click import IntRange
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from playhead_proxy.cli import options
from playhead_proxy.cli.options import COUNT, PATH, option
from playhead_proxy.cli.record_replay import replay_options
from playhead_proxy.cli.style import Styled, duration, line, print_json, say
from playhead_proxy.config.replay_options import ReplayOptions, Where
from playhead_proxy.evals import executors
from playhead_proxy.evals import suite as suites
from playhead_proxy.evals.pool import INTERRUPTED
from playhead_proxy.evals.reports import as_html, as_junit
from playhead_proxy.evals.reports.as_json import document
from playhead_proxy.evals.results import Result
from playhead_proxy.evals.runner import OnProgress, Runner, plan_series
from playhead_proxy.evals.summary import (
    Comparison,
    ComparisonVerdict,
    SeriesSummary,
    Summary,
    p_value,
    points,
    spending,
    summarize,
)
from playhead_proxy.session.messages import check_report_file, write_report_file
from playhead_proxy.store import Store
from playhead_proxy.text import clip, count, printable

_VERDICT_STYLES = {ComparisonVerdict.BETTER: "good", ComparisonVerdict.WORSE: "error"}
_MOST_REASONS = 3
_LONGEST_REASON = 300
_LEAST_NAME = 12


@click.command("eval")
@click.argument("file", metavar="SUITE", type=PATH)
@option("--case NAME", "Run only this case. It may be repeated.", "names", multiple=True)
@option("--repeat N", "Make N trials of each case and variant, whatever the suite says.", type=IntRange(1, 100_000))
@option("--concurrency N", "Make N trials at a time.  [default: 4, or the cluster's threads]", type=IntRange(1, 1000))
@option("--max-calls N", "Stop at N calls, the judge's and retries included.", type=COUNT)
@option("--max-tokens N", "Stop once N tokens have been used.", type=COUNT)
@option("--resume", "Keep the trials of the last evaluation, and make those that it lacks.")
@option("--scheduler ADDRESS", "Make the trials on this Dask cluster.")
@option("--report FILE", "Write the results to FILE as JSON.", type=PATH)
@option("--junit FILE", "Write the results to FILE as JUnit XML.", type=PATH)
@option("--html FILE", "Write the results to FILE as a page with plots.", type=PATH)
@options.as_json
@replay_options(Where.DOCTOR_AND_EVAL)
@options.store
def evaluate(
    file: Path,
    names: tuple[str, ...],
    repeat: int | None,
    resume: bool,
    scheduler: str | None,
    report: Path | None,
    junit: Path | None,
    html: Path | None,
    as_json: bool,
    chosen: ReplayOptions,
    store: Path,
    **limits: int | None,
) -> int:
    """Measure how often the LIVE model gets recorded cases right.

    SUITE is a TOML file of cases, and of variants to compare with the baseline.

    The exit code is 1 if a case is below its threshold or unfinished, or a variant is worse.
    """
    suite = suites.load(file).with_flags(names, repeat, limits)
    for each in (report, junit, html):
        check_report_file(each)
    rules = suite.with_keys_declared(options.settings().rules)
    if suite.judge:
        suite.judge.check_ready(rules.secrets)
    with (
        executors.open_executor(scheduler) as executor,
        Store.open(store, create=True) as opened,
        plan_series(suite, opened, rules, chosen, executor) as plan,
    ):
        runner = Runner(suite, plan, executor, opened, rules.secrets)
        if resume:
            say(runner.resume())
        with progress_bar() as progress:
            evaluation = runner.run(progress)
    summary = summarize(evaluation)
    for target, render in ((report, document), (junit, as_junit.junit), (html, as_html.page)):
        if target:
            write_report_file(target, render(summary))
    if as_json:
        print_json(document(summary))
    else:
        print_summary(summary)
    if evaluation.stopped:
        say(f"stopped early: {evaluation.stopped}. The trials so far are kept; add --resume to go on from them")
    return 130 if evaluation.stopped == INTERRUPTED else int(not summary.ok or bool(evaluation.stopped))


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """Shows a bar on stderr, if that is a terminal."""
    console, results = Console(stderr=True), Counter[Result]()
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")

    def show(done: int, total: int, result: Result | None) -> None:
        results.update([result] if result else [])
        counts = ", ".join(f"{results[each]} {each}" for each in Result if results[each])
        bar.update(task, completed=done, total=total, description=counts)

    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield show


def print_summary(summary: Summary) -> None:
    evaluation = summary.evaluation
    _print_cases(summary)
    if summary.overall:
        line(Styled("Variants, over all cases", "strong"))
        for each in summary.overall:
            facts = f"{points(each.difference)} over {count(len(each.cases), 'case')}"
            _wrapped("  ", each.variant)
            line("    ", *_verdict(each), f", {facts}")
        _wrapped("  ", summary.method, "faint")
        line()
    if summary.rubrics:
        line(Styled("Judge", "strong"), Styled(f"  {evaluation.judge_model}", "faint"))
        for rubric in summary.rubrics:
            _wrapped("  ", clip(rubric.name, _LONGEST_REASON))
            for finding in rubric.findings:
                _wrapped("    ", finding)
        line()
    if evaluation.stopped:
        _wrapped("stopped early: ", evaluation.stopped, "warning")
    for warning in summary.warnings:
        _wrapped("warning: ", warning, "warning")
    trials = count(sum(each.trials for each in summary.tallies), "trial")
    _wrapped("", f"{trials} in {duration(evaluation.seconds)}; {spending(evaluation.spent)}", "faint")
    line(Styled("OK", "good") if summary.ok else Styled("NOT OK", "error"))
    for reason in summary.reasons:
        _wrapped("  - ", reason)


def _print_cases(summary: Summary) -> None:
    k = summary.evaluation.k
    heads = ["PASSED", "RATE", "95% CI", f"pass@{k}", f"pass^{k}", "LEFT", "ERR"]
    rows = [each.figures(k) for each in summary.tallies]
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]

    longest = max((len(printable(each.series.variant)) for each in summary.tallies), default=0)
    room = min(longest, max(_LEAST_NAME, _columns() - sum(width + 2 for width in widths) - len("    FAIL")))

    def aligned(cells: list[str]) -> str:
        return "  ".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True))

    if rows:
        line(Styled(f"  {'':{room}}  {aligned(heads)}", "strong"))
    for case, tallies in groupby(summary.tallies, lambda each: each.series.case):
        _wrapped("", case, "strong")
        for tally in tallies:
            name = f"  {clip(printable(tally.series.variant), room):{room}}  "
            has_failed = summary.problems(tally)
            status = Styled("  FAIL", "error") if has_failed else Styled("  ok" if tally.gates else "", "good")
            line(name, aligned(tally.figures(k)), status)
            _print_details(tally, summary.comparison(tally))
        line()


def _print_details(tally: SeriesSummary, comparison: Comparison | None) -> None:
    if comparison:
        line("    against the baseline: ", *_verdict(comparison))
    if tally.forks_at is not None:
        sizes = [str(len(each.trials)) for each in tally.trajectories]
        shown = ", ".join([*sizes[:6], "…"] if len(sizes) > 6 else sizes)
        line(Styled(f"    {len(sizes)} trajectories ({shown}) fork at step {tally.forks_at}", "faint"))
    for reason in tally.reasons[:_MOST_REASONS]:
        lead = f"    {reason.trials}× {reason.result}: "
        style = "plain" if reason.result is Result.FAILED else "warning"
        _wrapped(lead, clip(" ".join(reason.text.split()), _LONGEST_REASON), style)
        line(" " * len(lead), Styled(f"playhead show {reason.run}", "faint"))
    if (more := len(tally.reasons) - _MOST_REASONS) > 0:
        line(Styled(f"    and {count(more, 'more reason')}", "faint"))


def _verdict(comparison: Comparison) -> list[Styled]:
    note = ", too few trials" if comparison.too_small else ""
    style = _VERDICT_STYLES.get(comparison.verdict, "plain")
    return [Styled(comparison.verdict, style), Styled(f" ({p_value(comparison.p)}{note})")]


def _columns() -> int:
    return min(shutil.get_terminal_size().columns, 120)


def _wrapped(lead: str, text: str, style: str = "plain") -> None:
    width = max(40, _columns() - len(lead))
    for row in textwrap.wrap(printable(text), width, break_on_hyphens=False):
        line(Styled(lead + row, style))
        lead = " " * len(lead)
