"""Model calls that extend one another form a thread: one conversation among the many that a run may hold."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Kind, Recording, Step
from playhead_proxy.related import borrowing, prelude, trimming, values
from playhead_proxy.related.borrowing import Borrowed
from playhead_proxy.related.ownership import Execution
from playhead_proxy.related.values import Values
from playhead_proxy.text import count
from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import Answer, ModelCall, Turn

_AROUND = 60.0
"""Seconds before a thread's first call and after its last in which other calls are taken to belong to it."""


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
    """A run's threads as executions, each with the calls that it may have made."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.execution = cache(self._read_execution)
        self._calls: dict[int, list[int]] = defaultdict(list)
        self._outlines: list[tuple[str, str | None, float, float]] = []
        self.numbers: dict[int, int] = {}
        """The thread of each model call, by its position."""
        threads, carried, inbound = Threads(), prelude.ids_in(recording), list[int]()
        self._common: list[int] = []
        """What every thread needs: the prelude, and the request that started the run."""
        for position, step in enumerate(recording.steps):
            if step.kind is Kind.INBOUND:
                inbound.append(position)
            elif step.id in carried and step.kind is not Kind.LLM:
                self._common.append(position)
            call = decode(step) if step.kind is Kind.LLM else None
            self._outlines.append(
                (step.id, step.parent, step.started, step.outcome.ended if step.outcome else step.started)
            )
            if link := threads.add(position + 1, call) if isinstance(call, ModelCall) else None:
                self.numbers[position] = link.thread
                self._calls[link.thread].append(position)
        self._common += inbound if len(inbound) == 1 else []

    def _span(self, number: int) -> tuple[float, float]:
        calls = [self._outlines[position] for position in self._calls[number]]
        return calls[0][2], max(ended for *_, ended in calls)

    def _reach(self, number: int) -> tuple[float, float]:
        """A minute each way, but not into a thread that ended before this one or began after it."""
        first, last = self._span(number)
        start = max([first - _AROUND, *(end for _, end in self._spans if end <= first)])
        return start, min([last + _AROUND, *(begin for begin, _ in self._spans if begin >= last)])

    @cached_property
    def _spans(self) -> list[tuple[float, float]]:
        return list(map(self._span, self._calls))

    def _read_execution(self, number: int) -> Execution:
        first, last = self._span(number)
        known = values.of_steps(self._recording.steps[position] for position in self._calls[number])
        return Execution(known, first, last, (first - _AROUND, last + _AROUND))

    def others(self, number: int) -> list[Execution]:
        first, last = self._span(number)
        near = (
            other
            for other, (begin, end) in zip(self._calls, self._spans, strict=True)
            if other != number and begin <= last + 2 * _AROUND and end >= first - 2 * _AROUND
        )
        return list(map(self.execution, near))

    def around(self, number: int) -> tuple[list[int], list[Step], Borrowed]:
        """The positions of its model calls and their parents, the calls in its time, and what it takes of those."""
        if number not in self._calls:
            run_id = self._recording.run.id
            raise PlayheadError(f"there is no thread {number}: run {run_id} has {count(len(self._calls), 'thread')}")
        inside = self.with_parents([*self._calls[number], *self._common])
        (start, end), mine, others = self._reach(number), self.execution(number), self.others(number)
        elsewhere = set(self.with_parents(self.numbers)) | set(inside)
        times = [(at, started) for at, (_, _, started, _) in enumerate(self._outlines) if at not in elsewhere]
        pool = [self._recording.steps[at] for at, started in times if mine.reach[0] <= started <= mine.reach[1]]
        # With no other conversation near, whatever follows its first call is its own.
        mine = mine if others else replace(mine, ended=end)
        is_apart = all(each.ended <= mine.started or mine.ended <= each.started for each in others)
        found = borrowing.borrow(pool, [mine, *others], (), trusts_time=is_apart, takes_late=True)
        steps = [step for step in found.steps if step.id in found.own or start <= step.started <= end]
        sign_ins = self._sources([*map(self._recording.steps.__getitem__, inside), *steps], found.own)
        return sorted({*inside, *sign_ins}), pool, replace(found, steps=steps)

    def _sources(self, steps: Sequence[Step], own: Container[str]) -> list[int]:
        """The earlier steps that handed out the tokens which the thread's own steps carry, however long before."""
        ids = {step.id for step in steps}
        tied = [step for step in steps if step.id in own or step.kind is Kind.LLM]
        wanted = Values.union(map(values.sent, tied)).credentials - Values.union(map(values.told, steps)).credentials
        found, last = [], max(step.started for step in tied)
        for position, (id, _, started, _) in reversed(list(enumerate(self._outlines))) if wanted else ():
            if started < last and id not in ids and position not in self.numbers:
                step = self._recording.steps[position]
                if given := wanted & values.told(step).credentials - values.sent(step).credentials:
                    found.append(position)
                    wanted = wanted - given | values.sent(step).credentials
        return found

    def with_parents(self, positions: Iterable[int]) -> list[int]:
        chosen = {self._outlines[position][0] for position in positions}
        for id, parent, *_ in reversed(self._outlines):
            if id in chosen and parent:
                chosen.add(parent)
        return self.positions(chosen)

    def positions(self, ids: Container[str]) -> list[int]:
        return [position for position, (id, *_) in enumerate(self._outlines) if id in ids]


def positions(recording: Recording, number: int) -> list[int]:
    """The steps of one thread, and the calls around it that are not another's and not in doubt."""
    conversations = Conversations(recording)
    inside, _, found = conversations.around(number)
    certain = conversations.positions({step.id for step in found.steps if not borrowing.is_withheld(step)})
    return conversations.with_parents([*inside, *certain])


def renumbered(number: int, recording: Recording, copy: Recording) -> int:
    """The thread's number in a copy that has gained or lost steps. One that only the copy has keeps its number."""
    ids = {recording.steps[at].id for at, each in Conversations(recording).numbers.items() if each == number}
    return next((each for at, each in Conversations(copy).numbers.items() if copy.steps[at].id in ids), number)


def narrowed(recording: Recording, number: int) -> Recording:
    """One thread as a run of its own, with nothing of the others'."""
    conversations = Conversations(recording)
    inside, pool, found = conversations.around(number)
    own = [recording.steps[position] for position in inside]
    mine, near = conversations.execution(number), conversations.others(number)
    crowd = 1 + sum(each.started < mine.ended and mine.started < each.ended for each in near)
    shared = borrowing.without_strangers(found, own, pool, crowd)
    taken = {step.id: step for step in shared.steps}
    chosen = set(conversations.with_parents([*inside, *conversations.positions(taken)]))
    steps, dropped = list[Step](), list[Step]()
    for position, step in enumerate(recording.steps):
        if position in chosen:
            steps.append(taken.get(step.id, step))
        else:
            dropped.append(step)
    others = Values.union(each.values for each in near)
    # It no longer holds many executions, and has no use for the cuts beside it.
    pins = replace(recording.run.pins, ambient=False, neighbours=None, models=None)
    notes = [*recording.notes, shared.note(len(pool)), *borrowing.lacking(found, shared)]
    return trimming.with_only(Recording(replace(recording.run, pins=pins), steps, notes), steps, dropped, others)
