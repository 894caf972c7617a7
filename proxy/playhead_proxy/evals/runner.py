"""Plans a suite's series, makes and grades their trials, and keeps each trial as a run.

A trial's run carries its own result in a note, so the store is also what an evaluation resumes from.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cache, partial
from hashlib import blake2b

import msgspec

from playhead_proxy.config.replay_options import ReplayOptions
from playhead_proxy.config.settings import with_rules_of
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.cases import Subject, move
from playhead_proxy.evals.cases.command import CommandCase, end_all
from playhead_proxy.evals.cases.step import StepCase
from playhead_proxy.evals.checks import Function, Judged, grade
from playhead_proxy.evals.client import ModelClient
from playhead_proxy.evals.executors import Executor
from playhead_proxy.evals.pool import run_jobs
from playhead_proxy.evals.results import Evaluation, Labelled, Result, Series, Trial
from playhead_proxy.evals.suite import Case, Command, Suite
from playhead_proxy.evals.variant import Variant
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Note, Pins, Recording, new_id
from playhead_proxy.redact import Declared
from playhead_proxy.related.prelude import relatives
from playhead_proxy.session.redaction import build_redactor
from playhead_proxy.session.run_source import opened_run
from playhead_proxy.store import KEEP, Store, Writer
from playhead_proxy.text import count

logger = logging.getLogger(__name__)

type OnProgress = Callable[[int, int, Result | None], None]
"""It is told how many jobs are done, how many there are, and the latest job's result if that was a trial."""

_NOTE = "trial"


@dataclass(frozen=True, slots=True)
class PlannedSeries:
    case: Case
    variant: Variant
    subject: Subject
    key: str
    """Two series have the same key only if their trials can be counted together."""
    warnings: tuple[str, ...]


@contextmanager
def plan_series(
    suite: Suite, store: Store, rules: Rules, flags: ReplayOptions, executor: Executor
) -> Iterator[list[PlannedSeries]]:
    """Checks each series as far as it can before any call is paid for, and keeps the cases' runs open."""
    series: list[PlannedSeries] = []
    subject: Subject
    with ExitStack() as open_runs:
        opened = cache(lambda run: open_runs.enter_context(opened_run(store.path, run, rules.secrets)))
        for case in suite.cases:
            try:
                source = opened(case.run)
                if isinstance(case.subject, Command):
                    runs = [source, *relatives(store, source.run)]
                    subject = CommandCase(case, case.subject, runs, rules, flags, executor)
                else:
                    subject = StepCase(case, case.subject, source, with_rules_of(source, rules).secrets, executor)
                for variant in suite.variants:
                    warnings = tuple(f"{case.name}: {each}" for each in subject.prepare(variant))
                    series.append(PlannedSeries(case, variant, subject, _key(suite, case, variant, subject), warnings))
            except PlayheadError as error:
                raise PlayheadError(f"{suite.file}: case {case.name!r}: {error}") from None
        yield series


def _key(suite: Suite, case: Case, variant: Variant, subject: Subject) -> str:
    functions = [check.source for check in case.graders if isinstance(check, Function)]
    judge = suite.judge if any(isinstance(check, Judged) for check in case.graders) else None
    whole = ascii((case.written, variant, subject.identity, functions, judge))
    return blake2b(whole.encode(), digest_size=8).hexdigest()


class Runner:
    def __init__(
        self, suite: Suite, plan: Sequence[PlannedSeries], executor: Executor, store: Store, secrets: Declared
    ) -> None:
        self._suite, self._plan, self._store, self._secrets = suite, plan, store, secrets
        self._concurrency = suite.table.concurrency or executor.capacity
        self._budget = Budget(suite.table.max_calls, suite.table.max_tokens)
        self._judges_client = ModelClient(self._budget)
        self._redactor = build_redactor(secrets)
        self._id = new_id()
        self._trials: dict[tuple[str | None, int], Trial] = {}
        """These are the finished trials, by their series' key and their number."""
        self._warnings = [warning for series in plan for warning in series.warnings]

    def resume(self) -> str:
        """Takes over each case's trials from its newest evaluation, except the errors, and says what it found."""
        planned = {series.key: series for series in self._plan}
        runs = [run for run in self._store.runs() if run.pins.eval in planned]
        newest = {run.labels.get("case"): run.labels.get("eval") for run in reversed(runs)}
        runs = [run for run in runs if "eval" in run.labels and run.labels["eval"] == newest[run.labels.get("case")]]
        if not runs:
            return "there is nothing to resume: no trial of these cases, as they are now, is in the store"
        self._id = runs[0].labels["eval"]
        for run in runs:
            series = planned[run.pins.eval or ""]
            for trial in (msgspec.convert(n.data, Trial) for n in self._store.load(run.id).notes if n.kind == _NOTE):
                if trial.run == run.id and trial.result is not Result.ERROR and trial.number <= series.case.repeat:
                    self._trials[series.key, trial.number] = trial
        when = datetime.fromtimestamp(runs[-1].started).strftime("%Y-%m-%d %H:%M")
        self._warnings.append(said := f"resumed with {count(len(self._trials), 'trial')} of an evaluation begun {when}")
        return said

    def run(self, progress: OnProgress) -> Evaluation:
        suite, judge, started = self._suite, self._suite.judge, time.time()
        # The series take turns, so that a provider's bad minute or an early stop falls on all of them alike.
        turns = sorted((number, at) for at, series in enumerate(self._plan) for number in range(series.case.repeat))
        jobs: list[Callable[[], tuple[Trial, Recording] | Labelled]] = [
            partial(self._make, self._plan[at], number + 1)
            for number, at in turns
            if (self._plan[at].key, number + 1) not in self._trials
        ]
        if judge:
            jobs += [partial(judge.measure, self._judges_client, self._secrets, each) for each in judge.examples]
        labelled: list[Labelled] = []
        total = len(jobs) + len(self._trials)
        progress(len(self._trials), total, None)
        try:
            with Writer(self._store) as writer, closing(run_jobs(jobs, self._concurrency, self._budget)) as results:
                for number, done in enumerate(results, len(self._trials) + 1):
                    if isinstance(done, Labelled):
                        labelled.append(done)
                        progress(number, total, None)
                    else:
                        trial, recording = done
                        writer.put_recording(recording).result()
                        self._trials[recording.run.pins.eval, trial.number] = trial
                        progress(number, total, trial.result)
        finally:
            stopped = self._budget.stopped
            if self._budget.reserved:
                self._warnings.append("the calls of the trials that were under way are not counted")
            logger.debug("evaluation %s ends after %d calls", self._id, self._budget.spent.calls)
            self._budget.stop("it is over")
            end_all()
        if any(trial.result is Result.LEFT for trial in self._trials.values()):
            self._warnings.append("to grade the trials that left the recording, name the tool under `stub` or `live`")
        return Evaluation(
            id=self._id,
            suite=str(suite.file),
            started=started,
            seconds=time.time() - started,
            series=tuple(map(self._series, self._plan)),
            k=suite.k,
            alpha=suite.table.alpha,
            judge_model=judge.table.model if judge else "",
            labelled=tuple(sorted(labelled, key=lambda each: (each.rubric, each.name))),
            spent=self._budget.spent,
            stopped=stopped,
            warnings=tuple(dict.fromkeys(self._warnings)),
        )

    def _make(self, series: PlannedSeries, number: int) -> tuple[Trial, Recording]:
        began = time.monotonic()
        seen = series.subject.observe(series.variant, self._budget)
        seconds, run = time.monotonic() - began, seen.recording.run
        result, reasons, votes = grade(seen, series.case.graders, self._suite.judge, self._judges_client, self._secrets)
        logger.debug("trial %d of series %s: %s", number, series.key, result)
        moves = () if result is Result.ERROR else tuple(map(move, seen.steps))
        reasons = tuple(map(self._redactor.text, reasons))
        trial = Trial(number, result, run.id, reasons, moves, seen.spent, seconds, votes)

        labels = {name: value for name, value in run.labels.items() if name != KEEP}
        labels |= self._redactor.labels({"eval": self._id, "case": series.case.name, "variant": series.variant.name})
        labels |= {"trial": str(number), "result": result.value}
        models = with_model_pins(Recording(replace(run, pins=Pins()), seen.steps)).run.pins.models or ()
        run = replace(run, name=labels["case"], labels=labels, pins=run.pins | Pins(models=models, eval=series.key))
        notes = [note for note in seen.recording.notes if note.kind != _NOTE]
        notes.append(Note(_NOTE, asdict(trial) | {"result": result.value}))
        return trial, Recording(run, seen.recording.steps, notes)

    def _series(self, series: PlannedSeries) -> Series:
        case, variant, first_step = series.case, series.variant.name, series.subject.first_step
        trials = filter(None, (self._trials.get((series.key, number)) for number in range(1, case.repeat + 1)))
        return Series(case.name, variant, case.repeat, tuple(trials), case.min_pass_rate, case.min_graded, first_step)
