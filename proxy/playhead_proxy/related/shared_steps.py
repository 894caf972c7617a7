"""Keeps a replay from being given a step that may be another execution's.

A run's own steps answer in recorded order. The prelude's, the borrowed ones that are tied to nobody, and all of an
ambient run's are shared. One of those answers only if every step that the input could be gives the same answer, or if
something ties it to this execution.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise

from playhead_proxy.match.cursor import Cursor, Match
from playhead_proxy.match.evidence import ABSENT, ANY, RunContext
from playhead_proxy.match.index import IndexedStep
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Kind, Recording, Request, Step
from playhead_proxy.redact import PLACEHOLDER
from playhead_proxy.related import answers, borrowing, ownership, prelude, trimming, values
from playhead_proxy.related.prelude import START_UP
from playhead_proxy.related.threads import Conversations
from playhead_proxy.related.values import PATH, Values

_VERSION = re.compile(r"v\d\w*")
_OF_A_PERSON = re.compile(r"(?:first|last|full|display)?[_-]?name|e-?mail|login|sub", re.IGNORECASE)
_ADVICE = {
    "ambient": "Choose a conversation with --thread, or give each execution a name while recording.",
    "prelude": "Make the call inside the run that needs it, or replay the command's own run, which has all in order.",
    "borrowed": "To keep runs apart, have the agent pass on `traceparent`, or use the middleware or `playhead.run`.",
}


def shared_steps(recording: Recording) -> Iterator[Step]:
    """All that the run did not record as its own."""
    ids, is_ambient = prelude.ids_in(recording) | borrowing.ids_in(recording), recording.run.pins.ambient
    return (step for step in (recording.steps if ids or is_ambient else ()) if is_ambient or step.id in ids)


class SharedSteps:
    def __init__(self, recording: Recording, cursor: Cursor, live: RunContext, *, is_narrowed: bool) -> None:
        """A run `is_narrowed` if only some of its steps may answer, which were chosen as one execution's."""
        self._recording, self._cursor, self._live = recording, cursor, live
        self._is_ambient = recording.run.pins.ambient and not is_narrowed
        self._is_narrowed = is_narrowed
        self._borrowed = borrowing.ids_in(recording)
        self._untied = self._borrowed - borrowing.ids_in(recording, "own")
        self._start_up = prelude.ids_in(recording, START_UP)
        self._answer = cache(self._read_answer)
        self._conversation = cache(self._read_conversation)
        self._certain: dict[int, None] = {}
        """The steps of an ambient run that this execution has matched and could not have taken for another's."""
        self._in_order: dict[int, bool] = {}
        """The repeats that have been found to answer in recorded order, each with whether that makes it certain."""
        self.owed: set[int] = set()
        """Repeats that answer because the run seems to have had one client. That client asked for all of them."""

    def is_borrowed(self, step: IndexedStep) -> bool:
        return step.outline.id in self._borrowed

    def is_due(self, step: IndexedStep) -> bool:
        """Whether the agent will ask for it, if it does all that it did."""
        return step.is_expected and step.outline.id not in self._untied

    def _is_shared(self, step: IndexedStep) -> bool:
        return self._is_ambient or step.is_prelude or step.outline.id in self._untied

    def _step(self, match: Match) -> Step:
        return self._recording.steps[match.candidate.position]

    def _read_answer(self, position: int) -> Hashable:
        return answers.answer(self._recording.steps[position])

    def _agree(self, matches: Sequence[Match]) -> bool:
        return len(matches) < 2 or len({self._answer(each.candidate.position) for each in matches}) == 1

    def settle(self, first: Match | None, *, is_own: bool) -> tuple[Match | None, Miss | None]:
        """The step that answers an input whose first match this is, or the miss that says why none does."""
        if first and any(trimming.was_left_out(self._recording, new) for _, new in first.attempt.guesses):
            return None, Miss(first.step.name, "has the credential of a user whose steps were left out of this copy")
        if first is None or not (self._borrowed or self._is_shared(first.candidate)):
            return first, None
        if _is_exact(first) and (position := first.candidate.position) in self._in_order:
            self._certain |= {position: None} if self._in_order[position] else {}
            return first, None
        # As in the cursor, a step of the same boundary comes first.
        parent = first.candidate.parent
        alike = sorted(
            self._cursor.alike(first), key=lambda each: (each.candidate.parent != parent, each.candidate.started)
        )
        alike = [each for each in alike if first.attempt.guesses or not each.attempt.guesses] or [first]
        alike = [each for each in alike if not each.attempt.adaptations] if not first.attempt.adaptations else alike
        if self._is_ambient:
            return self._in_ambient(first, alike)
        alike = [each for each in alike if not self._is_a_strangers(each, is_own=is_own)]
        if not alike:
            problem = f"has another credential than step {first.candidate.position + 1}, which may be another user's"
            return None, Miss(first.step.name, problem)
        free = [each for each in alike if each.candidate.position not in self._cursor.played]
        carried = [each for each in alike if each.candidate.is_prelude]
        if is_own or not first.candidate.is_prelude:
            if own := [each for each in free if not self._is_shared(each.candidate)]:
                return own[0], None
            if untied := [each for each in free if not each.candidate.is_prelude]:
                is_sure = self._agree(untied) and not any(borrowing.is_withheld(self._step(each)) for each in untied)
                return (untied[0], None) if is_sure else (None, self._doubt(untied, "borrowed"))
            if carried and not self._agree([carried[-1], *(each for each in alike if not each.candidate.is_prelude)]):
                return None, None  # The run's own answer is used up, and the prelude's is not the same.
        return self._in_prelude(carried, is_own=is_own) if carried else (next(iter(free), None), None)

    def _is_a_strangers(self, match: Match, *, is_own: bool) -> bool:
        """Whether a shared step matches only by taking an unknown credential for one that is not known to be ours."""
        is_starting = not is_own and match.candidate.outline.id in self._start_up
        if is_starting or not self._is_shared(match.candidate):
            return False
        guesses = [(old, new) for old, new in match.attempt.guesses if not {old, new} & {ANY, ABSENT}]
        return any(not (self._live.stand_ins.is_in_a_variable(new) or old in self._credentials) for old, new in guesses)

    @cached_property
    def _credentials(self) -> set[str]:
        own = (each.position for each in self._cursor.index.steps if not self._is_shared(each))
        return set().union(*map(self._cursor.credentials.sent_in, own))

    def _in_prelude(self, matches: Sequence[Match], *, is_own: bool) -> tuple[Match | None, Miss | None]:
        by_id = {each.candidate.outline.id: each for each in matches}
        steps = answers.rivals(list(map(self._step, matches)))
        rivals = [by_id[step.id] for step in steps]
        if any(map(borrowing.is_withheld, steps)):
            return None, self._doubt(rivals, "prelude")
        if len(rivals) == 1:
            return rivals[0], None
        tied, agree = ownership.chosen(steps, self._held), self._agree(rivals)
        # A script that is outside its blocks may be on its way to any of them, so what the run holds ties nothing.
        is_script = not (is_own or self._is_service or self._recording.run.pins.sidecar)
        if is_script and not agree and self._start_up.issuperset(by_id) and self._recording.run.pins.is_block:
            return next(
                (each for each in rivals if each.candidate.position not in self._cursor.played), rivals[-1]
            ), None
        if tied and (agree or not is_script):
            return by_id[tied.id], None
        # What a service asks as it starts, before it has any user, it asks for nobody.
        if agree or (self._is_service and not is_own and not self._start_up.isdisjoint(by_id)):
            return rivals[-1], None
        return None, self._doubt(rivals, "prelude")

    @cached_property
    def _is_service(self) -> bool:
        return any(each.outline.kind is Kind.INBOUND for each in self._cursor.index.steps)

    @cached_property
    def _held(self) -> Values:
        own = (each.position for each in self._cursor.index.steps if not self._is_shared(each))
        return values.of_steps(map(self._recording.steps.__getitem__, own))

    def _in_ambient(self, first: Match, alike: Sequence[Match]) -> tuple[Match | None, Miss | None]:
        """The played steps count as rivals too, or an execution that asks once more would get another's answer."""
        free = [each for each in alike if each.candidate.position not in self._cursor.played] or [first]
        if len(alike) > 1 and self._agree(alike):
            return self._take_in_order(free, is_certain=False), None
        tied = free[0] if len(alike) == 1 or free[0].candidate.position in self.owed else None
        tied = tied or self._in_conversation(free) or self._by_request(free, alike) or self._next(free)
        if tied is None and len(free) > 1 and self._is_one_clients(free):
            self.owed.update(each.candidate.position for each in free)
            tied = self._take_in_order(free, is_certain=True)
        if tied is None:
            return None, self._doubt(alike, "ambient")
        self._certain[tied.candidate.position] = None
        return tied, None

    def _take_in_order(self, free: Sequence[Match], *, is_certain: bool) -> Match:
        """The first. The decision is kept, so that a long poll does not compare every repeat with all the others."""
        if all(map(_is_exact, free)):
            self._in_order |= {each.candidate.position: is_certain for each in free}
        return free[0]

    def _in_conversation(self, free: Sequence[Match]) -> Match | None:
        """The first that belongs with the conversation which this execution has been holding."""
        calls = [at for at in self._certain if self._cursor.index.steps[at].outline.kind is Kind.LLM]
        numbers = {self._conversations.numbers.get(at) for at in calls}
        own = {position for number in numbers if number for position in self._conversation(number)}
        return next((each for each in free if each.candidate.position in own), None)

    @cached_property
    def _conversations(self) -> Conversations:
        return Conversations(self._recording)

    def _read_conversation(self, number: int) -> list[int]:
        inside, _, found = self._conversations.around(number)
        return [*inside, *self._conversations.positions(found.own)]

    def _by_request(self, free: Sequence[Match], alike: Sequence[Match]) -> Match | None:
        """The first, if the request names its user or an id that this execution was given; else one with its ids."""
        steps = list(map(self._step, free))
        common = frozenset.intersection(*(values.sent(step).pairs for step in steps))
        certain = [self._recording.steps[position] for position in self._certain]
        given = Values.union(map(values.told, certain))
        # A credential may be a service's, which it was given once and uses for everybody.
        ids = Values(frozenset(pair for pair in common if PLACEHOLDER.lower() not in pair[1])).ids
        if ids & given.ids or any(_names_someone(*pair) for pair in self._varying[steps[0].id] & common):
            return self._take_in_order(free, is_certain=True)
        played = [self._step(each) for each in alike if each.candidate.position in self._cursor.played]
        tied = ownership.chosen(steps, values.of_steps(filter(_is_an_act, certain)), played)
        return free[steps.index(tied)] if tied else None

    @cached_property
    def _varying(self) -> dict[str, set[tuple[str, str]]]:
        return ownership.varying(self._recording.steps)

    def _next(self, free: Sequence[Match]) -> Match | None:
        """The first, if this execution has set something going that no other did, and nobody else has been heard."""
        first = free[0].candidate
        has_acted = any(_is_an_act(self._recording.steps[at]) for at in self._certain if at < first.position)
        return free[0] if has_acted and self._is_alone(first, [first]) else None

    def _is_alone(self, first: IndexedStep, apart_from: Sequence[IndexedStep]) -> bool:
        """Whether this execution has made every other call that began before the step ended."""
        heard = {
            each.position for each in self._cursor.index.steps if each.started < first.ended and not each.is_ignored
        }
        return heard.difference(self._cursor.played) <= {each.position for each in apart_from}

    def _is_one_clients(self, free: Sequence[Match]) -> bool:
        """Whether this execution has done all that came before the repeats, and nothing shows a second one."""
        steps, repeats = self._cursor.index.steps, [each.candidate for each in free]
        if not (self._recording.run.pins.sidecar and self._is_alone(repeats[0], repeats)):
            return False
        # Of what was called between two executions' repeats, the other execution would have called some too.
        first, second = repeats[0].position, repeats[1].position
        between = set(map(_service, steps[first + 1 : second])) - {_service(repeats[0])}
        if not between.isdisjoint(map(_service, [*steps[:first], *steps[second:]])):
            return False
        if repeats[0].outline.kind is Kind.LLM:
            return True
        told = [values.told(self._step(each)).pairs for each in free]
        differing = Values(frozenset.union(*told) - frozenset.intersection(*told))
        is_personal = differing.personal or any(_OF_A_PERSON.fullmatch(place) for place, _ in differing.pairs)
        return not is_personal and all(one.ended <= other.started for one, other in pairwise(repeats))

    def _doubt(self, rivals: Sequence[Match], where: str) -> Miss:
        numbers = [str(each.candidate.position + 1) for each in rivals[:4]]
        which = f"steps {', '.join(numbers[:-1])} and {numbers[-1]}" if len(rivals) > 1 else "other runs"
        problem = f"has no answer of its own, and each recorded one may be another run's: {which} asked the same"
        hint = "They were told different things, and nothing ties one of them to this execution."
        return Miss(rivals[0].step.name, problem, hints=(hint, _ADVICE[where]))

    def explained(self, miss: Miss) -> Miss:
        """Any other miss, with a word on the steps that the run was not given."""
        if miss.differences or not (self._is_narrowed or borrowing.seen(self._recording)):
            return miss
        return replace(
            miss,
            hints=(
                *miss.hints,
                "A call that was made in this run's time, but may be another's, does not answer for it.",
            ),
        )


def _names_someone(place: str, value: str) -> bool:
    """Whether a value in which requests to one endpoint differ could tell their users apart."""
    found = Values(frozenset([(place, value)]))
    is_numbered = place.startswith(PATH) and any(map(str.isdigit, value)) and not _VERSION.fullmatch(value)
    return bool(is_numbered or found.personal or found.ids)


def _is_exact(match: Match) -> bool:
    return not (match.attempt.guesses or match.attempt.adaptations)


def _service(step: IndexedStep) -> tuple[str, ...]:
    """Its method, host and first segment. The rest of a path may name the user."""
    return tuple(step.outline.name.split("/")[:2])


def _is_an_act(step: Step) -> bool:
    return not (isinstance(step.input, Request) and (step.input.method in ("GET", "HEAD") or answers.is_sign_in(step)))
