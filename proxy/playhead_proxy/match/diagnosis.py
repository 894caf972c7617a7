"""Works out what to tell the user about an input that matched nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from playhead_proxy.match import advice, noise, paths, rulebook
from playhead_proxy.match.credentials import Credentials
from playhead_proxy.match.difference import Difference, differences, shown
from playhead_proxy.match.excerpt import Excerpt
from playhead_proxy.match.explain import NO_EVIDENCE, Attempt, Explainer, Unexplained
from playhead_proxy.match.index import Index, Indexed
from playhead_proxy.match.miss import Miss
from playhead_proxy.match.rules import Rules
from playhead_proxy.match.shape import Shape, Shaper, Spot
from playhead_proxy.model import Kind, Request, Step
from playhead_proxy.text import count
from playhead_proxy.wire.dialects import ASPECTS

_COMPARED = 30
_DIFFERENCES = 50
_RULES_SHOWN = 5
_ASK_THE_DOCTOR = "If the agent does make a new id in each run, `playhead doctor` shows that, and finds the rule."
_EXACT = "--exact accepts no explanation"


class Diagnosis:
    def __init__(
        self,
        index: Index,
        explainer: Explainer,
        credentials: Credentials,
        rules: Rules,
        *,
        exact: bool,
        shaper: Shaper,
        load: Callable[[int], Step],
        is_played: Callable[[int], bool],
    ) -> None:
        self._index = index
        self._explainer, self._credentials = explainer, credentials
        self._prefix, self._file = rules.table_prefix, rules.file
        self._exact = exact
        self._offers_rules = rules.offers_rules and not exact
        self._shaper = shaper
        self._load = load
        self._is_played = is_played

    def of_step(self, step: Step, same_key: Sequence[Indexed], repeats: Sequence[int]) -> Miss:
        """`repeats` are the played steps that it would have matched."""
        if repeats:
            problem = f"was already played, as step {repeats[-1] + 1}; the run has it {count(len(repeats), 'time')}"
            return Miss(step.name, problem, repeats[-1])
        candidates = same_key[:_COMPARED] or self._index.resembling(step, self._is_played, _COMPARED)
        if not candidates:
            return self._unknown(step)
        shape = self._shaper.of_step(step)
        compared: list[tuple[int, int, int, tuple[Difference, ...]]] = []
        for candidate in candidates:
            found = self.compare(candidate, step, shape)
            compared.append((len(found), sum(each.size for each in found), len(compared), found))
        *_, best, found = min(compared)
        nearest = candidates[best]
        played = ", which has been played" if self._is_played(nearest.position) else ""
        miss = Miss(step.name, f"differs from step {nearest.position + 1}{played}", nearest.position, found)
        if played or not self._offers_rules:
            return miss
        rules = [self._rule(each) for each in found if each.path not in ("scheme", "host", "port")]
        if isinstance(step.input, Request) and len(rules) < len(found):
            alias = "alias", (("recorded", nearest.authority), ("now", step.input.authority))
            rules.append(alias if noise.may_be_an_alias(nearest.outline, step) else None)
        if aspects := self._tolerable(nearest, step):
            miss = replace(miss, tolerable=tuple(aspects))
        if None in rules or not self._cures(rulebook.parse(advice.tables(rules)), nearest, step):
            return replace(miss, hints=(_ASK_THE_DOCTOR,)) if all(each.why == NO_EVIDENCE for each in found) else miss
        return self._advised(miss, rules)

    def _rule(self, difference: Difference) -> advice.Rule | None:
        if difference.rule and noise.may_be_noise(difference, is_watched=self._explainer.is_watching):
            return advice.for_any_item(difference.rule)
        return None

    def _cures(self, more: Rules, nearest: Indexed, step: Step) -> bool:
        shaper = self._shaper.with_more(more)
        attempt = self._explainer.attempt(nearest.started, step.started, is_model_call=step.kind is Kind.LLM)
        old, new = shaper.of_step(self._load(nearest.position)), shaper.of_step(step)
        return old.key == new.key and not self._differences(old, new, attempt)

    def compare(self, recorded: Indexed, step: Step, shape: Shape | None = None) -> tuple[Difference, ...]:
        attempt = self._explainer.attempt(recorded.started, step.started, is_model_call=step.kind is Kind.LLM)
        old = self._shaper.of_step(self._load(recorded.position))
        return self._differences(old, shape or self._shaper.of_step(step), attempt)

    def _tolerable(self, nearest: Indexed, step: Step) -> list[str]:
        """The fewest aspects of a model call that cover all its differences, if some do."""

        def covers(aspects: Sequence[str]) -> bool:
            return self._cures(Rules(tolerate=frozenset(aspects)), nearest, step)

        if step.kind is not Kind.LLM or not covers(ASPECTS):
            return []
        return [aspect for aspect in ASPECTS if not covers([other for other in ASPECTS if other != aspect])]

    def of_message(self, step: Step, position: int, old: Shape, new: Shape, attempt: Attempt) -> Miss:
        found = self._differences(old, new, attempt)
        miss = Miss(step.name, f"sent a message that differs from the one in step {position + 1}", position, found)
        return self._advised(miss, [self._rule(each) for each in found])

    def of_choice(self, step: Step, one: Indexed, other: Indexed) -> Miss:
        first, second = sorted((one.position + 1, other.position + 1))
        problem = f"could be step {first} or step {second}, which had different credentials and got different answers"
        hint = "It has neither of the two. Send the recorded one, or unset its variable so that its dummy is used."
        return Miss(step.name, problem, one.position, hints=(hint,))

    def of_swap(self, step: Step, late: Indexed, early: Indexed) -> Miss:
        ordered = late if late.is_ordered else early
        problem = f"is step {late.position + 1}, but came after step {early.position + 1} ({early.name})"
        hint = f"It had ended before that step began, and step {ordered.position + 1} is declared to mutate."
        return Miss(step.name, problem, late.position, hints=(hint,))

    def _unknown(self, step: Step) -> Miss:
        if not isinstance(step.input, Request):
            return Miss(step.name, "was never recorded, and the run has nothing like it")
        known = self._index.has_address(step.input.authority)
        selector = step.name if known else f"host:{step.input.host}"
        problem = "was never recorded, and the run has nothing like it" + f" for {step.input.authority}" * (not known)
        rule = "ignore", (("step", selector),)
        return self._advised(Miss(step.name, problem), [rule if noise.may_be_ignored(step) else None])

    def _advised(self, miss: Miss, rules: Sequence[advice.Rule | None]) -> Miss:
        unique = dict.fromkeys(rules)
        if not self._offers_rules or None in unique or not 0 < len(unique) <= _RULES_SHOWN:
            return miss
        tables = tuple(advice.toml(rule, self._prefix) for rule in unique if rule)
        return replace(miss, remedy=f"add to {self._file}:", rules=tables)

    def _differences(self, old: Shape, new: Shape, attempt: Attempt) -> tuple[Difference, ...]:
        def objection(spot: Spot, was: str, now: str) -> str | None:
            known = len(attempt.adaptations)
            try:
                self._credentials.explain(attempt, spot, was, now)
            except Unexplained as why:
                return str(why)
            if self._exact and len(attempt.adaptations) > known:
                return _EXACT
            kept = was in attempt.renamings and was in new.values
            return "the recorded id also stands unchanged elsewhere in this input" if kept else None

        found = list(islice(differences(old.tree, new.tree, objection), _DIFFERENCES))
        # The body's format follows from the header that names it, or shows in the body's own difference.
        found = [each for each in found if each.path != "format"] or found
        known = len(attempt.adaptations)
        found += self._credentials.differences(attempt, old.presented, new.presented)
        for each in attempt.adaptations[known:] if self._exact else ():
            found.append(Difference(each.path, Excerpt("", each.recorded), Excerpt("", each.actual), _EXACT))
        set_aside = [(old.ruled, new.ruled, _EXACT)] * self._exact
        if not found:
            set_aside.append((old.rpc, new.rpc, _EXACT if self._exact else "its recorded answer came separately"))
        for was, now, why in set_aside:
            for path in was | now:
                if (a := shown(was.get(path))) != (b := shown(now.get(path))):
                    found.append(Difference(paths.written(path), Excerpt("", a), Excerpt("", b), why))
        return tuple(found)
