"""Decides each input against one recorded run. Requests and calls take the same way through it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from playhead_proxy.config.replay_options import ReplayOptions
from playhead_proxy.engine.replay import expiry, one_sided
from playhead_proxy.engine.replay.cuts import Cut, CutPlan, is_harmless, may_go_live_on_miss
from playhead_proxy.engine.replay.decisions import Decision, GoLive, Ignore, Refuse, Serve, Stop, as_response
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.playback import ReplyOrder
from playhead_proxy.engine.replay.report import Played, ReportEntry, Unplayed
from playhead_proxy.engine.sdk_steps import redacted_call
from playhead_proxy.engine.steps import is_inbound
from playhead_proxy.match.cursor import Cursor, Hit, Match
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.ids import renamed, renamed_outcome
from playhead_proxy.match.index import IndexedStep
from playhead_proxy.match.miss import Miss
from playhead_proxy.match.outcomes import OutcomeComparer
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Call, Failure, FailureKind, Kind, Message, Outcome, Recording, Request, Response, Step
from playhead_proxy.redact import Redactor
from playhead_proxy.related import borrowing, prelude
from playhead_proxy.related.answers import Renewals, renewals, with_first_tokens
from playhead_proxy.related.shared_steps import SharedSteps
from playhead_proxy.wire.bodies import is_heavy


@dataclass(frozen=True, kw_only=True)
class ResolvedOptions(ReplayOptions):
    """The user's options, with what has been read from their selectors, files and addresses."""

    rules: Rules = field(default_factory=Rules)
    cuts: tuple[Cut, ...] = ()
    only: frozenset[int] | None = None
    """The positions of the steps that may answer, if not all."""
    allowed: frozenset[tuple[str, int]] = frozenset()
    """Hosts and ports that the user lets the agent reach."""

    @property
    def forwards(self) -> bool:
        """Whether any request may go to its origin."""
        return bool(self.allowed) or self.on_miss == "live" or any(cut.is_live for cut in self.cuts)


class Replayer:
    def __init__(
        self,
        recording: Recording,
        live: RunContext,
        redactor: Redactor,
        options: ResolvedOptions,
        ledger: Ledger,
        renewed: Renewals,
        on_end: Callable[[], None],
    ) -> None:
        """`renewed` are the tokens that another run of this replay has shown to be one credential.

        `on_end` is called, and `has_ended` is set, when the step that `--until` names is over.
        """
        self.recording, self.options, self.ledger = recording, options, ledger
        self.recorded, self.live = RunContext.of(recording), live
        carried = prelude.ids_in(recording)
        shared = borrowing.steps_with(carried | borrowing.ids_in(recording), recording)
        self.renewed = {**renewed, **renewals(recording.steps if recording.run.pins.ambient else shared)}
        self.has_ended = False
        self.is_closing = False
        """Once this is set, it is Playhead that closes WebSockets, and not their clients."""
        self.admitted: list[GoLive] = []
        """The inbound requests, whose replies are judged at the end."""
        self._redactor, self._on_end = redactor, on_end
        pinned = recording.run.pins.credentials or {}
        redactor.expect_dummies(pinned)
        live.stand_ins.add_variables(pinned, redactor.credentials(), redactor.given_dummies())
        self._cursor = Cursor(
            recording.steps,
            self.recorded,
            live,
            options.rules,
            exact=options.exact,
            redact=self._redacted,
            normalise=partial(with_first_tokens, self.renewed) if self.renewed else lambda step: step,
            only=options.only,
            prelude=carried,
            lacks_headers=recording.run.pins.imported is not None,
        )
        self._steps = self._cursor.index.steps
        self._shared = SharedSteps(recording, self._cursor, live, is_narrowed=options.only is not None)
        self.comparer = OutcomeComparer(self._cursor.shaper, self.recorded, live)
        self.plan = CutPlan(options.cuts, self._steps, options.rules)
        # In a partial replay, most steps that have not been asked for never will be.
        self.order = ReplyOrder(self._steps, self._is_due, grace=0.1 if options.partial else 2.0)
        self._live_at: dict[str | None, int] = {}
        """The counterpart of each boundary that is running for real."""
        self._reached = 0
        self._excused_from = float("inf")

    def _redacted(self, step: Step) -> Step:
        if isinstance(step.input, Request):
            return replace(step, input=self._redactor.request(step.input))
        return replace(redacted_call(replace(step, outcome=None), self._redactor), outcome=step.outcome)

    def _is_due(self, step: IndexedStep) -> bool:
        """Whether the agent will ask for it, if it does all that it did."""
        return step.is_expected and step.outline.id not in self._shared.untied

    def found(self, step: Step) -> Step | None:
        """Returns the first unplayed step that the input matches, and does not play it."""
        match = self._cursor.find(step)
        return self.recording.steps[match.candidate.position] if match else None

    def decide(self, step: Step, *, is_own: bool = False, doubt: Miss | None = None) -> Decision:
        """`step` has been redacted. It `is_own` if it was made inside the run, and not on the way there.

        `doubt` says why no other run answers it.
        """
        within, rules = self._live_at.get(step.parent), self.options.rules
        match = None if step.outcome else self._cursor.find(step, within, is_own=is_own)
        if not (match or step.outcome) and (match := self._evened(step, within, is_own=is_own)):
            step = self._redacted(step)
        if match and self._shared.applies:
            settled = self._shared.settle(match, is_own=is_own)
            match, doubt = (None, settled) if isinstance(settled, Miss) else (settled, None)
        if rules.ignores(step):
            return self._ignore(step, match)
        counterpart = match.candidate if match else self._cursor.next_like(step, within)
        position = counterpart.position if counterpart else None
        if self.has_ended and not (counterpart and self.plan.until and counterpart.started < self.plan.until.ended):
            return Stop()
        if is_inbound(step):
            return self.admit(step, position)
        cut = self.plan.cut_for(step, position, self._reached) if self.options.cuts else None
        if cut and cut.is_live:
            if cut.selector.is_name or is_harmless(step, rules, self.recording.steps, position):
                return self._go_live(step, match, position)
            self.ledger.say(
                f"{step.name} has tools that the provider would run, or adds to a conversation that it keeps. "
                "To make it live, name it in --live."
            )
        elif cut and (cut.stub or match):
            return self._inject(step, cut, position)
        if match:
            return self._serve(step, self._cursor.play(match))
        return self._unmatched(step, position, doubt)

    def _evened(self, step: Step, within: int | None, *, is_own: bool) -> Match | None:
        """Finds the step that the input is, once secrets that only one of the two has had redacted are evened out."""
        if not (self._cursor.explainer.in_text() or one_sided.has_placeholders(step)):
            return None
        for each in self._cursor.resembling(step, one_sided.MAX_STEPS):
            # The cursor read it with what was known at the start, which is less than now and more than nothing.
            stored = self.recording.steps[each.position]
            redacted = self._redacted(stored)
            for recorded in (stored,) if redacted.input == stored.input else (stored, redacted):
                evened, secrets = one_sided.evened(step, recorded, self._redactor, self.live.made)
                if evened is not step and (match := self._cursor.find(evened, within, is_own=is_own)):
                    self._redactor.learn(secrets)
                    return match
        return None

    def _unmatched(self, step: Step, position: int | None, doubt: Miss | None) -> Decision:
        to, options = step.input, self.options
        is_allowed = isinstance(to, Request) and (to.host, to.port) in options.allowed
        if isinstance(to, Request) and is_allowed and not self._cursor.index.has_address(to.authority):
            return replace(self._go_live(step, None, None), is_news=False)
        if options.on_miss == "live" and may_go_live_on_miss(step, options.rules, self.recording.steps, position):
            return self._go_live(step, None, position)
        if options.on_miss == "stale" and not doubt and position is not None and step.kind is not Kind.STATE:
            self.ledger.say(f"stale: {step.name} has changed, and gets the old answer of step {position + 1}")
            self._cursor.consume(position)
            return self._serve(step, Hit(position), Played.STALE)
        if cause := step.outcome and _unplayable(step):
            return self._refuse(step, Miss(step.name, f"cannot be replayed: {cause}"))
        miss = doubt or self._shared.explained(self._cursor.diagnose(step))
        if step.kind is Kind.STATE and position is not None:
            self._cursor.consume(position)
        return self._refuse(step, miss)

    def _serve(self, step: Step, hit: Hit | Miss, played: Played | None = None) -> Serve | Refuse:
        if isinstance(hit, Miss):
            return self._refuse(step, hit)
        position, recorded = hit.position, self._cursor.answered(hit.position)
        self._pass(position, inner_too=True)
        if cause := _unplayable(recorded):
            problem = f"is step {position + 1}, which cannot be replayed: {cause}"
            return self._refuse(step, Miss(step.name, problem, position))
        played = played or (Played.ADAPTED if hit.adaptations else Played.EXACT)
        entry = ReportEntry(step.name, played, position, [*hit.adaptations])
        same_as = partial(self.recording.steps.__getitem__, position) if played is Played.EXACT else None
        number = self.ledger.add(entry, step, same_as)
        self.ledger.transcript.outcomes[number] = partial(self._renamed, hit, step.started)
        return Serve(self._answer(recorded, hit), self.recording.run.id, position, number)

    def _ignore(self, step: Step, match: Match | None) -> Serve | Ignore:
        self.ledger.ignored.append(step.name)
        if match and isinstance(hit := self._cursor.play(match), Hit):
            self._pass(hit.position, inner_too=True)
            is_match = True
        elif isinstance(step.input, Call) and (others := self._cursor.index.by_name.get(step.name)):
            # A boundary must return something, and its caller may look at it.
            hit, is_match = Hit(others[-1].position), False
        else:
            return Ignore()
        recorded = self._cursor.answered(hit.position)
        if not recorded.outcome or recorded.outcome.failure:
            return Ignore()
        return Serve(self._answer(recorded, hit), self.recording.run.id, hit.position, None, is_match)

    def _inject(self, step: Step, cut: Cut, position: int | None) -> Serve:
        recorded = None if position is None else self.recording.steps[position]
        injection = cut.fault or cut.stub
        assert injection
        step = replace(step, outcome=injection.outcome(step, recorded))
        if position is not None:
            self._pass(position, inner_too=bool(cut.stub))
            if cut.stub:
                self.set_aside(position)
            else:  # The step stays unplayed, to answer a retry.
                self.plan.spend(position)
                self.order.lanes[position].done()
        self._excuse(position)
        number = self.ledger.add(ReportEntry(step.name, Played.INJECTED, position), step)
        return Serve(step, self.recording.run.id, position, number, is_match=False)

    def _refuse(self, step: Step, miss: Miss) -> Refuse:
        if miss.nearest is not None:
            self.order.lanes[miss.nearest].give_up()
        entry = ReportEntry(step.name, Played.MISS)
        refusal = Refuse(self.ledger.missed(entry, miss))
        if isinstance(step.input, Request):
            outcome = Outcome(step.started, as_response(refusal, step.input))
        else:
            outcome = Outcome(step.started, None, Failure(FailureKind.LOST, f"a miss: {refusal.miss.summary()}"))
        self.ledger.add(entry, replace(step, outcome=outcome))
        return refusal

    def _go_live(self, step: Step, match: Match | None, position: int | None) -> GoLive:
        if match:
            self._cursor.play(match)
        if position is not None:
            self.set_aside(position)
            self._pass(position, inner_too=False)
            self._live_at[step.id] = position
        entry = ReportEntry(step.name, Played.LIVE, position, is_inbound=is_inbound(step))
        return GoLive(step, self.recording.run.id, position, self.ledger.add(entry, replace(step, outcome=None)))

    def admit(self, step: Step, position: int | None) -> GoLive:
        """Lets in an inbound request, which the agent always answers for real. `position` is its counterpart's."""
        self.admitted.append(self._go_live(step, None, position))
        return self.admitted[-1]

    def alias(self, step_id: str, same_as: str) -> None:
        """The calls that name `step_id` as their parent are inside the live step `same_as`."""
        self._live_at[step_id] = self._live_at[same_as]

    def finish(self, live: GoLive, outcome: Outcome) -> None:
        """Takes the redacted outcome of a step that ran for real."""
        assert live.entry is not None
        entry, position = self.ledger.entries[live.entry], live.position
        self.ledger.transcript.outcomes.setdefault(live.entry, lambda: outcome)  # Only the first counts.
        if not entry.is_inbound:  # The reply to that is judged at the end.
            step = replace(live.step, outcome=outcome)
            if position is not None and any(self.comparer.differences(self.with_new_ids(position), step)):
                entry.outcome = Played.CHANGED
            if entry.outcome is Played.CHANGED or (position is None and live.is_news):
                self._excuse(position)
        self.done(position)

    def done(self, position: int | None) -> None:
        """The agent has had all of its answer to the input whose counterpart this is."""
        if self.plan.until and position == self.plan.until.position and not self.has_ended:
            self.has_ended = True
            self._on_end()

    def _pass(self, position: int, *, inner_too: bool) -> None:
        """Moves the replay on to this step. A boundary that does not run takes the steps inside it along."""
        self._reached = max(self._reached, position + 1)
        for inner in self._cursor.index.descendants(position) if inner_too else ():
            self.set_aside(inner)

    def set_aside(self, position: int) -> None:
        """The step will not be served, and no reply waits for it."""
        self._cursor.consume(position)
        self.order.lanes[position].done()

    def _excuse(self, position: int | None) -> None:
        """The agent has been told something else, so it need not do what it did from here on."""
        position = self._reached - 1 if position is None else position
        self._excused_from = min(self._excused_from, self._steps[position].started if position >= 0 else 0.0)
        self.order.is_off_course = True

    def _answer(self, recorded: Step, hit: Hit) -> Step:
        """Gives a recorded outcome this replay's ids, expiry dates that have not passed, and the agent's secrets."""
        assert recorded.outcome
        if (reply := recorded.response) and reply.status == 101:
            return recorded
        outcome = recorded.outcome
        if self._cursor.renamings or hit.rpc_ids:
            outcome = renamed_outcome(outcome, self._cursor.renamings, hit.rpc_ids)
        if not isinstance(outcome.result, Response):
            outcome = expiry.in_outcome(self._redactor.restored_outcome(outcome), self._elapsed(recorded))
        elif not is_heavy(outcome.result):
            outcome = replace(outcome, result=self.refreshed(outcome.result, recorded))
        return replace(recorded, outcome=outcome)

    def adapted(self, serve: Serve, part: Response) -> Response:
        """Does the same for the head of a WebSocket, or for some of its messages."""
        return self.refreshed(renamed(part, self._cursor.renamings, {}), serve.step) if serve.is_match else part

    def refreshed(self, reply: Response, recorded: Step) -> Response:
        """Does the expiry dates and the secrets. For a large reply, `Playback` calls this on a thread."""
        return self._redactor.restored(expiry.in_response(reply, self._elapsed(recorded)))

    def _elapsed(self, recorded: Step) -> expiry.Elapsed:
        to_go = self._steps[-1].started - recorded.started
        return expiry.Elapsed(recorded.started, time.time(), max(to_go, 0), self.live.shift)

    def _renamed(self, hit: Hit, started: float) -> Outcome:
        """Returns a recorded outcome with this replay's ids, still redacted, as if its step had `started` then."""
        recorded = self._cursor.answered(hit.position)
        assert recorded.outcome
        outcome = renamed_outcome(recorded.outcome, self._cursor.renamings, hit.rpc_ids)
        return replace(outcome, ended=started + outcome.ended - recorded.started)

    def with_new_ids(self, position: int) -> Step:
        recorded = self.recording.steps[position]
        return replace(recorded, outcome=recorded.outcome and self._renamed(Hit(position), recorded.started))

    def check_message(self, serve: Serve, recorded: Message | None, actual: Message | None) -> Miss | None:
        """Holds a message from a WebSocket's client against the recorded one. None stands for one that is missing."""
        if serve.entry is None or serve.position is None or not serve.is_match:
            return None
        entry, number = self.ledger.entries[serve.entry], serve.position + 1
        if entry.outcome is Played.STALE:
            return None
        found: Hit | Miss | None = None
        if recorded and actual:
            was, now = self._redactor.message(recorded), self._redactor.message(actual)
            evened, secrets = one_sided.evened_text(now.data, was.data, self._redactor, self.live.made)
            self._redactor.learn(secrets)
            found = self._cursor.take_message(serve.position, serve.step, was, replace(now, data=evened), time.time())
        elif recorded and not self.is_closing:
            found = Miss(entry.name, f"was closed before it sent all the messages of step {number}")
        elif actual:
            found = Miss(entry.name, f"sent more messages than step {number} has")
        if isinstance(found, Miss):
            self.ledger.missed(entry, found)
        elif found and found.adaptations:
            entry.outcome = Played.ADAPTED
            entry.adaptations += found.adaptations
        return entry.miss

    def unplayed(self) -> Iterator[Unplayed]:
        until = self.plan.until if self.has_ended else None
        for step in filter(self._is_due, self._cursor.unplayed()):
            is_excused = step.started >= self._excused_from or bool(until and step.ended >= until.started)
            is_excused |= step.outline.id in self._shared.borrowed
            is_excused |= self.options.partial and not self.owes(step.position)
            yield Unplayed(step.position, step.name, is_excused)

    def owes(self, position: int) -> bool:
        """Whether the step must be asked for even in a partial replay, or an answer may have been another's."""
        return position in self._shared.owed


def _unplayable(step: Step) -> str | None:
    """Returns the reason why the step cannot be served, if there is one."""
    if step.outcome is None:
        return "the recording was interrupted before it ended"
    failure = step.outcome.failure
    return failure.message if failure and failure.kind is FailureKind.LOST else None
