"""One replay's place in a run: which steps have been played, and which one an input is."""

import json
import logging
import operator
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress, product

from playhead_proxy.match.answers import handed_out
from playhead_proxy.match.canonical import Node, Path, format_path
from playhead_proxy.match.difference import Difference, shown
from playhead_proxy.match.evidence import ABSENT, Provenance, RunContext
from playhead_proxy.match.explain import Adaptation, Attempt, Explainer, Reason
from playhead_proxy.match.ids import has_rpc_answer
from playhead_proxy.match.index import HeldParts, IndexedStep, InstanceHistory, StepIndex, without_body
from playhead_proxy.match.miss import Diagnosis, Miss
from playhead_proxy.match.rules import Rules
from playhead_proxy.match.shape import Shape, Shaper
from playhead_proxy.match.slots import SlotKind, SlotScanner
from playhead_proxy.model import LazySteps, Message, Response, Step

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Hit:
    position: int
    adaptations: tuple[Adaptation, ...] = ()
    rpc_ids: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By field name and recorded JSON, the JSON that is to stand there in this step's reply."""


@dataclass(frozen=True, slots=True)
class Match:
    """A step that an input could be. Nothing has changed until it is played."""

    step: Step
    shape: Shape
    candidate: IndexedStep
    attempt: Attempt


class Cursor:
    def __init__(
        self,
        steps: Sequence[Step],
        recorded: RunContext,
        live: RunContext,
        rules: Rules,
        *,
        exact: bool = False,
        in_any_order: bool = False,
        only: Container[int] | None = None,
        prelude: Container[str] = (),
        lacks_headers: bool = False,
        redact: Callable[[Step], Step] = lambda step: step,
        normalise: Callable[[Step], Step] = lambda step: step,
    ) -> None:
        """`redact` applies today's secrets to a recorded input, as they are applied to each new one.

        `normalise` is applied to both, and gives one spelling to values that mean the same.

        `only` holds the positions of the steps that may answer, and `prelude` the ids of those that may answer again
        and again. `lacks_headers` is for another recorder's file, which may have dropped some.
        """
        self._steps, self._normalise, self._exact = steps, normalise, exact
        folders, names = [recorded.cwd, recorded.home, live.cwd, live.home], [recorded.made.names, live.made.names]
        self.shaper = Shaper(rules, SlotScanner(folders, ["/tmp", recorded.temp, live.temp], names))
        self.index = StepIndex()
        self.played: dict[int, None] = {}
        """The positions of the steps that have been used up, in that order."""
        self._passed: dict[int, int] = {}
        self._last: IndexedStep | None = None
        self._last_ordered: IndexedStep | None = None
        self._has_users: dict[bytes, bool] = {}
        self._held = HeldParts(rules.secrets, lacks_headers=lacks_headers)
        self._instances = InstanceHistory(self.played)
        self._provenance = provenance = Provenance(recorded, live, steps.__getitem__, self.played)
        for position, step in enumerate(steps):
            compared = normalise(redact(step))
            shape = self.shaper.of_step(compared)
            indexed = self.index.add(
                step,
                shape,
                is_ignored=rules.ignores(step),
                is_ordered=rules.orders(step) and not in_any_order,
                is_wanted=only is None or position in only,
                is_prelude=step.id in prelude,
            )
            self._held.add(step.name, compared.input)
            self._instances.add(position, step, is_expected=indexed.is_expected and not in_any_order)
            provenance.append(without_body(step))
            provenance.sent(shape.values, step.started)
            for message in step.response.messages if step.response else ():
                if message.from_client:
                    provenance.sent(self.shaper.of_message(step, message).values, step.started + message.at)
        shapes = [each.shape for each in self.index.steps]
        self.explainer = Explainer(
            recorded, live, provenance, shapes, rules.secrets, exact=exact, is_imported=lacks_headers
        )
        self.renamings: Mapping[str, str] = self.explainer.renamings
        redacted = LazySteps(lambda position: normalise(redact(steps[position])), range(len(steps)))
        self._diagnosis = Diagnosis(self.index, live, self.explainer, self.shaper, rules, redacted, self.played, exact)

    def answered(self, position: int) -> Step:
        """The recorded step, perhaps without its request's body. Most are in memory already."""
        return self._provenance.step(position)

    def unplayed(self) -> list[IndexedStep]:
        return [step for step in self.index.steps if step.is_expected and step.position not in self.played]

    def alike(self, match: Match, among: Container[int] | None = None) -> Iterator[Match]:
        """Yields every step that the matched input could be, played or not, or only those `among` some positions."""
        twins = (each for each in self.index.by_key[match.shape.key] if among is None or each.position in among)
        for candidate in self._instances.fitting(match.step, twins):
            if attempt := self._try(match.step, match.shape, candidate):
                yield replace(match, candidate=candidate, attempt=attempt)

    def find(self, step: Step, within: int | None = None, *, is_own: bool = False) -> Match | None:
        """The first unplayed step that the input matches. `within` is the position of the boundary that it was made in.

        A step of that same boundary comes first, so that an inner call is not taken for its twin further out.
        The prelude comes last for an input that `is_own`: one that was made inside the run.
        """
        for shape in map(self.shaper.of_step, self._held.spellings(self._normalise(step))):
            lists = self.index.equal_to(shape), self.index.by_key.get(shape.key, [])
            unplayed = self._unplayed_in(lists, within, with_prelude=not is_own)
            prelude = (each for steps in reversed(lists) for each in reversed(steps) if each.is_prelude)
            guesses = []
            for candidate in chain(self._instances.fitting(step, unplayed), prelude):
                if attempt := self._try(step, shape, candidate):
                    if not (attempt.guesses and self._has_several_users(shape.key)):
                        return Match(step, shape, candidate, attempt)
                    guesses.append(Match(step, shape, candidate, attempt))
            if guesses:
                logger.debug("An unknown credential could stand for that of %d steps.", len(guesses))
                return self._if_harmless(min(guesses, key=_absences))
        return None

    def _has_several_users(self, key: bytes) -> bool:
        """Whether the steps with this key were not all sent with the same credentials."""
        if key not in self._has_users:
            self._has_users[key] = len({self.explainer.sent_in(each.position) for each in self.index.by_key[key]}) > 1
        return self._has_users[key]

    def _other_choices(self, guess: Match) -> Iterator[IndexedStep]:
        """The steps, played or not, that the input would be if its credential stood for another recorded one.

        Those whose credentials stand in other places, such as the challenge that the input answers, are further off.
        """
        for each in self.alike(guess):
            if set(each.attempt.guesses) != set(guess.attempt.guesses) and _absences(each) <= _absences(guess):
                yield each.candidate

    def _answer(self, indexed: IndexedStep) -> object:
        outcome = self.answered(indexed.position).outcome
        result = outcome.result if outcome else None
        if not isinstance(result, Response):
            return result, outcome and outcome.failure
        return (
            result.status,
            result.body,
            [value for _, value in handed_out(result)],
            [message.data for message in result.messages],
        )

    def _if_harmless(self, guess: Match) -> Match | None:
        """A guess at whose credential this is must not decide the answer. Among several, it also settles nothing."""
        others = list(self._other_choices(guess))
        if any(self._answer(each) != self._answer(guess.candidate) for each in others):
            return None
        if others:
            guess.attempt.stand_ins = [pair for pair in guess.attempt.stand_ins if pair not in guess.attempt.guesses]
        return guess

    def _unplayed_in(
        self, lists: Sequence[list[IndexedStep]], within: int | None, *, with_prelude: bool
    ) -> Iterator[IndexedStep]:
        """Yields the unplayed steps of the lists, those `within` first. A list's played start is passed only once."""
        for is_within, steps in product((True, False), filter(None, lists)):
            start = self._passed.get(id(steps), 0)
            while start < len(steps) and steps[start].position in self.played:
                start = self._passed[id(steps)] = start + 1
            for each in map(steps.__getitem__, range(start, len(steps))):
                is_free = each.position not in self.played and (with_prelude or not each.is_prelude)
                if is_free and (each.parent == within) == is_within:
                    yield each

    def diagnose(self, step: Step) -> Miss:
        """Says why `find` has no step for this input."""
        near: list[IndexedStep] = []
        repeats: list[int] = []
        spellings = list(self._held.spellings(self._normalise(step)))
        for shape in map(self.shaper.of_step, spellings):
            for each in self.index.by_key.get(shape.key, []):
                attempt = self._try(step, shape, each)
                is_one_of_several = attempt and attempt.guesses and self._has_several_users(shape.key)
                if each.position in self.played:
                    repeats += [each.position] if attempt and not is_one_of_several else []
                    continue
                if attempt and (why := self._instances.objection(step, each.position)):
                    return Miss(step.name, f"looks like step {each.position + 1}, but {why}", each.position)
                if not (attempt and is_one_of_several):
                    near.append(each)
                elif not repeats:
                    others = self._other_choices(Match(step, shape, each, attempt))
                    if other := next((one for one in others if self._answer(one) != self._answer(each)), None):
                        return _ambiguous(step, each, other)
        return self._diagnosis.of_step(spellings[0], near, repeats)

    def take(self, step: Step) -> Hit | Miss:
        match = self.find(step)
        return self.play(match) if match else self.diagnose(step)

    def next_like(self, step: Step, within: int | None) -> IndexedStep | None:
        """The counterpart of an input that matches nothing: the next unplayed step of its name."""
        return next(self._unplayed_in([self.index.by_name.get(step.name, [])], within, with_prelude=False), None)

    def resembling(self, step: Step, most: int) -> list[IndexedStep]:
        return self.index.resembling(step, self.played.__contains__, most)

    def consume(self, position: int) -> None:
        self.played[position] = None

    def take_nearest(self, step: Step, unless: Container[int]) -> tuple[int, tuple[Difference, ...]] | None:
        """Pairs an input that matched nothing with the next step like it, and says how the two differ."""
        for each in self.index.resembling(step, lambda position: position in self.played or position in unless, 1):
            if each.position not in self.played and each.position not in unless:
                self.played[each.position] = None
                return each.position, self._diagnosis.compare(each, step)
        return None

    def _try(self, step: Step, new: Shape, candidate: IndexedStep) -> Attempt | None:
        attempt, old = Attempt(candidate.started, step), candidate.shape
        if any(self.explainer.differences(attempt, old, new)) or not self._explained(attempt, old, new):
            return None
        if any(self.explainer.changed_constants(attempt, old, new)):
            return None
        if old.rpc != new.rpc:
            # A reply that comes on another connection could not be given the new id, and would go to another call.
            if self._exact or not has_rpc_answer(self._steps[candidate.position], _rpc_ids(old, new)):
                return None
            attempt.adaptations += _changed(Reason.FRESH_ID, old.rpc, new.rpc)
        return attempt

    def _explained(self, attempt: Attempt, old: Shape, new: Shape) -> bool:
        if old.ruled or new.ruled:
            attempt.adaptations += _changed(Reason.RULE, old.ruled, new.ruled)
        for spot, was, now in new.unlike(old.values) if old.values != new.values else ():
            is_barred = self._exact and spot.slot.sort is not SlotKind.CREDENTIAL
            if is_barred or self.explainer.objection(attempt, spot, was, now) is not None:
                return False
        if self._exact:
            return not attempt.adaptations
        # An id cannot be renamed in one place and stay in another.
        return not attempt.renamings or attempt.renamings.keys().isdisjoint(_unchanged(old.values, new.values))

    def play(self, match: Match) -> Hit | Miss:
        step, shape, candidate, attempt = match.step, match.shape, match.candidate, match.attempt
        self.consume(candidate.position)
        self._instances.play(step, candidate.position)
        self.explainer.commit(attempt, _unchanged(candidate.shape.values, shape.values))
        if candidate.is_expected:
            early = self._last if candidate.is_ordered else self._last_ordered
            if early and candidate.ended < early.started:
                return _swapped(step, candidate, early)
            self._last = max(self._last or candidate, candidate, key=lambda each: each.started)
            if candidate.is_ordered:
                self._last_ordered = max(self._last_ordered or candidate, candidate, key=lambda each: each.started)
        if attempt.adaptations:
            reasons = sorted({each.reason.value for each in attempt.adaptations})
            logger.debug("Step %d matched with explanations: %s.", candidate.position + 1, ", ".join(reasons))
        return Hit(candidate.position, tuple(attempt.adaptations), _rpc_ids(candidate.shape, shape))

    def take_message(self, position: int, step: Step, recorded: Message, actual: Message, now: float) -> Hit | Miss:
        """Matches a message on a WebSocket that matched `step`, the recorded one at `position`."""
        old, new = self.shaper.of_message(step, recorded), self.shaper.of_message(step, actual)
        new_attempt = partial(Attempt, step.started + recorded.at, replace(step, started=now))
        if old.key == new.key and self._explained(attempt := new_attempt(), old, new):
            self.explainer.commit(attempt, _unchanged(old.values, new.values))
            return Hit(position, tuple(attempt.adaptations))
        return self._diagnosis.of_message(step, position, old, new, new_attempt())


def _ambiguous(step: Step, one: IndexedStep, other: IndexedStep) -> Miss:
    first, second = sorted((one.position + 1, other.position + 1))
    problem = f"could be step {first} or step {second}, which had different credentials and got different answers"
    hint = "It has neither of the two. Send the recorded one, or unset its variable so that its dummy is used."
    return Miss(step.name, problem, one.position, hints=(hint,))


def _swapped(step: Step, late: IndexedStep, early: IndexedStep) -> Miss:
    ordered = late if late.is_ordered else early
    problem = f"is step {late.position + 1}, but came after step {early.position + 1} ({early.name})"
    hint = f"It had ended before that step began, and step {ordered.position + 1} is declared to mutate."
    return Miss(step.name, problem, late.position, hints=(hint,))


def _absences(match: Match) -> int:
    """How many credentials one of the two has where the other has none."""
    return sum(ABSENT in pair for pair in match.attempt.guesses)


def _unchanged(old: Sequence[str], new: Sequence[str]) -> set[str]:
    return set(old) if old == new else set(compress(old, map(operator.eq, old, new)))


def _changed(reason: Reason, old: dict[Path, Node], new: dict[Path, Node]) -> list[Adaptation]:
    def described(values: dict[Path, Node], path: Path) -> str:
        value = values.get(path, "(absent)")
        return value if isinstance(value, str) else shown(value)

    unequal = (path for path in old | new if path not in old or path not in new or repr(old[path]) != repr(new[path]))
    return [Adaptation(reason, format_path(path), described(old, path), described(new, path)) for path in unequal]


def _rpc_ids(old: Shape, new: Shape) -> dict[tuple[str, str], str]:
    changed = ((path, was, now) for path, was in old.rpc.items() if (now := new.rpc.get(path, was)) != was)
    return {(str(path[-1]), json.dumps(was)): json.dumps(now) for path, was, now in changed}
