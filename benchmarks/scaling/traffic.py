"""Made-up steps, and the means to put them through the recorder and the replayer as the proxy does."""

import asyncio
import json
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path

from playhead_proxy.engine.record.sidecar_router import SidecarRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.decisions import Serve
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.steps import Stamp
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.model import Chunk, Headers, Kind, Outcome, Recording, Request, Response, Run, Status, Step, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.store import Store, Writer

_EPOCH = 1.7e9
_JSON = (("Content-Type", "application/json"),)
_AT_ONCE = 25
"""Requests that share a commit, or a recording would spend its time waiting for the disk."""


def question(text: str) -> Request:
    body = {"model": "stand-in", "messages": [{"role": "user", "content": text + " Tell me all about it." * 20}]}
    return Request("POST", "https", "provider.test", 443, "/v1/chat/completions", _JSON, json.dumps(body).encode())


def lookup(path: str) -> Request:
    return Request("GET", "https", "shop.test", 443, path)


def mixed(size: int, word: str = "Question") -> list[Request]:
    """Model calls and other requests in turn, no two alike."""
    return [lookup(f"/items/{at}?for={word}") if at % 2 else question(f"{word} {at}.") for at in range(size)]


def answer(number: int) -> bytes:
    """It has a new id each time, as a provider's has."""
    message = {"role": "assistant", "content": f"Answer {number}." + " That is all there is to it." * 15}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return json.dumps({"id": str(uuid.uuid4()), "model": "stand-in", "choices": choices}).encode()


def recording(name: str, requests: Iterable[Request], after: float = 0) -> Recording:
    def step(number: int, request: Request) -> Step:
        started, kind = _EPOCH + after + number, Kind.LLM if request.body else Kind.HTTP
        outcome = Outcome(started + 0.5, Response(200, _JSON, (Chunk(0.5, answer(number)),), "OK", 0.5))
        return Step(new_id(), kind, f"{request.method} {request.host}{request.path}", started, request, outcome)

    steps = [step(*each) for each in enumerate(requests)]
    return Recording(Run(new_id(), name, _EPOCH + after, Status.COMPLETE, _EPOCH + after + len(steps)), steps)


def put(store: Path, recordings: Iterable[Recording]) -> None:
    with Store.open(store, create=True) as opened, Writer(opened) as writer:
        for written in [writer.put_recording(each) for each in recordings]:
            written.result()


def record(store: Path, requests: Iterable[tuple[str, Request]]) -> None:
    """Each request goes to the sidecar's run that is named beside it."""

    async def exchange(number: int, name: str, request: Request) -> None:
        capture = recordings.named(name).begin(request)
        capture.head(200, "OK", _JSON, "HTTP/1.1")
        capture.data(answer(number))
        await capture.end(())

    async def send() -> None:
        for batch in batched(enumerate(requests), _AT_ONCE):
            await asyncio.gather(*(exchange(number, *named) for number, named in batch))

    with Store.open(store, create=True) as opened:
        recordings = SidecarRouter(
            Writer(opened), Redactor({}), Run(new_id(), "ambient", time.time()), print, ValueOrigins([]), idle=60
        )
        asyncio.run(send())
        recordings.close()


def stored_steps(store: Path) -> int:
    with Store.open(store) as opened:
        return sum(step.outcome is not None for run in opened.runs() for step in opened.load(run.id).steps)


def replay(store: Path, name: str, requests: Sequence[Request]) -> Counter[str]:
    """From opening the store to the report. Counts the outcomes, and as `whole` the replies played to their end."""
    client = _Client()

    async def send() -> None:
        for request in requests:
            if isinstance(decision := await replays.decide_request(request, Stamp()), Serve):
                await replays.playback(decision).play(client)

    with Store.open(store) as opened:
        recorded = opened.load(opened.find(name).id)
        live = RunContext(time.time(), RunContext.of(recorded).zone)
        replays = ReplayCoordinator(recorded, live, Redactor({}), ResolvedOptions(), lambda _: None)
        asyncio.run(send())
        return Counter(entry.outcome.value for entry in replays.report().entries) + Counter(whole=client.whole)


class _Client:
    whole = 0

    def end(self, trailers: Headers) -> None:
        self.whole += 1

    def _ignore(self, *_: object) -> None:
        pass

    head = data = drop = unreachable = message = close = _ignore

    async def receive(self) -> None:
        pass
