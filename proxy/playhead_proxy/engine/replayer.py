"""Answers inputs from one recorded run, and keeps account of what it did."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from playhead_proxy.engine.capture import TOO_LARGE
from playhead_proxy.engine.playback import Playback
from playhead_proxy.engine.refusal import refusal
from playhead_proxy.engine.report import Entry, Played, Report, Unplayed
from playhead_proxy.engine.steps import bodiless_step, http_step
from playhead_proxy.match.cursor import Cursor
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import FailureKind, Message, Outcome, Recording, Request, Response, Step
from playhead_proxy.redact import Redactor
from playhead_proxy.wire.codings import TooLarge


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    pace: float = 0.0


class Replayer:
    def __init__(self, recording: Recording, redactor: Redactor, options: Options, say: Callable[[str], None]) -> None:
        self.recording = recording
        self._redactor = redactor
        self._options = options
        self._say = say
        self._cursor = Cursor(recording.steps)
        self.entries: list[Entry] = []
        self._refused: dict[int, Step] = {}
        self._stopped = False
        self.failed = False

    def http(self, request: Request) -> Playback | Response:
        """What to play to the client, or the reply that tells it of a miss."""
        try:
            step = http_step(request, time.time(), self._redactor)
        except TooLarge:
            step = bodiless_step(request, time.time(), self._redactor)
            return self._refuse(step, Miss(step.name, f"cannot be replayed: {TOO_LARGE.message}"))
        found = self._cursor.take(step)
        if isinstance(found, Miss):
            return self._refuse(step, found)
        recorded = self.recording.steps[found.position]
        if cause := _unplayable(recorded):
            problem = f"is step {found.position + 1}, which cannot be replayed: {cause}"
            return self._refuse(step, Miss(step.name, problem, found.position))
        entry = Entry(step.name, step.started, Played.EXACT, found.position)
        self.entries.append(entry)
        return Playback(recorded, pace=self._options.pace, check=partial(self._check_message, entry), warn=self._say)

    def _refuse(self, step: Step, miss: Miss) -> Response:
        assert isinstance(step.input, Request)
        response = refusal(miss, step.input)
        self._refused[len(self.entries)] = replace(step, outcome=Outcome(step.started, response))
        self._missed(miss)
        return response

    def _check_message(self, entry: Entry, recorded: Message | None, actual: Message | None) -> Miss | None:
        assert entry.position is not None
        miss = None
        if recorded and actual:
            miss = self._cursor.compare(entry.position, recorded, self._redactor.message(actual))
        elif recorded and not self._stopped:
            miss = Miss(entry.name, f"was closed before it sent all the messages of step {entry.position + 1}")
        elif actual:
            miss = Miss(entry.name, f"sent more messages than step {entry.position + 1} has")
        if miss:
            entry.outcome, entry.miss = Played.MISS, miss
            self._announce(miss)
        return miss

    def blocked(self, address: str, problem: str) -> None:
        self._missed(Miss(self._redactor.text(f"a connection to {address}"), problem))

    def _missed(self, miss: Miss) -> None:
        self.entries.append(Entry(miss.name, time.time(), Played.MISS, miss=miss))
        self._announce(miss)

    def _announce(self, miss: Miss) -> None:
        self._say("miss: " + "\n".join(miss.lines()))

    def crashed(self, error: BaseException) -> None:
        self.failed = True
        self._say(self._redactor.text(f"failed: {type(error).__name__}: {error}"))

    def stop(self) -> None:
        """From here on, it is Playhead that closes connections, not their clients."""
        self._stopped = True

    def report(self) -> Report:
        steps = self.recording.steps
        unplayed = tuple(Unplayed(position, steps[position].name) for position in self._cursor.unplayed())
        return Report(tuple(self.entries), unplayed)

    def steps(self) -> Iterator[Step]:
        """This replay as the steps of a run of its own."""
        for index, entry in enumerate(self.entries):
            if index in self._refused:
                yield self._refused[index]
            elif entry.position is not None:
                step = self.recording.steps[entry.position]
                assert step.outcome
                outcome = replace(step.outcome, ended=entry.started + step.outcome.ended - step.started)
                yield replace(step, started=entry.started, outcome=outcome)


def _unplayable(step: Step) -> str | None:
    if step.outcome is None:
        return "the recording was interrupted before its reply"
    failure = step.outcome.failure
    return failure.message if failure and failure.kind is FailureKind.LOST else None
