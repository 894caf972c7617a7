"""Plays one recorded HTTP step to a client: its bytes, its timing and its failure."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Protocol

from playhead_proxy.engine.replay.decisions import Serve
from playhead_proxy.engine.replay.reply_order import Lane
from playhead_proxy.model import FailureKind, Headers, Message, Request, Response, media_type
from playhead_proxy.wire.bodies import HEAVY, on_the_wire

MISS_CLOSE_CODE = 4422
"""How a WebSocket is closed on a miss: HTTP's 422, in the range of codes left to applications."""

GRACE = 10.0
"""Seconds that a client which gave up while recording may wait in replay, beyond what it waited then."""

_AT_ONCE = 0.005
"""Pieces that came within this many seconds of a reply's last piece are its end, as far as a client can tell."""

_PIECES_A_TURN = 256
"""After this many, other connections are attended to."""


class PlaybackClient(Protocol):
    def head(self, status: int, reason: str, headers: Headers, http_version: str) -> None: ...
    def data(self, data: bytes) -> None: ...
    def end(self, trailers: Headers) -> None: ...
    def drop(self) -> None: ...
    def unreachable(self, message: str) -> None: ...
    def message(self, is_text: bool, data: bytes) -> None: ...
    def close(self, code: int, reason: str) -> None: ...
    async def receive(self) -> tuple[bool, bytes] | None: ...


class Playback:
    def __init__(self, serve: Serve, *, pace: float, warn: Callable[[str], None]) -> None:
        step = serve.step
        assert isinstance(step.input, Request) and step.outcome
        self._name = step.name
        self._request = replace(step.input, body=b"")
        self._outcome = step.outcome
        self._duration = step.outcome.ended - step.started
        self._pace = pace
        self._lane = serve.lane or Lane.alone()
        self._adapt, self._check, self._done = serve.adapt, serve.check, serve.done
        self._warn = warn
        self._pieces = 0
        self._origin = time.monotonic()

    async def play(self, client: PlaybackClient) -> None:
        self._lane.reach(0)
        try:
            await self._play(client)
        finally:
            self._lane.done()
            self._done()

    async def _play(self, client: PlaybackClient) -> None:
        response, failure = self._outcome.result, self._outcome.failure
        last = None
        if isinstance(response, Response) and response.status == 101:
            await self._converse(response, client)
            return
        if isinstance(response, Response):
            response = await self._as_sent(self._adapt(response), whole=failure is None)
            last = response.chunks[-1].at if response.chunks else response.at
            await self._until(response.at, is_last=last - response.at < _AT_ONCE)
            client.head(response.status, response.reason, response.headers, response.http_version)
            for chunk in response.chunks:
                await self._until(chunk.at, is_last=chunk is response.chunks[-1])
                client.data(chunk.data)
        if failure and failure.kind in (FailureKind.ABANDONED, FailureKind.OPEN):
            self._lane.done()
            await self._stall()
            return
        if last is None or self._duration - last > _AT_ONCE:
            await self._until(self._duration, is_last=True)
        if failure is None:
            client.end(response.trailers if isinstance(response, Response) else ())
        elif failure.kind is FailureKind.UNREACHABLE:
            client.unreachable(failure.message)
        else:
            client.drop()

    async def _as_sent(self, response: Response, *, whole: bool) -> Response:
        if response.coding and sum(len(chunk.data) for chunk in response.chunks) > HEAVY:
            return await asyncio.to_thread(on_the_wire, self._request, response, whole=whole)
        return on_the_wire(self._request, response, whole=whole)

    async def _until(self, at: float, *, is_last: bool = False) -> None:
        self._lane.reach(at)
        self._pieces += 1
        if (delay := self._origin + at * self._pace - time.monotonic()) > 0 or self._pieces % _PIECES_A_TURN == 0:
            await asyncio.sleep(delay)
        await self._lane.turn(at, is_last=is_last)

    async def _stall(self) -> None:
        """The origin never finished, so the client must again be the one to give up, which cancels this."""
        response = self._outcome.result
        subscribed = isinstance(response, Response) and media_type(response.headers) == "text/event-stream"
        if subscribed and self._request.method == "GET":
            await asyncio.Event().wait()
        await asyncio.sleep(self._duration + GRACE)
        self._warn(f"{self._name} is waiting for the rest of a reply that was never recorded; hanging up on it")

    async def _converse(self, response: Response, client: PlaybackClient) -> None:
        """A server message is sent once every client message that came before it has been sent again."""
        await self._until(response.at)
        client.head(response.status, response.reason, self._adapt(response).headers, response.http_version)
        for from_client, turn in groupby(response.messages, lambda message: message.from_client):
            # Adapted only now, because the client's last message may have renamed an id.
            for message in turn if from_client else self._adapt(replace(response, messages=tuple(turn))).messages:
                if not from_client:
                    await self._until(message.at)
                    client.message(message.is_text, message.data)
                    continue
                self._lane.reach(message.at, awaits_client=True)
                if not await self._expect(message, client):
                    return
                self._origin = time.monotonic() - message.at * self._pace
        if response.close and not response.close.from_client:
            await self._until(response.close.at)
            client.close(response.close.code, response.close.reason)
        self._lane.done()
        await self._expect(None, client)

    async def _expect(self, recorded: Message | None, client: PlaybackClient) -> bool:
        received = await client.receive()
        actual = received and Message(time.monotonic() - self._origin, True, *received)
        if miss := self._check(recorded, actual):
            client.close(MISS_CLOSE_CODE, f"Playhead miss: {miss.problem}")
        return miss is None
