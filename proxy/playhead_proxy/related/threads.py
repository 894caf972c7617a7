"""Model calls that extend one another form a thread: one conversation among the many that a run may hold."""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Kind, Recording, Step
from playhead_proxy.related import borrowing, ownership, prelude, trimming, values
from playhead_proxy.related.borrowing import Loan
from playhead_proxy.related.ownership import Execution, Tie
from playhead_proxy.related.values import Values
from playhead_proxy.text import count
from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import Answer, ModelCall, Turn

_AROUND_S = 60.0
"""Seconds before a thread's first call and after its last in which other calls may belong to it."""
_WINDOW_S = 120.0
"""The evidence is weighed once for all the threads that begin within this time."""


@dataclass(slots=True)
class Link:
    """One model call's place in its thread."""

    index: int
    thread: int
    call: ModelCall
    """Without its messages."""
    length: int
    extends: "Link | None" = None
    known: int = 0
    """How many of its messages stood in the call that it extends, or in that call's answer."""
    is_extended: bool = False


class Threads:
    def __init__(self) -> None:
        self.count = 0
        self._by_history: dict[int, list[Link]] = {}
        self._by_answer: dict[str, Link] = {}

    def add(self, index: int, call: ModelCall) -> Link | None:
        """None for a call that holds no conversation, as for embeddings."""
        messages = call.prompt.messages
        if "embed" in call.dialect or not (messages or call.prompt.continues):
            return None
        # The system prompt is left out: it often holds a clock, and changes at a handoff.
        histories = list(accumulate(messages, lambda so_far, turn: hash((so_far, _identity(turn))), initial=0))
        earlier, known = self._by_answer.get(call.prompt.continues), 0
        if earlier is None and (earlier := self._extended(messages, histories)):
            known = earlier.length + _repeats(messages[earlier.length :], earlier.call.answer)
        if earlier:
            earlier.is_extended = True
        else:
            self.count += 1
        bare = replace(call, prompt=replace(call.prompt, messages=()))
        link = Link(index, earlier.thread if earlier else self.count, bare, len(messages), earlier, known)
        self._by_history.setdefault(histories[-1], []).append(link)
        if call.answer.id:
            self._by_answer[call.answer.id] = link
        return link

    def _extended(self, messages: tuple[Turn, ...], histories: list[int]) -> Link | None:
        for length in range(len(messages), 0, -1):
            links = self._by_history.get(histories[length], [])[::-1]
            if length == len(messages):
                # The same prompt again is a retry if it failed, and otherwise somebody else's conversation.
                links = [link for link in links if not link.is_extended and _has_failed(link.call.answer)]
            if links:
                return max(
                    links, key=lambda link: (_repeats(messages[length:], link.call.answer), not link.is_extended)
                )
        return None


def _identity(turn: Turn) -> object:
    calls = tuple((call.id, call.name, json.dumps(call.arguments, sort_keys=True)) for call in turn.tool_calls)
    return turn.role, turn.text, calls, turn.tool_results, turn.attachments


def _has_failed(answer: Answer) -> bool:
    return bool(answer.error) or not (answer.finish_reason or answer.text or answer.tool_calls)


def _repeats(following: tuple[Turn, ...], answer: Answer) -> int:
    """How many of these turns only say again what the model answered. Some dialects give each tool call a turn."""
    for position, turn in enumerate(following):
        made = {(call.id, call.name) for call in answer.tool_calls}
        same_calls = all((call.id, call.name) in made or ("", call.name) in made for call in turn.tool_calls)
        if turn.role != "assistant" or turn.text.strip() not in ("", answer.text.strip()) or not same_calls:
            return position
    return len(following)


class Conversations:
    """A run's threads as executions, each with the calls that it may have made. Steps are named by their positions."""

    def __init__(self, recording: Recording) -> None:
        self._run, self._steps = recording.run, recording.steps
        self.execution, self._ties = cache(self._read_execution), cache(self._read_ties)
        self.numbers: dict[int, int] = {}
        """The thread of each model call."""
        self.position: dict[str, int] = {}
        self._parents: list[str | None] = []
        self._calls: dict[int, list[int]] = defaultdict(list)
        self._spans: dict[int, tuple[float, float]] = {}
        self._common: list[int] = []
        """What every thread needs: the prelude, and the request that started the run."""
        threads, carried, inbound, starts = Threads(), prelude.ids_in(recording), list[int](), list[float]()
        for position, step in enumerate(recording.steps):
            self.position[step.id] = position
            self._parents.append(step.parent)
            starts.append(step.started)
            call = decode(step) if step.kind is Kind.LLM else None
            if isinstance(call, ModelCall) and (link := threads.add(position + 1, call)):
                self.numbers[position] = link.thread
                self._calls[link.thread].append(position)
                first, last = self._spans.get(link.thread, (step.started, step.started))
                self._spans[link.thread] = first, max(last, step.outcome.ended if step.outcome else step.started)
            elif step.kind is Kind.INBOUND:
                inbound.append(position)
            elif step.id in carried and step.kind is not Kind.LLM:
                self._common.append(position)
        self._common += inbound if len(inbound) == 1 else []
        placed = self.with_parents([*self.numbers, *self._common])
        self._loose = sorted((started, at) for at, started in enumerate(starts) if at not in placed)

    def with_parents(self, positions: Iterable[int]) -> set[int]:
        found: set[int] = set()
        for start in positions:
            at: int | None = start
            while at is not None and at not in found:
                found.add(at)
                at = self.position.get(self._parents[at] or "")
        return found

    def _loose_steps(self, start: float, end: float) -> list[Step]:
        """Those that began in this time, and are no part of a thread's model calls."""
        some = self._loose[bisect_left(self._loose, (start, -1)) : bisect_right(self._loose, (end, len(self._steps)))]
        return [self._steps[position] for _, position in some]

    def _near(self, first: float, last: float) -> dict[int, tuple[float, float]]:
        """The spans of the threads that could have made a call which one with this span could have made."""
        start, end = first - 2 * _AROUND_S, last + 2 * _AROUND_S
        return {number: span for number, span in self._spans.items() if span[0] <= end and span[1] >= start}

    def others(self, number: int) -> dict[int, tuple[float, float]]:
        return {other: span for other, span in self._near(*self._spans[number]).items() if other != number}

    def overlapping(self, number: int) -> int:
        first, last = self._spans[number]
        return sum(begin < last and first < end for begin, end in self.others(number).values())

    def _read_execution(self, number: int) -> Execution:
        first, last = self._spans[number]
        known = values.of_steps(self._steps[position] for position in self._calls[number])
        # With no other conversation near, whatever follows its first call is its own.
        ended = last if self.others(number) else last + _AROUND_S
        return Execution(known, first, ended, (first - _AROUND_S, last + _AROUND_S), (), not self.overlapping(number))

    def _window(self, number: int) -> float:
        return (self._spans[number][0] - self._spans[1][0]) // _WINDOW_S

    def _read_ties(self, window: float) -> dict[str, Tie]:
        spans = [span for number, span in self._spans.items() if self._window(number) == window]
        first, last = min(begin for begin, _ in spans), max(end for _, end in spans)
        executions = {number: self.execution(number) for number in self._near(first, last)}
        return ownership.ties(self._loose_steps(first - _AROUND_S, last + _AROUND_S), executions)

    def own(self, number: int) -> set[int]:
        """Its model calls, and the steps that are tied to it alone."""
        tied = (self.position[id] for id, tie in self._ties(self._window(number)).items() if tie.is_only(number))
        return self.with_parents([*self._calls[number], *self._common]).union(tied)

    def around(self, number: int) -> tuple[set[int], Loan]:
        """Its model calls with the steps that they need, and what it takes of the other calls in its time."""
        if number not in self._spans:
            has = count(len(self._spans), "thread")
            raise PlayheadError(f"there is no thread {number}: run {self._run.id} has {has}")
        (first, last), mine, others = self._spans[number], self.execution(number), self.others(number)
        executions = {each: self.execution(each) for each in (number, *others)}
        loan = borrowing.borrow(self._loose_steps(*mine.reach), self._ties(self._window(number)), number, executions)
        # An untied call is not sought inside a thread that ended before this one, or began after it.
        start = max([mine.reach[0], *(end for _, end in others.values() if end <= first)])
        end = min([mine.reach[1], *(begin for begin, _ in others.values() if begin >= last)])
        taken = [step for step in loan.steps if step.id in loan.own or start <= step.started <= end]
        inside = self.with_parents([*self._calls[number], *self._common])
        steps = [*map(self._steps.__getitem__, inside), *taken]
        tied = [step for step in steps if step.id in loan.own or step.kind is Kind.LLM]
        tokens = Values.union(map(values.sent, tied)).credentials - Values.union(map(values.told, steps)).credentials
        latest, ids = max(step.started for step in tied), {step.id for step in steps}
        earlier = (self._steps[at] for started, at in reversed(self._loose) if started < latest)
        sign_ins = ownership.sources(tokens, (step for step in earlier if step.id not in ids))
        return inside.union(self.position[id] for id in sign_ins), replace(loan, steps=taken)


def positions(recording: Recording, number: int) -> list[int]:
    """The steps of one thread, and the calls around it that are not another's and not in doubt."""
    conversations = Conversations(recording)
    inside, loan = conversations.around(number)
    certain = (conversations.position[step.id] for step in loan.steps if not borrowing.is_withheld(step))
    return sorted(conversations.with_parents([*inside, *certain]))


def renumbered(number: int, recording: Recording, copy: Recording) -> int:
    """The thread's number in a copy that has gained or lost steps. One that only the copy has keeps its number."""
    ids = {recording.steps[at].id for at, each in Conversations(recording).numbers.items() if each == number}
    return next((each for at, each in Conversations(copy).numbers.items() if copy.steps[at].id in ids), number)


def narrowed(recording: Recording, number: int) -> Recording:
    """One thread as a run of its own, with nothing of the others'."""
    conversations = Conversations(recording)
    inside, loan = conversations.around(number)
    own = [recording.steps[position] for position in inside]
    loan = trimming.without_strangers(loan, own, crowd=1 + conversations.overlapping(number))
    taken = {conversations.position[step.id]: step for step in loan.steps}
    chosen = conversations.with_parents([*inside, *taken])
    steps = [taken.get(position) or recording.steps[position] for position in sorted(chosen)]
    dropped = [step for position, step in enumerate(recording.steps) if position not in chosen]
    # It no longer holds many executions, and has no use for the cuts beside it.
    run = replace(recording.run, pins=replace(recording.run.pins, ambient=False, neighbours=None, models=None))
    others = map(conversations.execution, conversations.others(number))
    return trimming.trimmed(Recording(run, steps, [*recording.notes, *loan.notes]), dropped, others)
