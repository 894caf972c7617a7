"""Events reach the sidecar in order, and its absence hurts only a replay."""

import json

import pytest

import playhead
from playhead._client import link
from playhead._client import outbox as _outbox
from playhead._client.control import Unreachable


@playhead.boundary
def double(number):
    return 2 * number


def test_an_unreachable_sidecar_costs_a_recording_one_warning(dead_url, caplog):
    with link.attach(dead_url, "record"):
        assert (double(1), playhead.flush(), double(2), playhead.flush()) == (2, False, 4, False)
    assert len(caplog.messages) == 1


def test_an_unreachable_sidecar_always_raises_in_a_replay(dead_url):
    with link.attach(dead_url, "replay"):
        for call in (lambda: double(1), lambda: playhead.snapshot("s", 1), playhead.run("r").__enter__):
            with pytest.raises(playhead.ReplayMiss, match="cannot be asked"):
                call()


def test_a_batch_that_failed_is_sent_again_under_the_same_numbers(sidecar):
    sidecar.failures = [503]
    with sidecar.recording():
        double(1)
        playhead.flush()
    assert [(event["seq"], event["event"]) for event in sidecar.events] == [(1, "begin"), (2, "end"), (3, "bye")]


def test_events_beyond_the_capacity_are_dropped_and_leave_a_gap_in_the_numbers(monkeypatch):
    monkeypatch.setattr(_outbox, "CAPACITY", 100)
    is_up, received = False, []

    def post(batch, timeout):
        if not is_up:
            raise Unreachable
        received.extend(json.loads(batch)["events"])

    outbox = _outbox.Outbox(post)
    for _ in range(1000):
        outbox.put('{"event":"pin"}')
    is_up = True
    outbox.close(10)
    assert len(received) < 20
    assert received[-1] == {"seq": 1001, "event": "bye"}
