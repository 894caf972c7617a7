"""Carries out a `Serve`: gives the step's bytes, timing and failure to a client, or makes a call take its turn."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import Protocol

from playhead_proxy.engine.replay.decisions import Serve, is_left_waiting
from playhead_proxy.engine.replay.replayer import Replayer
from playhead_proxy.engine.replay.reply_order import Lane
from playhead_proxy.model import FailureKind, Headers, Message, Request, Response, Value, media_type
from playhead_proxy.wire.bodies import HEAVY, on_the_wire

MISS_CLOSE_CODE = 4422
"""A WebSocket is closed with this on a miss. It is HTTP's 422, in the range of codes left to applications."""

GRACE_S = 10.0
"""How much longer a client that gave up while recording may wait in replay."""

_AT_ONCE_S = 0.005
"""Pieces that came within this time of a reply's last piece are its end, as far as a client can tell."""

_PIECES_PER_TURN = 256
"""After this many, other connections are attended to."""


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


class Playback:
    def __init__(self, serve: Serve, replayer: Replayer) -> None:
        assert serve.step.outcome
        self._serve, self._replayer, self._outcome = serve, replayer, serve.step.outcome
        self._duration = self._outcome.ended - serve.step.started
        self._pace = replayer.options.pace
        self._lane = (
            replayer.order.lane(serve.position) if serve.is_match and serve.position is not None else Lane.alone()
        )
        self._pieces = 0
        self._origin = time.monotonic()

    @contextmanager
    def _playing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._lane.done()
            self._replayer.done(self._serve.position)

    async def wait_for_call(self) -> None:
        """Returns when the SDK may be given its verdict."""
        # A generator's consumer does other things between its items, so nothing waits for those.
        is_generator = isinstance(value := self._outcome.result, Value) and value.items is not None
        with self._playing():
            if self._serve.is_match and not is_generator and not is_left_waiting(self._outcome.failure):
                self._lane.reach(self._duration)
                await asyncio.sleep(self._duration * self._pace)
                await self._lane.turn(self._duration, is_last=True)

    async def play(self, client: PlaybackClient) -> None:
        request, response = self._serve.step.input, self._serve.step.response
        assert isinstance(request, Request)
        self._lane.reach(0)
        with self._playing():
            if response and response.status == 101:
                await self._converse(response, client)
            else:
                await self._reply(request, response, client)

    async def _reply(self, request: Request, response: Response | None, client: PlaybackClient) -> None:
        failure, last = self._outcome.failure, None
        if response:
            if response.coding and sum(len(chunk.data) for chunk in response.chunks) > HEAVY:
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
        self._replayer.ledger.say(
            f"{name} is waiting for the rest of a reply that was never recorded; hanging up on it"
        )

    async def _converse(self, response: Response, client: PlaybackClient) -> None:
        """A server message is sent once every client message that came before it has been sent again."""
        await self._until(response.at)
        head = self._replayer.adapted(self._serve, response)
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
            for message in self._replayer.adapted(self._serve, replace(response, messages=tuple(turn))).messages:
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
        if miss := self._replayer.check_message(self._serve, recorded, actual):
            client.close(MISS_CLOSE_CODE, f"Playhead miss: {miss.problem}")
        return miss is None
