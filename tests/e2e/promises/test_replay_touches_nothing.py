"""No connection leaves a replay. `playhead.replay` itself fails if any of the test's origins accepts one."""

import contextlib
import ssl

import httpx
import pytest

from tests.harness.agents import answers, open_tunnel, send, send_over_http2
from tests.harness.playhead import DIVERGED


def test_a_replay_is_the_same_whether_or_not_the_origin_is_running(playhead, origin, plain_origin):
    urls = [origin.url, plain_origin.url]
    recorded = playhead.roundtrip(send, *urls)
    origin.stop()
    plain_origin.stop()

    assert playhead.replay(send, *urls).stdout == recorded.stdout
    assert answers(recorded, "status") == [200, 200]


def test_a_used_up_step_and_an_unknown_host_are_different_misses_that_spoil_nothing_else(playhead, origin, make_origin):
    stranger = make_origin()
    first, second = f"{origin.url}/first", f"{origin.url}/second"
    recorded = playhead.record(send, first, second)
    replayed = playhead.replay(send, first, first, f"{stranger.url}/new", second, code=DIVERGED)

    assert answers(replayed, "miss") == [False, True, True, False]
    served, used_up, unknown, served_later = answers(replayed, "body")
    assert [served, served_later] == answers(recorded, "body")
    assert "already" in used_up.lower()
    assert "already" not in unknown.lower()
    assert stranger.address in unknown
    assert stranger.address in replayed.stderr


def test_an_empty_run_forwards_nothing(playhead, origin, plain_origin):
    playhead.record(["true"])
    replayed = playhead.replay(send_over_http2, origin.url, plain_origin.url, code=DIVERGED)

    assert answers(replayed, "miss") == [True, True]


def speak_another_protocol(address, inside_tls):
    with contextlib.suppress(ConnectionError, ssl.SSLEOFError), open_tunnel(address) as tunnel:
        connection = tunnel
        if inside_tls:
            connection = ssl.create_default_context().wrap_socket(tunnel, server_hostname="127.0.0.1")
        print("sending")
        connection.sendall(b"\x00\x00\x00\x08\x04\xd2\x16\x2f DROP TABLE orders\x00")
        while connection.recv(4096):
            pass
    print("hung up on")


@pytest.mark.parametrize("inside_tls", [False, True], ids=["plain", "inside-tls"])
def test_bytes_in_a_tunnel_that_are_not_http_go_nowhere_and_diverge(playhead, make_origin, inside_tls):
    database = make_origin(tls=inside_tls)
    playhead.record(["true"])
    replayed = playhead.replay(speak_another_protocol, database.address, inside_tls, code=DIVERGED)

    assert replayed.lines == ["sending", "hung up on"]
    assert database.address in replayed.stderr


def test_a_large_upload_is_matched_to_its_last_byte_and_never_forwarded(playhead, origin):
    def agent(url, endings):
        for ending in endings:
            blocks = [bytes(range(256)) * 4096] * 12 + [ending]
            response = httpx.put(url, content=iter(blocks), timeout=60)
            print(response.status_code, response.text if response.is_success else "")

    recorded = playhead.record(agent, origin.url, [b"a"])
    replayed = playhead.replay(agent, origin.url, [b"b", b"a"], code=DIVERGED)

    assert replayed.lines == ["422 ", *recorded.lines]
    assert [len(request.body) for request in origin.requests] == [12 * 2**20 + 1]


def test_a_request_that_cannot_be_parsed_as_labelled_is_a_miss_and_no_reason_to_forward(playhead, origin):
    unreadable = [
        ({"Content-Type": "application/json"}, b"[" * 200_000),
        ({"Content-Type": "application/json"}, b'{"lone": "\\ud800", "n": NaN}'),
        ({"Content-Type": "application/json", "Content-Encoding": "gzip"}, b"\x1f\x8b not gzip"),
        ({"Content-Type": "multipart/form-data"}, b"--\r\n"),
        ({"Content-Type": "text/plain; charset=no-such-charset"}, b"\xff\xfe"),
    ]
    requests = [{"method": "POST", "url": origin.url, "headers": head, "content": body} for head, body in unreadable]
    recorded = playhead.record(send, *requests)
    changed = [{**request, "content": request["content"] + b"!"} for request in requests]
    replayed = playhead.replay(send, *changed, *requests, code=DIVERGED)

    assert answers(replayed, "miss")[:5] == [True] * 5
    assert replayed.lines[5:] == recorded.lines
    assert answers(recorded, "status") == [200] * 5


def test_a_saved_replay_keeps_its_boundaries_and_dummies_and_so_replays_as_safely(playhead, origin):
    def agent(url):
        import os
        import urllib.request
        import uuid

        with urllib.request.urlopen(f"{url}/quote?request_id={uuid.uuid4()}") as reply:
            print(len(reply.read()), "BROKER_API_KEY" in os.environ)
        __import__("tools").place_order()

    (playhead.cwd / "tools.py").write_text("import sys\ndef place_order():\n    print('ordered', file=sys.stderr)\n")
    options = ["--boundary", "tools:place_order"]
    recorded = playhead.record(agent, origin.url, options=options, env={"BROKER_API_KEY": "Zk3" * 8})
    playhead.replay(agent, origin.url, options=["--check", "`false`"], code=123)
    saved = next(run["id"] for run in playhead.runs() if run["source"])
    replayed = playhead.replay(agent, origin.url, run=saved)
    assert replayed.stdout == recorded.stdout
    assert "ordered" not in replayed.stderr
    assert "ordered" in playhead.replay(agent, origin.url, run=saved, options=["--live", "place_order"]).stderr
