"""Closures, globals, cookies and fresh ids in large attributes, through the real command."""

import sys

from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED

TOOLS = """
import contextvars, os, sys, playhead
REGION = contextvars.ContextVar("region")
DATABASE = os.environ["DATABASE"]
def tool_for(user, api_key, currency):
    @playhead.boundary
    def balance():
        return f"{user} has 5 {%s} in {REGION.get()}" if api_key and DATABASE else None
    return balance
REGION.set(sys.argv[1])
for user in sys.argv[2:]:
    print(tool_for(user, os.environ.get("BANK_API_KEY"), "EUR")())
"""


def test_each_closure_gets_its_own_answer_also_after_its_body_was_edited(playhead):
    agent, source = [sys.executable, "agent.py"], playhead.cwd / "agent.py"
    source.write_text(TOOLS % "currency")
    env = {"DATABASE": "staging", "BANK_API_KEY": "Zk8Qw3Xr7Lp2Vm9Tb4Hn"}
    recorded = playhead.record(agent, "eu", "ann", "bob", env=env)
    assert b"Zk8Qw3Xr7" not in playhead.everything_stored()

    playhead.env["DATABASE"] = "none"
    assert "arguments.$variables.user" in playhead.replay(agent, "eu", "cy", code=DIVERGED).stderr
    assert "arguments.$variables.REGION" in playhead.replay(agent, "us", "ann", code=DIVERGED).stderr
    source.write_text(TOOLS % "'EUR'")
    assert playhead.replay(agent, "eu", "bob", "ann").lines == recorded.lines[::-1]


def library(url, *users):
    import uuid

    import httpx

    import playhead

    class Shelf:
        def __init__(self):
            self.books = {str(uuid.uuid4()): f"book {number}" for number in range(2500)}

        @playhead.boundary
        def find(self, title):
            return next(key for key, book in self.books.items() if book == title)

    class Reader:
        def __init__(self, user):
            self.client = httpx.Client()
            self.client.get(f"{url}/login/{user}")

        @playhead.boundary
        def name(self):
            return self.client.cookies["sessionid"][-3:]

    shelf = Shelf()
    print(shelf.books[shelf.find("book 1234")])
    readers = {user: Reader(user) for user in sorted(users)}
    for user in users:
        print(user, readers[user].name())


def test_fresh_ids_in_a_large_attribute_adapt_and_a_servers_cookie_tells_users_apart(playhead, origin):
    for user in ("ann", "bob"):
        origin.on(f"/login/{user}", whole(headers={"Set-Cookie": f"sessionid=Zk8Qw3Xr7Lp2Vm9Tb4Hn{user}; Path=/"}))
    playhead.record(library, origin.url, "ann", "bob")
    assert playhead.replay(library, origin.url, "bob", "ann").lines == ["book 1234", "bob bob", "ann ann"]
    stored = str(playhead.steps()[-1]["state"])
    assert "sessionid" in stored and "Zk8Qw3Xr7" not in stored


def support_desk(*questions):
    import datetime
    import functools
    import itertools
    import logging
    import sqlite3
    import tempfile
    import threading
    import time
    import uuid

    import httpx

    import playhead

    log, lock, numbers = logging.getLogger("desk"), threading.Lock(), itertools.count()
    client, pool = httpx.Client(headers={"X-Request-Id": str(uuid.uuid4())}), threading.Semaphore(2)
    started, started_ms, tick = time.time(), int(time.time() * 1000), time.perf_counter()
    today, session, short = datetime.datetime.now(), uuid.uuid4(), uuid.uuid4().hex[:8]
    stats, cache, folder = {"asked": 0, "searched": 0, "since": time.time()}, {}, tempfile.mkdtemp()
    notes, scratch = sqlite3.connect("file:notes?mode=memory", uri=True), sqlite3.connect(f"{folder}/scratch.db")

    @functools.cache
    def expand(question):
        return question.split()

    @playhead.boundary
    def search(question):
        with lock, pool:
            stats["searched"] += 1
        log.info(
            "%s", [next(numbers), client, started, started_ms, tick, today, session, short, folder, notes, scratch]
        )
        return cache.setdefault(question, len(expand(question)))

    for question in questions:
        stats["asked"] += 1
        print(search(question))


def test_the_clocks_ids_counters_and_clients_around_a_tool_do_not_make_a_miss(playhead):
    playhead.roundtrip(support_desk, "where is it", "why", "where is it")
