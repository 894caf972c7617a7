"""Records one request that passes the ingress, as a run. A failure to record does not fail the request."""

import secrets
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import unquote

from aiohttp import web
from multidict import CIMultiDict

from playhead.asgi import SKIPPED
from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.inbound import addressed
from playhead_proxy.engine.recorder import Recorder
from playhead_proxy.engine.shared import SharedRecordings
from playhead_proxy.engine.stamp import trace_of
from playhead_proxy.model import Headers, Request, header
from playhead_proxy.wire.bodies import BODY_LIMIT, UNREAD


def as_headers(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in raw)


def traced(headers: CIMultiDict[str]) -> str:
    """The request's `traceparent`, which is added if it has none."""
    return headers.setdefault("traceparent", f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01")


class Visit:
    """The step begins when the agent is about to have the whole body, or has answered without it."""

    def __init__(self, recordings: SharedRecordings, request: web.Request, traceparent: str) -> None:
        self._recordings, self._content = recordings, request.content
        headers = as_headers(request.raw_headers)
        headers += () if header(headers, "traceparent") else (("traceparent", traceparent),)
        target = request.rel_url.raw_path_qs.encode(errors="surrogateescape").decode("latin-1")
        version = f"HTTP/{request.version.major}.{request.version.minor}"
        self._request = Request(request.method, "http", *addressed("http", headers), target, headers, b"", version)
        self._body = bytearray()
        self._read_ahead: list[bytes] = []
        self._recorder: Recorder | None = None
        self._capture: Capture | None = None
        self._has_begun = False
        name = f"{request.method} {request.path}"
        self._is_wanted = not any(fnmatchcase(each, pattern) for pattern in SKIPPED for each in (name, request.path))
        if self._is_wanted:
            with self._harmlessly():
                name = unquote(header(headers, "x-playhead-run")) or name
                self._recorder = recordings.open_inbound(name[:200], trace_of(self._request) or secrets.token_hex(16))

    @contextmanager
    def _harmlessly(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            (self._recorder or self._recordings.outside).crashed(error)

    async def is_on_disk(self) -> bool:
        """Reads the body, which `body` gives again, and waits for the store. True for a skipped request."""
        if not (self._is_wanted and self._recorder):
            return not self._is_wanted
        async for data in self._arriving():
            self._read_ahead.append(data)
            if self._has_begun:
                break
        if not (self._capture and self._capture.begun):
            return False
        try:
            await self._capture.begun()
        except Exception:
            return False
        return True

    async def body(self) -> AsyncIterator[bytes]:
        while self._read_ahead:
            yield self._read_ahead.pop(0)
        async for data in self._arriving():
            yield data

    async def _arriving(self) -> AsyncIterator[bytes]:
        while data := await self._content.readany():
            if self._recorder and not self._has_begun:
                self._body += data
                if self._content.at_eof() or len(self._body) > BODY_LIMIT:
                    self.begin()
            elif self._recorder:
                self._recorder.gap("the request's body went on after the reply had begun, or past the size limit")
            yield data
        self.begin()

    def begin(self) -> None:
        if self._recorder and not self._has_begun:
            self._has_begun = True
            body = UNREAD if len(self._body) > BODY_LIMIT else bytes(self._body)
            with self._harmlessly():
                self._capture = self._recordings.begin_inbound(self._recorder, replace(self._request, body=body))
            self._body.clear()

    def head(self, status: int, reason: str, headers: Headers) -> None:
        self.begin()
        if self._capture:
            self._capture.head(status, reason, headers, "HTTP/1.1")

    def data(self, data: bytes) -> None:
        if self._capture and data:
            with self._harmlessly():
                self._capture.data(data)

    async def end(self) -> None:
        if self._capture:
            with self._harmlessly():
                await self._capture.end(())

    def failed(self, culprit: str, message: str) -> None:
        self.begin()
        if self._capture:
            with self._harmlessly():
                self._capture.failed(culprit, message)

    def close(self) -> None:
        if self._recorder:
            with self._harmlessly():
                self._recordings.close_inbound(self._recorder)
