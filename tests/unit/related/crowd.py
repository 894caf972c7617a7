"""Many users of the bank, and the checks that in replay nobody is given another's answer, wherever their runs go.

Every answer of the bank is a new random text, so a replayed one shows whose it was.
"""

import asyncio
import json
import random
import string
from functools import partial
from pathlib import Path

from tests.unit.insight.runs import said
from tests.unit.related import bank
from tests.unit.related.scene import Replay, cli

NAMES = "ada bea cyd dov eli fay gus hal ida jon kit lev max ned oli pia quin ray sol tam".split()  # noqa: SIM905


class Crowd:
    """The users, and a bank that answers no model call until all have come, and then in a shuffled order."""

    def __init__(self, url, store, seed, size, ways=bank.WAYS):
        self.url, self.store, self.rng = url, store, random.Random(seed)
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

    def text(self, letters="0123456789abcdef", size=12):
        return "x7" + "".join(self.rng.choices(letters, k=size))

    async def answer(self, path):
        """The reply to a request."""
        if is_model := path.endswith("/completions"):
            self.awaited -= 1
            everybody = self._all_there
            if not self.awaited:
                self._all_there = asyncio.Event()
                everybody.set()
            await everybody.wait()
        await asyncio.sleep(self.rng.random() / 50)
        if path == "/token":
            return {"access_token": self.text(string.ascii_letters + "0123", 40)}
        return said(self.text(), id=self.text()) if is_model else {"answer": self.text()}

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def turns(self):
        """Half of the users come, and then all of them, so that the agent remembers some and not the others."""
        for turn, users in (("first", self.users[::2]), ("second", self.users)):
            self.awaited = len(users)
            yield [user | {"visit": f"{user['name']}-{turn}"} for user in self.shuffled(users)]

    def replayed(self, users, store, run):
        """What each hears, when one process attends to them in turn."""
        with Replay(store, run) as replay:
            send = partial(replay.send, self.url)
            return [asyncio.run(bank.attend(user, bank.shown_by(user), send, {})) for user in users]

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


def body_of(user):
    """What the user sends to the service."""
    return {key: value for key, value in user.items() if key != "password" or user["way"] == "minted"}


def replayed_request(crowd, store, run, cache):
    with Replay(store, run) as replay:
        request = replay.send_inbound()
        headers = {
            name.lower(): value for name, value in request.headers if name.lower() in ("authorization", "cookie")
        }
        return asyncio.run(bank.attend(json.loads(request.body), headers, partial(replay.send, crowd.url), cache))


def check_requests(crowd, visits, heard, is_hidden):
    """Each request's run, from the store, from a fixture, from a bucket, and once all the others have been removed."""
    store, remote = crowd.store, (Path.cwd() / "bucket").as_uri()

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


def check_threads(crowd, run, heard):
    for number in range(1, len(crowd.users) + 1):
        cli("export", run, "--thread", number, "-o", "thread.playhead")
        text = Path("thread.playhead").read_text()
        (user,) = [user for user in crowd.users if user["question"] in text]
        crowd.check_private(user, text, heard)
        (got,) = crowd.replayed([user], "nowhere", "./thread.playhead")
        crowd.check(user, got, heard[user["name"]], is_unchanged=user["way"] != "nothing")


def check_ambient(crowd, heard):
    cli("export", "ambient", "-o", "ambient.playhead")
    for run in ("ambient", "./ambient.playhead"):
        for user in crowd.shuffled(crowd.users):
            (got,) = crowd.replayed([user], crowd.store, run)
            crowd.check(user, got, heard[user["name"]], is_unchanged=user["way"] != "nothing")
    check_threads(crowd, "ambient", heard)
