"""The addon fails closed, with handlers that misbehave on purpose."""

import asyncio
from types import SimpleNamespace

import pytest

from playhead_addons.addon import PlayheadAddon
from playhead_addons.egress import Egress
from playhead_addons.embed import Proxy, Trust
from playhead_addons.protocol import Forward, Play
from playhead_proxy.server.address import ANY_PORT, Address, listen
from playhead_proxy.server.authority import Authority

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"


class Handler:
    def __init__(self, decide):
        self.decide = decide
        self.crashes = []

    async def exchange(self, request):
        return self.decide()

    def tunnel(self, host, port):
        return self.decide()

    def crashed(self, error):
        self.crashes.append(error)


def boom(*_):
    raise RuntimeError("our own bug")


@pytest.fixture
def through(tmp_path):
    """Sends bytes to a proxy in front of an origin. Gives what came back and the connections that the origin saw."""

    async def exchange(handler, sent, reply):
        accepted = []

        async def origin(reader, writer):
            accepted.append(await reader.read(65536))
            writer.write(reply)
            writer.close()

        proxy = Proxy(handler, authority=Authority.open(tmp_path).key_file, trust=Trust(None))
        async with await asyncio.start_server(origin, "127.0.0.1", 0) as server:
            listener = listen(ANY_PORT)
            await proxy.accept(listener)
            reader, writer = await asyncio.open_connection("127.0.0.1", Address.of(listener).port)
            writer.write(sent.replace(b"ORIGIN", str(Address.of(server.sockets[0])).encode()))
            received = await asyncio.wait_for(reader.read(), 20)
            writer.close()
            await proxy.close()
        return received, accepted

    def run(handler, sent=b"GET http://ORIGIN/ HTTP/1.1\r\nHost: ORIGIN\r\nConnection: close\r\n\r\n", reply=OK):
        return asyncio.run(exchange(handler, sent, reply))

    return run


def test_a_forwarded_request_reaches_the_origin(through):
    received, accepted = through(Handler(Forward))
    assert (received, len(accepted)) == (OK, 1)


@pytest.mark.parametrize("decide", [boom, lambda: None], ids=["raises", "no verdict"])
def test_a_handler_that_fails_forwards_nothing(through, decide):
    received, accepted = through(Handler(decide))
    assert received.startswith(b"HTTP/1.1 500 Playhead failed")
    assert accepted == []


def test_a_playback_that_fails_midway_is_not_taken_for_a_whole_reply(through):
    async def play(client):
        client.head(200, "OK", (("transfer-encoding", "chunked"),), "HTTP/1.1")
        client.data(b"half")
        boom()

    handler = Handler(lambda: Play(play))
    received, accepted = through(handler)
    assert received.endswith(b"4\r\nhalf\r\n")
    assert (accepted, list(map(str, handler.crashes))) == ([], ["our own bug"])


def test_the_last_guard_holds_when_the_request_hook_itself_fails(through, monkeypatch):
    monkeypatch.setattr(PlayheadAddon, "request", boom)
    received, accepted = through(Handler(Forward))
    assert b"did not allow this connection" in received
    assert accepted == []


def test_a_client_with_the_source_port_of_one_of_our_connections_is_not_taken_for_us(through, monkeypatch):
    real = Egress.server_connect

    def by_chance(egress, data):
        ours = SimpleNamespace(sockname=data.client.peername, address=data.server.address)
        egress.server_connected(SimpleNamespace(server=ours))
        real(egress, data)

    monkeypatch.setattr(Egress, "server_connect", by_chance)
    assert through(Handler(Forward))[0] == OK


def test_a_handler_that_fails_opens_no_tunnel(through):
    _, accepted = through(Handler(boom), b"CONNECT ORIGIN HTTP/1.1\r\n\r\n\x00\x01 not http")
    assert accepted == []


def test_an_observer_that_fails_does_not_disturb_the_exchange(through):
    broken = type("Broken", (), dict.fromkeys(["head", "data", "end", "failed"], boom))
    handler = Handler(lambda: Forward(broken()))
    assert through(handler)[0] == OK
    assert len(handler.crashes) == 3


def test_a_line_break_in_a_recorded_header_starts_no_other_header(through):
    async def play(client):
        client.head(200, "OK\r\nX-Reason: 1", (("a", "b\r\nX-Value: 1"), ("content-length", "0")), "HTTP/1.1")
        client.end(())

    received, _ = through(Handler(lambda: Play(play)))
    assert received.count(b"\r\n") == 4
