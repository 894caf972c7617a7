"""The arithmetic of pass counts. The tests are exact, since ten trials are too few for an approximation."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_Z = 1.959963984540054  # The normal distribution's 97.5th percentile.
# Outcomes that are equally likely on paper differ in their last bits, and must still count as a tie.
_TIE = 1 + 1e-7
_NEGLIGIBLE = 1e-30


class Contingency(NamedTuple):
    """Two samples of one case."""

    passed_a: int
    n_a: int
    passed_b: int
    n_b: int


def wilson(passed: int, n: int) -> tuple[float, float]:
    """Returns the 95% interval of a pass rate. No trials leave all of [0, 1] open."""
    _check(passed, n)
    if n == 0:
        return 0.0, 1.0
    centre = (passed + _Z**2 / 2) / (n + _Z**2)
    radius = _Z * math.sqrt(passed * (n - passed) / n + _Z**2 / 4) / (n + _Z**2)
    return 0.0 if passed == 0 else centre - radius, 1.0 if passed == n else centre + radius


def pass_all_k(passed: int, n: int, k: int) -> float | None:
    """Estimates pass^k, the chance that k tries all pass, without bias. That needs k trials."""
    _check(passed, n)
    return None if n < k else math.comb(passed, k) / math.comb(n, k)


def pass_at_k(passed: int, n: int, k: int) -> float | None:
    """Estimates pass@k, the chance that at least one of k tries passes, without bias. That needs k trials."""
    none_pass = pass_all_k(n - passed, n, k)
    return None if none_pass is None else 1 - none_pass


def fisher(passed_a: int, n_a: int, passed_b: int, n_b: int) -> float:
    """Returns the two-sided p of Fisher's exact test that two pass rates are equal."""
    return stratified([Contingency(passed_a, n_a, passed_b, n_b)])


def stratified(tables: Iterable[Contingency]) -> float:
    """Returns the two-sided p that the rates are equal in every table: the exact Cochran-Mantel-Haenszel test.

    Given each table's margins, b's passes are a sum of hypergeometric counts; p is the chance of a sum no likelier
    than the one seen. Pooling the tables instead would mistake a different mix of easy and hard cases for an effect.
    """
    seen, least, chances = 0, 0, [1.0]
    for table in tables:
        first, more = _hypergeometric(table)
        seen += table.passed_b
        least, chances = _trimmed(least + first, _convolved(chances, more))
    if not 0 <= seen - least < len(chances):
        return _NEGLIGIBLE
    limit = chances[seen - least] * _TIE
    return math.fsum(chance for chance in chances if chance <= limit) / math.fsum(chances)


def excess(tables: Iterable[Contingency]) -> float:
    """Returns how many more passes b has than equal rates would give it: the direction of what `stratified` finds."""
    return math.fsum(b - (a + b) * n_b / (n_a + n_b) for a, n_a, b, n_b in tables if n_a + n_b)


def least_p(sizes: Sequence[tuple[int, int]]) -> float:
    """Returns the p of the starkest result at these sample sizes: one side always passes, the other never."""
    return stratified(Contingency(0, n_a, n_b, n_b) for n_a, n_b in sizes)


def holm(ps: Sequence[float]) -> list[float]:
    """Adjusts each p so that the chance of any false finding among them all stays within the level."""
    adjusted, highest = [1.0] * len(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        adjusted[index] = highest = max(highest, min(1.0, (len(ps) - rank) * ps[index]))
    return adjusted


def _check(passed: int, n: int) -> None:
    if not 0 <= passed <= n:
        raise ValueError(f"{passed} of {n} trials cannot have passed")


def _hypergeometric(table: Contingency) -> tuple[int, list[float]]:
    """Returns the fewest passes that b could have by chance, and the chance of each count from there."""
    a, n_a, b, n_b = table
    _check(a, n_a)
    _check(b, n_b)
    total = a + b
    counts = range(max(0, total - n_a), min(total, n_b) + 1)
    whole = _log_comb(n_a + n_b, total)
    return _trimmed(counts.start, [math.exp(_log_comb(n_b, x) + _log_comb(n_a, total - x) - whole) for x in counts])


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _convolved(left: list[float], right: list[float]) -> list[float]:
    padding = [0.0] * (len(right) - 1)
    padded, backwards = padding + left + padding, right[::-1]
    return [math.sumprod(padded[i : i + len(right)], backwards) for i in range(len(left) + len(padding))]


def _trimmed(first: int, chances: list[float]) -> tuple[int, list[float]]:
    """Drops the far tails, which leaves a length that grows with the root of the number of trials."""
    kept = [index for index, chance in enumerate(chances) if chance >= _NEGLIGIBLE]
    return first + kept[0], chances[kept[0] : kept[-1] + 1]
