"""Recording through the handler into a real store, with the tests in the place of the proxy and the SDK."""

import asyncio
import time

import pytest

from playhead_addons import protocol
from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.engine.record.sidecar_router import SidecarRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.steps import Stamp
from playhead_proxy.model import FailureKind, Kind, Run, Status, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.server.handlers import RecordHandler
from playhead_proxy.store import Store, Writer
from tests.harness.offline import Sdk, answer, begin, coordinator, end, get, handler_of, raw, says
from tests.harness.process import eventually

TOKEN = "q7Zr2mX8vB5k3P9wTn4Lc6Hd1Jf0Sg8A"
BYE = {"event": "bye"}


@pytest.fixture
def store(tmp_path):
    with Store.open(tmp_path / "store", create=True) as opened:
        yield opened


@pytest.fixture
def make_router(store):
    with Writer(store) as writer:

        def make(kind=RunRouter, **options):
            run = Run(new_id(), "outer", time.time())
            return kind(writer, Redactor({}), run, lambda _: None, ValueOrigins([]), **options)

        yield make


def exchange(handler, request, reply=None):
    async def forward():
        await answer((await handler.exchange(raw(request))).observer, reply or says({}))

    asyncio.run(forward())


def call(sdk, name, returned=None, kind="tool", **more):
    sdk.send(began := begin(name, {"n": 1}, kind, **more), end(began["id"], returned))


def gaps(store, run):
    return [note.data["cause"] for note in store.load(run.id).notes if note.kind == "gap"]


@pytest.mark.parametrize("kind", Kind)
def test_a_call_of_any_kind_is_recorded_served_and_never_run_unnamed_unless_it_only_reads(store, make_router, kind):
    call(sdk := Sdk(RecordHandler(router := make_router())), "work", {"password": "Zk3q9XbT7mWp", "rows": 3}, kind)
    call(sdk, "search", kind="retrieval")
    recording = store.load(router.finish(0)[0].id)

    def verdict(**cuts):
        return Sdk(handler_of(coordinator(recording, **cuts))).ask(begin("work", {"n": 1}, kind))

    assert verdict()["returned"]["rows"] == 3 and "Zk3q9XbT7mWp" not in repr(verdict())
    runs = kind in (Kind.LLM, Kind.RETRIEVAL, Kind.MEMORY)
    assert verdict(live=["from:1"])["verdict"] == ("run" if runs else "serve")


@pytest.mark.parametrize(
    ("one_run", "expected"), [(False, {"outer": ["before"], "ticket": ["before", "inside"]}), (True, None)]
)
def test_a_block_is_a_run_with_the_prelude_unless_all_goes_into_one(store, make_router, one_run, expected):
    sdk, block = Sdk(RecordHandler(router := make_router(one_run=one_run))), {"id": new_id(), "name": "ticket"}
    call(sdk, "before")
    call(sdk, "inside", run=block)
    sdk.send({"event": "run-end", "run": block, "time": time.time()}, BYE)
    assert router.outside.run.status is Status.RECORDING

    runs = router.finish(0)
    names = {run.name: [step.name for step in store.load(run.id).steps] for run in runs}
    assert names == (expected or {"outer": ["before", "inside"]})
    assert {run.status for run in runs} == {Status.COMPLETE}


def test_a_batch_that_comes_twice_counts_once_and_missing_events_leave_gaps(store, make_router):
    sdk = Sdk(RecordHandler(router := make_router()))
    for seq in (1, 1, 4):
        sdk.send(begin("work", {}) | {"seq": seq})

    (run,) = router.finish(0)
    assert [step.outcome.failure.kind for step in store.load(run.id).steps] == [FailureKind.OPEN] * 2
    assert gaps(store, run) == [
        "the SDK dropped 2 events, which it could not send in time",
        "a process ended without sending its last SDK events",
    ]


def test_the_agent_cannot_replace_a_pin_that_playhead_reads(make_router):
    Sdk(RecordHandler(router := make_router())).send({"event": "pin", "pins": {"partial": True, "index": "v2"}}, BYE)

    assert router.finish(0)[0].pins.to_stored() == {"agent_partial": True, "index": "v2"}


@pytest.mark.parametrize(("strict", "expected"), [(False, protocol.Forward), (True, protocol.Respond)])
def test_a_request_that_cannot_be_stored_is_forwarded_unless_the_handler_is_strict(make_router, strict, expected):
    handler = RecordHandler(router := make_router(), strict=strict)
    router.pipeline.writer.remove(router.outside.run.id).result()

    assert isinstance(asyncio.run(handler.exchange(raw(get()))), expected)
    router.stop_steps()
    assert eventually(lambda: router.failed)


@pytest.mark.parametrize("seconds_later", [0, 3600], ids=["still held", "let go"])
def test_a_sidecar_tells_of_a_reported_run_once_a_late_secret_is_out_of_it(store, make_router, seconds_later):
    finished, rewritten = [], {}

    def look(run_id):
        rewritten[run_id] = TOKEN in repr(list(store.load(run_id).steps))

    router = make_router(SidecarRouter, idle=60, on_finished=finished.append, on_rewritten=look)
    exchange(RecordHandler(router), get("/register", {"device": TOKEN}, x_playhead_run="one"))
    router.end(router.named("one"))
    (run,) = eventually(lambda: router.sweep(time.time() + seconds_later) or finished)
    assert TOKEN in repr(list(store.load(run.id).steps))

    exchange(RecordHandler(router), get("/me", authorization=f"Bearer {TOKEN}"))
    eventually(lambda: router.sweep(time.time()) or run.id in rewritten)
    router.close()
    assert rewritten[run.id] is False


@pytest.mark.parametrize(
    "event",
    [
        {"event": "run", "time": time.time(), "labels": {"device": TOKEN}},
        {"event": "pin", "pins": {"device": TOKEN}},
        begin(f"device {TOKEN}", {}),
    ],
    ids=["a label", "a pin", "a step's name"],
)
def test_a_late_secret_is_taken_out_of_all_that_the_sdk_told(store, make_router, event):
    handler = RecordHandler(router := make_router())
    Sdk(handler).send(event | {"run": {"id": new_id(), "name": "ticket"}})
    exchange(handler, get("/me", authorization=f"Bearer {TOKEN}"))

    block = store.load(router.finish(0)[1].id)
    stored = repr([block.run, *block.steps])
    assert "device" in stored and TOKEN not in stored


def test_a_call_that_cannot_be_replayed_still_shows_the_secret_that_it_returned(store, make_router):
    handler = RecordHandler(router := make_router())
    began = begin("sign_in", {}, lost="an argument could not be encoded")
    Sdk(handler).send(began, end(began["id"], {"access_token": TOKEN}, error={"kind": "lost"}))
    exchange(handler, get(f"/next/{TOKEN}"))

    lost, later = store.load(router.finish(0)[0].id).steps
    assert lost.outcome.failure.kind is FailureKind.LOST and TOKEN not in repr([lost, later])


def test_overlapping_requests_of_one_trace_do_not_get_each_others_calls(make_router):
    router, batch, alone = make_router(SidecarRouter, idle=60), Stamp(trace="a" * 32), Stamp(trace="b" * 32)
    router.close_inbound(router.open_inbound("earlier", alone.trace))
    ada, bea, cyd = (router.open_inbound("POST /help", each.trace) for each in (batch, batch, alone))

    assert router.route(get(), alone) is cyd
    assert router.route(get(), batch) is router.outside
    router.close_inbound(bea)
    assert router.route(get(), batch) is router.outside
    router.close_inbound(cyd)
    assert router.route(get(), batch) is ada
    router.close()


def batch_of(event):
    return sdk_protocol.parse({"process": "p", "events": [{"seq": 1} | event]}, sdk_protocol.Batch)


@pytest.mark.parametrize(
    ("event", "named"),
    [
        ({"event": "begun"}, "event"),
        (begin("f", {}, "tools"), "kind"),
        (begin("f", {}, "\ud800"), "protocol"),
        (begin("f", []), "arguments"),
        (begin("f", {}, id="0" * 16 + "\n"), "id"),
        (begin("f", {}, parent="mother"), "parent"),
        (begin("f", {}, run={"id": "1", "name": "x"}), "run.id"),
        (begin("f", {}, time=float("nan")), "time"),
        (begin("f", {}, seq=None), "seq"),
        (end("0" * 16, 1, error={"kind": "cut"}), "error.kind"),
        (end("0" * 16, 1, items=[[0]]), "items"),
        ({"event": "run-end", "time": 1}, "run"),
        ({"event": "secrets", "variables": {"KEY": [TOKEN]}}, "variables"),
    ],
)
def test_a_malformed_event_is_refused_by_its_place(event, named):
    with pytest.raises(sdk_protocol.BadEvent, match=named) as raised:
        batch_of(event)
    assert TOKEN not in str(raised.value)


def test_an_event_keeps_what_strict_json_would_refuse_and_never_shows_its_secrets():
    arguments = {"\ud800": "\udfff", "n": float("inf")}
    (began,) = batch_of(begin("caf\udce9", arguments, parent="", run=None, mutates=None, unknown=1)).events
    secrets = batch_of({"event": "secrets", "variables": {"K\udce9": TOKEN + "\udce9"}, "command": ["\udce9"]})

    assert (began.step.name, began.step.input.arguments, began.step.parent) == ("caf\udce9", arguments, None)
    assert TOKEN not in repr(secrets)
