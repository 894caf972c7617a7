"""One replay's place in a run: which steps have been played, and which one an input is."""

import json
import logging
import operator
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress, product

from playhead_proxy.match.canonical import Node, Path, format_path
from playhead_proxy.match.credentials import CredentialMatcher
from playhead_proxy.match.difference import Difference, shown
from playhead_proxy.match.evidence import ABSENT, Provenance, RunContext
from playhead_proxy.match.explain import Adaptation, Attempt, Explainer, Reason
from playhead_proxy.match.ids import has_rpc_answer
from playhead_proxy.match.index import IndexedStep, InstanceHistory, KeptHeaders, RecordedState, StepIndex, without_body
from playhead_proxy.match.miss import Diagnosis, Miss
from playhead_proxy.match.rules import Rules
from playhead_proxy.match.shape import Shape, Shaper
from playhead_proxy.match.slots import SlotKind, SlotScanner
from playhead_proxy.model import Call, Message, Request, Response, Step
from playhead_proxy.redact import is_credential_header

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
        self._steps, self._normalise = steps, normalise
        self._exact = exact
        self._rules = rules
        temp_folders = ["/tmp", recorded.temp, live.temp]
        folders, names = [recorded.cwd, recorded.home, live.cwd, live.home], [recorded.made.names, live.made.names]
        self.shaper = Shaper(rules, SlotScanner(folders, temp_folders, names))
        self._played: dict[int, None] = {}
        self._passed: dict[int, int] = {}
        self._last: IndexedStep | None = None
        self._last_ordered: IndexedStep | None = None
        self._kept_headers = KeptHeaders()
        self._has_users: dict[bytes, bool] = {}
        self._state = RecordedState()
        self._instances = InstanceHistory(self._played.__contains__)
        self.index = StepIndex()
        self._provenance = provenance = Provenance(recorded, live, steps.__getitem__, self._played)
        self._explainer = Explainer(recorded, live, provenance)
        self.credentials = CredentialMatcher(
            self._explainer, live, provenance.step, rules.secrets, exact=exact, is_imported=lacks_headers
        )
        for position, step in enumerate(steps):
            compared = normalise(redact(step))
            shape = self.shaper.of_step(compared)
            is_ordered = rules.orders(step) and not in_any_order
            is_wanted = only is None or position in only
            self.index.add(
                step,
                shape,
                is_ignored=rules.ignores(step),
                is_ordered=is_ordered,
                is_wanted=is_wanted,
                is_prelude=step.id in prelude,
            )
            if lacks_headers and isinstance(step.input, Request):
                self._kept_headers.learn(step.input)
            if isinstance(compared.input, Call):
                self._instances.add(position, step, is_expected=self.index.steps[-1].is_expected and not in_any_order)
                self._state.add(step.name, compared.input)
            self.credentials.append(shape)
            provenance.append(without_body(step))
            provenance.sent(shape.values, step.started)
            for message in _client_messages(step):
                values = self.shaper.of_message(step, message).values
                provenance.sent(values, step.started + message.at)

        def load(position: int) -> Step:
            return normalise(redact(steps[position]))

        self._diagnosis = Diagnosis(
            self.index, self._explainer, self.credentials, self.shaper, rules, load, self._played.__contains__, exact
        )

    @property
    def renamings(self) -> Mapping[str, str]:
        return self._explainer.renamings

    def answered(self, position: int) -> Step:
        """The recorded step, perhaps without its request's body. Most are in memory already."""
        return self._provenance.step(position)

    def unplayed(self) -> list[IndexedStep]:
        return [step for step in self.index.steps if step.is_expected and step.position not in self._played]

    def alike(self, match: Match) -> Iterator[Match]:
        """Every step that the matched input could be, played or not."""
        for candidate in self._instances.fitting(match.step, self.index.by_key[match.shape.key]):
            if attempt := self._try(match.step, match.shape, candidate):
                yield replace(match, candidate=candidate, attempt=attempt)

    @property
    def played(self) -> Collection[int]:
        return self._played

    def find(self, step: Step, within: int | None = None, *, is_own: bool = False) -> Match | None:
        """The first unplayed step that the input matches. `within` is the position of the boundary that it was made in.

        A step of that same boundary comes first, so that an inner call is not taken for its twin further out.
        The prelude comes last for an input that `is_own`: one that was made inside the run.
        """
        for spelling in self._spellings(step):
            shape = self.shaper.of_step(spelling)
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
            self._has_users[key] = len({self.credentials.sent_in(each.position) for each in self.index.by_key[key]}) > 1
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
        handed_out = [value for name, value in result.headers if name.lower() in ("set-cookie", "location")]
        return result.status, result.body, handed_out, [message.data for message in result.messages]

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
            while start < len(steps) and steps[start].position in self._played:
                start = self._passed[id(steps)] = start + 1
            for each in map(steps.__getitem__, range(start, len(steps))):
                is_free = each.position not in self._played and (with_prelude or not each.is_prelude)
                if is_free and (each.parent == within) == is_within:
                    yield each

    def diagnose(self, step: Step) -> Miss:
        """Says why `find` has no step for this input."""
        near: list[IndexedStep] = []
        repeats: list[int] = []
        for spelling in self._spellings(step):
            shape = self.shaper.of_step(spelling)
            for each in self.index.by_key.get(shape.key, []):
                attempt = self._try(step, shape, each)
                is_one_of_several = attempt and attempt.guesses and self._has_several_users(shape.key)
                if each.position in self._played:
                    repeats += [each.position] if attempt and not is_one_of_several else []
                    continue
                if attempt and (why := self._instances.objection(step, each.position)):
                    return Miss(step.name, f"looks like step {each.position + 1}, but {why}", each.position)
                if not (attempt and is_one_of_several):
                    near.append(each)
                elif not repeats:
                    others = self._other_choices(Match(step, shape, each, attempt))
                    if other := next((one for one in others if self._answer(one) != self._answer(each)), None):
                        return self._diagnosis.of_choice(step, each, other)
        return self._diagnosis.of_step(next(self._spellings(step)), near, repeats)

    def take(self, step: Step) -> Hit | Miss:
        match = self.find(step)
        return self.play(match) if match else self.diagnose(step)

    def next_like(self, step: Step, within: int | None) -> IndexedStep | None:
        """The counterpart of an input that matches nothing: the next unplayed step of its name."""
        return next(self._unplayed_in([self.index.by_name.get(step.name, [])], within, with_prelude=False), None)

    def resembling(self, step: Step, most: int) -> list[IndexedStep]:
        return self.index.resembling(step, self._played.__contains__, most)

    def consume(self, position: int) -> None:
        self._played[position] = None

    def take_nearest(self, step: Step, unless: Container[int]) -> tuple[int, tuple[Difference, ...]] | None:
        """Pairs an input that matched nothing with the next step like it, and says how the two differ."""
        for each in self.index.resembling(step, lambda position: position in self._played or position in unless, 1):
            if each.position not in self._played and each.position not in unless:
                self._played[each.position] = None
                return each.position, self._diagnosis.compare(each, step)
        return None

    def _spellings(self, step: Step) -> Iterator[Step]:
        """The input as the run would hold it, which may lack some headers or some of a call's state."""
        step = self._normalise(step)
        if isinstance(step.input, Call):
            yield from (replace(step, input=call) for call in self._state.spellings(step.name, step.input))
            return
        for spelling in self._kept_headers.spellings(step):
            if spelling is not step and isinstance(sent := step.input, Request) and isinstance(spelling.input, Request):
                # Credentials are compared by rules of their own, also with a file that left them out.
                kept, secrets = spelling.input.headers, self._rules.secrets
                headers = tuple(h for h in sent.headers if h in kept or is_credential_header(h[0], secrets))
                spelling = replace(step, input=replace(sent, headers=headers))
            yield spelling

    def _try(self, step: Step, shape: Shape, candidate: IndexedStep) -> Attempt | None:
        attempt = self._explainer.attempt(candidate.started, step)
        if any(self.credentials.differences(attempt, self.credentials.presented(candidate.position), shape.presented)):
            return None
        if not self._explained(attempt, shape, candidate.values, candidate.ruled):
            return None
        if any(self._explainer.changed_constants(attempt, candidate.request_ids, shape.request_ids)):
            return None
        if shape.rpc != candidate.rpc:
            # A reply that comes on another connection could not be given the new id, and would go to another call.
            if self._exact or not has_rpc_answer(self._steps[candidate.position], _rpc_ids(candidate.rpc, shape.rpc)):
                return None
            attempt.adaptations += _changed(Reason.FRESH_ID, candidate.rpc, shape.rpc)
        return attempt

    def _explained(self, attempt: Attempt, shape: Shape, values: tuple[str, ...], ruled: dict[Path, Node]) -> bool:
        if ruled or shape.ruled:
            attempt.adaptations += _changed(Reason.RULE, ruled, shape.ruled)
        if values != shape.values:
            for spot, old, new in shape.unlike(values):
                is_barred = self._exact and spot.slot.sort is not SlotKind.CREDENTIAL
                if is_barred or self.credentials.objection(attempt, spot, old, new) is not None:
                    return False
        if self._exact:
            return not attempt.adaptations
        # An id cannot be renamed in one place and stay in another.
        return not attempt.renamings or attempt.renamings.keys().isdisjoint(_unchanged(values, shape.values))

    def play(self, match: Match) -> Hit | Miss:
        step, shape, candidate, attempt = match.step, match.shape, match.candidate, match.attempt
        self._played[candidate.position] = None
        self._instances.play(step, candidate.position)
        self._commit(attempt, _unchanged(candidate.values, shape.values))
        if candidate.is_expected:
            early = self._last if candidate.is_ordered else self._last_ordered
            if early and candidate.ended < early.started:
                return self._diagnosis.of_swap(step, candidate, early)
            self._last = max(self._last or candidate, candidate, key=lambda each: each.started)
            if candidate.is_ordered:
                self._last_ordered = max(self._last_ordered or candidate, candidate, key=lambda each: each.started)
        if attempt.adaptations:
            reasons = sorted({each.reason.value for each in attempt.adaptations})
            logger.debug("Step %d matched with explanations: %s.", candidate.position + 1, ", ".join(reasons))
        return Hit(candidate.position, tuple(attempt.adaptations), _rpc_ids(candidate.rpc, shape.rpc))

    def _commit(self, attempt: Attempt, unchanged: set[str]) -> None:
        self._explainer.commit(attempt, unchanged)
        self.credentials.commit(attempt, unchanged)

    def take_message(self, position: int, step: Step, recorded: Message, actual: Message, now: float) -> Hit | Miss:
        """Matches a message on a WebSocket that matched `step`, the recorded one at `position`."""
        old, new = self.shaper.of_message(step, recorded), self.shaper.of_message(step, actual)
        new_attempt = partial(self._explainer.attempt, step.started + recorded.at, replace(step, started=now))
        attempt = new_attempt()
        if old.key == new.key and self._explained(attempt, new, old.values, old.ruled):
            self._commit(attempt, _unchanged(old.values, new.values))
            return Hit(position, tuple(attempt.adaptations))
        return self._diagnosis.of_message(step, position, old, new, new_attempt())


def _absences(match: Match) -> int:
    """How many credentials one of the two has where the other has none."""
    return sum(ABSENT in pair for pair in match.attempt.guesses)


def _client_messages(step: Step) -> list[Message]:
    return [message for message in step.response.messages if message.from_client] if step.response else []


def _unchanged(old: Sequence[str], new: Sequence[str]) -> set[str]:
    return set(old) if old == new else set(compress(old, map(operator.eq, old, new)))


def _changed(reason: Reason, old: dict[Path, Node], new: dict[Path, Node]) -> list[Adaptation]:
    def described(values: dict[Path, Node], path: Path) -> str:
        value = values.get(path, "(absent)")
        return value if isinstance(value, str) else shown(value)

    unequal = (path for path in old | new if path not in old or path not in new or repr(old[path]) != repr(new[path]))
    return [Adaptation(reason, format_path(path), described(old, path), described(new, path)) for path in unequal]


def _rpc_ids(old: dict[Path, Node], new: dict[Path, Node]) -> dict[tuple[str, str], str]:
    return {
        (str(path[-1]), json.dumps(was)): json.dumps(new[path])
        for path, was in old.items()
        if was != new.get(path, was)
    }
