import itertools
import math
import time

import numpy
import pytest
from scipy import stats

from playhead_proxy.evals.statistics import (
    Contingency,
    fisher,
    holm,
    least_p,
    pass_all_k,
    pass_at_k,
    stratified,
    wilson,
)


@pytest.mark.parametrize("n", [1, 2, 10, 37, 5000])
def test_intervals_match_scipy(n):
    for passed in {0, 1, n // 3, n - 1, n}:
        expected = stats.binomtest(passed, n).proportion_ci(method="wilson")
        assert wilson(passed, n) == pytest.approx(tuple(expected), abs=1e-12)


def test_intervals_reach_their_ends_exactly():
    assert (wilson(0, 0), wilson(0, 7)[0], wilson(7, 7)[1]) == ((0, 1), 0, 1)


def test_impossible_counts_are_refused():
    with pytest.raises(ValueError, match="3 of 2"):
        fisher(1, 2, 3, 2)


def test_fisher_matches_scipy():
    small = [(a, n_a, b, n_b) for n_a, n_b in [(0, 3), (6, 6), (4, 9)] for a in range(n_a + 1) for b in range(n_b + 1)]
    for a, n_a, b, n_b in [*small, (2500, 5000, 2600, 5000), (4990, 5000, 2980, 3000), (0, 5000, 5000, 5000)]:
        expected = stats.fisher_exact([[a, n_a - a], [b, n_b - b]]).pvalue
        assert fisher(a, n_a, b, n_b) == pytest.approx(expected, rel=1e-8, abs=1e-25)


def test_the_stratified_test_matches_a_convolution_of_scipys_distributions():
    for tables in [(3, 10, 8, 10), (9, 12, 7, 7), (0, 5, 0, 5), (0, 0, 2, 3)], [(50, 90, 40, 99), (20, 30, 9, 20)]:
        chances = [1]
        for a, n_a, b, n_b in tables:
            chances = numpy.convolve(chances, stats.hypergeom.pmf(range(n_b + 1), n_a + n_b, a + b, n_b))
        seen = chances[sum(table[2] for table in tables)]
        assert stratified(Contingency(*each) for each in tables) == pytest.approx(
            chances[chances <= seen * 1.000001].sum()
        )


def test_a_different_mix_of_easy_and_hard_cases_is_no_effect():
    assert fisher(91, 110, 19, 110) < 1e-9
    assert stratified([Contingency(90, 100, 9, 10), Contingency(1, 10, 10, 100)]) == 1


def test_thousands_of_trials_are_quick():
    started = time.process_time()
    assert stratified([Contingency(2500, 5000, 2520, 5000)] * 10) == pytest.approx(0.208, abs=0.002)
    assert time.process_time() - started < 2


@pytest.mark.parametrize(("n_a", "n_b"), [(1, 1), (3, 3), (4, 4), (2, 7), (7, 2)])
def test_no_outcome_has_a_smaller_p_than_the_least(n_a, n_b):
    ps = [fisher(a, n_a, b, n_b) for a in range(n_a + 1) for b in range(n_b + 1)]
    assert least_p([(n_a, n_b)]) == pytest.approx(min(ps))


def test_pass_at_k_and_pass_all_k_are_unbiased():
    n, rate = 8, 0.3
    chances = [math.comb(n, passed) * rate**passed * (1 - rate) ** (n - passed) for passed in range(n + 1)]
    for k, (estimate, truth) in itertools.product(
        (1, 3, 8), [(pass_at_k, lambda k: 1 - (1 - rate) ** k), (pass_all_k, lambda k: rate**k)]
    ):
        assert sum(chance * estimate(passed, n, k) for passed, chance in enumerate(chances)) == pytest.approx(truth(k))
    assert pass_at_k(2, 2, 3) is pass_all_k(2, 2, 3) is None


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_over_every_outcome_equal_rates_differ_less_often_than_the_level(rate):
    n = 20
    chances = stats.binom.pmf(range(n + 1), n, rate)
    outcomes = itertools.product(range(n + 1), repeat=2)
    assert sum(chances[a] * chances[b] for a, b in outcomes if fisher(a, n, b, n) <= 0.05) <= 0.05
