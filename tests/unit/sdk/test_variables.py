"""What counts of the variables around a boundary's code: closures, partials, class attributes and globals."""

import asyncio
import contextvars
import decimal
import functools
import gc
import os
import sys
import textwrap
import threading
import time
import weakref
from types import ModuleType, SimpleNamespace

import pytest

import playhead
from playhead import boundary


def closure(user):
    @boundary
    def balance():
        return user and "answer"

    return balance


def through_a_helper(user):
    def look_up():
        return user

    return boundary(lambda: look_up() and "answer")


def under_a_decorator(user):
    def balance():
        return user and "answer"

    return boundary(functools.lru_cache(balance))


def balance_of(user, currency="EUR", **options):
    return "answer"


def of_a_class(user, *, is_inherited=False):
    class Base:
        owner = user

        def _owner(self):
            return self.owner

    class Account(Base):
        @boundary
        def balance(self):
            return self.owner and "answer"

        @boundary
        def statement(self):
            return self._owner() and "answer"

    return Account().statement if is_inherited else Account().balance


def module(source, **values):
    made = ModuleType("agent")
    vars(made).update(values, boundary=boundary)
    exec(textwrap.dedent(source), vars(made))
    return made


def reassigned(user):
    source = """
        WHO = None
        def sign_in(name): global WHO; WHO = name
        @boundary
        def balance(): return WHO and "answer"
    """
    (agent := module(source)).sign_in(user)
    return agent.balance


def assigned_by_a_method(user):
    source = """
        WHO = None
        class Door:
            def sign_in(self, name): global WHO; WHO = name
        @boundary
        def balance(): return WHO and "answer"
    """
    (agent := module(source)).Door().sign_in(user)
    return agent.balance


def added_to(user):
    source = """
        OWED = 0
        def sell(item): global OWED; OWED += ord(item)
        @boundary
        def balance(): return OWED and "answer"
    """
    (agent := module(source)).sell(user)
    return agent.balance


def in_a_scripts_loop(user):
    source = """
        @boundary
        def balance(): return city and "answer"
        for city in cities: answer = balance()
    """
    return lambda: module(source, cities=[user]).answer


def in_a_global(name, value, expression=None):
    return module(f"@boundary\ndef balance(): return {expression or name} and 'answer'", **{name: value}).balance


def in_a_context_variable(user):
    (who := contextvars.ContextVar("who")).set(SimpleNamespace(id=user))
    return in_a_global("who", who, "who.get().id")


def in_a_thread_local(user):
    (local := threading.local()).who = user
    return in_a_global("local", local, "local.who")


MAKERS = {
    "a cell": closure,
    "an object in a cell": lambda user: closure(SimpleNamespace(id=user)),
    "a helper's cell": through_a_helper,
    "a cell under a decorator": under_a_decorator,
    "a partial's argument": lambda user: boundary(functools.partial(balance_of, user)),
    "a partial's keyword": lambda user: boundary(functools.partial(balance_of, "x", region=user)),
    "a class attribute": of_a_class,
    "a class attribute that another method reads": lambda user: of_a_class(user, is_inherited=True),
    "a global that a function assigns": reassigned,
    "a global total": added_to,
    "a global that names the user": lambda user: in_a_global("CURRENT_USER", user),
    "another module's global": lambda user: in_a_global("auth", module("", user_id=user), "auth.user_id"),
    "a global that a method assigns": assigned_by_a_method,
    "a global that a script's loop assigns": in_a_scripts_loop,
    "the user in a global dict": lambda user: in_a_global("STATE", {"user": user, "nonce": os.urandom(4)}),
    "the user in a global object": lambda user: in_a_global("visit", SimpleNamespace(user_id=user)),
    "a context variable": in_a_context_variable,
    "a thread's local": in_a_thread_local,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_another_user_misses_and_the_same_one_matches(sidecar, make):
    with sidecar.recording():
        make("a")()
    with sidecar.replaying():
        with pytest.raises(playhead.ReplayMiss):
            make("b")()
        assert make("a")() == "answer"


def test_a_global_that_came_from_the_command_line_counts(sidecar, monkeypatch):
    def ask(region):
        monkeypatch.setattr(sys, "argv", ["agent.py", region])
        return in_a_global("REGION", region)()

    with sidecar.recording():
        ask("eu")
    with sidecar.replaying():
        with pytest.raises(playhead.ReplayMiss):
            ask("us")
        assert ask("eu") == "answer"


def test_a_global_counts_once_it_has_changed_between_calls(sidecar):
    def ask(*regions):
        agent = module("@boundary\ndef price(): return REGION")
        return [setattr(agent, "REGION", region) or agent.price() for region in regions]

    with sidecar.recording():
        ask("eu", "us")
    with sidecar.replaying():
        assert ask("eu", "us") == ["eu", "us"]
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        ask("eu", "uk")


def test_a_services_counter_does_not_keep_one_request_from_replaying_alone(sidecar):
    source = """
        REQUESTS = 0
        @boundary
        def look_up(key): return REQUESTS and key
        def handle(key):
            global REQUESTS
            REQUESTS += 1
            with run(key): return look_up(key)
    """
    with sidecar.recording():
        list(map(module(source, run=playhead.run).handle, "abc"))
    with sidecar.replaying():
        assert module(source, run=playhead.run).handle("c") == "c"


def busy_closures():
    calls, client, cache, log, stats = 0, None, {}, [], {"calls": 0, "user": "a"}
    started, pid, lock = time.monotonic(), os.getpid(), threading.Lock()

    def connect():
        nonlocal client
        client = client or "connected"

    @boundary
    def fetch(key):
        nonlocal calls
        with lock:
            calls += 1
        connect()
        stats["calls"] += 1
        log.append("fetched")
        return started and pid and cache.setdefault(key, key.upper())

    @boundary
    async def report():
        await asyncio.sleep(0)
        log.append("reported")
        await asyncio.sleep(0)
        return [calls, client, len(cache), stats["calls"]]

    found = []
    for key in "aba":
        found.append(fetch(key))
        log.append("the agent's own")
        found.append(asyncio.run(report()))
    return found


def busy_module():
    source = """
        CALLS, TOKEN, CACHE, STATE = 0, None, {}, {"user": None}
        def refresh(): global TOKEN; TOKEN = f"token {CALLS}"
        class Client:
            made, seen = 0, []
            @boundary
            def login(self):
                global CALLS
                CALLS += 1
                Client.made += 1
                self.seen.append(1)
                refresh()
                STATE.update(user="ann")
                session.set(CALLS)
            @boundary
            def fetch(self, key): return [CACHE.setdefault(key, TOKEN), self.made, len(self.seen), session.get(), URL]
            @boundary
            def whose(self): return [STATE["user"], DB["user"]]
    """
    agent = module(source, session=contextvars.ContextVar("session"), URL=os.urandom(4).hex())
    agent.DB = {"host": "db.invalid", "user": os.urandom(4).hex()}
    return [(agent.Client().login(), agent.Client().fetch(key), agent.Client().whose()) for key in "aba"]


@pytest.mark.parametrize("agent", [busy_closures, busy_module])
def test_what_only_the_skipped_bodies_change_does_not_make_a_miss(sidecar, agent):
    with sidecar.recording():
        recorded = agent()
    with sidecar.replaying():
        assert agent() == recorded


def test_the_rest_of_an_object_counts_after_a_body_has_changed_a_part_of_it(sidecar):
    def visit(second_user):
        session = SimpleNamespace(user="a", calls=0)

        @boundary
        def balance():
            session.calls += 1

        balance()
        session.user = second_user
        balance()

    with sidecar.recording():
        visit("b")
    with sidecar.replaying():
        visit("b")
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        visit("c")


def test_a_modules_constants_and_tables_are_not_stored(sidecar):
    source = """
        def load(): global ORDERS; ORDERS = {"ann": "private"}
        @boundary
        def order(): return len([DSN, ORDERS, PRICES])
    """
    (agent := module(source, DSN="private", PRICES={"pen": "private"})).load()
    with sidecar.recording():
        agent.order()
    assert sidecar.steps[0]["arguments"] == {}


def test_a_variable_that_cannot_be_read_loses_the_step_and_does_not_disturb_the_recording(sidecar):
    agent = module("@boundary\ndef price(): return RATE and 5", RATE=decimal.Decimal(1))
    with sidecar.recording():
        agent.price()
        agent.RATE = decimal.Decimal("sNaN")  # It raises when it is compared.
        assert agent.price() == 5
    assert "its variables could not be read" in sidecar.steps[1]["lost"]


@pytest.mark.parametrize("ignore", ["$variables", "$variables.folder"])
def test_a_variable_can_be_ignored(sidecar, ignore):
    def lister(folder):
        return boundary(lambda: len(folder), ignore=[ignore])

    with sidecar.recording():
        lister("private")()
    assert "private" not in str(sidecar.events)
    with sidecar.replaying():
        assert lister("other")() == 7


@pytest.mark.parametrize(
    "source",
    [
        "USER = os.environ['USER_ID']\n@boundary\ndef balance(): return USER and 'answer'",
        "WHO = int(os.environ['USER_ID'])\n@boundary\ndef balance(): return WHO and 'answer'",
        "@boundary\ndef balance(): return os.getenv('USER_ID') and 'answer'",
    ],
    ids=["named for a user", "under another name", "read by the body"],
)
def test_the_user_that_the_environment_names_counts(sidecar, monkeypatch, source):
    def ask(user):
        monkeypatch.setenv("USER_ID", user)
        return module(source, os=os).balance()

    with sidecar.recording():
        ask("71")
    with sidecar.replaying():
        with pytest.raises(playhead.ReplayMiss):
            ask("72")
        assert ask("71") == "answer"


def test_a_recording_does_not_keep_the_connections_of_finished_threads_open(sidecar):
    local, still_open = threading.local(), weakref.WeakSet()

    class Connection:
        pass

    @boundary
    def query():
        return local.connection and "answer"

    def handle():
        local.connection = Connection()
        still_open.add(local.connection)
        query()

    with sidecar.recording():
        for _ in range(20):
            (thread := threading.Thread(target=contextvars.copy_context().run, args=[handle])).start()
            thread.join()
    assert len(sidecar.steps) == 20
    gc.collect()
    assert len(still_open) <= 1
