"""How often the verdicts are wrong, on seeded suites whose true pass rates are known. `-s` prints the figures."""

import random
from functools import cache

import pytest

from playhead_proxy.evals import statistics, summary
from playhead_proxy.evals.results import BASELINE
from playhead_proxy.evals.summary import ComparisonVerdict, SeriesSummary, compare
from tests.unit.evals.evaluations import passing

ALPHA = 0.05


@pytest.fixture(autouse=True)
def each_table_is_worked_out_once(monkeypatch):
    """The same few hundred tables come up in thousands of suites."""
    exact = cache(statistics.stratified)
    monkeypatch.setattr(statistics, "_hypergeometric", cache(statistics._hypergeometric))
    monkeypatch.setattr(summary, "stratified", lambda tables: exact(tuple(tables)))


@cache
def counted(passed, n, case, variant):
    return SeriesSummary(passing(passed, n, case, variant), gates=True)


def found(suites, cases, variants, n, gain, wanted):
    """The share of suites with a wanted verdict in any single case, and with one overall."""
    chance, hits = random.Random(1), [0, 0]
    for _ in range(suites):
        tallies = []
        for case in range(cases):
            rate = chance.uniform(0.2, 0.8 - gain)
            rates = {BASELINE: rate} | {f"v{number}": rate + gain for number in range(variants)}
            tallies += [counted(chance.binomialvariate(n, own), n, str(case), name) for name, own in rates.items()]
        for level, comparisons in enumerate(compare(tallies, ALPHA)):
            hits[level] += any(each.verdict in wanted for each in comparisons)
    shares = [each / suites for each in hits]
    print(f"\n{suites=} {cases=} {variants=} {n=} {gain=}: in a case {shares[0]:.1%}, overall {shares[1]:.1%}")
    return shares


@pytest.mark.parametrize(
    ("suites", "cases", "variants", "n"),
    [
        (2000, 1, 1, 10),
        (300, 6, 3, 10),
        (4000, 1, 1, 100),
        (2000, 10, 3, 20),
    ],
)
def test_equal_variants_are_called_different_no_more_often_than_the_level(suites, cases, variants, n):
    assert max(found(suites, cases, variants, n, 0, {ComparisonVerdict.BETTER, ComparisonVerdict.WORSE})) <= ALPHA


@pytest.mark.parametrize(("cases", "n", "gain", "least"), [(1, 10, 0.3, 0.08), (1, 50, 0.3, 0.75), (10, 20, 0.15, 0.8)])
def test_a_real_gain_is_found(cases, n, gain, least):
    assert found(300, cases, 1, n, gain, {ComparisonVerdict.BETTER})[1] >= least
