"""Keeps a replay from being given a step that may be another execution's.

A run's own steps answer in recorded order. The prelude's, the borrowed ones that are tied to nobody, and all of an
ambient run's are shared. One of those answers only if every step that the input could be gives the same answer, or if
something ties it to this execution.
"""

import re
from collections.abc import Container, Iterable, Sequence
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
from playhead_proxy.related.threads import Conversations
from playhead_proxy.related.values import PATH, Values

_READS = ("GET", "HEAD")
_VERSION = re.compile(r"v\d\w*")
_OF_A_PERSON = re.compile(r"(?:first|last|full|display)?[_-]?name|e-?mail|login|sub", re.IGNORECASE)
_IN_PRELUDE = "Make the call inside the run that needs it, or replay the command's own run, which has all in order."
_IN_LOAN = "To keep runs apart, have the agent pass on `traceparent`, or use the middleware or `playhead.run`."
_IN_AMBIENT = "Choose a conversation with --thread, or give each execution a name while recording."


def doubt(name: str, rivals: Sequence[Match] = (), advice: str = _IN_AMBIENT) -> Miss:
    numbers = [str(each.candidate.position + 1) for each in rivals[:4]]
    which = f"steps {', '.join(numbers[:-1])} and {numbers[-1]}" if len(rivals) > 1 else "other runs"
    problem = f"has no answer of its own, and each recorded one may be another run's: {which} asked the same"
    hint = "They were told different things, and nothing ties one of them to this execution."
    return Miss(name, problem, hints=(hint, advice))


class SharedSteps:
    def __init__(self, recording: Recording, cursor: Cursor, live: RunContext, *, is_narrowed: bool) -> None:
        """A run `is_narrowed` if only some of its steps may answer, which were chosen as one execution's."""
        self._recording, self._cursor, self._live = recording, cursor, live
        self._is_ambient = recording.run.pins.ambient and not is_narrowed
        self._has_left_some_out = is_narrowed or borrowing.seen(recording) > 0
        self.borrowed = borrowing.ids_in(recording)
        self.untied = self.borrowed - borrowing.ids_in(recording, "own")
        self._start_up = prelude.ids_in(recording, prelude.START_UP)
        notes = (note.data.get("digests") for note in recording.notes if note.kind == trimming.STRANGERS)
        self._strangers = {str(each) for digests in notes if isinstance(digests, list) for each in digests}
        self.applies = bool(self._is_ambient or self.borrowed or self._strangers or prelude.ids_in(recording))
        """False for an ordinary run, whose matches need not be settled."""
        self._answer = cache(lambda position: answers.answer(recording.steps[position]))
        self._history = _History(recording)
        self._disputed: set[bytes] = set()
        """The keys of the requests that an ambient run has been found to answer in several ways."""
        self._in_order: dict[int, bool] = {}
        """The repeats that have been found to answer in recorded order, each with whether that makes it certain."""
        self.owed: set[int] = set()
        """Repeats that answer because the run seems to have had one client. That client asked for all of them."""

    def _is_shared(self, step: IndexedStep) -> bool:
        return step.is_prelude or step.outline.id in self.untied

    def _steps(self, matches: Iterable[Match]) -> list[Step]:
        return [self._recording.steps[each.candidate.position] for each in matches]

    def _free(self, matches: Iterable[Match]) -> list[Match]:
        return [each for each in matches if each.candidate.position not in self._cursor.played]

    def _agree(self, matches: Sequence[Match]) -> bool:
        return len(matches) < 2 or len({self._answer(each.candidate.position) for each in matches}) == 1

    def _alike(self, first: Match, among: Container[int] | None = None) -> list[Match]:
        """The steps that fit the input as closely as `first`. As in the cursor, those of its boundary come first."""
        alike = (each for each in self._cursor.alike(first, among) if first.attempt.guesses or not each.attempt.guesses)
        alike = (each for each in alike if first.attempt.adaptations or not each.attempt.adaptations)
        return sorted(alike, key=lambda each: (each.candidate.parent != first.candidate.parent, each.candidate.started))

    def settle(self, first: Match, *, is_own: bool) -> Match | Miss | None:
        """The step that answers an input whose first match this is. If none does, a miss may say why."""
        name, guesses = first.step.name, first.attempt.guesses
        if any(trimming.digest(self._recording.run.id, new) in self._strangers for _, new in guesses):
            return Miss(name, "has the credential of a user whose steps were left out of this copy")
        if self._is_ambient:
            return self._in_ambient(first)
        if not (self.borrowed or first.candidate.is_prelude):
            return first
        alike = [each for each in self._alike(first) or [first] if not self._is_a_strangers(each, is_own=is_own)]
        if not alike:
            number = first.candidate.position + 1
            return Miss(name, f"has another credential than step {number}, which may be another user's")
        free, carried = self._free(alike), [each for each in alike if each.candidate.is_prelude]
        if is_own or not first.candidate.is_prelude:
            if own := [each for each in free if not self._is_shared(each.candidate)]:
                return own[0]
            if untied := [each for each in free if not each.candidate.is_prelude]:
                is_sure = self._agree(untied) and not any(map(borrowing.is_withheld, self._steps(untied)))
                return untied[0] if is_sure else doubt(name, untied, _IN_LOAN)
            if carried and not self._agree([carried[-1], *(each for each in alike if not each.candidate.is_prelude)]):
                return None  # The run's own answer is used up, and the prelude's is not the same.
        return self._in_prelude(carried, is_own=is_own) if carried else next(iter(free), None)

    def _is_a_strangers(self, match: Match, *, is_own: bool) -> bool:
        """Whether a shared step matches only by taking an unknown credential for one that is not known to be ours."""
        is_starting = not is_own and match.candidate.outline.id in self._start_up
        if is_starting or not self._is_shared(match.candidate):
            return False
        guesses = [(old, new) for old, new in match.attempt.guesses if not {old, new} & {ANY, ABSENT}]
        return any(not (self._live.stand_ins.is_in_a_variable(new) or old in self._credentials) for old, new in guesses)

    @cached_property
    def _own(self) -> list[int]:
        return [each.position for each in self._cursor.index.steps if not self._is_shared(each)]

    @cached_property
    def _credentials(self) -> set[str]:
        return set().union(*map(self._cursor.explainer.sent_in, self._own))

    @cached_property
    def _held(self) -> Values:
        return values.of_steps(map(self._recording.steps.__getitem__, self._own))

    def _in_prelude(self, matches: Sequence[Match], *, is_own: bool) -> Match | Miss:
        by_id = {each.candidate.outline.id: each for each in matches}
        steps, pins = answers.rivals(self._steps(matches)), self._recording.run.pins
        rivals = [by_id[step.id] for step in steps]
        if any(map(borrowing.is_withheld, steps)):
            return doubt(matches[0].step.name, rivals, _IN_PRELUDE)
        if len(rivals) == 1:
            return rivals[0]
        tied, agree = ownership.chosen(steps, self._held), self._agree(rivals)
        is_service = borrowing.is_request(self._recording)
        # A script that is outside its blocks may be on its way to any of them, so what the run holds ties nothing.
        is_script = not (is_own or is_service or pins.sidecar)
        if is_script and not agree and self._start_up.issuperset(by_id) and pins.is_block:
            return next(iter(self._free(rivals)), rivals[-1])
        if tied and (agree or not is_script):
            return by_id[tied.id]
        # What a service asks as it starts, before it has any user, it asks for nobody.
        if agree or (is_service and not is_own and not self._start_up.isdisjoint(by_id)):
            return rivals[-1]
        return doubt(matches[0].step.name, rivals, _IN_PRELUDE)

    def _in_ambient(self, first: Match) -> Match | Miss:
        """The played steps count as rivals too, or an execution that asks once more would get another's answer."""
        if _is_exact(first) and first.candidate.position in self._in_order:
            return self._history.add(first) if self._in_order[first.candidate.position] else first
        if first.shape.key in self._disputed and (own := self._in_conversation(first)):
            return self._history.add(own)
        alike = self._alike(first) or [first]
        free = self._free(alike) or [first]
        if len(alike) == 1 or (free[0].candidate.position in self.owed and not self._agree(alike)):
            return self._history.add(free[0])
        if self._agree(alike):
            return self._take_in_order(free, is_certain=False)
        self._disputed.add(first.shape.key)
        tied = self._in_conversation(first) or self._by_request(free, alike) or self._next(free) or self._repeat(free)
        return self._history.add(tied) if tied else doubt(first.step.name, alike)

    def _take_in_order(self, free: Sequence[Match], *, is_certain: bool) -> Match:
        """The first. The decision is kept, so that a long poll does not compare every repeat with all the others."""
        if all(map(_is_exact, free)):
            self._in_order |= {each.candidate.position: is_certain for each in free}
        return free[0]

    def _in_conversation(self, first: Match) -> Match | None:
        """The first that belongs with a conversation which this execution has been holding."""
        history = self._history.read()
        history.expected = {position for position in history.expected if position not in self._cursor.played}
        return next(iter(self._alike(first, history.expected)), None)

    def _by_request(self, free: Sequence[Match], alike: Sequence[Match]) -> Match | None:
        """The first, if the request names its user or an id that this execution was given; else one with its ids."""
        steps, history = self._steps(free), self._history.read()
        common = Values(frozenset.intersection(*(values.sent(step).pairs for step in steps)))
        # A credential may be a service's, which it was given once and uses for everybody.
        ids = common.where(lambda _, value: PLACEHOLDER.lower() not in value).ids
        if ids & history.given or _names_someone(Values(self._varying[steps[0].id].pairs & common.pairs)):
            return self._take_in_order(free, is_certain=True)
        played = self._steps(each for each in alike if each.candidate.position in self._cursor.played)
        tied = ownership.chosen(steps, Values.union(history.acts.values()), played)
        return free[steps.index(tied)] if tied else None

    @cached_property
    def _varying(self) -> dict[str, Values]:
        return values.varying(self._recording.steps)

    def _next(self, free: Sequence[Match]) -> Match | None:
        """The first, if this execution has set something going that no other did, and nobody else has been heard."""
        has_acted = any(position < free[0].candidate.position for position in self._history.read().acts)
        return free[0] if has_acted and self._is_alone([free[0].candidate]) else None

    def _is_alone(self, repeats: Sequence[IndexedStep]) -> bool:
        """Whether this execution has made every other call that began before the first of these ended."""
        heard = (each for each in self._cursor.index.steps if each.started < repeats[0].ended and not each.is_ignored)
        return {each.position for each in heard}.difference(self._cursor.played) <= {each.position for each in repeats}

    def _repeat(self, free: Sequence[Match]) -> Match | None:
        """The first, if this execution has done all that came before the repeats, and nothing shows a second one."""
        steps, repeats = self._cursor.index.steps, [each.candidate for each in free]
        if not (len(repeats) > 1 and self._recording.run.pins.sidecar and self._is_alone(repeats)):
            return None
        # Of what was called between two executions' repeats, the other execution would have called some too.
        first, second = repeats[0].position, repeats[1].position
        between = set(map(_service, steps[first + 1 : second])) - {_service(repeats[0])}
        if not between.isdisjoint(map(_service, [*steps[:first], *steps[second:]])):
            return None
        if repeats[0].outline.kind is not Kind.LLM:
            told = [values.told(step).pairs for step in self._steps(free)]
            differing = Values(frozenset.union(*told) - frozenset.intersection(*told))
            is_personal = differing.personal or any(_OF_A_PERSON.fullmatch(place) for place, _ in differing.pairs)
            if is_personal or any(one.ended > other.started for one, other in pairwise(repeats)):
                return None
        self.owed.update(each.position for each in repeats)
        return self._take_in_order(free, is_certain=True)

    def explained(self, miss: Miss) -> Miss:
        """Any other miss, with a word on the steps that the run was not given."""
        hint = "A call that was made in this run's time, but may be another's, does not answer for it."
        return replace(miss, hints=(*miss.hints, hint)) if self._has_left_some_out and not miss.differences else miss


class _History:
    """The steps of an ambient run that this execution has matched, and could not have taken for another's.

    Each is read once, and only when a request is in doubt.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._conversations = cache(lambda: Conversations(recording))
        self._unread: list[int] = []
        self._threads: set[int] = set()
        self.expected: set[int] = set()
        """The steps of the conversations that it has been holding."""
        self.given: set[str] = set()
        """The ids in its replies."""
        self.acts: dict[int, Values] = {}
        """The steps with which it set something going, by their positions."""

    def add(self, match: Match) -> Match:
        self._unread.append(match.candidate.position)
        return match

    def read(self) -> "_History":
        while self._unread:
            step = self._recording.steps[position := self._unread.pop()]
            self.given |= values.told(step).ids
            if not (isinstance(step.input, Request) and (step.input.method in _READS or answers.is_sign_in(step))):
                self.acts[position] = values.of_steps([step])
            thread = self._conversations().numbers.get(position) if step.kind is Kind.LLM else None
            if thread and thread not in self._threads:
                self._threads.add(thread)
                self.expected |= self._conversations().own(thread)
        return self


def _names_someone(differing: Values) -> bool:
    """Whether a value in which requests to one endpoint differ could tell their users apart."""
    segments = (value for place, value in differing.pairs if place.startswith(PATH) and not _VERSION.fullmatch(value))
    return bool(differing.personal or differing.ids) or any(map(str.isdigit, "".join(segments)))


def _is_exact(match: Match) -> bool:
    return not (match.attempt.guesses or match.attempt.adaptations)


def _service(step: IndexedStep) -> tuple[str, ...]:
    """Its method, host and first segment. The rest of a path may name the user."""
    return tuple(step.outline.name.split("/")[:2])
