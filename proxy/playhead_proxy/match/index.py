"""What a replay keeps in memory of a recorded run: enough of each step to find it, and none of its input's body."""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from heapq import merge
from itertools import islice
from operator import attrgetter

from playhead_proxy.match import clocks
from playhead_proxy.match.shape import Shape
from playhead_proxy.match.slots import SlotKind
from playhead_proxy.model import Call, Json, Request, Step, Value
from playhead_proxy.redact import Declared, is_credential_header
from playhead_proxy.wire.tagged import OBJECTS, STATE, VARIABLES

# Clients send these unasked, and an import supplies a Content-Type. Each counts only against a step that has it.
_USUAL = frozenset({"accept", "content-type"})
# These choose the answer and hold no secret, so a recorder that keeps any header keeps them.
_NEVER_LEFT_OUT = "if-match if-modified-since if-none-match if-range if-unmodified-since prefer range".split()  # noqa: SIM905


@dataclass(frozen=True, slots=True)
class IndexedStep:
    position: int
    name: str
    started: float
    ended: float
    shape: Shape
    """Its key, its slots' values and what stands beside them, without its tree."""
    is_ignored: bool
    is_ordered: bool
    is_wanted: bool
    """False for a step outside the thread that is being replayed."""
    is_prelude: bool
    parent: int | None
    outline: Step
    """The step with no body, arguments or outcome."""

    @property
    def is_expected(self) -> bool:
        """Whether the agent should ask for it, and once."""
        return self.is_wanted and not (self.is_ignored or self.is_prelude)


class StepIndex:
    def __init__(self) -> None:
        self.steps: list[IndexedStep] = []
        self.by_key: dict[bytes, list[IndexedStep]] = defaultdict(list)
        self.by_name: dict[str, list[IndexedStep]] = defaultdict(list)
        self._by_values: dict[tuple[bytes, tuple[str, ...]], list[IndexedStep]] = defaultdict(list)
        self._by_path: dict[str, list[IndexedStep]] = defaultdict(list)
        self._by_depth: dict[tuple[str, str, int], list[IndexedStep]] = defaultdict(list)
        self._authorities: set[str] = set()
        self._positions: dict[str | None, int] = {}
        self._children: dict[int | None, list[int]] = defaultdict(list)

    def add(
        self, step: Step, shape: Shape, *, is_ignored: bool, is_ordered: bool, is_wanted: bool, is_prelude: bool
    ) -> IndexedStep:
        position, parent = len(self.steps), self._positions.get(step.parent)
        given = replace(step.input, body=b"") if isinstance(step.input, Request) else Call({})
        outline = replace(step, input=given, outcome=None)
        ended = step.outcome.ended if step.outcome else float("inf")
        flags, shape = (is_ignored, is_ordered, is_wanted, is_prelude), replace(shape, tree=None, holders=[])
        indexed = IndexedStep(position, step.name, step.started, ended, shape, *flags, parent, outline)
        self.steps.append(indexed)
        self._positions[step.id] = position
        self._children[parent].append(position)
        method, authority, path = _place(step)
        self._authorities.add(authority)
        if is_wanted:
            self._by_path[path].append(indexed)
            self._by_depth[method, authority, path.count("/")].append(indexed)
            self.by_key[shape.key].append(indexed)
            self.by_name[step.name].append(indexed)
            self._by_values[shape.key, shape.values].append(indexed)
        return indexed

    def descendants(self, position: int) -> list[int]:
        found = list(self._children.get(position, ()))
        for each in found:
            found += self._children.get(each, ())
        return found

    def equal_to(self, shape: Shape) -> list[IndexedStep]:
        """A short cut for the many steps that differ only in an id. With a clock or a rule, recorded order decides."""
        if len(self.by_key.get(shape.key, ())) < 2 or any(spot.slot.sort is SlotKind.RULE for spot in shape.spots()):
            return []
        if any(map(clocks.looks_like_a_time, shape.values)):
            return []
        return self._by_values.get((shape.key, shape.values), [])

    def has_address(self, authority: str) -> bool:
        return authority in self._authorities

    def resembling(self, step: Step, is_played: Callable[[int], bool], most: int) -> list[IndexedStep]:
        """The steps worth comparing in full with one that matched none: those most alike in name, unplayed first."""
        method, authority, path = _place(step)

        def distance(other: IndexedStep) -> int | None:
            its_method, its_authority, its_path = _place(other.outline)
            if its_path == path:
                return (its_method != method) + 2 * (its_authority != authority)
            mine, theirs = path.split("/"), its_path.split("/")
            if method and (its_method, its_authority, len(theirs)) == (method, authority, len(mine)):
                unequal = sum(a != b for a, b in zip(mine, theirs, strict=True))
                return 1 if 2 * unequal < len(mine) else None
            return None

        same_path = self._by_path.get(path, [])
        same_depth = self._by_depth.get((method, authority, path.count("/")), []) if method else []
        by_position = attrgetter("position")
        for far, more in enumerate(([], same_depth, [])):
            onward = merge(same_path, more, key=by_position)
            backward = merge(reversed(same_path), reversed(more), key=by_position, reverse=True)
            for pool in ((other for other in onward if not is_played(other.position)), backward):
                if found := list(islice((other for other in pool if distance(other) == far), most)):
                    return found
        return []


def _place(step: Step) -> tuple[str, str, str]:
    to = step.input
    return (to.method, to.authority, to.path) if isinstance(to, Request) else ("", "", step.name)


def without_body(step: Step) -> Step:
    return replace(step, input=replace(step.input, body=b"")) if isinstance(step.input, Request) else step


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


class InstanceHistory:
    """Keeps a call with the object that it was recorded on, and in its place among the calls that changed that object.

    A step's `$self` or `$context` holds the state that the agent gave the object. What earlier boundaries did to it is
    left out, because a counter or a cache depends on timing and on other runs. It counts here instead, as history:
    `$objects` says which object each call was made on, and in which lane, and `effects` says what a call did to it.

    A lane is a task, or the main thread. Calls in one lane have one order in every execution. Others may race.
    """

    def __init__(self, played: Container[int]) -> None:
        self._played = played
        self._uses: dict[int, list[_Use]] = {}
        self._in_lanes: dict[int, list[tuple[_Use, _Lane]]] = {}
        self._lanes: dict[tuple[str, str], _Lane] = defaultdict(_Lane)
        self._ties_of_live: dict[str, dict[str, _Tie]] = defaultdict(dict)
        self._ties_of_recorded: dict[str, dict[str, _Tie]] = defaultdict(dict)

    def add(self, position: int, step: Step, *, is_expected: bool) -> None:
        if not (uses := _uses_of(step)):
            return
        self._uses[position] = uses
        in_lanes = [(use, self._lanes[use.instance, use.lane]) for use in uses if use.lane and is_expected]
        self._in_lanes[position] = in_lanes
        for use, lane in in_lanes:
            if use.effect > Effect.COUNTED:
                lane.changes.append(position)

    def objection(self, step: Step, position: int) -> str | None:
        """Why the input cannot be the step at this position, although it equals it."""
        for use, tie in self._other_ties(step, position):
            if tie.effect is Effect.REPLACED or use.lane in tie.lanes:
                return f"step {tie.first + 1} changed only one of the two objects"
        for use, lane in self._in_lanes.get(position, ()):
            while lane.changes and lane.changes[0] in self._played:
                lane.changes.popleft()
            if lane.changes and lane.changes[0] < position:
                return f"step {lane.changes[0] + 1} had changed the object by then, and has not been played"
            if (later := lane.last_played if use.effect else lane.last_played_change) > position:
                return f"it came before step {later + 1}, and one of the two changes the object"
        return None

    def fitting(self, step: Step, candidates: Iterable[IndexedStep]) -> Iterator[IndexedStep]:
        """Yields the candidates that the input may be. Those that were recorded on another object come last."""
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
        for use, lane in self._in_lanes.get(position, ()):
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
    if not (isinstance(step.input, Call) and (objects := _table(step.input.arguments, OBJECTS))):
        return []
    result = step.outcome.result if step.outcome else None
    named = _table(result.changed if isinstance(result, Value) else None, "effects")
    effects = {role: Effect.__members__.get(str(named.get(role)).upper(), Effect.NONE) for role in objects}
    lane = None if objects.get("lane") is None else str(objects["lane"])
    return [_Use(role, str(instance), lane, effects[role]) for role, instance in objects.items() if role != "lane"]


class HeldParts:
    """Which parts of its inputs a run holds. Only those are compared.

    An older run may lack some of a call's state, and so matches as it did. Another recorder's file may lack headers.
    A recorder leaves a header out of all its steps or of none, so one that any step has counts in every step.
    """

    def __init__(self, secrets: Declared, *, lacks_headers: bool) -> None:
        self._secrets, self._lacks_headers = secrets, lacks_headers
        self._headers: set[str] = set()
        self._usual_headers: set[frozenset[str]] = set()
        self._arguments: dict[str, set[str]] = defaultdict(set)
        self._variables: dict[str, dict[frozenset[str], list[Mapping[str, Json]]]] = defaultdict(dict)
        """By a step's name, and then by the variables' names."""

    def add(self, name: str, given: Request | Call) -> None:
        if isinstance(given, Call):
            self._arguments[name].update(given.arguments)
            variables = _table(given.arguments, VARIABLES)
            self._variables[name].setdefault(frozenset(variables), []).append(variables)
        elif self._lacks_headers:
            names = frozenset(name.lower() for name, _ in given.headers)
            self._usual_headers.add(names & _USUAL)
            if others := names - _USUAL:
                self._headers.update(others, _NEVER_LEFT_OUT)

    def spellings(self, step: Step) -> Iterator[Step]:
        """Yields each way in which the run may hold the step, the fullest first."""
        if isinstance(given := step.input, Call) and step.name in self._arguments:
            yield from (replace(step, input=call) for call in self._calls(step.name, given))
        elif isinstance(given, Request) and self._usual_headers:
            for usual in sorted(self._usual_headers, key=lambda names: (-len(names), sorted(names))):
                # Credentials are compared by rules of their own, also with a file that left them out.
                kept, secrets = usual | self._headers, self._secrets
                headers = (h for h in given.headers if h[0].lower() in kept or is_credential_header(h[0], secrets))
                yield replace(step, input=replace(given, headers=tuple(headers)))
        else:
            yield step

    def _calls(self, name: str, call: Call) -> Iterator[Call]:
        """A body may have been edited to read other variables, so a variable counts only if both sides have it."""
        left_out = {*STATE} - self._arguments[name] | {VARIABLES}
        rest = {key: value for key, value in call.arguments.items() if key not in left_out}
        live = _table(call.arguments, VARIABLES)
        for names in sorted(self._variables[name], key=len, reverse=True):
            alike = self._variables[name][names]
            for recorded in alike[:1] if names <= live.keys() else alike:
                variables = {key: live.get(key, value) for key, value in recorded.items()}
                yield Call({**rest, VARIABLES: variables} if variables else rest)


def _table(holder: Json, name: str) -> Mapping[str, Json]:
    """The object that another has under this name. It is empty if a stranger's file has anything else there."""
    member = holder.get(name) if isinstance(holder, Mapping) else None
    return member if isinstance(member, Mapping) else {}
