"""An id is fresh by what the real hook saw, and not by its name or look."""

import json
import re
import shutil
import textwrap
import uuid

import httpx
import pytest

from tests.harness.playhead import DIVERGED


def every_way(url):
    import base64
    import hashlib
    import os
    import random
    import secrets
    import string
    import time

    own, letters = random.Random(), string.ascii_letters + string.digits
    random.Random(42)  # The next generator gets its address.
    system, timed = random.SystemRandom(), random.Random(time.time())
    ids = {
        "after a seeded generator": "".join(system.choices(letters, k=16)),
        "seeded by the clock": "".join(timed.choices(letters, k=16)),
        "uuid4 with underscores": str(uuid.uuid4()).replace("-", "_"),
        "uuid1": uuid.uuid1(),
        "uuid4 cut short": str(uuid.uuid4())[:23],
        "uuid4 after a word": f"req{uuid.uuid4().hex[:20]}",
        "uuid4 in base 64": base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("="),
        "token cut short": secrets.token_urlsafe(32)[:16],
        "token_bytes": base64.b32encode(secrets.token_bytes(10)).decode(),
        "urandom": os.urandom(16).hex(),
        "urandom as a UUID": uuid.UUID(bytes=os.urandom(16), version=4),
        "urandom hashed": hashlib.sha256(os.urandom(32)).hexdigest(),
        "urandom as letters": "".join(letters[byte % 62] for byte in os.urandom(21)),
        "secrets.choice": "".join(secrets.choice("ABCDEFGHJKLMNPQRSTUVWXYZ23456789") for _ in range(20)),
        "choices": "req_" + "".join(own.choices(letters, k=16)),
        "getrandbits": uuid.UUID(int=own.getrandbits(128), version=4),
        "randbytes": own.randbytes(12).hex(),
        "a clock and letters": f"{time.time_ns() // 10**6}-{''.join(own.sample(letters, 12))}",
    }
    for way, id in ids.items():
        print(way, httpx.post(f"{url}/pay", json={"way": way, "request_id": str(id)}).status_code)
    for _ in range(11_000):
        random.choice("ab")
    print("after a simulation", httpx.post(f"{url}/pay", json={"request_id": os.urandom(16).hex()}).status_code)


def test_each_way_in_which_python_makes_an_id_is_seen(playhead, origin):
    recorded = playhead.roundtrip(every_way, origin.url)

    assert len(recorded.lines) == 19


NODE = """
import { randomBytes, randomFillSync, randomInt, createHash } from "node:crypto";
const nanoid = "useandom-26T198340PX75pxJACKVERYMINDBUSHWOLF_GQZbfghjklqvwyzrict";
const pool = randomFillSync(Buffer.allocUnsafe(21 * 128));
const ids = {
  nanoid: [...pool.subarray(42, 63)].map((byte) => nanoid[byte & 63]).join(""),
  picked: Array.from({ length: 20 }, () => "0123456789abcdefghijklmnopqrstuvwxyz"[randomInt(36)]).join(""),
  values: Buffer.from(crypto.getRandomValues(new Uint8Array(16))).toString("hex"),
  base64: randomBytes(18).toString("base64"),
  later: await new Promise((done) => randomBytes(9, (_, bytes) => done(bytes.toString("hex")))),
  hashed: createHash("sha1").update(randomBytes(20)).digest("hex"),
  math: `${Date.now()}-${Math.random().toString(36).slice(2, 11)}`,
  dated: Date.now().toString(36) + Math.random().toString(36).slice(2),
  template: "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, () => ((Math.random() * 16) | 0).toString(16)),
};
for (let draw = 0; draw < 6000; draw++) Math.random();
ids.late = Buffer.from(crypto.getRandomValues(new Uint8Array(16))).toString("hex");
for (const [way, id] of Object.entries(ids)) {
  const reply = await fetch(`${process.argv[2]}/pay?way=${way}`, { headers: { "Idempotency-Key": id } });
  console.log(way, reply.status);
}
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_each_way_in_which_node_makes_an_id_is_seen(playhead, origin):
    script = playhead.cwd / "agent.mjs"
    script.write_text(NODE)
    recorded = playhead.record(["node", "agent.mjs", origin.url])
    script.write_text(f"Math.random(); // The seeded numbers are others now.\n{NODE}")

    assert playhead.replay(["node", "agent.mjs", origin.url]).lines == recorded.lines
    assert len(recorded.lines) == 10


def from_its_data(url):
    import random
    from pathlib import Path

    import playhead

    @playhead.boundary
    def refund(request_id):
        return "refunded"

    data = json.loads(Path("data.json").read_text())
    seeded = uuid.UUID(int=random.Random(data["seed"]).getrandbits(128), version=4)
    uuid.uuid4()
    print(httpx.post(f"{url}/a", json={"request_id": data["id"]}).status_code)
    print(httpx.post(f"{url}/b", headers={"Idempotency-Key": data["id"]}).status_code)
    print(httpx.post(f"{url}/c", params={"clientToken": data["id"]}).status_code)
    print(httpx.post(f"{url}/d", json={"request_id": str(seeded)}).status_code)
    try:
        print(refund(data["id"]))
    except playhead.ReplayMiss:
        print("miss")


def test_a_constant_in_the_agents_data_counts_wherever_it_is_sent(playhead, origin):
    data = playhead.cwd / "data.json"
    data.write_text(json.dumps({"id": str(uuid.uuid4()), "seed": 1}))
    playhead.record(from_its_data, origin.url)
    data.write_text(json.dumps({"id": str(uuid.uuid4()), "seed": 2}))

    replayed = playhead.replay(from_its_data, origin.url, code=DIVERGED)

    assert replayed.lines == ["422", "422", "422", "422", "miss"]
    assert "[[volatile]]" not in replayed.stderr


def test_an_id_from_a_program_with_no_hook_misses_and_gets_a_rule_that_works(playhead, origin):
    agent = ["sh", "-c", f'curl -s -H "Idempotency-Key: $(od -An -N16 -tx8 /dev/urandom | tr -d " ")" {origin.url}/pay']
    recorded = playhead.record(agent)
    missed = playhead.replay(agent, code=DIVERGED)
    rule = re.search(r"add to playhead\.toml:\n((?:    .*\n)+)", missed.stderr)[1]
    (playhead.cwd / "playhead.toml").write_text(textwrap.dedent(rule))

    assert playhead.replay(agent).stdout == recorded.stdout
