"""Answers inputs from one recorded run, and keeps account of what it did."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.playback import Playback
from playhead_proxy.engine.refusal import IGNORED, refusal
from playhead_proxy.engine.release import Release
from playhead_proxy.engine.report import Entry, Played, Report, Unplayed
from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.engine.transcript import Transcript
from playhead_proxy.insight.pins import likely_causes
from playhead_proxy.match.cursor import Cursor, Hit
from playhead_proxy.match.evidence import Side
from playhead_proxy.match.miss import Miss
from playhead_proxy.match.renaming import renamed
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import FailureKind, Json, Kind, Message, Outcome, Recording, Request, Response, Step
from playhead_proxy.redact import Redactor


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    rules: Rules = field(default_factory=Rules)
    pace: float = 0.0
    exact: bool = False
    partial: bool = False
    only: frozenset[int] | None = None
    """The positions of the steps that may answer, if not all."""
    allowed: frozenset[tuple[str, int]] = frozenset()
    """Hosts and ports that the user lets the agent reach."""


class Replayer:
    def __init__(
        self,
        recording: Recording,
        live: Side,
        redactor: Redactor,
        options: Options,
        say: Callable[[str], None],
        pins_now: Callable[[], Mapping[str, Json]] = dict,
    ) -> None:
        self.recording = recording
        self.options = options
        self.entries: list[Entry] = []
        self.transcript = Transcript()
        self.failed = False
        self._redactor = redactor
        self._say = say
        self._pins_now = pins_now
        self._cursor = Cursor(
            recording.steps,
            Side.of(recording),
            live,
            options.rules,
            exact=options.exact,
            redact=self._redacted,
            only=options.only,
            lacks_headers="imported" in recording.run.pins,
        )
        # In a partial replay, most steps that have not been asked for never will be.
        self._release = Release(self._cursor.index.steps, grace=0.1 if options.partial else 2.0)
        for step in self._cursor.index.steps:
            if options.only is not None and step.position not in options.only:
                self._release.lane(step.position).give_up()
        self._first_miss: Miss | None = None
        self._ignored: list[str] = []
        self._stopped = False

    def _redacted(self, step: Step) -> Step:
        return replace(step, input=self._redactor.request(step.input)) if isinstance(step.input, Request) else step

    def http(self, request: Request) -> Playback | Response | Capture:
        """A recorded step to play, a reply of our own, or what is to watch a request that the user has allowed out."""
        step = http_step(request, time.time(), self._redactor)
        if self.options.rules.ignores(step):
            return self._ignore(step)
        if self.allows(request.host, request.port) and not self._cursor.index.has_address(request.authority):
            return self._forward(step)
        if cause := step.outcome and _unplayable(step):
            return self._refuse(step, Miss(step.name, f"cannot be replayed: {cause}"))
        hit = self._cursor.take(step)
        if isinstance(hit, Miss):
            return self._refuse(step, hit)
        recorded = self.recording.steps[hit.position]
        if cause := _unplayable(recorded):
            problem = f"is step {hit.position + 1}, which cannot be replayed: {cause}"
            return self._refuse(step, Miss(step.name, problem, hit.position))
        entry = Entry(step.name, Played.ADAPTED if hit.adaptations else Played.EXACT, hit.position, [*hit.adaptations])
        load = partial(self.recording.steps.__getitem__, hit.position)
        outcome = partial(self._served, hit, step.started)
        self.transcript.add(len(self.entries), step, outcome, None if hit.adaptations else load)
        self.entries.append(entry)
        return self._playback(recorded, hit, partial(self._check_message, entry, recorded))

    def _playback(
        self, step: Step, hit: Hit, check: Callable[[Message | None, Message | None], Miss | None]
    ) -> Playback:
        return Playback(
            step,
            pace=self.options.pace,
            lane=self._release.lane(hit.position),
            adapt=lambda response: self._redactor.restored(renamed(response, self._cursor.renamings, hit.rpc_ids)),
            check=check,
            warn=self._say,
        )

    def _served(self, hit: Hit, started: float) -> Outcome:
        recorded = self.recording.steps[hit.position]
        assert recorded.outcome
        result = recorded.outcome.result
        if isinstance(result, Response):
            result = renamed(result, self._cursor.renamings, hit.rpc_ids)
        return Outcome(started + recorded.outcome.ended - recorded.started, result, recorded.outcome.failure)

    def _ignore(self, step: Step) -> Playback | Response:
        self._ignored.append(step.name)
        hit = self._cursor.take(step, quietly=True)
        recorded = self.recording.steps[hit.position] if isinstance(hit, Hit) else None
        if isinstance(hit, Hit) and recorded and recorded.outcome and not recorded.outcome.failure:
            return self._playback(recorded, hit, lambda *_: None)
        return IGNORED

    def allows(self, host: str, port: int) -> bool:
        return (host, port) in self.options.allowed

    def _forward(self, step: Step) -> Capture:
        ended: list[Outcome] = []

        def keep(_: Capture, captured: Outcome) -> Future[None]:
            ended.append(http_outcome(step, captured, self._redactor))
            kept: Future[None] = Future()
            kept.set_result(None)
            return kept

        self.transcript.add(len(self.entries), step, lambda: next(iter(ended), None))
        self.entries.append(Entry(step.name, Played.LIVE))
        return Capture(keep)

    def _refuse(self, step: Step, miss: Miss) -> Response:
        assert isinstance(step.input, Request)
        if miss.nearest is not None:
            self._release.lane(miss.nearest).give_up()
        miss = self._announced(miss)
        response = refusal(miss, step.input)
        outcome = Outcome(step.started, response)
        self.transcript.add(len(self.entries), step, lambda: outcome)
        self.entries.append(Entry(step.name, Played.MISS, miss=miss))
        return response

    def _check_message(self, entry: Entry, step: Step, recorded: Message | None, actual: Message | None) -> Miss | None:
        assert entry.position is not None
        found: Hit | Miss | None = None
        if recorded and actual:
            was, now = self._redactor.message(recorded), self._redactor.message(actual)
            found = self._cursor.take_message(entry.position, step, was, now, time.time())
        elif recorded and not self._stopped:
            found = Miss(entry.name, f"was closed before it sent all the messages of step {entry.position + 1}")
        elif actual:
            found = Miss(entry.name, f"sent more messages than step {entry.position + 1} has")
        if isinstance(found, Miss):
            entry.outcome, entry.miss = Played.MISS, self._announced(found)
        elif found and found.adaptations:
            entry.outcome = Played.ADAPTED
            entry.adaptations += found.adaptations
        return entry.miss

    def blocked(self, host: str, port: int | None, problem: str, remedy: str = "") -> None:
        """`host` may also be the path of a Unix socket."""
        if self.options.rules.ignores(_connection(host, port)):
            self._ignored.append(host)
            return
        name = self._redactor.text(f"a connection to {host}" + f":{port}" * (port is not None))
        if not any(entry.name == name for entry in self.entries):
            miss = self._announced(Miss(name, problem, remedy=self._redactor.text(remedy)))
            self.entries.append(Entry(name, Played.MISS, miss=miss))

    def _announced(self, miss: Miss) -> Miss:
        """Says it, with what is likely to have caused it."""
        if self._first_miss is None:
            self._first_miss = miss
            if causes := likely_causes(self.recording.run.pins, self._pins_now()):
                miss = replace(miss, hints=(*miss.hints, f"Changed since the recording: {'; '.join(causes)}."))
        elif miss.differences:
            miss = replace(miss, hints=(*miss.hints, f"This may follow from the first miss, {self._first_miss.name}."))
        self._say("miss: " + "\n".join(miss.lines()))
        return miss

    def crashed(self, error: BaseException) -> None:
        self.failed = True
        self._say(self._redactor.text(f"failed: {type(error).__name__}: {error}"))

    def stop(self) -> None:
        """From here on, it is Playhead that closes connections, not their clients."""
        self._stopped = True

    def report(self) -> Report:
        unplayed = (Unplayed(step.position, step.name) for step in self._cursor.unplayed() if not step.is_ignored)
        return Report(tuple(self.entries), tuple(unplayed), self.options.partial, tuple(self._ignored))


def _unplayable(step: Step) -> str | None:
    if step.outcome is None:
        return "the recording was interrupted before its reply"
    failure = step.outcome.failure
    return failure.message if failure and failure.kind is FailureKind.LOST else None


def _connection(host: str, port: int | None) -> Step:
    """A stand-in, to ask the rules about a host."""
    return Step("", Kind.HTTP, "", 0, Request("CONNECT", "https", host, port or 443, ""))
