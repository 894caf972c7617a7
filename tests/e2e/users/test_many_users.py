"""Twenty users, interleaved, through each way of recording by real processes. Nobody is ever given another's answer.

tests/fuzz/test_many_users.py has other crowds.
"""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.e2e.inbound.conftest import free_port
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED
from tests.unit.related import bank
from tests.unit.related.crowd import Crowd, body_of, check_ambient, check_requests, check_threads
from tests.unit.related.scene import cli


class RealCrowd(Crowd):
    def __init__(self, playhead, origin, ways=bank.WAYS):
        super().__init__(origin.url, playhead.store, seed=4, size=20, ways=ways)
        self.playhead = playhead
        playhead.env["BANK"] = origin.url
        folders = ["", *(f"/users/{user['number']}" for user in self.users)]
        for path in ["/token", "/v1/chat/completions", *(f + end for f in folders for end in ("/profile", "/balance"))]:
            origin.on(path, self._serve)

    async def _serve(self, exchange):
        await whole(await self.answer(exchange.request.path))(exchange)

    def script(self, how, users):
        self.awaited = len(users)
        (self.playhead.cwd / "users.json").write_text(json.dumps([user | {"visit": user["name"]} for user in users]))
        return [sys.executable, bank.__file__, how, "users.json"]

    def server(self, app, port):
        here = str(Path(bank.__file__).parent)
        return [sys.executable, "-m", "uvicorn", *app, "--app-dir", here, f"--port={port}", "--lifespan=off"]

    def visit(self, url):
        def ask(user):
            headers = {"X-Playhead-Run": user["visit"], **bank.shown_by(user)}
            client.post(f"{url}/help", json=body_of(user), headers=headers).raise_for_status()
            return user

        with httpx.Client(trust_env=False, timeout=45) as client, ThreadPoolExecutor(len(self.users)) as pool:
            return [user for users in self.turns() for user in pool.map(ask, users)]


def heard_in(stderr):
    return dict(json.loads(line) for line in stderr.splitlines() if line.startswith('["'))


@pytest.fixture(autouse=True)
def elsewhere(playhead, monkeypatch):
    monkeypatch.chdir(playhead.cwd)
    monkeypatch.setenv("PLAYHEAD_STORE", str(playhead.store))


def test_through_record(playhead, plain_origin):
    # One run is one execution, whose repeats of a request are served in order, so its users must differ visibly.
    crowd = RealCrowd(playhead, plain_origin, ways=bank.WAYS[:-1])
    heard = heard_in(playhead.record(crowd.script("together", crowd.users), options=["--name", "all"]).stderr)
    cli("export", "all", "-o", "all.playhead")

    for run in ("all", "./all.playhead"):
        replayed = playhead.replay(crowd.script("together", crowd.shuffled(crowd.users)), run=run)
        assert heard_in(replayed.stderr) == heard
    check_threads(crowd, "all", heard)


def test_through_the_sidecar(playhead, plain_origin):
    crowd = RealCrowd(playhead, plain_origin)
    sidecar = playhead.serve()
    agent = playhead.spawn(crowd.script("together", crowd.users), env={"http_proxy": sidecar.proxy})
    heard = heard_in(agent.finish().stderr)
    sidecar.stop()

    check_ambient(crowd, heard)
    has_hidden = sum(user["way"] == "nothing" for user in crowd.users) > 1
    script = crowd.script("in turn", crowd.shuffled(crowd.users))
    replayed = heard_in(playhead.replay(script, run="ambient", code=DIVERGED if has_hidden else 0).stderr)
    for user in crowd.users:
        crowd.check(user, replayed[user["name"]], heard[user["name"]], is_unchanged=user["way"] != "nothing")


def test_through_the_ingress(playhead, plain_origin):
    crowd, inner, outer = RealCrowd(playhead, plain_origin), free_port(), free_port()
    sidecar = playhead.serve("--ingress", f"127.0.0.1:{outer}=http://127.0.0.1:{inner}")
    command = crowd.server(["bank:service"], inner)
    agent = playhead.spawn(command, env={"http_proxy": sidecar.proxy})
    agent.expect("running on")
    visits = crowd.visit(f"http://127.0.0.1:{outer}")
    heard = heard_in(agent.stderr)
    agent.end()
    sidecar.stop()

    check_requests(crowd, visits, heard, lambda user: user["way"] == "nothing")
    check_for_real(crowd, command, inner, visits, heard)


def test_through_the_middleware(playhead, plain_origin):
    crowd, port = RealCrowd(playhead, plain_origin), free_port()
    command = crowd.server(["--factory", "bank:with_middleware"], port)
    process = playhead.start_recording(command)
    process.expect("running on")
    visits = crowd.visit(f"http://127.0.0.1:{port}")
    process.signal(signal.SIGTERM)
    heard = heard_in(process.wait().stderr)

    check_requests(crowd, visits, heard, lambda _: False)
    check_for_real(crowd, command, port, visits, heard)


def check_for_real(crowd, command, port, visits, heard):
    """One user's fixture, replayed by the command."""
    new = [user for user in visits if user["visit"].endswith("second") and f"{user['name']}-first" not in heard]
    for user in [user for user in new if user["way"] != "nothing"][:1]:
        options = ["--inbound", f"http://127.0.0.1:{port}", "--store", "nowhere"]
        replayed = crowd.playhead.replay(command, run=f"./{user['visit']}.playhead", options=options)
        assert heard_in(replayed.stderr) == {user["visit"]: heard[user["visit"]]}
