"""Unusual but lawful HTTP reaches the client through Playhead as it does directly."""

import socket
import struct

import pytest
from hyperframe.frame import GoAwayFrame

from tests.harness.listener import Listener
from tests.harness.origin import pause, stream

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nfinal"
REPLIES = {
    "hints": b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n" + OK,
    "twice": OK.replace(b"Content-Length: 5\r\n", b"Content-Length: 5\r\n" * 2),
    "trailers": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfinal\r\n0\r\nX-Checksum: 1\r\n\r\n",
    "closed": b"HTTP/1.0 200 OK\r\n\r\nfinal",
    "reset": b"HTTP/1.0 200 OK\r\n\r\nfin",
}


class RawOrigin(Listener):
    async def converse(self, reader, writer):
        name = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().strip("/")
        writer.write(REPLIES.get(name, OK))
        await writer.drain()
        if name == "reset":
            await pause(0.1)(None)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            writer.transport.abort()


@pytest.fixture
def raw_origin(listeners):
    listeners.append(RawOrigin())
    return listeners[-1]


def curl_each(*urls):
    return ["sh", "-c", 'for url; do curl -s -m 20 -w " %{http_code}" "$url"; echo " $?"; done', "-", *urls]


def test_odd_http1_replies_are_recorded_and_replayed_as_they_are_seen_directly(playhead, raw_origin):
    agent = curl_each(*(f"http://{raw_origin.address}/{name}" for name in [*REPLIES, "café"]))

    recorded = playhead.roundtrip(agent)

    assert recorded.lines == playhead.direct(agent).lines == [*["final 200 0"] * 4, "fin 200 56", "final 200 0"]
    assert playhead.failures() == [None, None, None, None, "cut", None]


def test_a_reply_outlives_the_origins_goaway(playhead, origin):
    async def go_away(exchange):
        exchange._connection._writer.write(GoAwayFrame(0, last_stream_id=exchange._stream).serialize())

    origin.on("/long", stream(b"abc", go_away, pause(0.1), b"def"))

    recorded = playhead.roundtrip(["curl", "-s", "--http2", f"{origin.url}/long", f"{origin.url}/next"])

    assert recorded.stdout.startswith('abcdef{"path": "/next"')
    assert origin.connections == 2
