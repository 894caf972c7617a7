"""Keeps a call with the object that it was recorded on, and in its place among the calls that changed that object.

A step's `$self` or `$context` holds the state that the agent gave the object. What earlier boundaries did to it is left
out, because a counter or a cache depends on timing and on other runs. It counts here instead, as history: `$objects`
says which object each call was made on, and in which lane, and `effects` says what a call did to it.

A lane is a task, or the main thread. Calls in one lane have one order in every execution. Others may race.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from playhead_proxy.match.index import Indexed
from playhead_proxy.model import Call, Step, Value
from playhead_proxy.wire.tagged import OBJECTS


class Effect(IntEnum):
    NONE = 0
    COUNTED = 1
    """It added one to a number, or an entry to a cache, or made a client."""
    GREW = 2
    """It changed a number or a collection in another way."""
    REPLACED = 3


@dataclass(frozen=True, slots=True)
class _Use:
    role: str
    instance: str
    lane: str | None
    effect: Effect


@dataclass(slots=True)
class _Lane:
    """The recorded calls of one lane on one object."""

    changes: deque[int] = field(default_factory=deque)
    """The positions of those that did more than count."""
    last_played: int = -1
    last_played_change: int = -1


@dataclass(slots=True)
class _Tie:
    """The changes that were recorded on one object, and have been repeated on one of today's."""

    first: int
    effect: Effect = Effect.NONE
    lanes: set[str] = field(default_factory=set)


class Instances:
    def __init__(self, is_played: Callable[[int], bool]) -> None:
        self._is_played = is_played
        self._uses: dict[int, list[_Use]] = {}
        self._expected: set[int] = set()
        self._lanes: dict[tuple[str, str], _Lane] = defaultdict(_Lane)
        self._ties_of_live: dict[str, dict[str, _Tie]] = defaultdict(dict)
        self._ties_of_recorded: dict[str, dict[str, _Tie]] = defaultdict(dict)

    def add(self, position: int, step: Step, *, is_expected: bool) -> None:
        if not (uses := _uses_of(step)):
            return
        self._uses[position] = uses
        if is_expected:
            self._expected.add(position)
        for use, lane in self._lanes_of(position):
            if use.effect > Effect.COUNTED:
                lane.changes.append(position)

    def objection(self, step: Step, position: int) -> str | None:
        """Why the input cannot be the step at this position, although it equals it."""
        for use, tie in self._other_ties(step, position):
            if tie.effect is Effect.REPLACED or use.lane in tie.lanes:
                return f"step {tie.first + 1} changed only one of the two objects"
        for use, lane in self._lanes_of(position):
            while lane.changes and self._is_played(lane.changes[0]):
                lane.changes.popleft()
            if lane.changes and lane.changes[0] < position:
                return f"step {lane.changes[0] + 1} had changed the object by then, and has not been played"
            if (later := lane.last_played if use.effect else lane.last_played_change) > position:
                return f"it came before step {later + 1}, and one of the two changes the object"
        return None

    def fitting(self, step: Step, candidates: Iterable[Indexed]) -> Iterator[Indexed]:
        """Those that the input may be. The ones that were recorded on another object come last."""
        of_others = []
        for each in candidates:
            if self.objection(step, each.position):
                continue
            if any(self._other_ties(step, each.position)):
                of_others.append(each)
            else:
                yield each
        yield from of_others

    def play(self, step: Step, position: int) -> None:
        for use, lane in self._lanes_of(position):
            lane.last_played = max(lane.last_played, position)
            if use.effect:
                lane.last_played_change = max(lane.last_played_change, position)
        for use, live in self._pairs(step, position):
            if use.effect:
                tie = self._ties_of_live[live].setdefault(use.instance, _Tie(position))
                self._ties_of_recorded[use.instance][live] = tie
                tie.effect = max(tie.effect, use.effect)
                if use.lane:
                    tie.lanes.add(use.lane)

    def _lanes_of(self, position: int) -> Iterator[tuple[_Use, _Lane]]:
        if position in self._expected:
            yield from ((use, self._lanes[use.instance, use.lane]) for use in self._uses[position] if use.lane)

    def _pairs(self, step: Step, position: int) -> Iterator[tuple[_Use, str]]:
        if position in self._uses:
            live = {use.role: use.instance for use in _uses_of(step)}
            yield from ((use, live[use.role]) for use in self._uses[position] if use.role in live)

    def _other_ties(self, step: Step, position: int) -> Iterator[tuple[_Use, _Tie]]:
        for use, live in self._pairs(step, position):
            for recorded, tie in self._ties_of_live.get(live, {}).items():
                if recorded != use.instance:
                    yield use, tie
            for other, tie in self._ties_of_recorded.get(use.instance, {}).items():
                if other != live and tie.first < position:
                    yield use, tie


def _uses_of(step: Step) -> list[_Use]:
    objects = step.input.arguments.get(OBJECTS) if isinstance(step.input, Call) else None
    if not isinstance(objects, Mapping):
        return []
    result = step.outcome.result if step.outcome else None
    changed = result.changed if isinstance(result, Value) else None
    effects = changed.get("effects") if isinstance(changed, Mapping) else None
    lane = None if objects.get("lane") is None else str(objects["lane"])

    def effect(role: str) -> Effect:
        named = effects.get(role) if isinstance(effects, Mapping) else None
        return Effect.__members__.get(str(named).upper(), Effect.NONE)

    return [_Use(role, str(instance), lane, effect(role)) for role, instance in objects.items() if role != "lane"]
