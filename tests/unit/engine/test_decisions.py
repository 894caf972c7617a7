"""Each input gets one decision, which is plain data, and the handler maps that to the addon's verdict."""

import asyncio
import json
import logging
from dataclasses import replace

import pytest

from playhead_addons import protocol
from playhead_proxy.engine.replay import one_sided
from playhead_proxy.engine.replay.decisions import GoLive, Refuse, Serve, Stop
from playhead_proxy.model import Chunk, Close, Failure, FailureKind, Message, Response
from tests.harness.offline import Client, coordinator, decide, get, handler_of, raw, record, replay, says

TOKEN = "token-3kP9wQ7zR2mX8vB5"
FIRST, SECOND = get("/first"), get("/second")
RUN = record(lambda ask, _: [ask(FIRST), ask(SECOND)], lambda request: says(request.target))


def verdict(handler, request):
    return asyncio.run(handler.exchange(raw(request)))


def played(handler, request, *messages):
    asyncio.run(verdict(handler, request).play(client := Client(*messages)))
    return client.got


def ending(**outcome):
    """A run whose only step ended so."""
    step = RUN.steps[0]
    return replace(RUN, steps=[replace(step, outcome=replace(step.outcome, **outcome))])


def test_a_decision_is_data_and_two_replays_come_to_equal_ones():
    one, other = ([decide(each, sent) for sent in (SECOND, get("/third"))] for each in map(coordinator, (RUN, RUN)))

    assert one == other
    assert one[0] == Serve(RUN.steps[1], "id", position=1, entry=0)
    assert isinstance(one[1], Refuse)


def test_a_served_step_reaches_its_client_whole():
    assert played(handler_of(coordinator(RUN)), FIRST) == [
        ("head", 200, "", (), "HTTP/1.1"),
        ("data", b'"/first"'),
        ("end", ()),
    ]


@pytest.mark.parametrize(
    ("result", "kind", "got"),
    [
        (None, FailureKind.UNREACHABLE, ["unreachable"]),
        (None, FailureKind.RESET, ["drop"]),
        (Response(200, (), (Chunk(0, b"ha"),)), FailureKind.CUT, ["head", "data", "drop"]),
    ],
)
def test_a_failure_replays_as_that_failure(result, kind, got):
    handler = handler_of(coordinator(ending(result=result, failure=Failure(kind))))
    assert [name for name, *_ in played(handler, FIRST)] == got


def test_a_miss_is_answered_by_playhead_and_is_not_to_be_retried():
    refusal = verdict(handler_of(coordinator(RUN)), get("/third"))

    assert (refusal.status, dict(refusal.headers)["x-should-retry"]) == (422, "false")
    assert json.loads(refusal.body)["error"]["type"] == "playhead_miss"


def test_only_a_live_decision_is_forwarded_and_may_be_intercepted():
    instead = protocol.Respond(204, "", (), b"")
    plain = handler_of(coordinator(RUN, live="*/first"))
    intercepting = handler_of(coordinator(RUN, live="*/first"), intercept=lambda request, observer: instead)

    assert isinstance(decide(coordinator(RUN, live="*/first"), FIRST), GoLive)
    assert [type(verdict(plain, each)) for each in (FIRST, SECOND)] == [protocol.Forward, protocol.Play]
    assert [verdict(intercepting, each) is instead for each in (FIRST, SECOND)] == [True, False]


@pytest.mark.parametrize(("holds", "expected"), [(False, protocol.Respond), (True, protocol.Play)])
def test_after_until_a_request_is_stopped_or_held(holds, expected):
    handler = handler_of(replay := coordinator(RUN, until="*/first"), holds_after_until=holds)
    played(handler, FIRST)

    assert decide(replay, SECOND) == Stop()
    assert isinstance(verdict(handler, SECOND), expected)


def test_a_large_request_is_decided_as_a_small_one_is(monkeypatch):
    monkeypatch.setattr("playhead_proxy.engine.replay.coordinator.HEAVY", 100)
    large = get("/upload", {"text": "x " * 100})
    run = record(lambda ask, _: ask(large), lambda _: says("taken"))

    assert decide(coordinator(run), large).step.response.body == b'"taken"'


def test_a_blocked_tunnel_is_one_miss_with_the_hosts_own_remedy():
    said = []
    handler = handler_of(coordinator(RUN, said.append, allow="db:1"), allow_hint="permit {}")

    assert [handler.tunnel("db", port) for port in (1, 2, 2)] == [True, False, False]
    assert ["permit db:2" in line for line in said] == [True]


def test_the_debug_log_has_each_decision_and_nothing_of_the_request(caplog):
    caplog.set_level(logging.DEBUG, "playhead_proxy.engine")
    decide(coordinator(RUN), get("/private-path?q=private", {"note": "private"}, x_note="private"))

    assert "Refuse" in caplog.text and "private" not in caplog.text


def test_a_recorded_step_is_evened_once_if_redacting_it_again_changes_nothing(monkeypatch):
    def asks(text):
        return lambda ask, _: ask(get("/chat", {"api_key": TOKEN, "text": text}))

    recording, tried, evened = record(asks("one"), lambda _: says(1)), [], one_sided.evened
    monkeypatch.setattr(one_sided, "evened", lambda *arguments: tried.append(1) or evened(*arguments))

    assert (replay(recording, asks("two")).told, len(tried)) == (["miss"], 1)


def conversation():
    turns = [(False, b"welcome"), (True, b"quote"), (False, b"190"), (True, b"sell"), (False, b"sold")]
    messages = tuple(Message(0, from_client, True, data) for from_client, data in turns)
    return ending(result=Response(101, messages=messages, close=Close(0, True, 1000)))


@pytest.mark.parametrize(
    ("sent", "heard", "problem"),
    [
        ([b"quote", b"sell"], [b"welcome", b"190", b"sold"], None),
        ([b"quote", b"buy"], [b"welcome", b"190"], "buy"),
        ([b"quote"], [b"welcome", b"190"], "was closed before it sent all the messages of step 1"),
        ([b"quote", b"sell", b"sell"], [b"welcome", b"190", b"sold"], "sent more messages than step 1 has"),
    ],
)
def test_a_websocket_goes_on_only_while_its_client_says_what_it_said(sent, heard, problem):
    said = []
    got = played(handler_of(replay := coordinator(conversation(), said.append)), FIRST, *sent)

    assert [each[2] for each in got if each[0] == "message"] == heard
    assert (replay.report().diverged, got[-1][:2] == ("close", 4422)) == (bool(problem),) * 2
    assert [problem in line for line in said] == ([True] if problem else [])
