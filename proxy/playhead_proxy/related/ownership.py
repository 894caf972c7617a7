"""Which execution made a step that was recorded with nothing to say so.

Each execution is known by some values: those of its inbound request, its conversation or its own steps. The first kind
of evidence that a step has decides:

1. It belongs to the executions that hold its *marks*. What a reply hands out is then held by whoever got that reply.
2. It belongs to whoever its parent does.
3. It belongs to the executions that hold a plain *word* of it, if other executions have another word in that place.
4. It belongs to the only execution that was going on.

A step with no evidence is tied to nobody, and could be anybody's.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from playhead_proxy.model import Step
from playhead_proxy.related import answers, values
from playhead_proxy.related.values import PATH, Phrases, Values

_MOST_ROUNDS = 8
_SHORTEST_WORD = 3


@dataclass(frozen=True, slots=True)
class Execution:
    values: Values
    started: float
    ended: float
    reach: tuple[float, float]
    """The times between which it may have made a step."""
    steps: Sequence[Step] = ()
    """Steps that are known to be its own. What they were handed is its own too."""
    trusts_time: bool = False
    """Whether a step is its own if no other execution was going on."""

    def was_going(self, step: Step) -> bool:
        return self.started <= step.started <= self.ended


@dataclass(frozen=True, slots=True)
class Tie:
    owners: frozenset[int] = frozenset()
    """The numbers of the executions that may have made the step. Empty if nothing is known."""
    is_by_request: bool = False
    """Whether the request shows it, and not only the reply."""
    is_sure: bool = True
    """False if it rests on a plain word in the reply, which is enough to doubt an answer but not to choose one."""

    def __bool__(self) -> bool:
        return bool(self.owners)

    def is_only(self, number: int) -> bool:
        return self.is_sure and self.owners == {number}


def ties(steps: Sequence[Step], executions: Mapping[int, Execution]) -> dict[str, Tie]:
    """For each step, by its id."""

    def by_time(step: Step) -> Tie:
        going = [number for number, each in executions.items() if each.was_going(step)]
        return Tie(frozenset(going)) if len(going) == 1 and executions[going[0]].trusts_time else Tie()

    evidence = _Evidence(steps, executions)
    for _ in range(_MOST_ROUNDS):
        if not evidence.pass_on(found := evidence.weigh()):
            break
    return {step.id: found[step.id] or by_time(step) for step in steps}


class _Seen:
    """What one step shows."""

    def __init__(self, step: Step, differing: Values, phrases: Phrases) -> None:
        self.step, self.sent, self.told = step, values.sent(step), values.told(step)
        people = (differing.personal | self.sent.users) - self.sent.credentials
        self.names = differing.credentials | {f"user:{name}" for name in people}
        """The user that its request names, and the credentials and cookies in which it differs from others like it."""
        self.asked = self.sent.marks_among(phrases) | self.sent.phrases | self.names
        self.marks = self.asked | self.told.marks_among(phrases) | self.told.phrases


class _Evidence:
    def __init__(self, steps: Sequence[Step], executions: Mapping[int, Execution]) -> None:
        self._executions = executions
        self._known = {step.id: number for number, each in executions.items() for step in each.steps}
        every = sorted(
            [*steps, *(step for each in executions.values() for step in each.steps)], key=lambda s: s.started
        )
        theirs = [each.values for each in executions.values()]
        varying, their_phrases = values.varying(every), Phrases(theirs)
        self._seen = seen = [_Seen(step, varying[step.id], their_phrases) for step in every]
        self._counts = Counter(mark for each in seen for mark in each.marks)
        phrases = Phrases([*theirs, *(part for each in seen for part in (each.sent, each.told))])
        users = {name for each in seen for name in each.sent.users - each.sent.credentials if _is_a_word(name)}
        self._holders: dict[str, set[int]] = defaultdict(set)
        for number, execution in executions.items():
            for mark in execution.values.marks_among(phrases) | {f"user:{u}" for u in users & execution.values.held}:
                self._holders[mark].add(number)
        self._by_words = self._read_words()

    def _at_work(self, numbers: Iterable[int], step: Step) -> frozenset[int]:
        """Those that were going on when the step began; failing that, those that it could be the background work of."""
        near = [n for n in numbers if self._executions[n].reach[0] <= step.started <= self._executions[n].reach[1]]
        return frozenset([number for number in near if self._executions[number].was_going(step)] or near)

    def weigh(self) -> dict[str, Tie]:
        """A mark that is outvoted in any step is common property, and counts in none."""
        first = [(each, self._by_marks(each, set()).owners) for each in self._seen]
        common = {m for each, who in first for m in each.marks if who and who.isdisjoint(self._holders.get(m) or who)}
        found: dict[str, Tie] = {}
        for each in self._seen:
            step = each.step
            found[step.id] = self._by_marks(each, common) or found.get(step.parent or "") or self._by_words[step.id]
        return found

    def _by_marks(self, seen: _Seen, common: set[str]) -> Tie:
        """Where a step's marks disagree, the rarest decides. One that every execution holds tells none apart."""
        crowd = max(2, len(self._executions))
        telling = (mark for mark in seen.marks - common if 0 < len(self._holders.get(mark, ())) < crowd)
        votes = {mark: who for mark in telling if (who := self._at_work(self._holders[mark], seen.step))}
        if not votes:
            return Tie()
        rarest = min(self._counts[mark] for mark in votes)
        owners = frozenset.intersection(*votes.values())
        owners = owners or frozenset().union(*(who for mark, who in votes.items() if self._counts[mark] == rarest))
        return Tie(owners, any(mark in seen.asked and who <= owners for mark, who in votes.items()))

    def _read_words(self) -> dict[str, Tie]:
        pairs = {pair for each in self._seen for pair in each.sent.pairs | each.told.pairs if " " not in pair[1]}
        words = {word for _, word in pairs}
        in_executions: dict[tuple[str, str], set[int]] = defaultdict(set)
        holders: dict[str, set[int]] = defaultdict(set)
        for number, execution in self._executions.items():
            for word in words & execution.values.held:
                holders[word].add(number)
            for pair in execution.values.pairs:
                in_executions[pair].add(number)
        in_steps = {pair: holders[pair[1]] for pair in pairs if pair[1] in holders}
        theirs = {word for _, word in _contrasted(in_executions) if _is_a_word(word)}
        # A path's words are mostly the names of routes, which a request and its calls share by chance.
        telling = _contrasted(in_steps) | {
            (place, word)
            for (place, word), who in in_steps.items()
            if word in theirs and not place.startswith(PATH) and len(who) < len(self._executions)
        }

        def tie(step: Step, pairs: Iterable[tuple[str, str]], *, is_sent: bool) -> Tie:
            votes = [self._at_work(holders[word], step) for _, word in pairs if is_sent or _is_a_word(word)]
            return Tie(frozenset.intersection(*votes), is_by_request=is_sent, is_sure=is_sent) if votes else Tie()

        return {
            each.step.id: tie(each.step, telling & each.sent.pairs, is_sent=True)
            or tie(each.step, telling & each.told.pairs, is_sent=False)
            for each in self._seen
        }

    def pass_on(self, found: Mapping[str, Tie]) -> bool:
        """Gives executions the names that their steps went by, and the ids that replies handed out to them.

        Returns whether anybody gained one.
        """
        holders, before = self._holders, sum(map(len, self._holders.values()))
        owners = {id: tie.owners if tie.is_sure else frozenset() for id, tie in found.items()}
        owners |= {id: frozenset([number]) for id, number in self._known.items()}
        sources: dict[str, _Seen | None] = {}
        users: dict[str, list[frozenset[int]]] = defaultdict(list)
        for each in self._seen:
            for name in each.names if len(owners[each.step.id]) == 1 else ():
                holders[name] |= owners[each.step.id]
            for mark in each.sent.ids:
                sources.setdefault(mark, None)
                users[mark].append(owners[each.step.id])
            for mark in each.told.ids:
                sources.setdefault(mark, each)
        for mark, source in sources.items():
            if source is None or not users[mark]:
                continue
            got = owners[source.step.id]
            if mark in source.told.credentials:
                # A process signs in for everybody, during whichever execution first needs it.
                got = got if found[source.step.id].is_by_request else frozenset()
                # A user's token outlasts the request that signed in, and serves each later one with the same secret.
                got = got.union(*(holders.get(name, ()) for name in source.names & source.sent.credentials))
            if got or all(users[mark]):
                holders[mark] |= got.union(*users[mark])
        return sum(map(len, holders.values())) > before


def _is_a_word(value: str) -> bool:
    return len(value) >= _SHORTEST_WORD


def _contrasted(holders: Mapping[tuple[str, str], set[int]]) -> set[tuple[str, str]]:
    """The places and values for which another value in the same place has only other holders."""
    there: dict[str, list[set[int]]] = defaultdict(list)
    for (place, _), who in holders.items():
        there[place].append(who)
    return {pair for pair, who in holders.items() if any(map(who.isdisjoint, there[pair[0]]))}


def chosen(rivals: Sequence[Step], held: Values, played: Sequence[Step] = ()) -> Step | None:
    """The latest of the steps that have a mark which the others lack and the execution holds, if those agree.

    The `played` ones are among the others, and cannot be chosen.
    """
    found = [values.of_steps([step]) for step in (*rivals, *played)]
    marks = [each.ids | each.phrases for each in found]
    distinctive = held.marks_among(Phrases(found)) - set.intersection(*marks)
    shared = [distinctive & each for each in marks[: len(rivals)]]
    # One that shares only some of what another shares is less closely tied.
    tied = [step for step, some in zip(rivals, shared, strict=True) if some and not any(some < more for more in shared)]
    return tied[-1] if answers.agree(tied) else None


def sources(tokens: set[str], earlier: Iterable[Step]) -> set[str]:
    """The ids of the steps that handed out these tokens, or those that it took to get them. The latest comes first."""
    found = set()
    for step in earlier if tokens else ():
        shown = values.sent(step).credentials
        if given := tokens & values.told(step).credentials - shown:
            found.add(step.id)
            tokens = tokens - given | shown
    return found
