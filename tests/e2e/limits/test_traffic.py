"""Past a limit, recorded traffic flows unchanged and its step is marked. A replay refuses it, and names the limit."""

import gzip
import json
import random
import zlib

import httpx
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from playhead_addons import limits
from playhead_proxy.wire import bodies
from tests.e2e.limits.lowered import MIB, PIECES
from tests.harness.agents import connect_to_proxy, read_head
from tests.harness.listener import Listener
from tests.harness.origin import stream, whole
from tests.harness.playhead import DIVERGED

TOO_LARGE = "a body was larger than the limit of 1 MiB"


def noise(size):
    return random.Random(size).randbytes(size)


def upload(*uploads):
    for url, size, http2, is_chunked in uploads:
        body = noise(size)
        pieces = (body[start : start + 50_000] for start in range(0, size, 50_000))
        with httpx.Client(http2=http2, timeout=30) as client:
            response = client.post(url, content=pieces if is_chunked else body)
            print(response.status_code, response.json().get("message"))
            print(client.get(url).status_code)


def test_the_proxy_and_the_engine_have_one_limit_for_a_body():
    assert limits.BODY == bodies.BODY_LIMIT


def test_an_upload_past_the_limit_reaches_its_origin_only_while_recording(lowered, origin, make_origin):
    old = make_origin(http2=False)
    ways = [(origin, False), (origin, True), (old, True)]
    uploads = [(f"{to.url}/past", MIB + 200_000, http2, chunked) for to, http2 in ways for chunked in (False, True)]
    uploads += [(f"{to.url}/at", MIB, http2, False) for to, http2 in ways]

    lowered.record(upload, *uploads)
    received = [each.body for each in origin.requests + old.requests if each.method == "POST"]
    assert sorted(received, key=len) == [noise(MIB)] * 3 + [noise(MIB + 200_000)] * 6

    lines = lowered.replay(upload, *uploads, code=DIVERGED).lines
    assert all(line.startswith("422") and TOO_LARGE in line for line in lines[:12:2])
    assert lines[12::2] == ["200 None"] * 3
    assert set(lines[1::2]) == {"200"}, "each connection goes on to its next request"


def download(url, *paths):
    with httpx.Client(timeout=30) as client:
        for path in paths:
            with client.stream("GET", url + path) as response:
                body = b"".join(response.iter_raw() if "codings" in path else response.iter_bytes())
            print(json.loads(body)["message"].splitlines()[0] if response.is_error else zlib.crc32(body))


def test_a_reply_past_a_limit_is_delivered_and_marked(lowered, plain_origin):
    stacked = b"six times"
    for _ in range(6):
        stacked = gzip.compress(stacked)
    causes = {"/past": TOO_LARGE, "/bomb": TOO_LARGE, "/codings": "limit of 5 content", "/long": "limit of 300 chunks"}
    plain_origin.on("/past", whole(noise(MIB + 1)))
    plain_origin.on("/bomb", whole(gzip.compress(bytes(MIB + 1)), headers={"Content-Encoding": "gzip"}))
    plain_origin.on("/codings", whole(stacked, headers={"Content-Encoding": ", ".join(["gzip"] * 6)}))
    plain_origin.on("/long", stream(*[b"."] * (PIECES + 1)))
    plain_origin.on("/at", whole(noise(MIB)))
    plain_origin.on("/short", stream(*[b"."] * PIECES))
    sent = [noise(MIB + 1), bytes(MIB + 1), stacked, b"." * (PIECES + 1), noise(MIB), b"." * PIECES]
    agent = download, plain_origin.url, *causes, "/at", "/short"

    recorded = lowered.record(*agent)
    assert recorded.lines == [str(zlib.crc32(body)) for body in sent]
    assert lowered.failures() == ["lost"] * 4 + [None] * 2

    replayed = lowered.replay(*agent, code=DIVERGED)
    assert all(cause in line for cause, line in zip(causes.values(), replayed.lines, strict=False))
    assert replayed.lines[4:] == recorded.lines[4:]


def converse(url, conversations):
    for path, sizes in conversations.items():
        try:
            with connect(url + path, max_size=None, compression=None) as socket:
                for size in sizes:
                    socket.send(noise(size))
                print(path, [socket.recv(30) == noise(size) for size in sizes] == [True] * len(sizes))
        except InvalidStatus as refused:
            print(path, refused.response.reason_phrase)
        except ConnectionClosed as closed:
            print(path, closed.rcvd.code)


async def echo(exchange):
    socket = await exchange.accept_websocket()
    async for message in socket:
        await socket.send(message)


def test_a_websocket_past_a_limit_goes_on_in_order(lowered, plain_origin):
    conversations = {"/large": [1, MIB + 1, 2, MIB + 2, 3], "/long": [1] * PIECES, "/within": [400_000]}
    for path in conversations:
        plain_origin.on(path, echo)

    recorded = lowered.record(converse, plain_origin.ws_url, conversations)
    assert recorded.lines == ["/large True", "/long True", "/within True"]

    replayed = lowered.replay(converse, plain_origin.ws_url, {**conversations, "/within": [MIB + 1]}, code=DIVERGED)
    assert "a WebSocket message was larger than the limit of 1 MiB" in replayed.lines[0]
    assert "limit of 300 chunks or messages" in replayed.lines[1]
    assert replayed.lines[2] == "/within 4422"
    assert "this message was larger than the limit of 1 MiB" in replayed.stderr


class Heads(Listener):
    """Answers /SIZE with a head of about that size."""

    async def converse(self, reader, writer):
        size = int((await reader.readline()).split()[1].rpartition(b"/")[2])
        while await reader.readline() not in (b"\r\n", b""):
            pass
        writer.write(b"HTTP/1.1 204 Done\r\n" + padding(size) + b"\r\n")
        await reader.read()


def padding(size):
    return b"".join(b"X-%07d: %s\r\n" % (number, b"v" * 987) for number in range(size // 1000))


def send_heads(address, *sizes):
    for sent, asked in sizes:
        with connect_to_proxy() as proxy:
            proxy.sendall(f"GET http://{address}/{asked} HTTP/1.1\r\n".encode() + padding(sent) + b"\r\n")
            head = read_head(proxy)
            print(
                head.split()[1].decode(), b"limit of 1 MiB" in head + (proxy.recv(999) if b"502" in head[:12] else b"")
            )


def test_a_head_past_the_limit_is_refused_by_name(playhead, listeners):
    listeners.append(origin := Heads())
    agent = send_heads, origin.address, (200_000, 70_000), (MIB + 1000, 0), (0, MIB + 1000)

    recorded = playhead.record(*agent)
    assert recorded.lines == ["204 False", "431 True", "502 True"]
    assert "gap: a request was refused" in recorded.stderr
    assert playhead.replay(*agent, code=DIVERGED).lines == recorded.lines


def send_http2_head(url, size):
    try:
        with httpx.Client(http2=True, timeout=30) as client:
            print(client.get(url, headers={f"x-{number}": "0" * 1000 for number in range(size // 1000)}).status_code)
    except httpx.TransportError:
        print("dropped")


def test_an_http2_head_has_the_same_limit(playhead, make_origin):
    origin = make_origin(http2=False)
    assert "limit of 1 MiB" in playhead.record(send_http2_head, origin.url, MIB + 1000).stderr
    assert "limit of 1 MiB" in playhead.replay(send_http2_head, origin.url, MIB + 1000, code=DIVERGED).stderr
