"""A secret that is seen in one reply is known before any later step is redacted."""

import asyncio
import threading
import time
from dataclasses import replace

import pytest

from playhead_proxy.engine import capture
from playhead_proxy.engine.record import pipeline, recorder
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.model import Call, Kind, Request, Run, Step
from playhead_proxy.redact import Redactor, neutral
from playhead_proxy.store import Store, Writer
from playhead_proxy.wire import bodies
from tests.harness.process import eventually

TOKEN = "token-3kP9wQ7zR2mX8vB5"
HANDS_OUT = f'{{"access_token": "{TOKEN}"}}\n'.encode()
SLOW = Request("GET", "https", "api.test", 443, "/slow", (), b"")


class Rig:
    """A recorder whose redaction of the reply to `SLOW` waits for a gate, while no client waits for the store."""

    def __init__(self, store, writer):
        self.store, self.gate = store, threading.Event()
        self.router = RunRouter(writer, Redactor({}), Run("r", "r", time.time()), print, ValueOrigins([]))

    def answered(self, request, body=b"", media="application/json"):
        exchange = self.router.outside.begin(request)
        exchange.head(200, "OK", (("content-type", media),), "HTTP/1.1")
        exchange.data(body)
        return exchange

    def exchange(self, request, body=b""):
        asyncio.run(self.answered(request, body).end(()))

    def steps(self):
        return list(self.store.load("r").steps)

    def finish(self):
        self.gate.set()
        self.router.finish(0)
        return self.steps()


@pytest.fixture
def rig(tmp_path, monkeypatch):
    redact = recorder.http_outcome

    def slowly(step, *others):
        if step.input.path == SLOW.path:
            made.gate.wait(30)
        return redact(step, *others)

    monkeypatch.setattr(recorder, "http_outcome", slowly)
    monkeypatch.setattr(bodies, "HEAVY", 20)
    monkeypatch.setattr(capture, "COMMIT_TIMEOUT_S", 0)
    # Finishing would redact the run again, and so hide a step that had been stored with the token.
    monkeypatch.setattr(pipeline.LateSecrets, "suspects", lambda _: set())
    with Store.open(tmp_path / "store", create=True) as store, Writer(store) as writer:
        yield (made := Rig(store, writer))
        made.gate.set()
        made.router.pipeline.close()


@pytest.mark.parametrize("ending", ["overdue", "abandoned", "still open"])
def test_a_token_in_a_reply_is_known_before_the_next_request_is_stored(rig, ending):
    slow = rig.answered(SLOW, HANDS_OUT, "application/x-ndjson" if ending == "still open" else "application/json")
    if ending == "abandoned":
        slow.failed("client", "")
    elif ending == "overdue":
        asyncio.run(slow.end(()))
    rig.exchange(replace(SLOW, target=f"/next/{TOKEN}"))

    assert [neutral(step.input.target) for step in rig.finish()] == ["/slow", "/next/PlayheadRedacted"]


def test_a_large_requests_credential_is_known_to_the_next_step(rig):
    rig.router.outside.begin(replace(SLOW, headers=(("authorization", f"Bearer {TOKEN}"),), body=b"x" * 21))
    rig.exchange(replace(SLOW, target=f"/next/{TOKEN}"))

    assert [neutral(step.input.target) for step in rig.finish()] == ["/slow", "/next/PlayheadRedacted"]


def test_a_step_that_waits_behind_a_large_reply_is_on_disk_meanwhile_without_its_content(rig):
    rig.exchange(SLOW, b"x" * 21)
    rig.exchange(replace(SLOW, method="POST", target="/orders"))

    waiting = eventually(lambda: [step for step in rig.steps() if step.input.method == "POST"])
    assert [(step.input.url, step.outcome) for step in waiting] == [("https://api.test/", None)]
    assert [(step.name, step.response.status) for step in rig.finish()[1:]] == [("POST api.test/orders", 200)]


def test_a_waiting_boundary_is_on_disk_without_its_name_which_may_quote_the_reply(rig):
    rig.exchange(SLOW, HANDS_OUT)
    rig.router.outside.begin_call(Step("call", Kind.TOOL, f"fetch {TOKEN}", time.time(), Call({})))

    assert eventually(lambda: [step.name for step in rig.steps() if step.kind is Kind.TOOL]) == ["tool"]
    assert neutral(rig.finish()[1].name) == "fetch PlayheadRedacted"


def test_the_last_byte_of_a_reply_waits_for_the_store(rig, monkeypatch):
    monkeypatch.setattr(capture, "COMMIT_TIMEOUT_S", 30)

    async def held_until_stored():
        ended = asyncio.create_task(rig.answered(SLOW, b"done").end(()))
        assert (await asyncio.wait([ended], timeout=0.05))[1] == {ended}
        rig.gate.set()
        await ended

    asyncio.run(held_until_stored())
    assert [step.response.body for step in rig.steps()] == [b"done"]


def test_a_client_that_hangs_up_while_a_strict_recorder_waits_leaves_its_step_and_its_credential(rig):
    async def hang_up():
        exchange = rig.router.outside.begin(replace(SLOW, target="/me", headers=(("x-api-key", TOKEN),)))
        waiting = asyncio.create_task(rig.router.outside.confirm(exchange))
        await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting])
        exchange.failed("client", "")

    rig.exchange(SLOW)
    asyncio.run(hang_up())
    rig.exchange(replace(SLOW, target=f"/next/{TOKEN}"))

    assert [neutral(step.input.target) for step in rig.finish()] == ["/slow", "/me", "/next/PlayheadRedacted"]
    assert not rig.router.failed


def test_work_that_can_wait_keeps_its_place_and_holds_up_nothing_behind_it(monkeypatch):
    monkeypatch.setattr(pipeline, "_HEAD_START_S", 60)
    work, done = pipeline.Pipeline(None, Redactor({}), print), []
    assert not work.submit(lambda: done.append(1), can_wait=True).done()
    work.submit(lambda: done.append(2), can_wait=True)
    work.submit(lambda: done.append(3)).result(30)
    work.close()
    assert done == [1, 2, 3]
