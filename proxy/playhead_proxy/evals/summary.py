"""Turns an evaluation's results into rates, comparisons, and whether it is ok. The manual states the rules.

A trial that left the recording or met an error is in no rate. The reports and the terminal all show one `Summary`, and
spell its numbers with the functions at the end of this file.
"""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from itertools import zip_longest
from math import comb
from typing import NamedTuple

from playhead_proxy.evals import statistics
from playhead_proxy.evals.results import BASELINE, Evaluation, Result, Series, Spent, Trial, majority
from playhead_proxy.evals.statistics import Contingency, holm, stratified, wilson
from playhead_proxy.text import count

FISHER = "Fisher's exact test"
STRATIFIED = "exact Cochran-Mantel-Haenszel test"


class Trajectory(NamedTuple):
    steps: tuple[str, ...]
    trials: tuple[Trial, ...]
    forks_at: int | None
    """It parts from the commonest trajectory at this step. The commonest has None."""

    @property
    def results(self) -> Counter[Result]:
        return Counter(trial.result for trial in self.trials)


class FailureReason(NamedTuple):
    result: Result
    text: str
    trials: int
    run: str


class SeriesSummary:
    def __init__(self, series: Series, *, gates: bool) -> None:
        """`gates` says whether the series must reach its threshold."""
        self.series, self.gates = series, gates
        self.title = series.case if series.variant == BASELINE and gates else f"{series.case} [{series.variant}]"
        results = Counter(trial.result for trial in series.trials)
        self.passed, self.failed = results[Result.PASSED], results[Result.FAILED]
        self.left, self.errors = results[Result.LEFT], results[Result.ERROR]
        self.trials = len(series.trials)
        self.graded = self.passed + self.failed
        self.rate = self.passed / self.graded if self.graded else None
        self.interval = wilson(self.passed, self.graded)
        self.spent = sum((trial.spent for trial in series.trials), Spent())
        self.trajectories = _trajectories(series)
        """The commonest comes first, as in `reasons`."""
        self.reasons = _reasons(series)
        self.forks_at = min((each.forks_at for each in self.trajectories if each.forks_at is not None), default=None)
        """This is the first step at which any two trials differ."""

    def pass_at(self, k: int) -> float | None:
        return statistics.pass_at_k(self.passed, self.graded, k)

    def pass_all(self, k: int) -> float | None:
        return statistics.pass_all_k(self.passed, self.graded, k)

    def figures(self, k: int) -> list[str]:
        """Returns the cells of its row in a table: passed, rate, interval, pass@k, pass^k, left and errors."""
        rates = [percent(self.rate), span(self.interval), percent(self.pass_at(k)), percent(self.pass_all(k))]
        return [f"{self.passed}/{self.graded}", *rates, str(self.left), str(self.errors)]

    @property
    def below_threshold(self) -> str:
        # A quotient is rounded as the written threshold was, so 7/100 meets 0.07; the product 0.07 * 100 exceeds 7.
        if not self.gates or self.rate is None or self.rate >= self.series.min_pass_rate:
            return ""
        return f"{self.passed} of {self.graded} passed, below the threshold of {threshold(self.series.min_pass_rate)}"

    @property
    def shortfalls(self) -> list[str]:
        """These say why its rate cannot be relied on."""
        found = []
        if self.trials < self.series.planned or not self.trials:
            found.append(f"only {self.trials} of {count(self.series.planned, 'trial')} ran")
        if self.trials and (not self.graded or self.graded / self.trials < self.series.min_graded):
            lost = [f"{self.left} left the recording"] if self.left else []
            lost += [count(self.errors, "error")] if self.errors else []
            need = f", and {threshold(self.series.min_graded)} must be" if self.graded else ""
            found.append(f"{self.graded} of {count(self.trials, 'trial')} could be graded{need} ({', '.join(lost)})")
        return found


def _trajectories(series: Series) -> tuple[Trajectory, ...]:
    groups: dict[tuple[str, ...], list[Trial]] = {}
    for trial in series.trials:
        if trial.trajectory:
            groups.setdefault(trial.trajectory, []).append(trial)
    ranked = sorted(groups, key=lambda steps: -len(groups[steps]))

    def fork(steps: tuple[str, ...]) -> int | None:
        pairs = enumerate(zip_longest(steps, ranked[0]), series.first_step)
        return next((number for number, (own, commonest) in pairs if own != commonest), None)

    return tuple(Trajectory(steps, tuple(groups[steps]), fork(steps)) for steps in ranked)


def _reasons(series: Series) -> tuple[FailureReason, ...]:
    runs: dict[tuple[Result, str], list[str]] = {}
    for trial in series.trials:
        if trial.result is not Result.PASSED:
            for text in dict.fromkeys(trial.reasons or ["no reason was given"]):
                runs.setdefault((trial.result, text), []).append(trial.run)
    reasons = (FailureReason(result, text, len(ids), ids[0]) for (result, text), ids in runs.items())
    return tuple(sorted(reasons, key=lambda reason: -reason.trials))


class ComparisonVerdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    INCONCLUSIVE = "inconclusive"


type _Pairs = Sequence[tuple[SeriesSummary, SeriesSummary]]
"""A baseline's series, and a variant's of the same case, for one or more cases."""


class Comparison:
    def __init__(self, pairs: _Pairs, test: str, alpha: float, family: list[float], index: int, p: float) -> None:
        """The raw ps in `family` share one allowance for a false finding. `p` is that at `index`, corrected."""
        self._pairs, self._family, self._index = pairs, family, index
        self.variant, self.cases = pairs[0][1].series.variant, tuple(each.series.case for each, _ in pairs)
        self.test, self.alpha, self.raw_p, self.p = test, alpha, family[index], p
        gain = statistics.excess(_passes(pairs))
        weight = sum(a.graded * b.graded / (a.graded + b.graded) for a, b in pairs if a.graded + b.graded)
        self.difference = gain / weight if weight else None
        """This is the variant's pass rate less the baseline's. Cases are weighted as the test weighs them."""
        direction = ComparisonVerdict.BETTER if gain > 0 else ComparisonVerdict.WORSE
        self.verdict = direction if p <= alpha else ComparisonVerdict.INCONCLUSIVE
        self.is_worse = self.verdict is ComparisonVerdict.WORSE
        self.title = pairs[0][1].title if test == FISHER else f"{self.variant} over {count(len(pairs), 'case')}"
        link = "than" if p <= alpha else "against"
        self.finding = f"{self.verdict} {link} the baseline ({test}, {p_value(p)}, level {alpha:g})"

    @cached_property
    def too_small(self) -> bool:
        """Whether not even the starkest outcome of so few graded trials would have been significant."""
        least = statistics.least_p([(a.graded, b.graded) for a, b in self._pairs])
        return holm([least, *self._family[: self._index], *self._family[self._index + 1 :]])[0] > self.alpha

    @cached_property
    def uneven(self) -> str:
        """This warns if one side lost clearly more trials, since those may be just the ones that would have failed."""
        tables = [Contingency(a.trials - a.graded, a.trials, b.trials - b.graded, b.trials) for a, b in self._pairs]
        if stratified(tables) > self.alpha:
            return ""
        lost_a, n_a, lost_b, n_b = map(sum, zip(*tables, strict=True))
        return (
            f"{lost_b} of {n_b} trials left the recording or met an error, against {lost_a} of the baseline's {n_a}, "
            "so comparing the rest may mislead"
        )


def _passes(pairs: _Pairs) -> list[Contingency]:
    return [Contingency(a.passed, a.graded, b.passed, b.graded) for a, b in pairs]


def compare(tallies: Sequence[SeriesSummary], alpha: float) -> tuple[list[Comparison], list[Comparison]]:
    """Compares each variant with the baseline: in each case, and over all its cases."""

    def family(groups: Sequence[_Pairs], test: str) -> list[Comparison]:
        raw = [stratified(_passes(group)) for group in groups]
        return [Comparison(groups[at], test, alpha, raw, at, p) for at, p in enumerate(holm(raw))]

    baselines = {each.series.case: each for each in tallies if each.series.variant == BASELINE}
    pairs = [(baselines[each.series.case], each) for each in tallies if each.series.variant != BASELINE]
    variants = dict.fromkeys(each.series.variant for _, each in pairs)
    by_variant = [[pair for pair in pairs if pair[1].series.variant == name] for name in variants]
    return family([[pair] for pair in pairs], FISHER), family(by_variant, STRATIFIED)


class RubricSummary:
    """This says how far the judge can be trusted on one rubric: how it agrees with itself, and with the labels."""

    def __init__(self, name: str, evaluation: Evaluation) -> None:
        examples = [each for each in evaluation.labelled if each.rubric == name]
        ballots = [trial.votes[name] for series in evaluation.series for trial in series.trials if name in trial.votes]
        ballots += [each.votes for each in examples]
        self.name = name
        self.votes = sum(map(len, ballots))
        self.unreadable = sum(votes.count(None) for votes in ballots)
        self.pairs = sum(comb(len(votes) - votes.count(None), 2) for votes in ballots)
        """This counts the pairs of readable votes on the same text."""
        agreeing = sum(comb(votes.count(True), 2) + comb(votes.count(False), 2) for votes in ballots)
        self.agreement = agreeing / self.pairs if self.pairs else None
        self.labelled = len(examples)
        self.false_passes = [each.name for each in examples if majority(each.votes) and not each.should_pass]
        self.false_fails = [each.name for each in examples if majority(each.votes) is False and each.should_pass]
        self.errors = [each.name for each in examples if majority(each.votes) is None]
        self.decided = self.labelled - len(self.errors)
        self.correct = self.decided - len(self.false_passes) - len(self.false_fails)
        self.accuracy = self.correct / self.decided if self.decided else None
        self.interval = wilson(self.correct, self.decided)

    @property
    def findings(self) -> list[str]:
        agreement = f"agrees with itself in {percent(self.agreement)} of {count(self.pairs, 'pair')} of votes"
        if not self.pairs:
            agreement = "agreement is unknown without two readable votes on one text"
        accuracy = (
            f"right on {self.correct} of {count(self.decided, 'labelled example')} ({percent(self.accuracy)}, 95% "
            f"interval {span(self.interval)}): {count(len(self.false_passes), 'false pass', 'false passes')}, "
            f"{count(len(self.false_fails), 'false fail')}"
        )
        if not self.decided:
            accuracy = "accuracy is unknown" if self.labelled else "accuracy is unknown without labelled examples"
        if self.errors:
            accuracy += f"; no verdict on {len(self.errors)} of the {self.labelled} given"
        return [f"{agreement}; {self.unreadable} of {count(self.votes, 'vote')} unreadable", accuracy]


class Summary:
    def __init__(self, evaluation: Evaluation, tallies: Sequence[SeriesSummary]) -> None:
        self.evaluation, self.tallies = evaluation, tallies
        in_cases, self.overall = compare(tallies, evaluation.alpha)
        self.comparisons = {(each.cases[0], each.variant): each for each in in_cases}
        self.across_cases = [
            each
            for each in self.overall
            if len(each.cases) > 1 or each.verdict is not self.comparisons[each.cases[0], each.variant].verdict
        ]
        """These are the comparisons in `overall` that say more than a single case's comparison does."""
        judged = [name for series in evaluation.series for trial in series.trials for name in trial.votes]
        judged += [each.rubric for each in evaluation.labelled]
        self.rubrics = [RubricSummary(name, evaluation) for name in dict.fromkeys(judged)]
        self.ok = not self.reasons

    @property
    def reasons(self) -> list[str]:
        if not self.tallies and (self.evaluation.stopped or not self.rubrics):
            return ["no case was evaluated"]
        if not self.tallies:
            mute = [each for each in self.rubrics if each.decided < len(each.errors)]
            return [f"the judge gave no verdict on most examples of {each.name}" for each in mute]
        own = [f"{each.title}: {problem}" for each in self.tallies for problem in self.problems(each)]
        return own + [f"{each.title}: {each.finding}" for each in self.across_cases if each.is_worse]

    @property
    def warnings(self) -> list[str]:
        """These say what to know before trusting the numbers. None of them decides `ok`."""
        compared = [*self.comparisons.values(), *self.across_cases]
        warnings = [*self.evaluation.warnings, *(f"{each.title}: {each.uneven}" for each in compared if each.uneven)]
        if small := [each for each in compared if each.too_small]:
            which = "; ".join(each.title for each in small) if len(small) <= 2 else f"{len(small)} comparisons"
            warnings.append(f"too few graded trials for any result to be significant in {which}. Raise `repeat`")
        unproven = [each.name for each in self.rubrics if each.labelled and each.interval[0] <= 0.5]
        return warnings + [f"the examples do not show that the judge beats a coin on {name}" for name in unproven]

    @property
    def notes(self) -> list[str]:
        stopped = self.evaluation.stopped
        return [f"stopped early: {stopped}", *self.warnings] if stopped else self.warnings

    @property
    def method(self) -> str:
        if not self.comparisons:
            return ""
        return (
            f"Each variant is compared with the baseline, two-sided, at level {self.evaluation.alpha:g}: in one case "
            "by Fisher's exact test, and over all cases by the exact Cochran-Mantel-Haenszel test. Each p has Holm's "
            f"correction, for the comparisons in single cases ({len(self.comparisons)}) or the variants "
            f"({len(self.overall)}). Inconclusive does not mean equal."
        )

    def comparison(self, tally: SeriesSummary) -> Comparison | None:
        return self.comparisons.get((tally.series.case, tally.series.variant))

    def problems(self, tally: SeriesSummary) -> list[str]:
        found = self.comparison(tally)
        worse = [found.finding] if found and found.is_worse else []
        return [*tally.shortfalls, *filter(None, [tally.below_threshold]), *worse]


def summarize(evaluation: Evaluation) -> Summary:
    varied = {series.case for series in evaluation.series if series.variant != BASELINE}
    # Beside a variant, the baseline is the incident that the variant is meant to fix, and is expected to fail.
    tallies = [
        SeriesSummary(each, gates=each.variant != BASELINE or each.case not in varied) for each in evaluation.series
    ]
    return Summary(evaluation, tallies)


def percent(share: float | None) -> str:
    """Spells a share, and never rounds it to 0% or 100%."""
    if share is None:
        return "–"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def threshold(share: float) -> str:
    return f"{share * 100:g}%"


def span(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0]).removesuffix('%')}–{percent(interval[1])}"


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 0.0001 else f"p = {p:.2g}"


def points(difference: float | None) -> str:
    return "–" if difference is None else f"{round(difference * 100):+} points"


def spending(spent: Spent) -> str:
    uncounted = f" ({count(spent.uncounted, 'reply', 'replies')} gave no count)" if spent.uncounted else ""
    return f"{count(spent.calls, 'call')}, {spent.input_tokens:,} tokens in, {spent.output_tokens:,} out{uncounted}"
