"""Bodies of many megabytes, and bodies past the real limit."""

import base64
import json
import random
import zlib

import httpx

from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED

KEY, TOKEN = "key-9f8Qz7Lm2Xc4Vb6N1a", "token-3kP9wQ7zR2mX8vB5"


def show_picture(url, question, key):
    picture = base64.b64encode(random.Random(0).randbytes(3_000_000)).decode()
    with httpx.Client(timeout=40) as client:
        reply = client.post(f"{url}/look", json={"picture": picture, "question": question, "note": f"use {key}"})
        print(reply.status_code, zlib.crc32(reply.content[:3_000_000]) if reply.is_success else "")
        if reply.is_success:
            print(client.get(f"{url}/next/{reply.json()['access_token']}").status_code)


def test_a_large_exchange_is_redacted_and_matched_like_a_small_one(playhead, origin):
    page = base64.b64encode(random.Random(1).randbytes(3_000_000)).decode()
    origin.on("/look", whole(json.dumps({"page": page, "access_token": TOKEN})))
    env = {"SERVICE_API_KEY": KEY}

    playhead.roundtrip(show_picture, origin.url, "what is it?", KEY, env=env)
    playhead.replay(show_picture, origin.url, "what is it!", KEY, env=env, code=DIVERGED)
    stored = playhead.everything_stored()
    assert [secret for secret in (KEY, TOKEN) if secret.encode() in stored] == []


def move_much(url):
    megabytes = (bytes(1 << 20) for _ in range(300))
    with httpx.Client(timeout=40) as client:
        print(client.post(f"{url}/up", content=megabytes).status_code)
        with client.stream("GET", f"{url}/down") as reply:
            print(reply.status_code, sum(map(len, reply.iter_raw())) >> 20)


def test_the_real_limit_on_a_body_holds_in_both_directions(playhead, plain_origin):
    plain_origin.on("/down", whole(bytes(300 << 20)))
    assert playhead.record(move_much, plain_origin.url).lines == ["200", "200 300"]
    assert len(plain_origin.requests[0].body) == 300 << 20
    assert playhead.failures() == ["lost", "lost"]
    assert playhead.replay(move_much, plain_origin.url, code=DIVERGED).lines == ["422", "422 0"]
