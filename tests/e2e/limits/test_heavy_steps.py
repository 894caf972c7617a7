"""A heavy step is redacted beside the others, but never behind one that may hold a token from its reply."""

import asyncio
import threading
import time
from dataclasses import replace

import pytest

from playhead_proxy.engine import capture
from playhead_proxy.engine.record import recorder
from playhead_proxy.engine.record.pipeline import Pipeline
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.model import Call, Kind, Request, Step
from playhead_proxy.redact import Redactor, neutral
from playhead_proxy.store import Store, Writer
from playhead_proxy.wire import bodies
from tests.harness.process import eventually
from tests.unit.store.samples import RUN

TOKEN = "token-3kP9wQ7zR2mX8vB5"
LARGE = Request("GET", "https", "api.test", 443, "/large", (), b"")


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """A recorder whose redaction of the large reply waits for a gate."""
    gate, redact = threading.Event(), recorder.http_outcome

    def slowly(step, *others):
        if step.input.path == LARGE.path:
            gate.wait(30)
        return redact(step, *others)

    monkeypatch.setattr(recorder, "http_outcome", slowly)
    monkeypatch.setattr(bodies, "HEAVY", 20)
    with Store.open(tmp_path / "store", create=True) as store, Writer(store) as writer:
        workers = Pipeline(writer, Redactor({}), print)
        run = recorder.Recorder(workers, RUN, ValueOrigins([]))
        run.written.result()
        yield run, workers, store, gate
        gate.set()
        workers.close()


def answered(run, request, body=b"", media="application/json"):
    exchange = run.begin(request)
    exchange.head(200, "OK", (("content-type", media),), "HTTP/1.1")
    exchange.data(body)
    return exchange


def test_a_small_step_is_stored_while_a_heavy_one_is_still_being_redacted(rig, monkeypatch):
    run, _, store, gate = rig
    monkeypatch.setattr(capture, "_PATIENCE", 30)
    monkeypatch.setattr(capture, "_PATIENCE_IF_HEAVY", 30)

    async def both():
        large = asyncio.create_task(answered(run, LARGE, b"x" * 21).end(()))
        await asyncio.sleep(0)
        await answered(run, replace(LARGE, target="/small")).end(())
        assert [step.outcome is not None for step in store.load(RUN.id).steps] == [False, True]
        gate.set()
        await large

    asyncio.run(both())


@pytest.mark.parametrize("ending", ["overdue", "abandoned", "streamed"])
def test_a_token_in_a_heavy_reply_is_known_before_the_next_request_is_stored(rig, monkeypatch, ending):
    run, workers, store, gate = rig
    monkeypatch.setattr(capture, "_PATIENCE_IF_HEAVY", 30 if ending == "streamed" else 0)
    media = "application/x-ndjson" if ending == "streamed" else "application/json"

    async def use_token():
        large = answered(run, LARGE, f'{{"access_token": "{TOKEN}"}}'.encode(), media)
        if ending == "abandoned":
            large.failed("client", "")
        ended = asyncio.create_task(large.end(()))
        await (ended if ending == "overdue" else asyncio.sleep(0))
        later = asyncio.create_task(answered(run, replace(LARGE, target=f"/next/{TOKEN}")).end(()))
        await asyncio.wait([later], timeout=0.05)  # A chance to get ahead.
        gate.set()
        await asyncio.gather(ended, later)

    asyncio.run(use_token())
    workers.settle()
    workers.writer.close()
    assert [neutral(step.input.target) for step in store.load(RUN.id).steps] == ["/large", "/next/PlayheadRedacted"]


def test_a_heavy_requests_credential_is_known_to_a_step_that_overtakes_it(rig, monkeypatch):
    run, _, store, gate = rig
    read = recorder.http_step
    monkeypatch.setattr(recorder, "http_step", lambda sent, *rest: (sent.body and gate.wait(30), read(sent, *rest))[1])

    async def overtake():
        run.begin(replace(LARGE, headers=(("authorization", f"Bearer {TOKEN}"),), body=b"x" * 21))
        await answered(run, replace(LARGE, target=f"/next/{TOKEN}")).end(())

    asyncio.run(overtake())
    assert [neutral(step.input.target) for step in store.load(RUN.id).steps] == ["/next/PlayheadRedacted"]


def test_a_step_that_waits_for_a_heavy_reply_is_on_disk_meanwhile_without_its_content(rig, monkeypatch):
    run, workers, store, gate = rig
    monkeypatch.setattr(capture, "_PATIENCE_IF_HEAVY", 0)
    monkeypatch.setattr(capture, "_PATIENCE", 0)

    async def order():
        await answered(run, LARGE, b"x" * 21).end(())
        await answered(run, replace(LARGE, method="POST", target="/orders")).end(())

    def posts():
        return [step for step in store.load(RUN.id).steps if step.input.method == "POST"]

    asyncio.run(order())
    assert [(step.input.url, step.outcome) for step in eventually(posts)] == [("https://api.test/", None)]
    gate.set()
    workers.settle()
    workers.writer.close()
    assert [(step.name, step.outcome.result.status) for step in posts()] == [("POST api.test/orders", 200)]


def test_a_waiting_boundary_is_on_disk_without_its_name_which_may_quote_the_reply(rig, monkeypatch):
    run, workers, store, gate = rig
    monkeypatch.setattr(capture, "_PATIENCE_IF_HEAVY", 0)

    def names():
        return [neutral(step.name) for step in store.load(RUN.id).steps if step.kind is Kind.TOOL]

    asyncio.run(answered(run, LARGE, f'{{"access_token": "{TOKEN}"}}'.encode()).end(()))
    run.begin_call(Step("call", Kind.TOOL, f"fetch {TOKEN}", time.time(), Call({})))
    assert eventually(names) == ["tool"]
    gate.set()
    workers.settle()
    workers.writer.close()
    assert names() == ["fetch PlayheadRedacted"]
