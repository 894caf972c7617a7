"""One replay: it takes each input to the right recorded run, follows what runs live, and makes the report."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.replay.decisions import Decision, GoLive, Ignore, Serve, Stop
from playhead_proxy.engine.replay.inbound import SentRequest, judge_replies
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.playback import Playback
from playhead_proxy.engine.replay.related_runs import RelatedRuns
from playhead_proxy.engine.replay.replayer import Replayer, ResolvedOptions
from playhead_proxy.engine.replay.report import Played, Report, ReportEntry
from playhead_proxy.engine.sdk_protocol import Batch, Began, Ended, Missed, RunEnded, Secrets
from playhead_proxy.engine.sdk_steps import sdk_outcome, sdk_step
from playhead_proxy.engine.steps import LOOK_BACK_S, Stamp, http_outcome, http_step, is_inbound
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Kind, Outcome, Pins, Recording, Request, Step
from playhead_proxy.redact import PLACEHOLDER, Redactor
from playhead_proxy.related.answers import Renewals
from playhead_proxy.related.runs import lenders, neighbours
from playhead_proxy.related.standalone import is_request, with_borrowed
from playhead_proxy.wire.bodies import HEAVY

logger = logging.getLogger(__name__)

_STEERED = (Played.LIVE, Played.CHANGED, Played.INJECTED, Played.STALE)


class ReplaySource(Protocol):
    """Tells the handler which replay an input is for. A sidecar has many at once."""

    @property
    def forwards(self) -> bool:
        """Whether any request may go to its origin."""

    def replay_for(self, stamp: Stamp) -> "ReplayCoordinator": ...

    def open_replays(self) -> Iterable["ReplayCoordinator"]: ...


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
        on_until: Callable[[bool], None] = lambda _: None,
    ) -> None:
        """Raises `PlayheadError` for a cut that could have no effect.

        `on_until` gets False when the step that `--until` names is over, and True when the agent asks for more.
        """
        relatives, pins = cache(relatives), recording.run.pins
        # The blocks of a script need no loan: their whole command runs again, and its own run answers it.
        if lenders(recording.run) and (pins.sidecar or is_request(recording)):
            own, recording = len(recording.steps), with_borrowed(recording, relatives())
            if options.only is not None:
                options = replace(options, only=options.only.union(range(own, len(recording.steps))))
        # In a run that is shared with other executions, most steps are somebody else's.
        options = replace(options, partial=options.partial or recording.run.pins.partial)
        self.recording, self.options = recording, options
        self.ledger = Ledger(say, recording.run.pins, pins_now)
        self.failed = False
        self._redactor, self._live, self._on_until = redactor, live, on_until
        self._live_calls: dict[str, GoLive] = {}
        self._served_calls: dict[str, ReportEntry] = {}
        self._live_requests = 0
        self._has_begun = False
        self._has_warned_of_dummies = False

        def open_run(run: Recording, chosen: ResolvedOptions, renewed: Renewals) -> Replayer:
            chosen = chosen if run.steps else _without_cuts(chosen)
            return Replayer(run, live, redactor, chosen, self.ledger, renewed, partial(on_until, False))

        # The cuts are about the run that was named. If that is the outer one, they are about its blocks too.
        for_others = replace(_without_cuts(options) if pins.is_block else options, only=None)
        main = open_run(recording, options, {})
        self._runs = RelatedRuns(main, relatives, lambda run: open_run(run, for_others, main.renewed))
        self.inbound = SentRequest(main, redactor)
        for cut in options.cuts:
            # A run with no steps was opened with no cuts.
            reasons = [each.plan.objection(cut) if each.recording.steps else None for each in self._runs.expected()]
            if all(reasons):
                reason = min(filter(None, reasons), key=lambda why: why.startswith("selects no step"))
                raise PlayheadError(f"{cut} {reason}")

    def begins_now(self) -> None:
        """A sidecar calls this at an execution's first request, which is when it learns of the execution."""
        self._live.started = time.time() - LOOK_BACK_S

    async def decide_request(self, request: Request, stamp: Stamp) -> Decision:
        """A large request is redacted on a thread, so that others are answered meanwhile."""
        redacted = partial(http_step, request, time.time(), self._redactor, stamp.parent)
        if len(request.body) <= HEAVY:
            return self.decide(redacted(), stamp)
        self._redactor.request(replace(request, body=b""))  # The steps that overtake it must know its credentials.
        return self.decide(await asyncio.to_thread(redacted), stamp)

    def decide_call(self, began: Began) -> Decision:
        step, stamp = sdk_step(replace(began.step, started=time.time()), self._redactor), Stamp(began.block)
        if is_inbound(step):
            decision = self.inbound.claim(step, stamp.block) or self.decide(replace(step, outcome=None), stamp)
            if not isinstance(decision, GoLive | Stop):  # It is ignored, and the agent answers it all the same.
                return GoLive(step, self.recording.run.id, None, None)
        else:
            decision = self.decide(step, stamp)
        if isinstance(decision, GoLive):
            self._live_calls[step.id] = decision
        elif isinstance(decision, Serve) and decision.entry is not None:
            self._served_calls[step.id] = self.ledger.entries[decision.entry]
        return decision

    def decide(self, step: Step, stamp: Stamp) -> Decision:
        """Every input comes through here, as a redacted step."""
        self._live.made.add_hidden(self._redactor.take_new_doubts())
        block, is_own = stamp.block, self._is_own(stamp)
        main, pins = self._runs.main, self.recording.run.pins
        # Outside any block, only the replay of a block or of an ambient run has other runs to choose from.
        goes_to_main = self.inbound.opened(block) if block else not (pins.is_block or pins.ambient)
        replayer = main if goes_to_main else self._runs.replayer_for(step, block)
        if self.inbound.is_over and block is None and (self.has_ended or not replayer.has(step)):
            self.ledger.ignored.append(step.name)
            return Ignore()
        if block and not replayer.recording.steps and replayer is not main:
            self._diverge(f"the block {block.name}", "is not in this run, nor in any beside it")
        known = len(self.ledger.entries)
        decision = Stop() if self.has_ended and not replayer.has_ended else replayer.decide(step, is_own=is_own)
        for entry in self.ledger.entries[known:]:
            entry.run = replayer.recording.run.name
            entry.is_aside = block is not None and replayer not in self._runs.expected()
        what, position = type(decision).__name__, getattr(decision, "position", None)
        logger.debug(
            "input %d (%s): %s, run %s, position %s", known, step.kind, what, replayer.recording.run.id, position
        )
        if isinstance(decision, Stop):
            self._on_until(True)
        return decision

    def _is_own(self, stamp: Stamp) -> bool:
        """Whether a call is made inside the run. One that is made on the way there is the prelude's to answer."""
        run, has_sent = self.recording.run, self.inbound.sent is not None
        if not run.pins.sidecar or run.pins.is_block:
            return stamp.block is not None or has_sent
        # Without a stamp to tell, all that follows the first traced call is inside. A named run has no outside.
        self._has_begun |= has_sent or bool(stamp.trace) or not neighbours(run)
        return self._has_begun

    def playback(self, serve: Serve) -> Playback:
        return Playback(serve, self._runs.opened[serve.run])

    def capture(self, live: GoLive, request: Request) -> Capture:
        """Returns what is to watch this request as it goes out. `request` has not been redacted."""
        if not self._has_warned_of_dummies and any(PLACEHOLDER in value for _, value in request.headers):
            self._has_warned_of_dummies = True
            name = live.step.name
            self.ledger.say(f"{name} goes out live with a dummy credential. Set the real one in the environment.")

        def finish(_: Capture, captured: Outcome) -> None:
            self._live_requests -= 1
            self._runs.opened[live.run].finish(live, http_outcome(live.step, captured, self._redactor))

        self._live_requests += 1
        return Capture(finish)

    def receive(self, batch: Batch) -> None:
        for event in batch.events:
            match event:
                case Ended() if live := self._live_calls.pop(event.id, None):
                    outcome = sdk_outcome(live.step, replace(event.outcome, ended=time.time()), self._redactor)
                    self._runs.opened[live.run].finish(live, outcome)
                case RunEnded() if self.inbound.opened(event.block):
                    self.inbound.has_block_ended = True
                case Secrets():
                    self._redactor.learn_from_process(event.variables or {}, event.command or ())
                case Missed() if entry := self._served_calls.pop(event.id, None):
                    cause = self._redactor.text(event.message).removeprefix(f"{entry.name} cannot be replayed: ")
                    what = "take its --stub or --fault" if entry.outcome is Played.INJECTED else "be replayed"
                    self.ledger.missed(entry, Miss(entry.name, f"could not {what}: {cause}"))

    def blocked(self, host: str, port: int | None, problem: str, remedy: str = "") -> None:
        """Counts a connection that was stopped. `host` may also be the path of a Unix socket."""
        stand_in = Step("", Kind.HTTP, "", 0, Request("CONNECT", "https", host, port or 443, ""))
        if self.options.rules.ignores(stand_in):
            self.ledger.ignored.append(host)
        else:
            self._diverge(f"a connection to {host if port is None else f'{host}:{port}'}", problem, remedy)

    def _diverge(self, name: str, problem: str, remedy: str = "") -> None:
        """Notes a divergence that is no step. It counts once."""
        entry = ReportEntry(self._redactor.text(name), Played.MISS)
        if not any(other.name == entry.name for other in self.ledger.entries):
            self.ledger.missed(entry, Miss(entry.name, problem, remedy=self._redactor.text(remedy)))
            self.ledger.entries.append(entry)

    def crashed(self, error: BaseException) -> None:
        self.failed = True
        self.ledger.say(self._redactor.text(f"failed: {type(error).__name__}: {error}"))

    def stop(self) -> None:
        for replayer in self._runs.opened.values():
            replayer.is_closing = True

    @property
    def has_ended(self) -> bool:
        """Whether the step that `--until` names is over."""
        return any(replayer.has_ended for replayer in self._runs.opened.values())

    @property
    def has_played_all(self) -> bool:
        return not any(self._runs.main.unplayed())

    @property
    def is_running_live(self) -> bool:
        return self._live_requests > 0 or not all(is_inbound(live.step) for live in self._live_calls.values())

    @property
    def ran_live(self) -> bool:
        """Whether anything did, apart from an answer to an inbound request that came out as it was recorded."""
        return any(
            entry.outcome is Played.CHANGED or (entry.outcome is Played.LIVE and not entry.is_inbound)
            for entry in self.ledger.entries
        )

    def report(self) -> Report:
        self.inbound.close()
        was_steered = any(entry.outcome in _STEERED and not entry.is_inbound for entry in self.ledger.entries)
        for replayer in self._runs.opened.values():
            if replayer.has_ended or not self.has_ended:
                judge_replies(replayer, was_steered=was_steered or replayer.has_ended)
        expected = self._runs.expected()
        unplayed = [
            replace(step, is_excused=True) if self.has_ended and not replayer.has_ended else step
            for replayer in dict.fromkeys([*expected, *self._runs.opened.values()])
            for step in replayer.unplayed()
            if replayer in expected or replayer.owes(step.position)
        ]
        return Report(tuple(self.ledger.entries), tuple(unplayed), tuple(self.ledger.ignored))


def _without_cuts(options: ResolvedOptions) -> ResolvedOptions:
    return replace(options, cuts=(), on_miss="fail")
