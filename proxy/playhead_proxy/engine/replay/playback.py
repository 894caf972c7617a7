"""Carries out a `Serve`: gives the step's bytes, timing and failure to a client, or makes a call take its turn.

Replies that overlapped are released in the order in which they were recorded, because an agent that fans out and takes
results as they complete builds its next prompt in that order. So a piece of a reply waits for whatever happened before
it while its step was open: other steps being asked for, and other replies' pieces. Steps that did not overlap never
wait for each other, and no wait is unbounded.
"""

import asyncio
import logging
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Protocol

from playhead_proxy.engine.replay.decisions import Serve, is_left_waiting
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.match.index import IndexedStep
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import FailureKind, Headers, Message, Request, Response, Step, Value, media_type
from playhead_proxy.wire.bodies import is_heavy, on_the_wire

logger = logging.getLogger(__name__)

MISS_CLOSE_CODE = 4422
"""A WebSocket is closed with this on a miss. It is HTTP's 422, in the range of codes left to applications."""
GRACE_S = 10.0
"""How much longer a client that gave up while recording may wait in replay."""
_AT_ONCE_S = 0.005
"""Pieces that came within this time of a reply's last piece are its end, as far as a client can tell."""
_PIECES_PER_TURN = 256
"""After this many, other connections are attended to."""
_NEVER = float("inf")
# Two replies end as far apart as they did in the recording, within these bounds, for the client to take in the first.
_MIN_SPACING_S, _MAX_SPACING_S = 0.01, 0.1
_TOTAL_SPACING_S = 2.0
"""A large fan-out's replies share this much time for that."""
_MAX_WAIT_S = 10.0
_WAIT_OFF_COURSE_S = 0.25


class ReplyOrder:
    def __init__(self, steps: Sequence[IndexedStep], is_due: Callable[[IndexedStep], bool], *, grace: float) -> None:
        """`grace` is how much longer than in the recording a reply waits for a step that has not been asked for."""
        self.grace = grace
        self.is_off_course = False
        """Whether a wait has timed out, which shows that the agent does not overlap its calls as it did."""
        self.lanes = [Lane(self, step.started, step.ended, is_due(step)) for step in steps]
        """One for each step, by its position."""
        self._by_start = sorted((lane for lane in self.lanes if lane.takes_turns), key=lambda lane: lane.started)
        self._marks = sorted(moment for step in steps for moment in (step.started, step.ended))
        self._before: dict[Lane, tuple[int, list[Lane]]] = {}
        """How many lanes began before each, and those of them that were still open."""
        still_open: list[Lane] = []
        for place, lane in enumerate(self._by_start):
            self._before[lane] = place, [other for other in still_open if other.ended > lane.started]
            still_open = [*self._before[lane][1], lane]

    def any_began_or_ended(self, after: float, before: float) -> bool:
        return bisect_right(self._marks, after) < bisect_left(self._marks, before)

    def overlapping(self, lane: "Lane", until: float) -> list["Lane"]:
        place, still_open = self._before[lane]
        return (
            still_open + self._by_start[place + 1 : bisect_left(self._by_start, until, key=lambda each: each.started)]
        )


@dataclass(eq=False)
class Lane:
    """One recorded step's place in the order."""

    order: ReplyOrder
    started: float = 0.0
    ended: float = 0.0
    takes_turns: bool = False
    """False for a step that neither waits nor is waited for."""
    _due: float | None = None
    """The recorded time of its next piece: None until it is asked for, never once it is done."""
    _awaits_client: bool = False
    _released: float = 0.0
    _finished: tuple[float, float] | None = None
    """When its reply ended in the recording, and in this replay."""
    _moved: asyncio.Event | None = None

    def reach(self, at: float, *, awaits_client: bool = False) -> None:
        """Everything that came earlier than `at` seconds into this step has been released."""
        self._due, self._awaits_client = self.started + at, awaits_client
        if self._moved:
            self._moved.set()
            self._moved = None

    def done(self) -> None:
        self.reach(_NEVER)

    def give_up(self) -> None:
        """Stops others from waiting for this step to be asked for."""
        if self._due is None:
            self.done()

    async def turn(self, at: float, *, is_last: bool) -> None:
        """Waits until the piece that came `at` seconds into this step may go."""
        previous, moment, self._released = self.started + self._released, self.started + at, at
        self.reach(at)
        if not self.takes_turns or not (is_last or self.order.any_began_or_ended(previous, moment)):
            return
        timeout = _WAIT_OFF_COURSE_S if self.order.is_off_course else min(at + self.order.grace, _MAX_WAIT_S)
        deadline = time.monotonic() + timeout
        others = self.order.overlapping(self, moment)
        for other in others:
            await other._passed(moment, deadline)
        if is_last:
            if ends := [other._finished for other in others if other._finished and other._finished[0] <= moment]:
                recorded, released = max(ends)
                spacing = max(_MIN_SPACING_S, min(moment - recorded, _MAX_SPACING_S, _TOTAL_SPACING_S / len(others)))
                await asyncio.sleep(released + spacing - time.monotonic())
            self._finished = moment, time.monotonic()

    async def _passed(self, moment: float, deadline: float) -> None:
        while self._due is None or self._due < moment:
            self._moved = self._moved or asyncio.Event()
            # A step that has been asked for waits only for earlier ones, so it is sure to move.
            if self._due is not None and not self._awaits_client:
                await self._moved.wait()
            elif (left := deadline - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._moved.wait(), left)
            else:
                logger.debug(
                    "step %d was not asked for in time, so none waits for it", self.order.lanes.index(self) + 1
                )
                self.order.is_off_course = True
                self.done()


class PlaybackClient(Protocol):
    """The addon's `Client` fits this, and describes the methods."""

    def head(self, status: int, reason: str, headers: Headers, http_version: str) -> None: ...
    def data(self, data: bytes) -> None: ...
    def end(self, trailers: Headers) -> None: ...
    def drop(self) -> None: ...
    def unreachable(self, message: str) -> None: ...
    def message(self, is_text: bool, data: bytes) -> None: ...
    def close(self, code: int, reason: str) -> None: ...
    async def receive(self) -> tuple[bool, bytes] | None: ...


class ServingRun(Protocol):
    """The `Replayer` fits this, and describes the methods."""

    order: ReplyOrder
    ledger: Ledger

    def adapted(self, serve: Serve, part: Response) -> Response: ...
    def refreshed(self, reply: Response, recorded: Step) -> Response: ...
    def check_message(self, serve: Serve, recorded: Message | None, actual: Message | None) -> Miss | None: ...
    def done(self, position: int | None) -> None: ...


class Playback:
    def __init__(self, serve: Serve, run: ServingRun, pace: float) -> None:
        assert serve.step.outcome
        self._serve, self._run, self._pace, self._outcome = serve, run, pace, serve.step.outcome
        self._duration = self._outcome.ended - serve.step.started
        self._lane = (
            run.order.lanes[serve.position] if serve.is_match and serve.position is not None else Lane(run.order)
        )
        self._pieces = 0
        self._origin = time.monotonic()

    def _done(self) -> None:
        self._lane.done()
        self._run.done(self._serve.position)

    async def wait_for_call(self) -> None:
        """Returns when the SDK may be given its verdict."""
        # A generator's consumer does other things between its items, so nothing waits for those.
        is_generator = isinstance(value := self._outcome.result, Value) and value.items is not None
        try:
            if self._serve.is_match and not is_generator and not is_left_waiting(self._outcome.failure):
                self._lane.reach(self._duration)
                await asyncio.sleep(self._duration * self._pace)
                await self._lane.turn(self._duration, is_last=True)
        finally:
            self._done()

    async def play(self, client: PlaybackClient) -> None:
        request, response = self._serve.step.input, self._serve.step.response
        assert isinstance(request, Request)
        self._lane.reach(0)
        try:
            if response and response.status == 101:
                await self._converse(response, client)
            else:
                await self._reply(request, response, client)
        finally:
            self._done()

    async def _reply(self, request: Request, response: Response | None, client: PlaybackClient) -> None:
        failure, last = self._outcome.failure, None
        if response:
            if is_heavy(response):
                if self._serve.is_match:
                    response = await asyncio.to_thread(self._run.refreshed, response, self._serve.step)
                response = await asyncio.to_thread(on_the_wire, request, response, whole=failure is None)
            else:
                response = on_the_wire(request, response, whole=failure is None)
            last = response.chunks[-1].at if response.chunks else response.at
            await self._until(response.at, is_last=last - response.at < _AT_ONCE_S)
            client.head(response.status, response.reason, response.headers, response.http_version)
            for chunk in response.chunks:
                await self._until(chunk.at, is_last=chunk is response.chunks[-1])
                client.data(chunk.data)
        if failure and is_left_waiting(failure):
            await self._stall(request, response)
            return
        if last is None or self._duration - last > _AT_ONCE_S:
            await self._until(self._duration, is_last=True)
        if failure is None:
            client.end(response.trailers if response else ())
        elif failure.kind is FailureKind.UNREACHABLE:
            client.unreachable(failure.message)
        else:
            client.drop()

    async def _until(self, at: float, *, is_last: bool = False) -> None:
        self._lane.reach(at)
        self._pieces += 1
        if (delay := self._origin + at * self._pace - time.monotonic()) > 0 or self._pieces % _PIECES_PER_TURN == 0:
            await asyncio.sleep(delay)
        await self._lane.turn(at, is_last=is_last)

    async def _stall(self, request: Request, response: Response | None) -> None:
        """The origin never finished, so the client must again be the one to give up, which cancels this."""
        self._lane.done()
        if request.method == "GET" and response and media_type(response.headers) == "text/event-stream":
            await asyncio.Event().wait()
        await asyncio.sleep(self._duration + GRACE_S)
        name = self._serve.step.name
        self._run.ledger.say(f"{name} is waiting for the rest of a reply that was never recorded; hanging up on it")

    async def _converse(self, response: Response, client: PlaybackClient) -> None:
        """A server message is sent once every client message that came before it has been sent again."""
        await self._until(response.at)
        head = self._run.adapted(self._serve, response)
        client.head(head.status, head.reason, head.headers, head.http_version)
        for from_client, turn in groupby(response.messages, lambda message: message.from_client):
            if from_client:
                for message in turn:
                    self._lane.reach(message.at, awaits_client=True)
                    if not await self._expect(message, client):
                        return
                    self._origin = time.monotonic() - message.at * self._pace
                continue
            # These are adapted only now, because the client's last message may have renamed an id.
            for message in self._run.adapted(self._serve, replace(response, messages=tuple(turn))).messages:
                await self._until(message.at)
                client.message(message.is_text, message.data)
        if response.close and not response.close.from_client:
            await self._until(response.close.at)
            client.close(response.close.code, response.close.reason)
        self._lane.done()
        await self._expect(None, client)

    async def _expect(self, recorded: Message | None, client: PlaybackClient) -> bool:
        received = await client.receive()
        actual = received and Message(time.monotonic() - self._origin, True, *received)
        if miss := self._run.check_message(self._serve, recorded, actual):
            client.close(MISS_CLOSE_CODE, f"Playhead miss: {miss.problem}")
        return miss is None
