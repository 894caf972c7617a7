"""The diff of two runs, a page at a time, with each stretch of steps that agree folded into one entry."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from functools import lru_cache
from itertools import groupby

from playhead_proxy.insight.diff import Agreement, Diff, Pair, diff
from playhead_proxy.insight.views import run_summary
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Json, Status
from playhead_proxy.server.viewer.shelf import Shelf
from playhead_proxy.settings import with_rules_of


class Comparisons:
    def __init__(self, shelf: Shelf, rules: Rules) -> None:
        self._shelf = shelf
        self._rules = rules
        self._remembered = lru_cache(4)(self._compare)

    def page(self, left: str, right: str, page: range) -> Json:
        a, b = self._shelf.find(left), self._shelf.find(right)
        found = (self._compare if Status.RECORDING in (a.status, b.status) else self._remembered)(a.id, b.id)
        entries = list(_folded(found.pairs))
        return {
            "left": run_summary(a),
            "right": run_summary(b),
            "pins": [asdict(pin) for pin in found.pins],
            "first": None if found.first is None else asdict(found.pairs[found.first]),
            "tally": Counter(pair.status.value for pair in found.pairs),
            "entries": [_entry(pairs) for pairs in entries[page.start : page.stop]],
            "next": page.stop if page.stop < len(entries) else None,
        }

    def _compare(self, left: str, right: str) -> Diff:
        a = self._shelf.load(left)
        return diff(a, self._shelf.load(right), with_rules_of(a, self._rules))


def _folded(pairs: tuple[Pair, ...]) -> Iterator[list[Pair]]:
    for agree, stretch in groupby(pairs, key=lambda pair: pair.status is Agreement.SAME):
        together = list(stretch)
        yield from [together] if agree else ([pair] for pair in together)


def _entry(pairs: list[Pair]) -> Json:
    return asdict(pairs[0]) | {"count": len(pairs)}
