"""One replay: it takes each input to the right recorded run, follows what runs live, and makes the report.

A process with `playhead.run` blocks leaves a run for each block and one for what happened outside them. Replaying any
of them runs the same command again, so the others must be at hand too. Each is opened when it is first needed.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Protocol

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.replay.decisions import Decision, GoLive, Ignore, Serve, Stop
from playhead_proxy.engine.replay.inbound import SentRequest, judge_replies
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.playback import Playback
from playhead_proxy.engine.replay.replayer import Replayer, ResolvedOptions
from playhead_proxy.engine.replay.report import Played, Report, ReportEntry
from playhead_proxy.engine.sdk_protocol import Batch, Began, Ended, Missed, RunEnded, Secrets
from playhead_proxy.engine.sdk_steps import sdk_outcome, sdk_step
from playhead_proxy.engine.steps import LOOK_BACK_S, Block, Stamp, http_outcome, http_step, is_inbound
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.miss import Miss
from playhead_proxy.match.slots import SlotScanner
from playhead_proxy.model import Kind, Outcome, Pins, Recording, Request, Run, Step
from playhead_proxy.redact import PLACEHOLDER, Redactor
from playhead_proxy.related import answers, prelude, shared_steps
from playhead_proxy.related.borrowing import is_request, with_borrowed
from playhead_proxy.related.runs import end_of, lenders, neighbours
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

        `relatives` gives the other runs of its process, oldest first.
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
        self._relatives = relatives
        self._opened: dict[str, Replayer] = {}
        self._blocks: dict[str, Replayer] = {}
        """The run that was chosen for each of the agent's blocks, by the block's id."""
        self._main = self._open(recording)
        self.inbound = SentRequest(self._main, redactor)
        for cut in options.cuts:
            # A run with no steps was opened with no cuts.
            reasons = [each.plan.objection(cut) if each.recording.steps else None for each in self._expected()]
            if all(reasons):
                reason = min(filter(None, reasons), key=lambda why: why.startswith("selects no step"))
                raise PlayheadError(f"{cut} {reason}")

    def _open(self, recording: Recording) -> Replayer:
        if recording.run.id not in self._opened:
            is_main = not self._opened
            options, renewed = (self.options, {}) if is_main else (replace(self.options, only=None), self._main.renewed)
            # The cuts are about the run that was named. If that is the outer one, they are about its blocks too.
            if not recording.steps or (not is_main and self.recording.run.pins.is_block):
                options = replace(options, cuts=(), on_miss="fail")
            on_end = partial(self._on_until, False)
            replayer = Replayer(recording, self._live, self._redactor, options, self.ledger, renewed, on_end)
            self._opened[recording.run.id] = replayer
        return self._opened[recording.run.id]

    @cached_property
    def _family(self) -> Sequence[Recording]:
        return [] if self.recording.run.pins.sidecar else self._relatives()

    def _expected(self) -> list[Replayer]:
        """Returns those whose every step should be asked for: the main run, and its blocks if it is the outer one."""
        return [self._main, *([] if self.recording.run.pins.is_block else map(self._open, self._family))]

    @cached_property
    def _outside(self) -> Replayer | None:
        """What the command did outside its blocks. The steps that the main run has or must not have stay as rivals."""
        outer = next((each for each in self._family if not each.run.pins.is_block), None)
        if outer is None:
            return None
        run, carried, is_shared = self.recording.run, prelude.ids_in(self.recording), is_request(self.recording)
        # A service's own run is shared by all the requests that it answered, as an ambient run is.
        replayer = self._open(replace(outer, run=replace(outer.run, pins=replace(outer.run.pins, ambient=is_shared))))
        for position, step in enumerate(outer.steps):
            if step.id in carried or (is_shared and run.started <= step.started <= end_of(run)):
                replayer.set_aside(position)
        return replayer

    def _choose(self, step: Step, block: Block | None) -> tuple[Replayer, Miss | None]:
        """Returns the run that the input belongs to. If that is in doubt, it is the main one, with the reason."""
        main, run = self._main, self.recording.run
        if run.pins.ambient and not main.found(step):
            # A sidecar cuts ambient traffic into runs wherever it likes.
            near = (self._open(each) for each in self._relatives() if each.run.id in neighbours(run))
            found = {replayer: recorded for replayer in near if (recorded := replayer.found(step))}
            if len(found) > 1 and not answers.agree(found.values()):
                return main, shared_steps.doubt(step.name)
            return next(iter(found), main), None
        if block and not self.inbound.opened(block):
            if block.id not in self._blocks:
                self._blocks[block.id] = self._choose_block(step, block)
            return self._blocks[block.id], None
        if run.pins.is_block and not block:
            # Once a script has come to the main block, it is past the prelude.
            is_past = main in self._blocks.values() and not is_request(self.recording)
            if (is_past or not main.found(step)) and self._outside and self._outside.found(step):
                return self._outside, None
        return main, None

    def _choose_block(self, first: Step, block: Block) -> Replayer:
        """Goes by the block's name, ids and times aside, or else by its first input. A new block gets an empty run."""
        blocks = [each for each in (self.recording, *self._family) if each.run.pins.is_block]
        if not blocks:
            return self._main
        taken = {replayer.recording.run.id for replayer in self._blocks.values()}
        free = [each for each in blocks if each.run.id not in taken]
        scan = SlotScanner().scan
        named = [each for each in free if each.run.name == block.name]
        named = named or [each for each in free if scan(each.run.name).rest == scan(block.name).rest]
        for each in named or free:
            if len(named) == 1 or self._open(each).found(first):
                return self._open(each)
        return self._open(named[0] if named else Recording(Run(block.id, block.name, first.started), ()))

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
        replayer, doubt = self._choose(step, block)
        if self.inbound.is_over and block is None and (self.has_ended or not replayer.found(step)):
            self.ledger.ignored.append(step.name)
            return Ignore()
        if block and not replayer.recording.steps and replayer is not self._main:
            self._diverge(f"the block {block.name}", "is not in this run, nor in any beside it")
        known, run = len(self.ledger.entries), replayer.recording.run
        is_over = self.has_ended and not replayer.has_ended
        decision = Stop() if is_over else replayer.decide(step, is_own=is_own, doubt=doubt)
        for entry in self.ledger.entries[known:]:
            entry.run, entry.is_aside = run.name, block is not None and replayer not in self._expected()
        what, position = type(decision).__name__, getattr(decision, "position", None)
        logger.debug("input %d (%s): %s, run %s, position %s", known, step.kind, what, run.id, position)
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
        return Playback(serve, self._opened[serve.run], self.options.pace)

    def capture(self, live: GoLive, request: Request) -> Capture:
        """Returns what is to watch this request as it goes out. `request` has not been redacted."""
        if not self._has_warned_of_dummies and any(PLACEHOLDER in value for _, value in request.headers):
            self._has_warned_of_dummies = True
            name = live.step.name
            self.ledger.say(f"{name} goes out live with a dummy credential. Set the real one in the environment.")

        def finish(_: Capture, captured: Outcome) -> None:
            self._live_requests -= 1
            self._opened[live.run].finish(live, http_outcome(live.step, captured, self._redactor))

        self._live_requests += 1
        return Capture(finish)

    def receive(self, batch: Batch) -> None:
        for event in batch.events:
            match event:
                case Ended() if live := self._live_calls.pop(event.id, None):
                    outcome = sdk_outcome(live.step, replace(event.outcome, ended=time.time()), self._redactor)
                    self._opened[live.run].finish(live, outcome)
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
        for replayer in self._opened.values():
            replayer.is_closing = True

    @property
    def has_ended(self) -> bool:
        """Whether the step that `--until` names is over."""
        return any(replayer.has_ended for replayer in self._opened.values())

    @property
    def has_played_all(self) -> bool:
        return not any(self._main.unplayed())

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
        for replayer in self._opened.values():
            if replayer.has_ended or not self.has_ended:
                judge_replies(replayer, was_steered=was_steered or replayer.has_ended)
        expected = self._expected()
        unplayed = [
            replace(step, is_excused=True) if self.has_ended and not replayer.has_ended else step
            for replayer in dict.fromkeys([*expected, *self._opened.values()])
            for step in replayer.unplayed()
            if replayer in expected or replayer.owes(step.position)
        ]
        return Report(tuple(self.ledger.entries), tuple(unplayed), tuple(self.ledger.ignored))
