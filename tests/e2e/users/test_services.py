"""A service that signs in for everybody, renews its token and lists its tools once. Unchanged, each request replays."""

import json
import secrets
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.e2e.inbound.conftest import free_port
from tests.harness.origin import whole
from tests.harness.process import eventually

SERVICE = """
import os, httpx
from contextlib import asynccontextmanager
from fastapi import FastAPI

client, known = httpx.AsyncClient(base_url=os.environ["API"], timeout=45), {}

async def sign_in():
    form = {"grant_type": "client_credentials", "client_secret": os.environ["CLIENT_SECRET"]}
    client.headers["authorization"] = "Bearer " + (await client.post("/token", data=form)).json()["access_token"]

@asynccontextmanager
async def lifespan(_):
    await sign_in()
    known["flags"] = (await client.get("/flags")).json()
    yield

app = FastAPI(lifespan=lifespan)
if os.environ.get("MIDDLEWARE"):
    from playhead.asgi import PlayheadMiddleware
    app.add_middleware(PlayheadMiddleware)

@app.post("/renew")
async def renew():
    await sign_in()

@app.post("/ask")
async def ask(ticket: dict):
    if "tools" not in known:
        opened = await client.post("/mcp", json={"jsonrpc": "2.0", "id": 0, "method": "initialize"})
        session = {"mcp-session-id": opened.headers["mcp-session-id"]}
        listed = await client.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=session)
        known["tools"] = listed.json()["result"]
    for gate in ticket.get("gates", ()):
        await client.get(gate)
    return known | {"order": (await client.get(f"/orders/{ticket['order']}")).json()}
"""


@pytest.fixture
def command(playhead, plain_origin):
    async def token(exchange):
        await whole({"access_token": secrets.token_urlsafe(24), "expires_in": 3600})(exchange)

    async def mcp(exchange):
        asked = json.loads(exchange.request.body)
        reply = {"jsonrpc": "2.0", "id": asked["id"], "result": {"tools": [{"name": "refund"}]}}
        await whole(reply, headers={"mcp-session-id": secrets.token_hex(16)})(exchange)

    plain_origin.on("/token", token)
    plain_origin.on("/mcp", mcp)
    (playhead.cwd / "service.py").write_text(SERVICE)
    playhead.env |= {"API": plain_origin.url, "CLIENT_SECRET": "Zk3q9XbT7mWp" * 2}
    return [sys.executable, "-m", "uvicorn", "service:app", "--no-access-log", f"--port={free_port()}"]


def port_of(command):
    return command[-1].removeprefix("--port=")


def visit(port):
    """One request alone, a new token, and then two that overlap. Returns the last reply."""

    def ask(order, *gates):
        ticket, name = {"order": order, "gates": gates}, {"X-Playhead-Run": f"order-{order}"}
        return client.post("/ask", json=ticket, headers=name).json()

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=45) as client:
        ask(88230)
        client.post("/renew")
        with ThreadPoolExecutor() as pool:
            other = pool.submit(ask, 88231, "/open/a", "/wait/b", "/open/c", "/wait/d")
            reply = ask(88232, "/wait/a", "/open/b", "/wait/c")
            client.post("/ask", json={"order": 88233, "gates": ["/open/d"]})
            other.result()
    return reply


def replayed(playhead, command, run, store):
    options = ["--inbound", f"http://127.0.0.1:{port_of(command)}", "--store", str(store)]
    return json.loads(playhead.replay(command, run=run, options=options).stdout)


def test_with_the_middleware_from_the_store_and_from_a_fixture(playhead, command):
    playhead.env["MIDDLEWARE"] = "1"
    process = playhead.start_recording(command)
    process.expect("running on")
    reply = visit(port_of(command))
    process.signal(signal.SIGTERM)
    process.wait()
    playhead.cli("export", "order-88232", "-o", "run.playhead")

    assert replayed(playhead, command, "order-88232", playhead.store) == reply
    assert replayed(playhead, command, "./run.playhead", "nowhere") == reply


def test_behind_the_ingress_pulled_while_the_ambient_run_is_open_and_kept_past_the_sidecars_limits(playhead, command):
    front, remote = free_port(), (playhead.cwd / "bucket").as_uri()
    sidecar = playhead.serve("--ingress", f"127.0.0.1:{front}=http://127.0.0.1:{port_of(command)}", "--push", remote)
    agent = playhead.spawn(command, env={"http_proxy": sidecar.proxy})
    agent.expect("running on")
    reply = visit(front)
    agent.end()

    eventually(lambda: "order-88232" in playhead.start("ls", "--remote", remote).finish().stdout)
    playhead.cli("pull", "order-88232", "--remote", remote, "--store", "laptop")
    assert replayed(playhead, command, "last", "laptop") == reply
    assert "88231" not in playhead.cli("show", "last", "--json", "--store", "laptop").stdout

    sidecar.stop()
    playhead.cli("keep", "order-88232")
    sidecar = playhead.serve("--max-age", "0.01s", "--push", remote, "--idle", "0.5s")
    eventually(lambda: [run["name"] for run in playhead.runs()] == ["order-88232"])
    sidecar.stop()
    assert replayed(playhead, command, "order-88232", playhead.store) == reply


def test_a_run_is_shipped_again_with_the_background_work_that_came_after_it(playhead, plain_origin):
    front, bucket = free_port(), playhead.cwd / "bucket"
    sidecar = playhead.serve("--ingress", f"127.0.0.1:{front}={plain_origin.url}", "--push", bucket.as_uri())
    httpx.post(f"http://127.0.0.1:{front}/ask", json={"order": 88231}, headers={"X-Playhead-Run": "a"}, trust_env=False)
    eventually(lambda: "playhead_push_shipped_total 1" in httpx.get(f"{sidecar.control}/metrics", trust_env=False).text)
    httpx.post(f"{plain_origin.url}/mail", json={"order": 88231}, proxy=sidecar.proxy)
    sidecar.stop()

    playhead.cli("pull", "a", "--remote", bucket.as_uri(), "--store", "laptop")
    assert "/mail" in playhead.cli("export", "a", "-o", "-", "--store", "laptop").stdout
