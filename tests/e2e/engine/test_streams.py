"""Streams reach the client as they arrive, and replay byte for byte."""

import binascii
import json
import struct
import sys
import time
import zlib

import httpx
import pytest

from tests.harness.origin import SSE, pause, stall, stream


def acknowledge_first_event(url, paths, http2):
    with httpx.Client(http2=http2, timeout=30) as client:
        for path in paths:
            with client.stream("GET", url + path) as response:
                lines = response.iter_lines()
                print(next(lines))
                client.get(f"{url}/open{path}")
                print(*filter(None, lines))


@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
def test_the_client_has_the_first_event_before_the_origin_sends_the_rest(playhead, origin, http2):
    first, rest = b"data: first\n\n", b"data: rest\n\n"
    gzip = zlib.compressobj(wbits=31)
    gzip_first = gzip.compress(first) + gzip.flush(zlib.Z_SYNC_FLUSH)
    gzip_rest = gzip.compress(rest) + gzip.flush()
    streams = {
        "sse": (first, rest, SSE),
        "untyped": (first, rest, {}),
        "sized": (first, rest, {"Content-Length": str(len(first + rest))}),
        "gzip": (gzip_first, gzip_rest, {**SSE, "Content-Encoding": "gzip"}),
    }
    for name, (before, after, headers) in streams.items():
        origin.on(f"/{name}", stream(before, origin.gate(name), after, headers=headers))

    recorded = playhead.roundtrip(acknowledge_first_event, origin.url, [f"/{name}" for name in streams], http2)

    assert recorded.lines == ["data: first", "data: rest"] * len(streams)


def aws_event(payload: bytes) -> bytes:
    headers = b"\x0b:event-type\x07\x00\x05chunk"
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", binascii.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", binascii.crc32(message))


def test_streams_cut_inside_a_character_replay_byte_for_byte(playhead, origin):
    def agent(url, paths):
        with httpx.Client() as client:
            for path in paths:
                print(client.get(url + path).content.hex())

    event = json.dumps({"text": "190 € 📈"}, ensure_ascii=False).encode()
    bodies = {
        "/sse": ("text/event-stream", b": ping\r\n\r\ndata: %b\r\n\r\ndata: %b\n\n" % (event, event)),
        "/ndjson": ("application/x-ndjson", b"%b\n%b\n" % (event, event)),
        "/array": ("application/json", b"[%b,\r\n%b]" % (event, event)),
        "/aws": ("application/vnd.amazon.eventstream", aws_event(event) * 2),
    }
    for path, (media_type, body) in bodies.items():
        euro, chart = body.index("€".encode()) + 1, body.rindex("📈".encode()) + 2
        parts = [body[:euro], pause(0.02), body[euro:chart], pause(0.02), body[chart:]]
        origin.on(path, stream(*parts, headers={"Content-Type": media_type}))

    recorded = playhead.roundtrip(agent, origin.url, list(bodies))

    assert recorded.lines == [body.hex() for _, body in bodies.values()]


def test_a_stream_that_never_closes_holds_up_neither_other_calls_nor_the_exit(playhead, origin):
    def agent(url):
        client = httpx.Client(timeout=30)
        lines = client.send(client.build_request("GET", f"{url}/events"), stream=True).iter_lines()
        print(next(lines))
        for number in range(3):
            print(client.post(f"{url}/mcp", json={"jsonrpc": "2.0", "id": number, "method": "ping"}).text)

    origin.on("/events", stream(b"data: hello\n\n", stall))

    assert playhead.roundtrip(agent, origin.url).lines[0] == "data: hello"
    events, *pings = playhead.steps()
    assert events["error"]["kind"] in ("open", "abandoned")
    assert "hello" in json.dumps(events["output"]["body"])
    assert [ping["error"] for ping in pings] == [None] * 3


def test_a_stream_still_open_when_the_recorder_stops_is_saved_as_open(playhead, origin):
    def agent(url, wait):
        with httpx.stream("GET", url, timeout=30) as response:
            lines = response.iter_lines()
            print(next(lines))
            if wait:
                sys.stdin.read()

    origin.on("/", stream(b"data: hello\n\n", stall))
    sidecar = playhead.serve()
    listener = playhead.spawn(playhead.command(agent, origin.url, True), env=playhead.client_env(sidecar))
    listener.expect("data: hello")
    sidecar.stop()

    assert playhead.failures() == ["open"]
    assert playhead.replay(agent, origin.url, False).lines == ["data: hello"]


def test_a_stream_that_the_client_left_is_not_replayed_as_if_it_had_ended(playhead, origin):
    def agent(url, read_on):
        with httpx.Client(timeout=30) as client:
            with client.stream("GET", f"{url}/story", timeout=httpx.Timeout(30, read=0.5 if read_on else 30)) as reply:
                lines = reply.iter_lines()
                print(next(lines))
                try:
                    print("ended" if read_on and list(lines) is not None else "left")
                except httpx.TransportError:
                    print("never ended")
            client.get(f"{url}/next")

    origin.on("/story", stream(b"data: once\n\n", stall))

    assert playhead.roundtrip(agent, origin.url, False).lines == ["data: once", "left"]
    assert playhead.failures() == ["abandoned", None]
    with playhead.offline():
        replayed = playhead.start("replay", "last", "--", *playhead.command(agent, origin.url, True)).finish()
    assert replayed.lines == ["data: once", "never ended"]


def test_pace_waits_for_the_headers_and_each_chunk_as_long_as_was_recorded(playhead, origin):
    def agent(url):
        with httpx.Client() as client:
            start = time.monotonic()
            with client.stream("GET", url) as response:
                print(time.monotonic() - start)
                for line in response.iter_lines():
                    if line:
                        print(time.monotonic() - start)

    async def slow(exchange):
        await pause(0.4)(exchange)
        await stream(b"data: 1\n\n", pause(0.4), b"data: 2\n\n")(exchange)

    origin.on("/", slow)
    playhead.record(agent, origin.url)
    headers, _, last = map(float, playhead.replay(agent, origin.url, options=["--pace", "1"]).lines)

    assert headers >= 0.39
    assert last >= 0.79
