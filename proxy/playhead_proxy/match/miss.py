"""What to tell the user about an input that matched nothing, in the one wording that the terminal and replies share.

One miss cannot show that a value is noise; `playhead doctor` can, by replaying twice. So a miss offers a rule only
for a value that is labelled as a fact about the machine, or for an id of a kind that clients make where no hook could
see it made. An amount, a name or a word of a prompt never gets one.
"""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from playhead_proxy.match import clocks, difference
from playhead_proxy.match.canonical import Path, format_path
from playhead_proxy.match.difference import Difference, Excerpt, SuggestedRule, differences, shown
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.explain import NO_EVIDENCE, Attempt, Explainer
from playhead_proxy.match.index import IndexedStep, StepIndex
from playhead_proxy.match.rules import Rules
from playhead_proxy.match.shape import Shape, Shaper, Spot
from playhead_proxy.match.slots import SlotKind, SlotScanner, names_client_id
from playhead_proxy.model import Call, Kind, Recording, Request, Step
from playhead_proxy.text import clip, count, printable
from playhead_proxy.wire.aspects import ASPECTS

_DIFFERENCES_SHOWN = 5

_LAST_NAME = re.compile(r"([\w-]+)\W*$")
_MACHINE_FIELD = re.compile(r"(?:x-)?(?:p?pid|process[-_]?id|host[-_]?name|build|nonce|uptime|(?:elapsed|latency)\w*)")
_MACHINE_WORDS = re.compile(r"\b(?:you(?: are)? run(?:ning)? on|host ?name|pid|uptime|wall time|elapsed)\W+[\w.-]*$")
_SECONDS = re.compile(r"[\d.]+ ?(?:ms|s|seconds)\b")
_MADE_BY_CLIENTS = re.compile(r"session|trace|span|correlation|nonce|cache|call|tool_use|messageid|event_id|filename")
_TEMPORARY = re.compile(r"tmp[\w.]{8,}")
# Telemetry, or a check for a new release.
_HOUSEKEEPING = re.compile(r"\b(?:telemetry|metrics|analytics)\b|^GET (?:pypi\.org|registry\.npmjs\.org)/")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

_COMPARED = 30
_DIFFERENCES = 50
_RULES_SHOWN = 5
_ASK_THE_DOCTOR = "If the agent does make a new id in each run, `playhead doctor` shows that, and finds the rule."
_EXACT = "--exact accepts no explanation"


@dataclass(frozen=True, slots=True)
class Miss:
    name: str
    problem: str
    """Completes a sentence that starts with `name`."""
    nearest: int | None = None
    """The position in the run of the step that is most like the input."""
    differences: tuple[Difference, ...] = ()
    hints: tuple[str, ...] = ()
    remedy: str = ""
    """Completes "If this is harmless, ..."."""
    rules: tuple[str, ...] = ()
    """TOML tables."""
    tolerable: tuple[str, ...] = ()
    """The aspects of a model call that cover all its differences."""

    def lines(self) -> list[str]:
        lines = [f"{clip(self.name, 200)} {self.problem}"]
        for each in self.differences[:_DIFFERENCES_SHOWN]:
            now = each.actual
            lines += [f"  {clip(each.path, 200)}", f"    recorded: {each.recorded}", f"    now:      {now}"]
            if len(now.before) + len(now.after) > 2:
                lines.append(" " * (14 + len(printable(now.before))) + "^" * max(1, len(printable(now.changed))))
            if each.why:
                lines.append(f"    not adapted: {each.why}")
        if (more := len(self.differences) - _DIFFERENCES_SHOWN) > 0:
            lines.append(f"  and {count(more, 'more difference')}")
        if self.tolerable:
            flag = f"--tolerate {','.join(self.tolerable)}"
            lines.append(f"  {flag} would accept this, and any other such edit, but the old answer does not test it.")
        lines += [f"  {hint}" for hint in self.hints]
        if self.remedy:
            lines.append(f"  If this is harmless, {self.remedy}")
        lines += [f"    {line}" for rule in self.rules for line in rule.split("\n")]
        return [printable(line) for line in lines]

    def summary(self) -> str:
        """One line, for a client that shows only a reason phrase."""
        text = f"{clip(self.name, 200)} {self.problem}"
        for first in self.differences[:1]:
            text += f": {clip(first.path, 200)} was {first.recorded}, now {first.actual}"
        return printable(text)


@dataclass(frozen=True)
class Diagnosis:
    index: StepIndex
    live: RunContext
    explainer: Explainer
    shaper: Shaper
    rules: Rules
    steps: Sequence[Step]
    played: Container[int]
    exact: bool

    @property
    def _offers_rules(self) -> bool:
        return self.rules.offers_rules and not self.exact

    def of_step(self, step: Step, same_key: Sequence[IndexedStep], repeats: Sequence[int]) -> Miss:
        """`repeats` are the played steps that it would have matched."""
        if repeats:
            problem = f"was already played, as step {repeats[-1] + 1}; the run has it {count(len(repeats), 'time')}"
            return Miss(step.name, problem, repeats[-1])
        candidates = same_key[:_COMPARED] or self.index.resembling(step, self.played.__contains__, _COMPARED)
        if not candidates:
            return self._unknown(step)
        shape = self.shaper.of_step(step)
        compared = ((each, self.compare(each, step, shape)) for each in candidates)
        nearest, found = min(compared, key=lambda pair: (len(pair[1]), sum(each.size for each in pair[1])))
        played = ", which has been played" if nearest.position in self.played else ""
        miss = Miss(step.name, f"differs from step {nearest.position + 1}{played}", nearest.position, found)
        if played or not self._offers_rules:
            return miss
        rules = [self._rule(each) for each in found if each.path not in ("scheme", "host", "port")]
        if isinstance(now := step.input, Request) and len(rules) < len(found):
            rules.append(_alias(nearest.outline.input, now))
        miss = replace(miss, tolerable=self._tolerable(nearest, step))
        if None in rules or not self._cures(difference.as_rules(rules), nearest, step):
            return replace(miss, hints=(_ASK_THE_DOCTOR,)) if all(each.why == NO_EVIDENCE for each in found) else miss
        return self._advised(miss, rules)

    def _rule(self, found: Difference) -> SuggestedRule | None:
        is_noise = _may_be_noise(found, is_watched=self.live.made.draws.is_watched)
        return difference.for_any_item(found.rule) if found.rule and is_noise else None

    def _cures(self, more: Rules, nearest: IndexedStep, step: Step) -> bool:
        shaper = self.shaper.with_more(more)
        old, new = shaper.of_step(self.steps[nearest.position]), shaper.of_step(step)
        return old.key == new.key and not self._differences(old, new, Attempt(nearest.started, step))

    def compare(self, recorded: IndexedStep, step: Step, shape: Shape | None = None) -> tuple[Difference, ...]:
        old = self.shaper.of_step(self.steps[recorded.position])
        return self._differences(old, shape or self.shaper.of_step(step), Attempt(recorded.started, step))

    def _tolerable(self, nearest: IndexedStep, step: Step) -> tuple[str, ...]:
        """The fewest aspects of a model call that cover all its differences, if some do."""

        def covers(aspects: Sequence[str]) -> bool:
            return self._cures(Rules(tolerate=frozenset(aspects)), nearest, step)

        if step.kind is not Kind.LLM or not covers(ASPECTS):
            return ()
        return tuple(aspect for aspect in ASPECTS if not covers([other for other in ASPECTS if other != aspect]))

    def of_message(self, step: Step, position: int, old: Shape, new: Shape, attempt: Attempt) -> Miss:
        found = self._differences(old, new, attempt)
        miss = Miss(step.name, f"sent a message that differs from the one in step {position + 1}", position, found)
        return self._advised(miss, [self._rule(each) for each in found])

    def _unknown(self, step: Step) -> Miss:
        problem, selector = "was never recorded, and the run has nothing like it", step.name
        if not isinstance(step.input, Request):
            return Miss(step.name, problem)
        if not self.index.has_address(step.input.authority):
            problem, selector = f"{problem} for {step.input.authority}", f"host:{step.input.host}"
        is_housekeeping = step.kind is Kind.HTTP and _HOUSEKEEPING.search(step.name)
        return self._advised(Miss(step.name, problem), [("ignore", (("step", selector),))] if is_housekeeping else [])

    def _advised(self, miss: Miss, rules: Sequence[SuggestedRule | None]) -> Miss:
        unique = dict.fromkeys(rules)
        if not self._offers_rules or None in unique or not 0 < len(unique) <= _RULES_SHOWN:
            return miss
        tables = tuple(difference.rule_as_toml(rule, self.rules.table_prefix) for rule in unique if rule)
        return replace(miss, remedy=f"add to {self.rules.file}:", rules=tables)

    def _differences(self, old: Shape, new: Shape, attempt: Attempt) -> tuple[Difference, ...]:
        def objection(spot: Spot, was: str, now: str) -> str | None:
            known = len(attempt.adaptations)
            if (why := self.explainer.objection(attempt, spot, was, now)) is not None:
                return why
            if self.exact and len(attempt.adaptations) > known:
                return _EXACT
            kept = was in attempt.renamings and was in new.values
            return "the recorded id also stands unchanged elsewhere in this input" if kept else None

        found = list(islice(differences(old.tree, new.tree, objection), _DIFFERENCES))
        # The body's format follows from the header that names it, or shows in the body's own difference.
        found = [each for each in found if each.path != "format"] or found
        known = len(attempt.adaptations)
        found += self.explainer.differences(attempt, old, new)
        for each in attempt.adaptations[known:] if self.exact else ():
            found.append(Difference(each.path, Excerpt("", each.recorded), Excerpt("", each.actual), _EXACT))
        found += self.explainer.changed_constants(attempt, old, new)
        set_aside = [(old.ruled, new.ruled, _EXACT)] if self.exact else []
        if not found:
            set_aside.append((old.rpc, new.rpc, _EXACT if self.exact else "its recorded answer came separately"))
        for was, now, why in set_aside:
            for path in was | now:
                if (a := shown(was.get(path))) != (b := shown(now.get(path))):
                    found.append(Difference(format_path(path), Excerpt("", a), Excerpt("", b), why))
        return tuple(found)


def _may_be_noise(change: Difference, *, is_watched: bool) -> bool:
    """With `is_watched`, the start-up hook would have seen the agent make an id."""
    if change.why not in ("", NO_EVIDENCE):
        return False
    old, new = change.recorded, change.actual
    path, before = change.path.lower(), new.before.lower()
    field, word = (found[1] if (found := _LAST_NAME.search(text)) else "" for text in (path, before))
    if _MACHINE_FIELD.fullmatch(field) or _MACHINE_WORDS.search(before):
        return True
    if word == "took" and _SECONDS.match(new.changed + new.after):
        return True
    if is_watched or change.why != NO_EVIDENCE:
        return False
    is_temporary = all(_TEMPORARY.match(each.changed) for each in (old, new))
    is_named = names_client_id(field) or names_client_id(word)
    holder = "".join(re.findall(r"[a-z_-]+", path)[-2:]) if field == "id" else field
    return is_temporary or is_named or bool(_MADE_BY_CLIENTS.search(f"{holder} {word}"))


def _alias(recorded: Request | Call, now: Request) -> SuggestedRule | None:
    """A service that now runs on this machine is the same service. Another remote host may not be."""
    if isinstance(recorded, Request) and (recorded.host in _LOOPBACK or now.host in _LOOPBACK):
        return "alias", (("recorded", recorded.authority), ("now", now.authority))
    return None


def date_warnings(recording: Recording, rules: Rules) -> Iterator[tuple[Step, Path, str]]:
    """What matches today and will miss on another day: the run's own date, outside a model call."""
    shaper = Shaper(rules, SlotScanner())
    side = RunContext.of(recording)
    for step in recording.steps:
        if step.kind is not Kind.LLM and not rules.ignores(step):
            window = clocks.Window(side.started, step.started, side.zone)
            shape = shaper.of_step(step)
            for spot, value in zip(shape.spots(), shape.values, strict=True):
                ways = clocks.readings(value, window) if spot.slot.sort is SlotKind.VALUE else ()
                if ways and not any(way.has_time for way in ways):
                    yield step, spot.path, value
