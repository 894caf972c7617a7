"""Between 2 and 20 users, interleaved, through each way of recording. Nobody is ever given another's answer.

Every answer of the bank is a new random text, so a replayed one shows whose it was. The recordings are made by real
processes. Most of the many replays of each are made by the engine alone.
"""

import asyncio
import json
import random
import signal
import string
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import pytest

from tests.e2e.inbound.conftest import free_port
from tests.e2e.users import bank
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED
from tests.unit.insight.runs import said
from tests.unit.related.scene import Replay, cli

NAMES = "ada bea cyd dov eli fay gus hal ida jon kit lev max ned oli pia quin ray sol tam".split()  # noqa: SIM905
CROWDS = [
    (1, 12),
    (2, 2),
    (3, 7),
    (4, 20),
]
crowds = pytest.mark.parametrize(("seed", "size"), CROWDS)


class Crowd:
    """The users, and a bank that answers none of them until all have come, and then in a shuffled order."""

    def __init__(self, playhead, origin, seed, size, ways=bank.WAYS):
        self.playhead, self.origin, self.rng = playhead, origin, random.Random(seed)
        first = self.rng.randrange(len(ways))
        self.users = [
            {
                "name": name,
                "number": 4100 + number,
                # In pairs, so that each has somebody to be taken for.
                "way": ways[(first + number // 2) % len(ways)],
                "password": self.text(string.ascii_letters + string.digits, 32),
                "question": f"What about my {self.text(string.ascii_lowercase, 9)} account?",
            }
            for number, name in enumerate(NAMES[:size])
        ]
        self.awaited = 0
        self._all_there = asyncio.Event()
        playhead.env["BANK"] = origin.url
        for folder in ("", *(f"/users/{user['number']}" for user in self.users)):
            for path in ("/profile", "/balance"):
                origin.on(folder + path, self._answering(lambda: {"answer": self.text()}))
        origin.on("/token", self._answering(lambda: {"access_token": self.text(string.ascii_letters + "0123", 40)}))
        origin.on("/v1/chat/completions", self._answering(lambda: said(self.text(), id=self.text()), waits=True))

    def text(self, letters="0123456789abcdef", size=12):
        return "x7" + "".join(self.rng.choices(letters, k=size))

    def _answering(self, make, waits=False):
        async def answer(exchange):
            if waits:
                self.awaited -= 1
                everybody = self._all_there
                if not self.awaited:
                    self._all_there = asyncio.Event()
                    everybody.set()
                await everybody.wait()
            await asyncio.sleep(self.rng.random() / 50)
            await whole(make())(exchange)

        return answer

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def script(self, how, users):
        self.awaited = len(users)
        (self.playhead.cwd / "users.json").write_text(json.dumps([user | {"visit": user["name"]} for user in users]))
        return [sys.executable, bank.__file__, how, "users.json"]

    def server(self, app, port):
        here = str(Path(bank.__file__).parent)
        return [sys.executable, "-m", "uvicorn", *app, "--app-dir", here, f"--port={port}", "--lifespan=off"]

    def visit(self, url):
        """Half of the users come, and then all of them, so that the agent remembers some and not the others."""

        def ask(user):
            body = {key: value for key, value in user.items() if key != "password" or user["way"] == "minted"}
            headers = {"X-Playhead-Run": user["visit"], **bank.shown_by(user)}
            client.post(f"{url}/help", json=body, headers=headers).raise_for_status()

        visits = []
        with httpx.Client(trust_env=False, timeout=45) as client, ThreadPoolExecutor(len(self.users)) as pool:
            for turn, users in (("first", self.users[::2]), ("second", self.users)):
                self.awaited = len(users)
                now = [user | {"visit": f"{user['name']}-{turn}"} for user in self.shuffled(users)]
                list(pool.map(ask, now))
                visits += now
        return visits

    def check(self, user, replayed, recorded, *, is_unchanged):
        """An agent that is as it was replays in full, unless the bank had no way to tell its user from the others."""
        assert replayed[:-1] == recorded[: len(replayed) - 1], user
        assert replayed[-1] in ("miss", recorded[len(replayed) - 1]), user
        assert replayed == recorded or not is_unchanged, user

    def check_private(self, user, text, heard):
        own = {answer for visit, answers in heard.items() if visit.startswith(user["name"]) for answer in answers}
        others = [other for other in self.users if other["name"] != user["name"]]
        theirs = {answer for answers in heard.values() for answer in answers} - own
        theirs |= {text for other in others for text in (other["question"], f"/users/{other['number']}/")}
        theirs |= {f"{field}={other['name']}" for other in others for field in ("user", "username")}
        assert [each for each in theirs if each in text] == [], user


def heard_in(stderr):
    return dict(json.loads(line) for line in stderr.splitlines() if line.startswith('["'))


@pytest.fixture(autouse=True)
def elsewhere(playhead, monkeypatch):
    monkeypatch.chdir(playhead.cwd)
    monkeypatch.setenv("PLAYHEAD_STORE", str(playhead.store))


def replayed_request(crowd, store, run, cache):
    with Replay(store, run) as replay:
        request = replay.send_inbound()
        headers = {
            name.lower(): value for name, value in request.headers if name.lower() in ("authorization", "cookie")
        }
        return asyncio.run(
            bank.attend(json.loads(request.body), headers, partial(replay.send, crowd.origin.url), cache)
        )


def check_requests(crowd, visits, heard, is_hidden):
    """Each request's run, from the store, from a fixture, from a bucket, and once all the others have been removed."""
    store, remote = crowd.playhead.store, (crowd.playhead.cwd / "bucket").as_uri()

    def check(user, store, run):
        recorded, is_known = heard[user["visit"]], not is_hidden(user)
        is_back = user["visit"].endswith("second") and f"{user['name']}-first" in heard
        crowd.check(user, replayed_request(crowd, store, run, {}), recorded, is_unchanged=is_known and not is_back)
        if is_back:
            warm = replayed_request(crowd, store, run, {(user["name"], "profile"): recorded[0]})
            crowd.check(user, warm, recorded, is_unchanged=is_known)

    cli("push", "--remote", remote)
    for user in crowd.shuffled(visits):
        run = user["visit"]
        check(user, store, run)
        cli("export", run, "-o", f"{run}.playhead")
        check(user, "nowhere", f"./{run}.playhead")
        crowd.check_private(user, Path(f"{run}.playhead").read_text(), heard)
    kept = crowd.shuffled(visits)[:4]
    for user in kept:
        run = user["visit"]
        for form in ("har", "otlp"):
            crowd.check_private(user, cli("export", run, "--format", form, "-o", "-").stdout, heard)
        cli("pull", run, "--remote", remote, "--store", f"pulled-{run}")
        check(user, f"pulled-{run}", run)
        (pulled,) = json.loads(cli("ls", "--json", "--store", f"pulled-{run}").stdout)
        crowd.check_private(user, cli("show", pulled["id"], "--json", "--store", f"pulled-{run}").stdout, heard)
        cli("keep", run)
    cli("gc", "--max-size", "1B")
    assert {run["name"] for run in json.loads(cli("ls", "--json").stdout)} == {user["visit"] for user in kept}
    for user in kept:
        check(user, store, user["visit"])


@crowds
def test_through_record(playhead, plain_origin, seed, size):
    # One run is one execution, whose repeats of a request are served in order, so its users must differ visibly.
    crowd = Crowd(playhead, plain_origin, seed, size, ways=bank.WAYS[:-1])
    heard = heard_in(playhead.record(crowd.script("together", crowd.users), options=["--name", "all"]).stderr)
    cli("export", "all", "-o", "all.playhead")

    for run in ("all", "./all.playhead"):
        replayed = playhead.replay(crowd.script("together", crowd.shuffled(crowd.users)), run=run)
        assert heard_in(replayed.stderr) == heard
    check_threads(crowd, "all", heard)


def check_threads(crowd, run, heard):
    for number in range(1, len(crowd.users) + 1):
        cli("export", run, "--thread", number, "-o", "thread.playhead")
        text = Path("thread.playhead").read_text()
        (user,) = [user for user in crowd.users if user["question"] in text]
        crowd.check_private(user, text, heard)
        with Replay("nowhere", "./thread.playhead") as replay:
            got = asyncio.run(bank.attend(user, bank.shown_by(user), partial(replay.send, crowd.origin.url), {}))
        crowd.check(user, got, heard[user["name"]], is_unchanged=user["way"] != "nothing")


@crowds
def test_through_the_sidecar(playhead, plain_origin, seed, size):
    crowd = Crowd(playhead, plain_origin, seed, size)
    sidecar = playhead.serve()
    agent = playhead.spawn(crowd.script("together", crowd.users), env={"http_proxy": sidecar.proxy})
    heard = heard_in(agent.finish().stderr)
    sidecar.stop()
    cli("export", "ambient", "-o", "ambient.playhead")

    for run in ("ambient", "./ambient.playhead"):
        for user in crowd.shuffled(crowd.users):
            with Replay(playhead.store, run) as replay:
                got = asyncio.run(bank.attend(user, bank.shown_by(user), partial(replay.send, plain_origin.url), {}))
            crowd.check(user, got, heard[user["name"]], is_unchanged=user["way"] != "nothing")
    check_threads(crowd, "ambient", heard)
    has_hidden = sum(user["way"] == "nothing" for user in crowd.users) > 1
    script = crowd.script("in turn", crowd.shuffled(crowd.users))
    replayed = heard_in(playhead.replay(script, run="ambient", code=DIVERGED if has_hidden else 0).stderr)
    for user in crowd.users:
        crowd.check(user, replayed[user["name"]], heard[user["name"]], is_unchanged=user["way"] != "nothing")


@crowds
def test_through_the_ingress(playhead, plain_origin, seed, size):
    crowd, inner, outer = Crowd(playhead, plain_origin, seed, size), free_port(), free_port()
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


@crowds
def test_through_the_middleware(playhead, plain_origin, seed, size):
    crowd, port = Crowd(playhead, plain_origin, seed, size), free_port()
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
