"""Releases replies that overlapped in the order in which they were recorded.

An agent that fans out and takes results as they complete builds its next prompt in that order. So a piece of a reply
waits for whatever happened before it while its step was open: other steps being asked for, and other replies' pieces.
Steps that did not overlap never wait for each other, and no wait is unbounded.
"""

import asyncio
import logging
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

logger = logging.getLogger(__name__)

_NEVER = float("inf")
# Two replies end as far apart as they did in the recording, within these bounds, for the client to take in the first.
_MIN_SPACING_S, _MAX_SPACING_S = 0.01, 0.1
_TOTAL_SPACING_S = 2.0
"""A large fan-out's replies share this much time for that."""
_MAX_WAIT_S = 10.0
_WAIT_OFF_COURSE_S = 0.25


class Span(NamedTuple):
    position: int
    started: float
    ended: float
    takes_turns: bool
    """False for a step that neither waits nor is waited for."""


class ReplyOrder:
    def __init__(self, steps: Sequence[Span], *, grace: float) -> None:
        """`grace` is how much longer than in the recording a reply waits for a step that has not been asked for."""
        self._grace = grace
        self.is_off_course = False
        """Whether a wait has timed out, which shows that the agent does not overlap its calls as it did."""
        steps = sorted(steps, key=lambda step: step.started)
        self._places = {step.position: place for place, step in enumerate(steps)}
        self._lanes = [Lane(self, step) for step in steps]
        self._starts = [step.started for step in steps]
        self._marks = sorted(moment for step in steps for moment in (step.started, step.ended))
        self._open_at_start: list[list[Lane]] = []
        still_open: list[Lane] = []
        for lane in self._lanes:
            still_open = [other for other in still_open if other.step.ended > lane.step.started]
            self._open_at_start.append(still_open.copy())
            still_open.append(lane)

    def timeout(self, at: float) -> float:
        return _WAIT_OFF_COURSE_S if self.is_off_course else min(at + self._grace, _MAX_WAIT_S)

    def lane(self, position: int) -> "Lane":
        return self._lanes[self._places[position]]

    def any_began_or_ended(self, after: float, before: float) -> bool:
        return bisect_right(self._marks, after) < bisect_left(self._marks, before)

    def overlapping(self, position: int, until: float) -> list["Lane"]:
        place = self._places[position]
        lanes = self._open_at_start[place] + self._lanes[place + 1 : bisect_left(self._starts, until)]
        return [lane for lane in lanes if lane.step.takes_turns]


class Lane:
    """One recorded step's place in the order."""

    def __init__(self, order: ReplyOrder, step: Span) -> None:
        self.step = step
        self._order = order
        self._due: float | None = None
        """The recorded time of its next piece: None until it is asked for, never once it is done."""
        self._awaits_client = False
        self._released = step.started
        self._finished: tuple[float, float] | None = None
        """When its reply ended in the recording, and in this replay."""
        self._moved: asyncio.Event | None = None

    @classmethod
    def alone(cls) -> "Lane":
        """Returns a lane for a reply that has no place in the recording."""
        return ReplyOrder([Span(0, 0, 0, takes_turns=False)], grace=0).lane(0)

    def reach(self, at: float, *, awaits_client: bool = False) -> None:
        """Everything that came earlier than `at` seconds into this step has been released."""
        self._due, self._awaits_client = self.step.started + at, awaits_client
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
        previous, moment = self._released, self.step.started + at
        self._released = moment
        self.reach(at)
        if not self.step.takes_turns or not (is_last or self._order.any_began_or_ended(previous, moment)):
            return
        deadline = time.monotonic() + self._order.timeout(at)
        others = self._order.overlapping(self.step.position, moment)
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
                logger.debug("step %d was not asked for in time, and is no longer waited for", self.step.position + 1)
                self._order.is_off_course = True
                self.done()
