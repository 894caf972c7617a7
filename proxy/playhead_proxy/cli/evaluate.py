"""`playhead eval`, which runs a suite against the live model."""

from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.terminal.style import print_json, say
from playhead_proxy.config.replay_options import ReplayOptions, Where
from playhead_proxy.session import report_file
from playhead_proxy.store import Store

_FILE = click.Path(path_type=Path)
_COUNT = click.IntRange(min=1)


@click.command("eval")
@click.argument("file", metavar="SUITE", type=_FILE)
@click.option("--case", "names", metavar="NAME", multiple=True, help="Run only this case. It may be repeated.")
@click.option(
    "--repeat",
    metavar="N",
    type=click.IntRange(1, 100_000),
    help="Make N trials of each case and variant, in place of the suite's `repeat`.",
)
@click.option(
    "--concurrency",
    metavar="N",
    type=click.IntRange(1, 1000),
    help="Make N trials at a time.  [default: 4, or the cluster's threads]",
)
@click.option("--max-calls", metavar="N", type=_COUNT, help="Stop at N calls, the judge's and retries included.")
@click.option("--max-tokens", metavar="N", type=_COUNT, help="Stop once N tokens have been used.")
@click.option("--resume", is_flag=True, help="Keep the trials of the last evaluation, and make those that it lacks.")
@click.option("--scheduler", metavar="ADDRESS", help="Make the trials on this Dask cluster.")
@click.option("--report", metavar="FILE", type=_FILE, help="Write the results to FILE as JSON.")
@click.option("--junit", metavar="FILE", type=_FILE, help="Write the results to FILE as JUnit XML.")
@click.option("--html", metavar="FILE", type=_FILE, help="Write the results to FILE as a page with plots.")
@options.as_json
@options.replay_options(Where.DOCTOR_AND_EVAL)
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
    from playhead_proxy.cli.terminal.evaluation import print_summary, progress_bar
    from playhead_proxy.evals import executors
    from playhead_proxy.evals import suite as suites
    from playhead_proxy.evals.pool import INTERRUPTED
    from playhead_proxy.evals.reports import as_html, as_junit
    from playhead_proxy.evals.reports.as_json import document
    from playhead_proxy.evals.runner import Runner, plan_series
    from playhead_proxy.evals.summary import summarize

    suite = suites.load(file).with_flags(names, repeat, limits)
    for each in (report, junit, html):
        report_file.check(each)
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
    if report:
        report_file.write(report, document(summary))
    for target, render in ((junit, as_junit.junit), (html, as_html.page)):
        if target:
            report_file.write_bytes(target, render(summary))
    if as_json:
        print_json(document(summary))
    else:
        print_summary(summary)
    if evaluation.stopped:
        say(f"stopped early: {evaluation.stopped}. The trials so far are kept; add --resume to go on from them")
    return 130 if evaluation.stopped == INTERRUPTED else int(not summary.ok or bool(evaluation.stopped))


COMMANDS = (evaluate,)
