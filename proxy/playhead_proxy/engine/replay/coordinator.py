"""One replay, as the proxy and the SDK's endpoint see it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cache, partial

from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.replay.cuts import Cuts
from playhead_proxy.engine.replay.decisions import (
    ENDED,
    IGNORED,
    Decision,
    GoLive,
    Ignore,
    Refuse,
    Serve,
    Stop,
    miss_response,
)
from playhead_proxy.engine.replay.inbound import SentRequest
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.playback import Playback
from playhead_proxy.engine.replay.related_runs import RelatedRuns
from playhead_proxy.engine.replay.replayer import Replayer, ResolvedOptions
from playhead_proxy.engine.replay.reply import Reply, was_steered
from playhead_proxy.engine.replay.report import Played, Report, ReportEntry
from playhead_proxy.engine.sdk_steps import is_from_middleware, redacted_call, redacted_outcome
from playhead_proxy.engine.steps import LOOK_BACK, Block, Stamp, http_outcome, http_step
from playhead_proxy.engine.turns import in_brief_turns
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Json, Kind, Outcome, Pins, Recording, Request, Response, Step, Value
from playhead_proxy.redact import PLACEHOLDER, Redactor
from playhead_proxy.related.answers import Renewals
from playhead_proxy.related.runs import lenders, neighbours
from playhead_proxy.related.standalone import is_request, with_borrowed
from playhead_proxy.wire.bodies import is_heavy


class ReplayCoordinator:
    def __init__(
        self,
        recording: Recording,
        live: RunContext,
        redactor: Redactor,
        options: ResolvedOptions,
        say: Callable[[str], None],
        *,
        pins_now: Callable[[], Pins] = Pins,
        relatives: Callable[[], Sequence[Recording]] = tuple,
    ) -> None:
        """Raises `PlayheadError` for a cut that could have no effect."""
        relatives = cache(relatives)
        # The blocks of a script need no loan: their whole command runs again, and its own run answers it.
        if lenders(recording.run) and (recording.run.pins.sidecar or is_request(recording)):
            own, recording = len(recording.steps), with_borrowed(recording, relatives())
            if options.only is not None:
                options = replace(options, only=options.only.union(range(own, len(recording.steps))))
        self.recording = recording
        # In a run that is shared with other executions, most steps are somebody else's.
        self.options = options = replace(options, partial=options.partial or recording.run.pins.partial)
        self.ledger = Ledger(say, recording.run.pins, pins_now)
        self.failed = False
        self.on_until: Callable[[bool], None] = lambda _: None
        """Told with False when the step that `--until` names is over, and with True when the agent asks for more."""
        self._redactor = redactor
        self._live = live
        self._running: dict[str, GoLive] = {}
        self._served: dict[str, ReportEntry] = {}
        self._going_out = 0
        self._has_begun = False
        self._has_warned_of_dummies = False

        def opened(run: Recording, chosen: ResolvedOptions, renewed: Renewals) -> Replayer:
            replayer = Replayer(
                run, live, redactor, chosen if run.steps else replace(chosen, cuts=Cuts()), self.ledger, renewed
            )
            replayer.on_end = lambda: self.on_until(False)
            return replayer

        # The cuts are about the run that was named. If that is the outer one, they are about its blocks too.
        others = replace(options, cuts=Cuts() if recording.run.pins.is_block else options.cuts)
        main = opened(recording, options, {})
        self.has_heavy_replies = main.foresight.has_heavy_replies
        self._family = RelatedRuns(main, relatives, lambda run: opened(run, replace(others, only=None), main.renewed))
        self.arrivals = SentRequest(self._family.main, redactor, self._decide)
        objections = [dict(each.plan.objections()) for each in self._family.expected()] if options.cuts.cuts else []
        for cut in options.cuts.cuts:
            if all(cut in each for each in objections):
                reasons = sorted((each[cut] for each in objections), key=lambda why: why.startswith("selects no step"))
                raise PlayheadError(f"{cut} {reasons[0]}")

    def begins_now(self) -> None:
        """For a sidecar, which learns of an execution from its first request."""
        self._live.started = time.time() - LOOK_BACK

    @property
    def forwards(self) -> bool:
        return bool(self.options.allowed) or self.options.cuts.go_live

    @property
    def has_ended(self) -> bool:
        return any(replayer.has_ended for replayer in self._family.opened())

    @property
    def has_played_all(self) -> bool:
        return not any(self._family.main.unplayed())

    @property
    def is_running_live(self) -> bool:
        return bool(self._running or self._going_out)

    @property
    def ran_live(self) -> bool:
        """Whether anything did but the agent's own answer to an inbound request."""
        outcomes = [entry.outcome for entry in self.ledger.entries]
        as_recorded = sum(reply.entry.outcome is Played.LIVE for reply in self._replies())
        return Played.CHANGED in outcomes or outcomes.count(Played.LIVE) > as_recorded

    def _replies(self) -> list[Reply]:
        return [reply for replayer in self._family.opened() for reply in replayer.replies.all]

    def _is_own(self, block: Block | None, is_traced: bool) -> bool:
        """Whether a call is made inside the run. One that is made on the way there is the prelude's to answer."""
        run = self.recording.run
        if not run.pins.sidecar or run.pins.is_block:
            return block is not None or self.arrivals.has_sent
        # Without a stamp to tell, all that follows the first traced call is inside. A named run has no outside.
        self._has_begun |= self.arrivals.has_sent or is_traced or not neighbours(run)
        return self._has_begun

    def _decide(self, step: Step, block: Block | None, is_traced: bool = False) -> Decision:
        self._live.made.add_hidden(self._redactor.take_new_doubts())
        is_own = self._is_own(block, is_traced)
        is_sent = block and self.arrivals.block and block.id == self.arrivals.block.id
        replayer = self._family.main if is_sent else self._family.replayer_for(step, block)
        if self.arrivals.is_over and block is None and (self.has_ended or not replayer.has(step)):
            self.ledger.ignored.append(step.name)
            return Ignore()
        if block and not replayer.recording.steps and replayer is not self._family.main:
            self.object(f"the block {block.name}", "is not in this run, nor in any beside it")
        known = len(self.ledger.entries)
        decision = Stop() if self.has_ended and not replayer.has_ended else replayer.decide(step, is_own=is_own)
        for entry in self.ledger.entries[known:]:
            entry.run = replayer.recording.run.name
            entry.is_aside = block is not None and replayer not in self._family.expected()
        if isinstance(decision, Stop):
            self.on_until(True)
        return decision

    def http(self, request: Request, stamp: Stamp) -> Playback | Response | Capture:
        """A step to play, a reply of our own, or what is to watch a request that goes out."""
        return self._answer(http_step(request, time.time(), self._redactor, stamp.parent), request, stamp)

    async def heavy_http(self, request: Request, stamp: Stamp) -> Playback | Response | Capture:
        """As `http`, where the request or its reply may be large. Others are answered while those are being read."""
        read = partial(http_step, request, time.time(), self._redactor, stamp.parent)
        is_large = is_heavy(request.headers, len(request.body), [request.body])
        if is_large:  # As while recording, its credentials are known to the steps that overtake it.
            self._redactor.request(replace(request, body=b""))
        step = await asyncio.to_thread(in_brief_turns, read) if is_large else read()
        async with self._family.main.foresight.of(step):
            return self._answer(step, request, stamp)

    def _answer(self, step: Step, request: Request, stamp: Stamp) -> Playback | Response | Capture:
        match self._decide(step, stamp.block, bool(stamp.trace)):
            case Serve() as serve:
                return Playback(serve, pace=self.options.pace, warn=self.ledger.say)
            case GoLive(finish):
                self._mind_dummies(request, step)
                self._going_out += 1
                return Capture(
                    lambda _, captured: self._came_back(finish, http_outcome(step, captured, self._redactor))
                )
            case Refuse(miss):
                return miss_response(miss, request)
            case Ignore():
                return IGNORED
            case Stop():
                return ENDED

    def _came_back(self, finish: Callable[[Outcome], None], outcome: Outcome) -> Future[None]:
        self._going_out -= 1
        return _at_once(finish, outcome)

    def _mind_dummies(self, request: Request, step: Step) -> None:
        if not self._has_warned_of_dummies and any(PLACEHOLDER in value for _, value in request.headers):
            self._has_warned_of_dummies = True
            self.ledger.say(f"{step.name} goes out live with a dummy credential. Set the real one in the environment.")

    async def call(self, began: sdk_protocol.Began) -> dict[str, Json]:
        """The verdict on a boundary, as docs/protocol.md spells it."""
        if is_from_middleware(began.step):
            return {"verdict": "stop" if isinstance(self.arrivals.began(began), Stop) else "run"}
        step = redacted_call(replace(began.step, started=time.time()), self._redactor)
        match self._decide(step, began.block):
            case Serve() as serve:
                if serve.entry:
                    self._served[step.id] = serve.entry
                return await self._serve_call(serve)
            case GoLive() as running:
                self._running[step.id] = running
                return {"verdict": "run"}
            case Refuse(miss):
                return {"verdict": "miss", "message": "\n".join(miss.lines())}
            case Ignore():
                return {"verdict": "serve", "returned": None, "items": None, "error": None, "seconds": 0, "pace": 0}
            case Stop():
                return {"verdict": "stop"}

    async def _serve_call(self, serve: Serve) -> dict[str, Json]:
        outcome, pace = serve.step.outcome, self.options.pace
        assert outcome
        value = outcome.result if isinstance(outcome.result, Value) else Value()
        failure, seconds = outcome.failure, outcome.ended - serve.step.started
        is_left_waiting = failure is not None and failure.kind in ("abandoned", "open")
        try:
            # A generator's consumer does other things between its items, so nothing waits for those.
            if serve.lane and value.items is None and not is_left_waiting:
                serve.lane.reach(seconds)
                await asyncio.sleep(seconds * pace)
                await serve.lane.turn(seconds, is_last=True)
        finally:
            if serve.lane:
                serve.lane.done()
            serve.done()
        error: Json = None
        if failure:
            error = {
                "kind": "abandoned" if is_left_waiting else failure.kind,
                "message": failure.message,
                "detail": failure.detail,
            }
        items: Json = None if value.items is None else [[item.at, item.value] for item in value.items]
        return {
            "verdict": "serve",
            "returned": value.returned,
            "items": items,
            "changed": value.changed,
            "error": error,
            "seconds": seconds,
            "pace": pace,
        }

    def receive(self, process: str, numbered: Sequence[tuple[int, sdk_protocol.Event]]) -> list[Future[None]]:
        for _, event in numbered:
            self.arrivals.receive(event)
            if isinstance(event, sdk_protocol.Ended) and (running := self._running.pop(event.id, None)):
                running.finish(redacted_outcome(replace(event.outcome, ended=time.time()), self._redactor))
            elif isinstance(event, sdk_protocol.Secrets):
                self._redactor.learn_from_process(event.variables, event.command)
            elif isinstance(event, sdk_protocol.Missed) and (entry := self._served.pop(event.id, None)):
                cause = self._redactor.text(event.message).removeprefix(f"{entry.name} cannot be replayed: ")
                what = "take its --stub or --fault" if entry.outcome is Played.INJECTED else "be replayed"
                self.ledger.missed(entry, Miss(entry.name, f"could not {what}: {cause}"))
        return []

    def allows(self, host: str, port: int) -> bool:
        return (host, port) in self.options.allowed

    def blocked(self, host: str, port: int | None, problem: str, remedy: str = "") -> None:
        """`host` may also be the path of a Unix socket."""
        stand_in = Step("", Kind.HTTP, "", 0, Request("CONNECT", "https", host, port or 443, ""))
        if self.options.rules.ignores(stand_in):
            self.ledger.ignored.append(host)
        else:
            self.object(f"a connection to {host}" + f":{port}" * (port is not None), problem, remedy)

    def object(self, name: str, problem: str, remedy: str = "") -> None:
        """A divergence that is no step. It counts once."""
        entry = ReportEntry(self._redactor.text(name), Played.MISS)
        if not any(other.name == entry.name for other in self.ledger.entries):
            self.ledger.missed(entry, Miss(entry.name, problem, remedy=self._redactor.text(remedy)))
            self.ledger.entries.append(entry)

    def crashed(self, error: BaseException) -> None:
        self.failed = True
        self.ledger.say(self._redactor.text(f"failed: {type(error).__name__}: {error}"))

    def stop(self) -> None:
        for replayer in self._family.opened():
            replayer.dialogues.is_closing = True

    def report(self) -> Report:
        self.arrivals.close()
        steered = was_steered(self.ledger.entries, self._replies())
        for replayer in self._family.opened():
            if replayer.has_ended or not self.has_ended:
                replayer.replies.judge(self.ledger, was_steered=steered or replayer.has_ended)
        expected = self._family.expected()
        unplayed = [
            replace(step, is_excused=True) if self.has_ended and not replayer.has_ended else step
            for replayer in dict.fromkeys([*expected, *self._family.opened()])
            for step in replayer.unplayed()
            if replayer in expected or replayer.owes(step.position)
        ]
        return Report(tuple(self.ledger.entries), tuple(unplayed), tuple(self.ledger.ignored))


def _at_once(finish: Callable[[Outcome], None], outcome: Outcome) -> Future[None]:
    finish(outcome)
    kept: Future[None] = Future()
    kept.set_result(None)
    return kept
