"""Simulated models for the search. `python -m tests.unit.evals.blame.simulation` prints the table in the manual."""

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from playhead_proxy.evals.blame.context import Standing
from playhead_proxy.evals.blame.search import Sample, Search
from playhead_proxy.evals.budget import Stopped

# Whether the bad decision is likely, given whether the parts a and b are there; and the causes that this amounts to.
RULES = {
    "one": (lambda a, b: a, lambda a, b: [{a}]),
    "either": (lambda a, b: a or b, lambda a, b: [{a, b}]),
    "both": (lambda a, b: a and b, lambda a, b: [{a}, {b}]),
    "spoils": (lambda a, b: a or not b, lambda a, b: [{a}]),
    "none": (lambda a, b: True, lambda a, b: []),
}


@dataclass
class Measured:
    hits: float
    wrong: float
    calls: list[int]


def searched(answer: Callable, standings: int | list[Standing] = 20, *, cap: int = 400) -> tuple[Search, int]:
    """`answer` is given the positions that were removed. Also returns the number of calls."""
    calls = 0

    def model(removals):
        nonlocal calls
        for removal in removals:
            if calls == cap:
                raise Stopped("the cap was reached")
            calls += 1
            yield removal, answer(removal)

    search = Search([Standing.CONTEXT] * standings if isinstance(standings, int) else standings, model, 5)
    search.run()
    return search, calls


def measure(rule: str, high: float, low: float, *, parts: int = 20, runs: int = 1000) -> Measured:
    is_likely, causes = RULES[rule]
    hits, wrong, spent = 0, 0, []
    for seed in range(runs):
        chance = random.Random(seed)
        a, b = chance.sample(range(parts), 2)

        def answer(removal, a=a, b=b, chance=chance):
            rate = high if is_likely(a not in removal, b not in removal) else low
            return Sample.BAD if chance.random() < rate else Sample.OPPOSITE

        finding, calls = searched(answer, parts)
        found, expected = {frozenset(each.parts) for each in finding.causes}, set(map(frozenset, causes(a, b)))
        hits += found == expected
        wrong += bool(found - expected)
        spent.append(calls)
    return Measured(hits / runs, wrong / runs, sorted(spent))


if __name__ == "__main__":
    for rule, high, low, parts in [
        *(("one", 1, 0, parts) for parts in (20, 200)),
        *(("one", high, low, 20) for high, low in ((0.9, 0.1), (0.6, 0), (0.3, 0), (0.8, 0.4))),
        *((rule, high, low, 20) for rule in ("either", "both", "spoils") for high, low in ((1, 0), (0.9, 0.1))),
        *(("none", rate, rate, 20) for rate in (1, 0.9, 0.5)),
    ]:
        got = measure(rule, high, low, parts=parts)
        calls = f"{statistics.median(got.calls):.0f} | {got.calls[len(got.calls) * 95 // 100]}"
        print(f"| {rule} of {parts} | {high:.0%} / {low:.0%} | {got.hits:.1%} | {got.wrong:.1%} | {calls} |")
