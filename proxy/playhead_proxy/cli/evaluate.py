"""`playhead eval`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from playhead_proxy.cli import options
from playhead_proxy.errors import PlayheadError
from playhead_proxy.session import report_file
from playhead_proxy.store import Store

if TYPE_CHECKING:
    from playhead_proxy.evals.suite import Suite
    from playhead_proxy.isolation.fences import Isolation

_FILE = click.Path(path_type=Path)
_SOME = click.IntRange(min=1)


@click.command("eval")
@click.argument("file", metavar="SUITE", type=_FILE)
@click.option("--case", "names", metavar="NAME", multiple=True, help="Only these cases.")
@click.option("--repeat", metavar="N", type=click.IntRange(1, 100_000), help="Trials of each case and variant.")
@click.option(
    "--concurrency",
    metavar="N",
    type=click.IntRange(1, 1000),
    help="Trials at a time.  [default: 4, or the cluster's threads]",
)
@click.option("--max-calls", metavar="N", type=_SOME, help="Stop at so many calls, the judge's and retries included.")
@click.option("--max-tokens", metavar="N", type=_SOME, help="Stop once so many tokens have been used.")
@click.option("--resume", is_flag=True, help="Keep the trials of the last evaluation, and make those that it lacks.")
@click.option("--scheduler", metavar="ADDRESS", help="Make the trials on this Dask cluster.")
@click.option("--report", metavar="FILE", type=_FILE, help="Write the results as JSON.")
@click.option("--junit", metavar="FILE", type=_FILE, help="Write them as JUnit XML.")
@click.option("--html", metavar="FILE", type=_FILE, help="Write them as a page with plots.")
@options.as_json
@options.boundaries
@options.confinement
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
    boundaries: tuple[str, ...],
    isolation: "Isolation",
    store: Path,
    **limits: int | None,
) -> int:
    """Measure how often the LIVE model gets recorded cases right.

    SUITE is a TOML file of cases, and of variants to compare with the baseline.

    Exits with 1 if a case is below its threshold or unfinished, or a variant is worse.
    """
    from playhead_proxy.cli.terminal.evaluation import ProgressBar, print_summary
    from playhead_proxy.evals import executors
    from playhead_proxy.evals import suite as suites
    from playhead_proxy.evals.pool import INTERRUPTED
    from playhead_proxy.evals.reports import document, page
    from playhead_proxy.evals.reports import junit as as_junit
    from playhead_proxy.evals.runner import Runner, plan_series
    from playhead_proxy.evals.summary import summarize
    from playhead_proxy.launch.replay import Launch
    from playhead_proxy.session.messages import say

    suite = _narrowed(suites.load(file), names, repeat, limits)
    for each in (report, junit, html):
        report_file.check(each)
    rules = suite.with_keys_declared(options.settings().rules)
    if suite.judge:
        suite.judge.check_ready(rules.secrets)
    with (
        executors.open_executor(scheduler) as site,
        Store.open(store, create=True) as opened,
        plan_series(suite, opened, rules, Launch(isolation=isolation, boundaries=boundaries), site) as plan,
    ):
        runner = Runner(suite, plan, site, opened, rules.secrets)
        if resume:
            say(runner.resume())
        with ProgressBar() as bar:
            evaluation = runner.run(bar)
    summary = summarize(evaluation)
    if report:
        report_file.write(report, document(summary))
    for target, render in ((junit, as_junit), (html, page)):
        if target:
            report_file.write_bytes(target, render(summary))
    if as_json:
        click.echo(json.dumps(document(summary), indent=2))
    else:
        print_summary(summary)
    if evaluation.stopped:
        say(f"stopped early: {evaluation.stopped}. The trials so far are kept; add --resume to go on from them")
    return 130 if evaluation.stopped == INTERRUPTED else int(not summary.ok or bool(evaluation.stopped))


def _narrowed(suite: "Suite", names: tuple[str, ...], repeat: int | None, limits: dict[str, int | None]) -> "Suite":
    known = [case.name for case in suite.cases]
    if unknown := [name for name in names if name not in known]:
        raise PlayheadError(f"{suite.file} has no case {unknown[0]!r}. It has: {', '.join(map(repr, known))}")
    return replace(
        suite,
        cases=tuple(
            replace(case, repeat=repeat or case.repeat) for case in suite.cases if case.name in (names or known)
        ),
        k=min(suite.k, repeat or suite.k),
        concurrency=limits["concurrency"] or suite.concurrency,
        max_calls=limits["max_calls"] or suite.max_calls,
        max_tokens=limits["max_tokens"] or suite.max_tokens,
    )


COMMANDS = (evaluate,)
