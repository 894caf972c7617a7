"""A listener that stands in for a base URL."""

import secrets

import httpx
import pytest
from websockets.sync.client import connect

from tests.e2e.addons.sidecars import free_address
from tests.harness.agents import answers, post, send
from tests.harness.corporate_proxy import CorporateProxy
from tests.harness.origin import stream


def serve(playhead, base_url, *options, env=None):
    address = free_address()
    return playhead.serve("--reverse", f"{address}={base_url}", *options, env=env), f"http://{address}"


def test_a_run_recorded_in_reverse_replays_in_either_mode_and_fails_closed(playhead, origin):
    def requests(base):
        return post(f"{base}/chat?beta=1", json={"sell": 1000}), f"{base}/models"

    sidecar, local = serve(playhead, f"{origin.url}/v1")
    recorded = playhead.direct(send, *requests(local))
    sidecar.stop()
    assert [(each.target, each.header("host")) for each in origin.requests] == [
        ("/v1/chat?beta=1", origin.address),
        ("/v1/models", origin.address),
    ]

    assert playhead.replay(send, *requests(f"{origin.url}/v1")).stdout == recorded.stdout
    with playhead.offline():
        sidecar, local = serve(playhead, f"{origin.url}/v1", "--replay", "last")
        replayed = playhead.direct(send, *requests(local), post(f"{local}/chat?beta=1", json={"sell": 9000}))
        sidecar.stop()
    assert replayed.lines[:2] == recorded.lines
    assert answers(replayed, "miss") == [False, False, True]


def test_streams_stay_live_and_websockets_replay(playhead, origin):
    async def greet(exchange):
        socket = await exchange.accept_websocket()
        async for message in socket:
            await socket.send(f"{message} {secrets.token_hex(4)}")

    def converse(sidecar, local):
        with httpx.stream("GET", f"{local}/events", trust_env=False, timeout=30) as response:
            lines = response.iter_lines()
            first = next(lines)
            origin.open("seen")
            heard = [first, *lines]
        with connect(local.replace("http", "ws") + "/desk", proxy=None) as socket:
            socket.send("hello")
            heard.append(socket.recv(30))
        sidecar.stop()
        return heard

    origin.on("/events", stream(b"data: 1\n\n", origin.gate("seen"), b"data: 2\n\n"))
    origin.on("/desk", greet)
    recorded = converse(*serve(playhead, origin.url))
    assert recorded[:4] == ["data: 1", "", "data: 2", ""] and recorded[4].startswith("hello ")
    with playhead.offline():
        assert converse(*serve(playhead, origin.url, "--replay", "last")) == recorded


@pytest.mark.parametrize(
    ("scheme", "port", "asked"), [("https", 443, "CONNECT api.test:443"), ("http", 80, "GET http://api.test/a")]
)
def test_it_chains_through_a_corporate_proxy(playhead, make_origin, listeners, scheme, port, asked):
    origin = make_origin(tls=scheme == "https", host="api.test")
    listeners.append(corporate := CorporateProxy({f"api.test:{port}": origin.port}))
    sidecar, local = serve(playhead, f"{scheme}://api.test", env={"ALL_PROXY": corporate.url})
    assert httpx.get(f"{local}/a", trust_env=False).json()["path"] == "/a"
    sidecar.stop()
    assert corporate.asked == [asked]
    assert (origin.requests[0].header("host"), origin.requests[0].header("proxy-authorization")) == ("api.test", "")
