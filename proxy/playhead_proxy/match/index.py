"""What a replay keeps in memory of a recorded run: enough of each step to find it, and none of its input's body."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from playhead_proxy.match import clocks
from playhead_proxy.match.canonical import Node
from playhead_proxy.match.paths import Path
from playhead_proxy.match.shape import Shape
from playhead_proxy.match.slots import Sort
from playhead_proxy.model import Request, Step


@dataclass(frozen=True, slots=True)
class Indexed:
    position: int
    name: str
    started: float
    ended: float
    values: tuple[str, ...]
    ruled: dict[Path, Node]
    rpc: dict[Path, Node]
    is_ignored: bool
    is_ordered: bool
    is_wanted: bool
    """False for a step outside the thread that is being replayed."""
    method: str
    authority: str
    path: str


class Index:
    def __init__(self) -> None:
        self.steps: list[Indexed] = []
        self.by_key: dict[bytes, list[Indexed]] = defaultdict(list)
        self._by_values: dict[tuple[bytes, tuple[str, ...]], list[Indexed]] = defaultdict(list)

    def add(self, step: Step, shape: Shape, *, is_ignored: bool, is_ordered: bool, is_wanted: bool) -> None:
        to = step.input
        where = (to.method, to.authority, to.path) if isinstance(to, Request) else ("", "", step.name)
        ended = step.outcome.ended if step.outcome else float("inf")
        indexed = Indexed(
            len(self.steps),
            step.name,
            step.started,
            ended,
            shape.values,
            shape.ruled,
            shape.rpc,
            is_ignored,
            is_ordered,
            is_wanted,
            *where,
        )
        self.steps.append(indexed)
        if is_wanted:
            self.by_key[shape.key].append(indexed)
            self._by_values[shape.key, shape.values].append(indexed)

    def equal_to(self, shape: Shape) -> list[Indexed]:
        """A short cut for the many steps that differ only in an id. With a clock or a rule, recorded order decides."""
        if len(self.by_key.get(shape.key, ())) < 2 or any(spot.slot.sort is Sort.RULE for spot in shape.spots()):
            return []
        return (
            []
            if any(map(clocks.looks_like_a_time, shape.values))
            else self._by_values.get((shape.key, shape.values), [])
        )

    def has_address(self, authority: str) -> bool:
        return any(step.authority == authority for step in self.steps)

    def resembling(self, step: Step, is_played: Callable[[int], bool], most: int) -> list[Indexed]:
        """The steps worth comparing in full with one that matched none: those most alike in name, unplayed first."""
        to = step.input
        method, authority, path = (to.method, to.authority, to.path) if isinstance(to, Request) else ("", "", step.name)

        def distance(other: Indexed) -> int | None:
            if other.path == path:
                return (other.method != method) + 2 * (other.authority != authority)
            mine, theirs = path.split("/"), other.path.split("/")
            if method and (other.method, other.authority, len(theirs)) == (method, authority, len(mine)):
                unequal = sum(a != b for a, b in zip(mine, theirs, strict=True))
                return 1 if 2 * unequal < len(mine) else None
            return None

        ranked = [
            (far, other) for other in self.steps if other.is_wanted and (far := distance(other)) is not None and far < 3
        ]
        best = min((far for far, _ in ranked), default=0)
        alike = [other for far, other in ranked if far == best]
        unplayed = [other for other in alike if not is_played(other.position)]
        return unplayed[:most] or alike[::-1][:most]


def without_body(step: Step) -> Step:
    return replace(step, input=replace(step.input, body=b"")) if isinstance(step.input, Request) else step
