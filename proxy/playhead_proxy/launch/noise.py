"""Finds noise by evidence: it is what differs between two replays of one unchanged agent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from playhead_proxy.match import advice
from playhead_proxy.match.cursor import Cursor
from playhead_proxy.match.difference import Difference
from playhead_proxy.match.evidence import Side
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Recording

_MOST_ITEMS = 3
"""Noise in more items of a list than this gets one rule for all of them."""


@dataclass(frozen=True, slots=True)
class Noise:
    step: str
    """A selector for the steps that have it."""
    example: Difference
    rules: tuple[advice.Rule, ...]
    """Empty if no narrow rule covers it."""


def between(first: Recording, second: Recording, rules: Rules) -> list[Noise]:
    alike: dict[tuple[str, advice.Rule | str], list[Difference]] = defaultdict(list)
    for step, difference in _differences(first, second, rules):
        alike[step, advice.for_any_item(difference.rule) if difference.rule else difference.path].append(difference)
    found = []
    for (step, _), differences in alike.items():
        exact = list(dict.fromkeys(each.rule for each in differences if each.rule))
        chosen = [advice.for_any_item(exact[0])] if len(exact) > _MOST_ITEMS else exact
        scoped = tuple((table, (("step", step), *pairs)) for table, pairs in chosen)
        found.append(Noise(step, differences[0], scoped))
    return found


def _differences(first: Recording, second: Recording, rules: Rules) -> Iterator[tuple[str, Difference]]:
    cursor = Cursor(first.steps, Side.of(first), Side.of(second), replace(rules, mutates=()), in_any_order=True)
    # Equal steps pair off first, and each other with the one most like it: a fan-out may come in another order.
    unequal = []
    for step in second.steps:
        if match := cursor.find(step):
            cursor.play(match)
        elif not rules.ignores(step):
            unequal.append(step)
    unpaired = {each.position: each.name for each in cursor.unplayed()}
    for step in unequal:
        miss = cursor.diagnose(step)
        if miss.nearest in unpaired:
            assert miss.nearest is not None
            cursor.consume(miss.nearest)
            selector = _selector(unpaired.pop(miss.nearest), step.name)
            yield from ((selector, difference) for difference in miss.differences)


def _selector(one: str, other: str) -> str:
    """Selects the steps of both names, which differ if their paths hold an id."""
    segments = zip(one.split("/"), other.split("/"), strict=False)
    return "/".join(a if a == b else "*" for a, b in segments).replace("#", "*").replace("?", "*")
