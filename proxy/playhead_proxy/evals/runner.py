"""Plans a suite's series, makes and grades their trials, and keeps each trial as a run.

A trial's run carries its own result in a note, so the store is also what an evaluation resumes from.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial
from hashlib import blake2b

import msgspec

from playhead_proxy.config.replay_options import ReplayOptions
from playhead_proxy.config.settings import with_rules_of
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals import pool
from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.cases import Observation, Subject, trajectory
from playhead_proxy.evals.cases.command import CommandCase, end_all
from playhead_proxy.evals.cases.step import StepCase
from playhead_proxy.evals.checks import Function, Judged, grade
from playhead_proxy.evals.client import ModelClient, send
from playhead_proxy.evals.executors import Executor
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
    """One case under one variant."""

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
    sources: dict[str, Recording] = {}
    with ExitStack() as open_runs:
        for case in suite.cases:
            try:
                if case.run not in sources:
                    sources[case.run] = open_runs.enter_context(opened_run(store.path, case.run, rules.secrets))
                subject = _subject(case, sources[case.run], store, rules, flags)
                for variant in suite.variants:
                    warnings = tuple(f"{case.name}: {each}" for each in subject.prepare(variant, executor))
                    series.append(PlannedSeries(case, variant, subject, _key(suite, case, variant, subject), warnings))
            except PlayheadError as error:
                raise PlayheadError(f"{suite.file}: case {case.name!r}: {error}") from None
        yield series


def _subject(case: Case, source: Recording, store: Store, rules: Rules, flags: ReplayOptions) -> Subject:
    if isinstance(case.subject, Command):
        return CommandCase(case, case.subject, source, relatives(store, source.run), rules, flags)
    return StepCase(case, case.subject, source, with_rules_of(source, rules).secrets)


def _key(suite: Suite, case: Case, variant: Variant, subject: Subject) -> str:
    functions = [check.source for check in case.checks if isinstance(check, Function)]
    judge = suite.judge if any(isinstance(check, Judged) for check in case.checks) else None
    whole = ascii((case.written, variant, subject.identity, functions, judge))
    return blake2b(whole.encode(), digest_size=8).hexdigest()


@dataclass(frozen=True, slots=True)
class _FinishedTrial:
    key: str
    trial: Trial
    recording: Recording


class Runner:
    def __init__(
        self, suite: Suite, plan: Sequence[PlannedSeries], executor: Executor, store: Store, secrets: Declared
    ) -> None:
        self._suite, self._plan, self._executor, self._store, self._secrets = suite, plan, executor, store, secrets
        self._budget = Budget(suite.table.max_calls, suite.table.max_tokens)
        self._redactor = build_redactor(secrets)
        self._id = new_id()
        self._trials: dict[tuple[str, int], Trial] = {}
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

    def _order(self) -> Iterator[tuple[PlannedSeries, int]]:
        """The series take turns, so that a provider's bad minute or an early stop falls on all of them alike."""
        for number in range(1, max((series.case.repeat for series in self._plan), default=0) + 1):
            yield from ((series, number) for series in self._plan if number <= series.case.repeat)

    def run(self, progress: OnProgress) -> Evaluation:
        suite, judge, started = self._suite, self._suite.judge, time.time()
        jobs: list[Callable[[], _FinishedTrial | Labelled]] = [
            partial(self._make, series, number)
            for series, number in self._order()
            if (series.key, number) not in self._trials
        ]
        if judge:
            jobs += [partial(judge.measure, ModelClient(self._budget), self._secrets, each) for each in judge.examples]
        labelled: list[Labelled] = []
        total = len(jobs) + len(self._trials)
        progress(len(self._trials), total, None)
        size = min(len(jobs), suite.table.concurrency or self._executor.capacity)
        try:
            with Writer(self._store) as writer, closing(pool.run_jobs(jobs, size, self._budget)) as results:
                for done in results:
                    if isinstance(done, _FinishedTrial):
                        writer.put_recording(done.recording).result()
                        self._trials[done.key, done.trial.number] = done.trial
                    else:
                        labelled.append(done)
                    result = done.trial.result if isinstance(done, _FinishedTrial) else None
                    progress(len(self._trials) + len(labelled), total, result)
        finally:
            stopped = self._budget.stopped
            if self._budget.reserved:
                self._warnings.append("the calls of the trials that were under way are not counted")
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

    def _make(self, series: PlannedSeries, number: int) -> _FinishedTrial:
        began = time.monotonic()
        seen = series.subject.observe(
            series.variant, self._executor, ModelClient(self._budget, partial(self._executor.run, send))
        )
        seconds = time.monotonic() - began
        graded = grade(seen, series.case.checks, self._suite.judge, ModelClient(self._budget), self._secrets)
        logger.debug("Trial %d of series %s: %s.", number, series.key, graded.result)
        trial = Trial(
            number=number,
            result=graded.result,
            run=seen.recording.run.id,
            reasons=tuple(map(self._redactor.text, graded.reasons)),
            trajectory=() if graded.result is Result.ERROR else trajectory(seen.steps),
            spent=seen.spent,
            seconds=seconds,
            votes=graded.votes,
        )
        labels = self._redactor.labels({"eval": self._id, "case": series.case.name, "variant": series.variant.name})
        return _FinishedTrial(series.key, trial, _trial_as_run(seen, trial, series.key, labels))

    def _series(self, series: PlannedSeries) -> Series:
        case = series.case
        trials = (self._trials.get((series.key, number)) for number in range(1, case.repeat + 1))
        return Series(
            case.name,
            series.variant.name,
            case.repeat,
            tuple(filter(None, trials)),
            case.min_pass_rate,
            case.min_graded,
            series.subject.first_step,
        )


def _trial_as_run(seen: Observation, trial: Trial, key: str, labels: Mapping[str, str]) -> Recording:
    """`labels` has `eval`, `case` and `variant`."""
    run = seen.recording.run
    models = with_model_pins(Recording(replace(run, pins=Pins()), seen.steps)).run.pins.models or ()
    inherited = {name: value for name, value in run.labels.items() if name != KEEP}
    run = replace(
        run,
        name=labels["case"],
        labels={**inherited, **labels, "trial": str(trial.number), "result": trial.result.value},
        pins=run.pins | Pins(models=models, eval=key),
    )
    notes = [note for note in seen.recording.notes if note.kind != _NOTE]
    return Recording(run, seen.recording.steps, [*notes, Note(_NOTE, asdict(trial) | {"result": trial.result.value})])
