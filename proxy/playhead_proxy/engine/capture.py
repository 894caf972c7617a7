"""Gathers one live HTTP exchange into an outcome. What it holds has not been redacted yet."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from playhead_proxy.model import Chunk, Close, Failure, FailureKind, Headers, Message, Outcome, Response, media_type
from playhead_proxy.wire.bodies import BODY_LIMIT, HEAVY
from playhead_proxy.wire.codings import TooLarge

logger = logging.getLogger(__name__)

COMMIT_TIMEOUT_S = 2.0
"""How long a reply's last byte waits for the store. A large reply waits twice that, still less than httpx does."""

MAX_PIECES = 1_000_000
"""The limit on chunks or WebSocket messages in one reply. Each costs far more than its few bytes."""

STILL_OPEN = Failure(FailureKind.OPEN, "still open when the recording stopped")


class Capture:
    """It fits the addon's `Observer`, which describes the methods that the proxy calls."""

    def __init__(
        self,
        on_end: Callable[["Capture", Outcome], Future[None] | None],
        on_client_message: Callable[["Capture", Message], None] = lambda *_: None,
    ) -> None:
        """`on_end` is called once. If it returns a future, the reply's last byte waits for that."""
        self._on_end, self._on_client_message = on_end, on_client_message
        self._origin = time.monotonic()
        self._head: Response | None = None
        self._chunks: list[Chunk] = []
        self._messages: list[Message] = []
        self._close: Close | None = None
        self._told: tuple[int, int] | None = None
        self._has_ended = False
        self._stored: Future[None] | None = None
        self.size = 0

    def _now(self) -> float:
        return round(time.monotonic() - self._origin, 6)

    def head(self, status: int, reason: str, headers: Headers, http_version: str) -> None:
        self._head = Response(status, headers, reason=reason, at=self._now(), http_version=http_version)

    def data(self, data: bytes) -> None:
        if self._has_room(data):
            self._chunks.append(Chunk(self._now(), data))

    def message(self, from_client: bool, is_text: bool, data: bytes) -> None:
        if self._has_room(data):
            self._messages.append(Message(self._now(), from_client, is_text, data))
            if from_client:
                self._on_client_message(self, self._messages[-1])

    def _has_room(self, data: bytes) -> bool:
        self.size += len(data)
        if self.size > BODY_LIMIT:
            self.lost(str(TooLarge.past(BODY_LIMIT)))
        elif len(self._chunks) + len(self._messages) >= MAX_PIECES:
            self.lost(f"a stream was longer than the limit of {MAX_PIECES:,} chunks or messages")
        return not self._has_ended

    def is_subscription(self, method: str) -> bool:
        if self._head is None:
            return False
        return self._head.status == 101 or (method == "GET" and media_type(self._head.headers) == "text/event-stream")

    def news(self) -> Response | None:
        """Returns the reply's head, with the chunks and messages that have come since the last call, if any have."""
        counts = len(self._chunks), len(self._messages)
        if self._head is None or counts == self._told:
            return None
        (chunks, messages), self._told = self._told or (0, 0), counts
        return replace(self._head, chunks=tuple(self._chunks[chunks:]), messages=tuple(self._messages[messages:]))

    async def end(self, trailers: Headers) -> None:
        assert self._head
        self._head = replace(self._head, trailers=trailers)
        upgraded = Failure(FailureKind.LOST, "the connection switched to a protocol that is not recorded")
        self._finish(upgraded if self._head.status == 101 else None)
        if self._stored:
            timeout = 2 * COMMIT_TIMEOUT_S if self.size > HEAVY else COMMIT_TIMEOUT_S
            await asyncio.wait([asyncio.wrap_future(self._stored)], timeout=timeout)
            if not self._stored.done():
                logger.debug("a reply of %d bytes goes to its client before it is stored", self.size)

    def closed(self, from_client: bool, code: int, reason: str) -> None:
        self._close = Close(self._now(), from_client, code, reason)
        self._finish(None)

    def failed(self, culprit: str, message: str) -> None:
        if culprit == "client":
            self._finish(Failure(FailureKind.ABANDONED, "the client stopped listening"))
        elif culprit == "unreachable":
            self._finish(Failure(FailureKind.UNREACHABLE, message))
        else:
            self._finish(Failure(FailureKind.CUT if self._head else FailureKind.RESET, message))

    def lost(self, cause: str) -> None:
        self._chunks.clear()
        self._messages.clear()
        self._finish(Failure(FailureKind.LOST, cause))

    def stop(self) -> None:
        self._finish(STILL_OPEN)

    def _finish(self, failure: Failure | None) -> None:
        """Only the first ending counts. A connection that has failed, for example, is then closed as well."""
        if not self._has_ended:
            self._has_ended = True
            chunks, messages = tuple(self._chunks), tuple(self._messages)
            response = self._head and replace(self._head, chunks=chunks, messages=messages, close=self._close)
            self._stored = self._on_end(self, Outcome(self._now(), response, failure))
