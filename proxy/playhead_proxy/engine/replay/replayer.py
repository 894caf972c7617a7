"""Holds what a WebSocket's client says in replay against what it said in the recording.

Decides each input against one recorded run. Requests and boundaries take the same way through it.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from playhead_proxy.engine.foresight import Foresight
from playhead_proxy.engine.replay import expiry, one_sided
from playhead_proxy.engine.replay.cuts import Cut, CutPlan, Cuts, OnMiss, is_harmless, may_go_live_on_miss
from playhead_proxy.engine.replay.decisions import Decision, GoLive, Ignore, Refuse, Serve, Stop, refused
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.reply import Replies
from playhead_proxy.engine.replay.reply_order import ReplyOrder, Span
from playhead_proxy.engine.replay.report import Played, ReportEntry, Unplayed
from playhead_proxy.engine.sdk_steps import is_inbound, redacted_call
from playhead_proxy.match.cursor import Cursor, Hit, Match
from playhead_proxy.match.evidence import GeneratedIds, RunContext
from playhead_proxy.match.ids import renamed, renamed_outcome
from playhead_proxy.match.index import IndexedStep
from playhead_proxy.match.miss import Miss
from playhead_proxy.match.outcomes import OutcomeComparer
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Call, FailureKind, Kind, Message, Outcome, Recording, Request, Response, Step
from playhead_proxy.redact import Redactor
from playhead_proxy.related import prelude
from playhead_proxy.related.answers import Renewals, renewals, with_first_tokens
from playhead_proxy.related.shared_steps import SharedSteps, shared_steps


class Dialogues:
    def __init__(self, cursor: Cursor, redactor: Redactor, made: GeneratedIds, ledger: Ledger) -> None:
        self._cursor, self._redactor, self._made, self._ledger = cursor, redactor, made, ledger
        self.is_closing = False
        """From then on, it is Playhead that closes connections, not their clients."""

    def check(
        self, entry: ReportEntry | None, step: Step, position: int, recorded: Message | None, actual: Message | None
    ) -> Miss | None:
        """None stands for a message that is missing, and for the entry of ignored traffic."""
        if entry is None or entry.outcome is Played.STALE:
            return None
        found: Hit | Miss | None = None
        if recorded and actual:
            was, now = self._redactor.message(recorded), self._redactor.message(actual)
            evened, secrets = one_sided.evened_text(now.data, was.data, self._redactor, self._made)
            self._redactor.learn(secrets)
            now = replace(now, data=evened)
            found = self._cursor.take_message(position, step, was, now, time.time())
        elif recorded and not self.is_closing:
            found = Miss(entry.name, f"was closed before it sent all the messages of step {position + 1}")
        elif actual:
            found = Miss(entry.name, f"sent more messages than step {position + 1} has")
        if isinstance(found, Miss):
            self._ledger.missed(entry, found)
        elif found and found.adaptations:
            entry.outcome = Played.ADAPTED
            entry.adaptations += found.adaptations
        return entry.miss


@dataclass(frozen=True, slots=True, kw_only=True)
class ResolvedOptions:
    rules: Rules = field(default_factory=Rules)
    cuts: Cuts = field(default_factory=Cuts)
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
        live: RunContext,
        redactor: Redactor,
        options: ResolvedOptions,
        ledger: Ledger,
        renewed: Renewals | None = None,
    ) -> None:
        """`renewed` are the tokens that another run of this replay has shown to be one credential."""
        self.recording = recording
        self.renewed = {**(renewed or {}), **renewals(shared_steps(recording))}
        self.has_ended = False
        """Whether the step that `--until` names is over."""
        self.on_end: Callable[[], None] = lambda: None
        self._redactor, self._options, self._ledger = redactor, options, ledger
        recorded, self._live = RunContext.of(recording), live
        pinned = recording.run.pins.credentials or {}
        redactor.expect_dummies(pinned)
        live.stand_ins.add_variables(pinned, redactor.credentials(), redactor.given_dummies())
        self._cursor = Cursor(
            recording.steps,
            recorded,
            live,
            options.rules,
            exact=options.exact,
            redact=self._redacted,
            normalise=partial(with_first_tokens, self.renewed),
            only=options.only,
            prelude=prelude.ids_in(recording),
            lacks_headers=recording.run.pins.imported is not None,
        )
        self._steps = self._cursor.index.steps
        self._rivals = SharedSteps(recording, self._cursor, live, is_narrowed=options.only is not None)
        self.foresight = Foresight(self._cursor)
        self.dialogues = Dialogues(self._cursor, redactor, live.made, ledger)
        self._outputs = OutcomeComparer(self._cursor.shaper, recorded, live)
        self.replies = Replies(self._outputs, recording.steps, recorded, live, self._as_served)
        self.plan = CutPlan(options.cuts, self._steps, options.rules)
        # In a partial replay, most steps that have not been asked for never will be.
        self._release = ReplyOrder(
            [Span(each.position, each.started, each.ended, self._rivals.is_due(each)) for each in self._steps],
            grace=0.1 if options.partial else 2.0,
        )
        self._live_at: dict[str | None, int] = {}
        """The counterpart of each boundary that is running for real."""
        self._reached = 0
        self._excused_from = float("inf")

    def _redacted(self, step: Step) -> Step:
        if isinstance(step.input, Request):
            return replace(step, input=self._redactor.request(step.input))
        return replace(redacted_call(replace(step, outcome=None), self._redactor), outcome=step.outcome)

    def has(self, step: Step) -> bool:
        return self._cursor.find(step) is not None

    def decide(self, step: Step, *, is_own: bool = False) -> Decision:
        """`step` has been redacted. It `is_own` if it was made inside the run, and not on the way there."""
        within = self._live_at.get(step.parent)
        match = None if step.outcome else self._cursor.find(step, within, is_own=is_own)
        if not (match or step.outcome) and (match := self._evened(step, within, is_own=is_own)):
            step = self._redacted(step)
        match, doubt = self._rivals.settle(match, is_own=is_own)
        if self._options.rules.ignores(step):
            return self._ignore(step, match)
        counterpart = match.candidate if match else self._cursor.next_like(step, within)
        if self.has_ended and not (counterpart and self.plan.until and counterpart.started < self.plan.until.ended):
            return Stop()
        if is_inbound(step):
            return self.admit(step, counterpart.position if counterpart else None)
        cut = self.plan.at(counterpart.position) if counterpart else self.plan.for_new(step, self._reached)
        rules, run = self._options.rules, self.recording.steps
        if cut and cut.is_live and not (cut.selector.is_name or is_harmless(step, rules, run, counterpart)):
            self._ledger.say(
                f"{step.name} has tools that the provider would run, or adds to a conversation that it keeps. "
                "To make it live, name it in --live."
            )
            cut = None
        if cut and cut.is_live:
            return self._go_live(step, match, counterpart)
        if cut and (cut.stub or match):
            return self._inject(step, cut, counterpart)
        if match:
            return self._serve(step, self._cursor.play(match))
        return self._unmatched(step, counterpart, doubt)

    def _evened(self, step: Step, within: int | None, *, is_own: bool) -> Match | None:
        """The step that the input is, once the secrets that only one of the two has had redacted are evened out."""
        if not (self._cursor.credentials.in_text() or one_sided.has_placeholders(step)):
            return None
        for each in self._cursor.resembling(step, one_sided.MOST_STEPS):
            # The cursor read it with what was known at the start, which is less than now and more than nothing.
            stored = self.recording.steps[each.position]
            for recorded in (stored, self._redacted(stored)):
                evened, secrets = one_sided.evened(step, recorded, self._redactor, self._live.made)
                if evened is not step and (match := self._cursor.find(evened, within, is_own=is_own)):
                    self._redactor.learn(secrets)
                    return match
        return None

    def admit(self, step: Step, position: int | None) -> GoLive:
        """An inbound request, which the agent always answers for real. `position` is its counterpart's."""
        if position is not None:
            self._enter(step, position)
        reply = self.replies.expect(step, position, self._ledger)

        def finish(outcome: Outcome) -> None:
            reply.outcome = reply.outcome or outcome
            self._done(position)

        return GoLive(finish)

    def alias(self, step_id: str, same_as: str) -> None:
        self._live_at[step_id] = self._live_at[same_as]

    def _enter(self, step: Step, position: int) -> None:
        self._cursor.consume(position)
        self._pass(position, inner_too=False)
        self._release.lane(position).done()
        self._live_at[step.id] = position

    def _unmatched(self, step: Step, counterpart: IndexedStep | None, doubt: Miss | None) -> Decision:
        to, options = step.input, self._options
        is_allowed = isinstance(to, Request) and (to.host, to.port) in options.allowed
        if isinstance(to, Request) and is_allowed and not self._cursor.index.has_address(to.authority):
            return self._go_live(step, None, None, is_news=False)
        if options.cuts.on_miss is OnMiss.LIVE and may_go_live_on_miss(
            step, options.rules, self.recording.steps, counterpart
        ):
            return self._go_live(step, None, counterpart)
        if options.cuts.on_miss is OnMiss.STALE and not doubt and counterpart and step.kind is not Kind.STATE:
            self._ledger.say(
                f"stale: {step.name} has changed, and gets the old answer of step {counterpart.position + 1}"
            )
            self._cursor.consume(counterpart.position)
            return self._serve(step, Hit(counterpart.position), Played.STALE)
        if cause := step.outcome and _unplayable(step):
            return self._refuse(step, Miss(step.name, f"cannot be replayed: {cause}"))
        miss = doubt or self._rivals.explained(self._cursor.diagnose(step))
        if step.kind is Kind.STATE and counterpart:
            self._cursor.consume(counterpart.position)
        return self._refuse(step, miss)

    def _serve(self, step: Step, hit: Hit | Miss, outcome: Played | None = None) -> Decision:
        if isinstance(hit, Miss):
            return self._refuse(step, hit)
        recorded = self.foresight.answer(hit.position)
        self._pass(hit.position, inner_too=True)
        if cause := _unplayable(recorded):
            return self._refuse(
                step, Miss(step.name, f"is step {hit.position + 1}, which cannot be replayed: {cause}", hit.position)
            )
        outcome = outcome or (Played.ADAPTED if hit.adaptations else Played.EXACT)
        entry = ReportEntry(step.name, outcome, hit.position, [*hit.adaptations])
        load = partial(self.recording.steps.__getitem__, hit.position) if outcome is Played.EXACT else None
        self._ledger.add(entry, step, partial(self._served, hit, step.started), load)
        if not isinstance(recorded.input, Request):
            served = self._redactor.restored_outcome(self._served(hit, recorded.started))
            recorded = replace(recorded, outcome=expiry.in_outcome(served, self._elapsed(recorded)))
        return self._serving(recorded, hit, entry)

    def _elapsed(self, recorded: Step) -> expiry.Elapsed:
        to_go = self._steps[-1].started - recorded.started
        return expiry.Elapsed(recorded.started, time.time(), max(to_go, 0), self._live.shift)

    def _serving(self, recorded: Step, hit: Hit, entry: ReportEntry | None) -> Serve:
        def adapt(response: Response) -> Response:
            response = renamed(response, self._cursor.renamings, hit.rpc_ids)
            return self._redactor.restored(expiry.in_response(response, self._elapsed(recorded)))

        check = partial(self.dialogues.check, entry, recorded, hit.position)
        return Serve(recorded, self._release.lane(hit.position), adapt, check, partial(self._done, hit.position), entry)

    def _served(self, hit: Hit, started: float) -> Outcome:
        recorded = self.foresight.answer(hit.position)
        assert recorded.outcome
        outcome = renamed_outcome(recorded.outcome, self._cursor.renamings, hit.rpc_ids)
        return replace(outcome, ended=started + outcome.ended - recorded.started)

    def _pass(self, position: int, *, inner_too: bool) -> None:
        """Serving a boundary consumes its descendants."""
        self._reached = max(self._reached, position + 1)
        for inner in self._cursor.index.descendants(position) if inner_too else ():
            self._cursor.consume(inner)
            self._release.lane(inner).done()

    def _done(self, position: int | None) -> None:
        if self.plan.until and position == self.plan.until.position and not self.has_ended:
            self.has_ended = True
            self.on_end()

    def _ignore(self, step: Step, match: Match | None) -> Decision:
        self._ledger.ignored.append(step.name)
        if match and isinstance(hit := self._cursor.play(match), Hit):
            recorded = self.foresight.answer(hit.position)
            self._pass(hit.position, inner_too=True)
            if recorded.outcome and not recorded.outcome.failure:
                return self._serving(recorded, hit, None)
        elif isinstance(step.input, Call) and (others := self._cursor.index.by_name.get(step.name)):
            # A boundary must return something, and its caller may look at it.
            recorded = self.recording.steps[others[-1].position]
            if recorded.outcome and not recorded.outcome.failure:
                return replace(self._serving(recorded, Hit(others[-1].position), None), lane=None)
        return Ignore()

    def _inject(self, step: Step, cut: Cut, counterpart: IndexedStep | None) -> Serve:
        position = counterpart.position if counterpart else None
        recorded = None if position is None else self.recording.steps[position]
        if cut.fault and recorded and position is not None:
            # The step stays unplayed, to answer a retry.
            outcome = cut.fault.outcome(step, recorded)
            self.plan.spend(position)
        else:
            assert cut.stub
            outcome = cut.stub.outcome(step, recorded)
        if position is not None:
            self._release.lane(position).done()
            self._pass(position, inner_too=bool(cut.stub))
            if cut.stub:
                self._cursor.consume(position)
        self._excuse(counterpart)
        entry = self._ledger.add(ReportEntry(step.name, Played.INJECTED, position), step, lambda: outcome)
        return Serve(
            replace(step, outcome=outcome),
            None,
            lambda same: same,
            lambda *_: None,
            partial(self._done, position),
            entry,
        )

    def _go_live(
        self, step: Step, match: Match | None, counterpart: IndexedStep | None, *, is_news: bool = True
    ) -> GoLive:
        position = counterpart.position if counterpart else None
        if match:
            self._cursor.play(match)
        if position is not None:
            self._enter(step, position)
        ended: list[Outcome] = []
        entry = self._ledger.add(ReportEntry(step.name, Played.LIVE, position), step, lambda: next(iter(ended), None))

        def finish(outcome: Outcome) -> None:
            ended.append(outcome)
            if position is not None and self._has_changed(position, replace(step, outcome=outcome)):
                entry.outcome = Played.CHANGED
            if entry.outcome is Played.CHANGED or (position is None and is_news):
                self._excuse(counterpart)
            self._done(position)

        return GoLive(finish)

    def _has_changed(self, position: int, step: Step) -> bool:
        return any(self._outputs.differences(self._as_served(position), step))

    def _as_served(self, position: int) -> Step:
        recorded = self.recording.steps[position]
        if recorded.outcome:
            recorded = replace(recorded, outcome=self._served(Hit(position), recorded.started))
        return recorded

    def _excuse(self, counterpart: IndexedStep | None) -> None:
        """The agent has been told something else, so it need not do what it did from here on."""
        start = counterpart.started if counterpart else self._steps[self._reached - 1].started if self._reached else 0.0
        self._excused_from = min(self._excused_from, start)
        self._release.is_off_course = True

    def _refuse(self, step: Step, miss: Miss) -> Refuse:
        if miss.nearest is not None:
            self._release.lane(miss.nearest).give_up()
        entry = ReportEntry(step.name, Played.MISS)
        miss = self._ledger.missed(entry, miss)
        outcome = refused(miss, step)
        self._ledger.add(entry, step, lambda: outcome)
        return Refuse(miss)

    def unplayed(self) -> Iterator[Unplayed]:
        until = self.plan.until if self.has_ended else None
        for step in filter(self._rivals.is_due, self._cursor.unplayed()):
            is_excused = step.started >= self._excused_from or bool(until and step.ended >= until.started)
            is_excused |= self._rivals.is_borrowed(step)
            is_excused |= self._options.partial and not self.owes(step.position)
            yield Unplayed(step.position, step.name, is_excused)

    def owes(self, position: int) -> bool:
        """Whether the step must be asked for even in a partial replay, or an answer may have been another's."""
        return position in self._rivals.owed


def _unplayable(step: Step) -> str | None:
    if step.outcome is None:
        return "the recording was interrupted before it ended"
    failure = step.outcome.failure
    return failure.message if failure and failure.kind is FailureKind.LOST else None
