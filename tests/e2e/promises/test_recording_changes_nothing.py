"""The same bytes reach the origin and the same values reach the caller as without Playhead, and again in replay."""

import gzip
import hashlib
import json
import zlib

import brotli
import httpx
import pytest

from playhead_proxy.wire.codings import zstd
from tests.harness.agents import connect_to_proxy, post, read_head, send
from tests.harness.origin import reset, stall, stream, then, whole

TEXT = json.dumps({"quote": "ACME à 190 €", "history": list(range(300))}, ensure_ascii=False).encode()


def test_the_origin_receives_exactly_what_the_client_sent(playhead, origin, plain_origin):
    compressed = gzip.compress(TEXT, mtime=7)
    headers = [("X-MiXed-Case", "a"), ("x-twice", "1"), ("X-Latin", b"caf\xe9"), ("x-twice", "2"), ("Cookie", "a=1; b")]
    requests = [
        request
        for url in (origin.url, plain_origin.url)
        for request in (
            post(f"{url}/gzip", content=compressed, headers={"Content-Encoding": "gzip"}),
            post(f"{url}/json", content=b'{ "b":1.0,  "a":"\\u00e9" }', headers={"Content-Type": "application/json"}),
            post(f"{url}/binary", content=bytes(range(256))),
            {"method": "PATCH", "url": f"{url}/a%2Fb//c;d?z=%7e&a=&a=+&flag", "headers": headers},
        )
    ]
    playhead.direct(send, *requests)
    playhead.record(send, *requests)

    for server in (origin, plain_origin):
        assert server.requests[4:] == server.requests[:4]
        assert server.requests[4].body == compressed


def describe(url, calls, http2):
    with httpx.Client(http2=http2, follow_redirects=True, timeout=30) as client:
        for method, path in calls:
            response = client.request(method, url + path)
            headers = [pair for pair in response.headers.raw if not pair[0].lower().startswith(b"x-playhead")]
            redirects = [earlier.status_code for earlier in response.history]
            digest = hashlib.sha256(response.content).hexdigest()
            print(path, response.http_version, redirects, response.status_code, response.reason_phrase, headers, digest)


@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
def test_the_client_receives_exactly_what_the_origin_sent(playhead, origin, http2):
    answers = {
        "/binary": whole(bytes(range(256)) * 1024, headers={"Content-Type": "image/png"}),
        "/json": whole(b'{ "b":1.0,  "a":"\\u00e9" }', headers={"Content-Type": "application/json"}),
        "/headers": whole(headers=[("X-MiXed", "a"), ("Link", "</1>"), ("X-Latin", "café"), ("Link", "</2>")]),
        "/chunked": stream(b"one", b"two", headers={}),
        "/head": whole(b"x" * 1234),
        "/no-content": whole(status=204),
        # h2, the library, takes a 304's length for that of a body and fails, with or without Playhead.
        "/not-modified": whole(status=304, headers={"ETag": '"v1"', **({} if http2 else {"Content-Length": "1234"})}),
        "/moved": whole(status=302, headers={"Location": "/moved-again"}),
        "/moved-again": whole(status=307, headers={"Location": f"{origin.url}/json"}),
        "/broken": whole("Upstream is down.", status=502),
    }
    for path, answer in answers.items():
        origin.on(path, answer)
    calls = [("HEAD" if path == "/head" else "GET", path) for path in answers]

    direct = playhead.direct(describe, origin.url, calls, http2)
    recorded = playhead.roundtrip(describe, origin.url, calls, http2)

    assert recorded.lines == direct.lines


def test_compressed_answers_decode_to_the_same_content_and_agree_with_their_headers(playhead, origin):
    def agent(url, paths):
        with httpx.Client() as client:
            for path in paths:
                with client.stream("GET", url + path) as response:
                    raw = b"".join(response.iter_raw())
                assert int(response.headers.get("content-length", len(raw))) == len(raw)
                decoded = httpx.Response(200, headers=response.headers, content=raw).content
                print(response.headers["content-encoding"], decoded)

    bodies = {
        "/gzip": ("gzip", gzip.compress(TEXT), TEXT),
        "/deflate": ("deflate", zlib.compress(TEXT), TEXT),
        "/raw-deflate": ("deflate", zlib.compress(TEXT, wbits=-15), TEXT),
        "/br": ("br", brotli.compress(TEXT), TEXT),
        "/zstd": ("zstd", zstd.compress(TEXT), TEXT),
        "/empty": ("gzip", b"", b""),
        "/unknown": ("home-made", b"\x00\x01", b"\x00\x01"),
    }
    for path, (coding, body, _) in bodies.items():
        origin.on(path, whole(body, headers={"Content-Encoding": coding, "Content-Type": "application/json"}))

    recorded = playhead.roundtrip(agent, origin.url, list(bodies))

    assert recorded.lines == [f"{coding} {content}" for coding, _, content in bodies.values()]


def test_a_client_that_expects_100_continue_is_told_to_go_on(playhead, plain_origin):
    def agent(address):
        with connect_to_proxy() as proxy:
            head = f"PUT http://{address}/file HTTP/1.1\r\nHost: {address}\r\nExpect: 100-continue\r\n"
            proxy.sendall(f"{head}Content-Length: 6\r\n\r\n".encode())
            print(read_head(proxy).split()[1].decode())
            proxy.sendall(b"ledger")
            print(read_head(proxy).split()[1].decode())

    plain_origin.on("/file", whole(status=201))

    assert playhead.roundtrip(agent, plain_origin.address).lines == ["100", "201"]
    assert [request.body for request in plain_origin.requests] == [b"ledger"]


def test_a_client_that_gave_up_waiting_has_to_give_up_in_replay_too(playhead, origin):
    def agent(url):
        with httpx.Client(timeout=30) as client:
            client.get(f"{url}/warm-up")
            try:
                client.get(f"{url}/slow", timeout=httpx.Timeout(30, read=0.5))
            except httpx.ReadTimeout:
                print("gave up")
            print(client.get(f"{url}/wait/asked").text)

    origin.on("/slow", then(origin.opens("asked"), stall))

    assert playhead.roundtrip(agent, origin.url).lines == ["gave up", "open"]
    assert playhead.failures() == [None, "abandoned", None]


def test_a_request_whose_connection_was_reset_is_not_sent_again(playhead, origin):
    origin.on("/orders", reset)
    playhead.record(send, f"{origin.url}/quote", post(f"{origin.url}/orders", json={"sell": 1000}))

    assert [request.path for request in origin.requests] == ["/quote", "/orders"]
