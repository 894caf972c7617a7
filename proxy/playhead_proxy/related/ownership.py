"""Which execution made a step that was recorded with nothing to say so.

Each execution is known by some values: those of its inbound request, its conversation or its own steps. A step belongs
to the executions that hold its marks, and what a reply hands out belongs to whoever got that reply. The result is
evidence and may be none: a step that is tied to nobody could be anybody's.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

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


@dataclass(frozen=True, slots=True)
class Tie:
    owners: frozenset[int] = frozenset()
    """The executions that may have made the step, by their place in the list. Empty if nothing is known."""
    is_by_request: bool = False
    """Whether the request shows it, and not only the reply."""
    is_sure: bool = True
    """False if it rests on a plain word in the reply, which is enough to doubt an answer but not to choose one."""


@dataclass(slots=True)
class _Seen:
    step: Step
    sent: Values
    told: Values
    asked: set[str] = field(default_factory=set)
    marks: set[str] = field(default_factory=set)
    """`asked` are those of the marks that stand in the request."""
    names: set[str] = field(default_factory=set)
    """The user that its request names, and the credentials and cookies in which it differs from others like it."""


def ties(steps: Sequence[Step], executions: Sequence[Execution]) -> dict[str, Tie]:
    """For each step, by its id."""
    known = {step.id: at for at, each in enumerate(executions) for step in each.steps}
    everything = sorted([*steps, *(step for each in executions for step in each.steps)], key=lambda step: step.started)
    seen = [_Seen(step, values.sent(step), values.told(step)) for step in everything]
    theirs = Phrases(each.values for each in executions)
    phrases = Phrases([*(each.values for each in executions), *(p for each in seen for p in (each.sent, each.told))])
    holders: dict[str, set[int]] = defaultdict(set)
    for at, execution in enumerate(executions):
        for mark in execution.values.marks_among(phrases):
            holders[mark].add(at)
    differences, users = varying(everything), set[str]()
    for each in seen:
        differing = Values(frozenset(differences[each.step.id]))
        names = (differing.personal | each.sent.users) - each.sent.credentials
        each.names = differing.credentials | {f"user:{name}" for name in names}
        users.update(name for name in names & each.sent.users if len(name) >= _SHORTEST_WORD)
        each.asked = each.sent.marks_among(theirs) | each.sent.phrases | each.names
        each.marks = each.asked | each.told.marks_among(theirs) | each.told.phrases
    for at, execution in enumerate(executions):
        for name in execution.values.among(users):
            holders[f"user:{name}"].add(at)
    by_words = _by_words(seen, executions)
    found: dict[str, Tie] = {}
    for _ in range(_MOST_ROUNDS):
        found = _by_marks(seen, executions, holders)
        for each in seen:
            if not found[each.step.id].owners:
                inherited = found.get(each.step.parent or "", Tie())
                found[each.step.id] = inherited if inherited.owners else by_words.get(each.step.id, Tie())
        if not _pass_on(seen, found, known, holders):
            break
    return {step.id: found[step.id] for step in steps}


def _by_marks(
    seen: Sequence[_Seen], executions: Sequence[Execution], holders: Mapping[str, set[int]]
) -> dict[str, Tie]:
    """Where a step's marks disagree, the rarest decides. One that is outvoted anywhere is common property."""
    counts = Counter(mark for each in seen for mark in each.marks)

    def tie(each: _Seen, common: set[str]) -> Tie:
        telling = (mark for mark in each.marks - common if 0 < len(holders.get(mark, ())) < crowd)
        votes = {mark: owners for mark in telling if (owners := _at_work(holders[mark], each.step, executions))}
        if not votes:
            return Tie()
        owners = frozenset.intersection(*votes.values())
        if not owners:
            rarest = min(counts[mark] for mark in votes)
            owners = frozenset().union(*(who for mark, who in votes.items() if counts[mark] == rarest))
        return Tie(owners, any(mark in each.asked and who <= owners for mark, who in votes.items()))

    # A mark that every execution holds tells none of them apart.
    crowd = max(2, len(executions))
    first = [(each, tie(each, set()).owners) for each in seen]
    common = {mark for each, who in first for mark in each.marks if who and who.isdisjoint(holders.get(mark) or who)}
    return {each.step.id: tie(each, common) for each in seen}


def _at_work(candidates: Iterable[int], step: Step, executions: Sequence[Execution]) -> frozenset[int]:
    """Those that were going on when the step began; failing that, those that it could be the background work of."""
    near = [at for at in candidates if executions[at].reach[0] <= step.started <= executions[at].reach[1]]
    return frozenset([at for at in near if executions[at].started <= step.started <= executions[at].ended] or near)


def _by_words(seen: Sequence[_Seen], executions: Sequence[Execution]) -> dict[str, Tie]:
    """A plain value ties a step if, at the same place, another value goes with another execution."""
    holders: dict[str, set[int]] = defaultdict(set)
    wanted = {pair for each in seen for pair in each.sent.pairs | each.told.pairs if " " not in pair[1]}
    words = {value for _, value in wanted}
    for at, execution in enumerate(executions):
        for value in execution.values.among(words):
            holders[value].add(at)
    in_steps: dict[str, dict[str, set[int]]] = defaultdict(dict)
    for place, value in wanted:
        if value in holders:
            in_steps[place][value] = holders[value]
    in_executions: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for at, execution in enumerate(executions):
        for place, value in execution.values.pairs:
            in_executions[place][value].add(at)
    contrasted = {
        value
        for there in in_executions.values()
        for value, who in there.items()
        if len(value) >= _SHORTEST_WORD and any(who.isdisjoint(others) for others in there.values())
    }

    def owners(step: Step, pairs: Iterable[tuple[str, str]]) -> frozenset[int]:
        votes = []
        for place, value in pairs:
            if who := in_steps[place].get(value):
                has_rival = any(who.isdisjoint(others) for others in in_steps[place].values())
                # A path's words are mostly the names of routes, which a request and its calls share by chance.
                if has_rival or (value in contrasted and not place.startswith(PATH) and len(who) < len(executions)):
                    votes.append(_at_work(who, step, executions))
        return frozenset.intersection(*votes) if votes else frozenset()

    found = {}
    for each in seen:
        if who := owners(each.step, each.sent.pairs):
            found[each.step.id] = Tie(who, is_by_request=True)
        elif who := owners(each.step, (pair for pair in each.told.pairs if len(pair[1]) >= _SHORTEST_WORD)):
            found[each.step.id] = Tie(who, is_sure=False)
    return found


def _pass_on(
    seen: Sequence[_Seen], found: Mapping[str, Tie], known: Mapping[str, int], holders: dict[str, set[int]]
) -> bool:
    """Gives executions the names that their steps went by, and the ids that replies handed out to them.

    Returns whether anybody gained one.
    """
    sources: dict[str, _Seen | None] = {}
    users: dict[str, list[frozenset[int]]] = defaultdict(list)

    def owners(each: _Seen) -> frozenset[int]:
        tie = found[each.step.id]
        return frozenset([known[each.step.id]]) if each.step.id in known else tie.owners if tie.is_sure else frozenset()

    for each in seen:
        for mark in each.sent.ids:
            sources.setdefault(mark, None)
            users[mark].append(owners(each))
        for mark in each.told.ids:
            sources.setdefault(mark, each)
    before = sum(map(len, holders.values()))
    for each in seen:
        for name in each.names if len(owners(each)) == 1 else ():
            holders[name] |= owners(each)
    for mark, source in sources.items():
        if source is None or not users[mark]:
            continue
        # A process signs in for everybody, during whichever execution first needs it.
        is_for_all = mark in source.told.credentials and not found[source.step.id].is_by_request
        got = frozenset() if is_for_all else owners(source)
        if mark in source.told.credentials:
            # A user's token outlasts the request that signed in, and serves each later one that shows the same secret.
            got = got.union(*(holders.get(name, ()) for name in source.names & source.sent.credentials))
        if got or all(users[mark]):
            holders[mark] |= got.union(*users[mark])
    return sum(map(len, holders.values())) > before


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
    return tied[-1] if len(set(map(answers.answer, tied))) == 1 else None


def varying(steps: Iterable[Step]) -> dict[str, set[tuple[str, str]]]:
    """By step id, the values of its request in which it differs from another request to the same endpoint."""
    there: dict[tuple[str, str], list[tuple[str, set[str]]]] = defaultdict(list)
    requests = Counter[str]()
    result: dict[str, set[tuple[str, str]]] = {}
    for step in steps:
        by_place: dict[str, set[str]] = defaultdict(set)
        for place, value in values.sent(step).pairs:
            by_place[place].add(value)
        endpoint = "/".join("*" if any(map(str.isdigit, part)) else part for part in step.name.split("/"))
        requests[endpoint] += 1
        result[step.id] = set()
        for place, found in by_place.items():
            there["" if place.startswith(PATH) else endpoint, place].append((step.id, found))
    for (endpoint, place), held in there.items():
        is_everywhere = len(held) >= requests[endpoint]
        shared = set.intersection(*(found for _, found in held)) if is_everywhere else set()
        for step_id, found in held:
            result[step_id].update((place, value) for value in found - shared)
    return result
