"""What counts of a method's instance."""

import asyncio
import ipaddress
import logging
import os
import random
import re
import sqlite3
import threading
import time
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pytest

import playhead
from playhead import boundary
from playhead._hook import generated_ids


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    @boundary
    def read(self):
        return "answer"


class Slotted:
    __slots__ = ("__owner",)

    def __init__(self, owner):
        self.__owner = owner

    @boundary
    def read(self):
        return "answer"


@dataclass(frozen=True)
class Record:
    owner: str
    lock: object = field(default_factory=threading.Lock)

    @boundary
    def read(self):
        return "answer"


class Table(dict):
    @boundary
    def read(self):
        return "answer"


class Worker(threading.Thread):
    def __init__(self, owner):
        super().__init__()
        self.owner = owner

    @boundary
    def read(self):
        return "answer"


class Bare:
    def __init__(self, owner):
        self.owner = owner

    def read(self):
        return "answer"


def cyclic(owner):
    box = Box(child=Bare(owner))
    box.child.parent = box
    return box


def chained(owner):
    link = Bare(owner)
    for _ in range(3000):
        link = Bare(link)
    return Box(link=link)


def of_class(owner):
    class Registry:
        region = owner

        @classmethod
        @boundary
        def read(cls):
            return "answer"

    return Registry


def with_handles(owner):
    logger = logging.getLogger(os.urandom(4).hex())
    handles = {
        "db": sqlite3.connect(":memory:"),
        "log": logger,
        "pool": ThreadPoolExecutor(),
        "lock": threading.RLock(),
    }
    handles["db"].close()
    return Box(owner=owner, started=time.monotonic(), env=os.environ, **handles)


def with_clocks(owner):
    box = Box(owner=owner, began_ns=time.monotonic_ns(), state={"pid": os.getpid()}, thread=threading.get_ident())
    box.expires, box.until = int(time.time()) + 60 + 1 / 3, datetime.now().replace(microsecond=7) + timedelta(hours=1)
    box.elapsed, box.latencies = 1 / random.choice([3, 7, 11]), [random.random()]
    if (second := int(time.monotonic()) - 1) > 360:  # Earlier, a reading is known only by its name.
        box.calls = [round(second + random.randrange(1, 10**9, 2) / 1e9, 9)]
    return box


def with_client(library, **settings):
    def make(owner):
        given = {name: setting(owner) for name, setting in settings.items()}
        if library == "httpx":
            return Box(client=pytest.importorskip("httpx").Client(**given))
        session = pytest.importorskip("requests").Session()
        vars(session).update(given)
        return Box(session=session)

    return make


def with_a_servers_cookie(owner):
    session = pytest.importorskip("requests").Session()
    session.cookies.set("sessionid", owner, domain="bank.invalid")
    session.cookies.set("AWSALB", os.urandom(4).hex(), domain="bank.invalid")
    return Box(sessions=[session])


def with_model(owner):
    class Settings(pytest.importorskip("pydantic").BaseModel):
        _owner: str

        @boundary
        def read(self):
            return "answer"

    model = Settings()
    model._owner = owner
    return model


def extending_a_client(owner):
    class Client(pytest.importorskip("httpx").Client):
        @boundary
        def read(self):
            return "answer"

    return Client(base_url=f"http://{owner}.invalid")


def with_array(owner):
    array = pytest.importorskip("numpy").zeros((3000, 384))
    array[1234, 56] = ord(owner)
    return Box(array=array)


MAKERS = {
    "an attribute": lambda owner: Box(owner=owner),
    "a private attribute": lambda owner: Box(_owner=owner),
    "a nested object": lambda owner: Box(user=Bare({("key", 1): [{owner}]})),
    "a slot": Slotted,
    "a dataclass": Record,
    "a dict's subclass": lambda owner: Table(owner=owner),
    "a thread's subclass": Worker,
    "a cycle": cyclic,
    "a long chain": chained,
    "a class method": of_class,
    "handles": with_handles,
    "a pydantic model": with_model,
    "a secret": lambda owner: Box(key=pytest.importorskip("pydantic").SecretStr(owner)),
    "a client": lambda owner: Box(client=pytest.importorskip("httpx").Client(base_url=f"http://{owner}.invalid")),
    "a client's user": lambda owner: Box(client=pytest.importorskip("httpx").Client(headers={"Authorization": owner})),
    "a client's login": with_client("httpx", auth=lambda owner: (owner, "pw")),
    "a client's tenant": with_client("httpx", headers=lambda owner: {"X-Tenant-Id": owner}),
    "a client's query": with_client("httpx", params=lambda owner: {"user": owner}),
    "a session's login": with_client("requests", auth=lambda owner: (owner, "pw")),
    "a client's cookie": with_client("httpx", cookies=lambda owner: {"user": owner}),
    "a cookie from a server": with_a_servers_cookie,
    "a session's query": with_client("requests", params=lambda owner: {"account_id": owner}),
    "clocks and deadlines": with_clocks,
    "a number that is no clock": lambda owner: Box(share=ord(owner) / 7),
    "a fixed deadline": lambda owner: Box(expires=datetime(2030, 1, 1, 0, 0, 0, ord(owner))),
    "a client's subclass": extending_a_client,
    "a pattern": lambda owner: Box(pattern=re.compile(owner)),
    "an address": lambda owner: Box(address=ipaddress.ip_address(ord(owner))),
    "a bound method": lambda owner: Box(ask=Bare(owner).read),
    "a huge list": lambda owner: Box(index=[*range(100_001), owner, *range(100_000)]),
    "a huge dict": lambda owner: Box(index={f"doc {n}": [owner if n == 12_345 else n] for n in range(30_000)}),
    "a long text": lambda owner: Box(text="x" * 1_000_001 + owner + "x" * 1_000_000),
    "a huge array": with_array,
    "a huge index beside it": lambda owner: Box(store=Box(owner=owner, index=list(range(100_000)))),
    "wrap": lambda owner: playhead.wrap(Bare(owner), ["read"]),
    "a bound boundary": lambda owner: Bare.__new__(
        type("Holder", (Bare,), {"read": staticmethod(boundary(Bare(owner).read))})
    ),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_an_equal_instance_matches_and_another_misses(sidecar, make):
    with sidecar.recording():
        make("a").read()
    assert len(str(sidecar.events)) < 3000
    with sidecar.replaying():
        with pytest.raises(playhead.ReplayMiss):
            make("b").read()
        assert make("a").read() == "answer"


def test_of_a_copy_of_the_environment_only_what_the_agent_set_is_stored_and_counts(sidecar, monkeypatch):
    monkeypatch.setenv("OF_THE_MACHINE", "one")
    with sidecar.recording():
        Box(env={**os.environ, "OWNER": "a"}).read()
    assert sidecar.steps[0]["arguments"]["$self"]["env"] == {"OWNER": "a"}
    monkeypatch.setenv("OF_THE_MACHINE", "another")
    with sidecar.replaying():
        assert Box(env={**os.environ, "OWNER": "a"}).read() == "answer"


def test_what_the_agent_changes_between_calls_counts(sidecar):
    def visit(owner):
        box = Box(owner="a", index=list(range(50_000)))
        box.read()
        box.index[2345] = owner
        box.read()

    with sidecar.recording():
        visit("a")
    with sidecar.replaying():
        visit("a")
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        visit("b")


def test_the_database_of_a_connection_counts_and_stands_apart_from_the_instance(sidecar, tmp_path):
    def read(name):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            return Box(db=connection, others=[connection]).read()

    with sidecar.recording():
        read("a.db")
    # A recording that lacks `$variables` has just this.
    assert sidecar.steps[0]["arguments"]["$self"] == {"$type": "Box", "others": [None]}
    with sidecar.replaying():
        with pytest.raises(playhead.ReplayMiss):
            read("b.db")
        assert read("a.db") == "answer"


def test_a_cookie_that_a_body_received_does_not_count(sidecar):
    class Browser(Box):
        @boundary
        def login(self):
            self.client.cookies.set("user", "a")

    for mode in (sidecar.recording, sidecar.replaying):
        with mode():
            (browser := Browser(client=pytest.importorskip("httpx").Client())).login()
            assert browser.read() == "answer"


@pytest.mark.parametrize("item", [lambda n: {"text": [n]}, Bare])
def test_a_change_inside_one_item_of_a_huge_collection_counts(sidecar, item):
    def visit(text):
        box = Box(index=[item(n) for n in range(25_000)])
        box.read()
        getattr(box.index[12_346], "__dict__", box.index[12_346])["text"] = text
        box.read()

    with sidecar.recording():
        visit("a")
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        visit("b")


def test_ids_that_the_process_made_stand_beside_the_digest_of_a_large_attribute(sidecar, monkeypatch):
    def describe(text):
        ids = [uuid.uuid4() for _ in range(1500)]
        monkeypatch.setattr(generated_ids, "made", {each.hex: n for n, each in enumerate(ids)})
        documents = {str(each): [each, {f"doc-{each.hex}", "x"}, text] for each in ids}
        with sidecar.recording():
            Box(documents=documents).read()
        described = sidecar.steps[-1]["arguments"]["$self"]["documents"]
        assert described["ids"] == [str(each) for each in ids] + [each.hex for each in ids]
        return described["$value"]

    constant = str(uuid.uuid4())
    assert describe(constant) == describe(constant) != describe(str(uuid.uuid4()))


class Service:
    def __init__(self):
        self.calls, self.user, self.results, self._cache, self._client = 0, None, [], {}, None

    @boundary
    def fetch(self, key):
        self._client = self._client or threading.Lock()
        self.calls += 1
        return self._cache.setdefault(key, key.upper())

    @boundary
    async def fetch_later(self, seconds):
        self.calls += 1
        user = self.user
        await asyncio.sleep(seconds)
        return user

    async def on_behalf_of(self, user, seconds):
        self.user = user
        self.results.append(await self.fetch_later(seconds))


def test_what_earlier_calls_did_does_not_keep_a_fresh_instance_from_matching(sidecar):
    service = Service()
    with sidecar.recording():
        for key in "abc":
            service.fetch(key)
    with sidecar.replaying():
        assert Service().fetch("c") == "C"


def test_concurrent_calls_count_what_the_agent_set_and_repeat_only_their_own_changes(sidecar):
    async def serve(*users):
        service = Service()
        await asyncio.gather(*(service.on_behalf_of(user, 0.01) for user in users))
        return service.calls, sorted(service.results)

    with sidecar.recording():
        assert asyncio.run(serve("a", "b", "c")) == (3, ["a", "b", "c"])
    with sidecar.replaying():
        assert asyncio.run(serve("c", "b", "a")) == (3, ["a", "b", "c"])
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        asyncio.run(serve("a", "d"))


def test_workers_may_collect_their_results_on_the_instance_while_a_call_is_under_way(sidecar):
    began, may_end = threading.Event(), threading.Event()

    def hold():
        began.set()
        assert may_end.wait(30)

    class Crawler(Box):
        @boundary(name="slow")
        def slow(self):
            hold()

    def crawl():
        began.clear(), may_end.clear()
        crawler = Crawler(found={})
        with ThreadPoolExecutor(2) as pool:
            pool.submit(crawler.slow)
            assert began.wait(30)
            try:
                for page in "ab":
                    pool.submit(lambda page: crawler.found.update({page: crawler.read()}), page).result()
            finally:
                may_end.set()
        return crawler.found

    with sidecar.recording():
        recorded = crawl()
    sidecar.verdicts["slow"] = lambda asked: hold() or sidecar._match(asked)
    with sidecar.replaying():
        assert crawl() == recorded == {"a": "answer", "b": "answer"}


@pytest.mark.parametrize("ignore", ["self", "self.owner"])
def test_the_instance_or_one_attribute_can_be_ignored(sidecar, ignore):
    with sidecar.recording():
        playhead.wrap(Bare("private"), ["read"], ignore=[ignore]).read()
    assert "private" not in str(sidecar.events)
    with sidecar.replaying():
        assert playhead.wrap(Bare("other"), ["read"], ignore=[ignore]).read() == "answer"


@pytest.mark.parametrize("deeper", [[], [{"attribute": "owner"}]], ids=["itself", "inside it"])
def test_a_fixture_cannot_change_an_attribute_that_is_ignored(sidecar, deeper):
    value = {"$self": {"owner": {"owner": "b"} if deeper else "b"}}
    change = {"path": [{"argument": "$self"}, *deeper], "do": "set", "way": "attribute", "value": value}
    sidecar.verdicts["Bare.read"] = {"verdict": "serve", "returned": "answer", "changed": {"changes": [change]}}
    inner = Bare("a")
    outer = playhead.wrap(Bare(inner), ["read"], ignore=["self.owner"])
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss, match="ignored"):
        outer.read()
    assert (outer.owner, inner.owner) == (inner, "a")


def test_a_secret_among_the_arguments_reaches_redaction_under_a_name_that_it_knows(sidecar):
    secret = pytest.importorskip("pydantic").SecretStr
    balance = boundary(lambda login: 5)
    with sidecar.recording():
        balance({"key": secret("of a")})
    assert sidecar.steps[0]["arguments"]["$secrets"] == [{"$type": "secret", "password": "of a"}]
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        balance({"key": secret("of b")})


class Shop:
    def __init__(self):
        self.carts, self.prices = {}, {"pen": 1, "ink": 2}

    def serve(self, user, item):
        with playhead.run(f"for {user}"):
            self.carts[user] = [item]
            return self.total(user, item)

    @boundary
    def total(self, user, item):
        return self.prices[item]


@pytest.mark.parametrize("users", [["ada", "bea", "cy"], [7, 8, 9]])
def test_a_run_holds_only_its_own_entry_of_a_dict_by_user_and_replays_alone(sidecar, users):
    shop, items = Shop(), ["pen", "ink", "pen"]
    with sidecar.recording():
        totals = [shop.serve(*order) for order in zip(users, items, strict=True)]
    states = [step["arguments"]["$self"] for step in sidecar.steps]
    assert [list(state["carts"].values()) for state in states] == [[[item]] for item in items]
    assert all(state["prices"] == shop.prices for state in states)
    with sidecar.replaying():
        (repriced := Shop()).prices["pen"] = 5
        with pytest.raises(playhead.ReplayMiss):
            repriced.serve(users[1], "ink")
        assert [Shop().serve(users[at], items[at]) for at in (2, 1, 0)] == totals[::-1]


class Desk:
    """It keeps what each user said, under no key that a call names."""

    def __init__(self, make, add):
        self.kept, self._add = make(), add

    def serve(self, user):
        with playhead.run(f"for {user}"):
            self._add(self.kept, f"before {user}")
            answer = self.answer()
            self._add(self.kept, f"after {user}")
        with playhead.run("with no call"):
            self._add(self.kept, f"without {user}")
        return answer

    @boundary
    def answer(self):
        return "answer"


KEEPERS = {
    "a list": (list, lambda kept, text: kept.append({"said": text})),
    "a set": (set, set.add),
    "a window": (lambda: deque(maxlen=5), deque.append),
    "a dict by session": (dict, lambda kept, text: kept.update({f"session {text}": text})),
    "a nested list": (lambda: Bare({"log": []}), lambda kept, text: kept.owner["log"].append(text)),
}


@pytest.mark.parametrize("keeper", KEEPERS.values(), ids=KEEPERS)
def test_a_run_holds_only_what_it_added_to_a_shared_collection_and_replays_alone(sidecar, keeper):
    desk, users = Desk(*keeper), ["user-a", "user-b", "user-c", "user-d"]
    with sidecar.recording():
        for user in users:
            desk.serve(user)
    assert [set(re.findall(r"\w+ user-.", str(step["arguments"]))) for step in sidecar.steps] == [
        {f"before {user}"} for user in users
    ]
    with sidecar.replaying():
        assert [Desk(*keeper).serve(user) for user in reversed(users)] == ["answer"] * 4
        with pytest.raises(playhead.ReplayMiss):
            Desk(*keeper).serve("user-e")


def test_what_a_body_added_for_one_run_is_not_held_by_the_next(sidecar):
    class Chat(Box):
        @boundary
        def reply(self):
            self.history.append(f"reply to {self.history[-1]}")

        def serve(self, user):
            with playhead.run(user):
                self.history.append(user)
                self.reply()

    users = ["user-a", "user-b", "user-c"]
    with sidecar.recording():
        list(map(Chat(history=[]).serve, users))
    assert [set(re.findall("user-.", str(step))) for step in sidecar.steps] == [{user} for user in users]
    with sidecar.replaying():
        (chat := Chat(history=[])).serve("user-c")
    assert chat.history == ["user-c", "reply to user-c"]


def test_of_runs_that_overlap_each_holds_only_the_entries_that_it_names(sidecar):
    box = Box(carts={}, log=[])
    box.checkout = boundary(lambda order: box and "done")

    async def serve(user):
        async with playhead.run(user):
            box.carts[user] = ["pen"]
            box.log.append(user)
            await asyncio.sleep(0)
            box.checkout({"user": user})

    async def serve_all():
        await serve("user-a")
        await asyncio.gather(serve("user-b"), serve("user-c"))

    with sidecar.recording():
        asyncio.run(serve_all())
    for step in sidecar.steps:
        assert set(re.findall("user-.", str(step["arguments"]))) == {step["run"]["name"]}
        assert list(step["arguments"]["$variables"]["box"]["carts"]) == [step["run"]["name"]]


def test_an_instance_of_one_run_keeps_all_that_it_gains_beside_other_runs(sidecar):
    async def serve(user):
        async with playhead.run(user):
            box = Box(log=[])
            for _ in range(2):
                box.read()
                box.log.append(user)
                await asyncio.sleep(0)

    async def serve_all():
        await asyncio.gather(serve("a"), serve("b"))

    with sidecar.recording():
        asyncio.run(serve_all())
    assert [step["arguments"]["$self"]["log"] for step in sidecar.steps] == [[], [], ["a"], ["b"]]


class Helpdesk:
    def __init__(self, accounts=None):
        self.requests, self.stats, self.last_question, self.accounts = 0, {"asked": 0}, None, accounts or {}

    def handle(self, question):
        self.requests += 1
        with playhead.run("request"):
            answers = []
            for _ in range(2):
                self.stats["asked"] += 1
                answers.append(self.search(question))
            self.last_question = question
            return answers

    @boundary
    def search(self, question):
        return self.requests and len(question)

    @boundary
    def repeat(self):
        return self._last()

    def _last(self):
        return self.last_question

    @boundary
    def balance(self, user_id):
        return self.accounts[user_id]

    @boundary
    def rank(self, user_id):
        return sorted(self.accounts.values()).index(self.accounts[user_id])


def test_a_request_replays_alone_whatever_the_others_counted_or_left_behind(sidecar):
    questions = ["of user-a", "of user-b?", "of user-c??"]
    with sidecar.recording():
        answers = list(map(Helpdesk().handle, questions))
    assert [len(set(re.findall("user-.", str(step)))) for step in sidecar.steps] == [1] * 6
    with sidecar.replaying():
        assert [Helpdesk().handle(question) for question in questions[::-1]] == answers[::-1]
    with sidecar.replaying():
        assert list(map(Helpdesk().handle, questions)) == answers


def test_a_rising_number_that_is_no_counter_counts_as_it_is(sidecar):
    box = Box()
    with sidecar.recording():
        for box.owner in (7, 8, 9):
            with playhead.run("request"):
                box.read()
    assert [step["arguments"]["$self"]["owner"] for step in sidecar.steps] == [7, 8, 9]


def test_a_running_total_counts_for_a_body_that_reads_it(sidecar):
    class Till(Box):
        @boundary
        def charge(self):
            return self.owed

        def sell(self, price):
            with playhead.run("sale"):
                self.owed += int(price)
                return self.charge()

    with sidecar.recording():
        list(map(Till(owed=0).sell, [5, 6]))
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        list(map(Till(owed=0).sell, [5, 7]))


def test_what_another_run_left_counts_for_a_body_that_reads_it(sidecar):
    def converse(question):
        with playhead.run("first"):
            (desk := Helpdesk()).search("")
            desk.last_question = question
        with playhead.run("second"):
            return desk.repeat()

    with sidecar.recording():
        converse("why")
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        converse("how")


def balance_in(accounts):
    return boundary(lambda user_id: accounts.get(user_id))


@pytest.mark.parametrize("make", [lambda accounts: Helpdesk(accounts).balance, balance_in], ids=["method", "closure"])
def test_of_a_table_by_user_a_run_holds_only_the_entry_that_the_body_looks_up(sidecar, make):
    with sidecar.recording(), playhead.run("request"):
        make({"user-a": 1, "user-b": 2})("user-a")
    assert "user-b" not in str(sidecar.events)
    with sidecar.replaying(), playhead.run("request"):
        with pytest.raises(playhead.ReplayMiss):
            make({"user-a": 5, "user-b": 2})("user-a")
        assert make({"user-a": 1, "user-b": 2})("user-a") == 1


def test_all_of_a_table_counts_for_a_body_that_reads_all_of_it(sidecar):
    with sidecar.recording(), playhead.run("request"):
        Helpdesk({"user-a": 1, "user-b": 2}).rank("user-a")
    with sidecar.replaying(), playhead.run("request"), pytest.raises(playhead.ReplayMiss):
        Helpdesk({"user-a": 1, "user-b": 0}).rank("user-a")


@dataclass
class Order:
    customer_id: str
    item: str


TABLES = {
    "records": lambda item: [{"name": "user-a", "item": "pen"}, {"name": "user-b", "item": item}],
    "objects": lambda item: [Order("user-a", "pen"), Order("user-b", item)],
    "by user": lambda item: {"user-a": "pen", "user-b": item},
    "by number": lambda item: {1: Order("user-a", "pen"), 2: Order("user-b", item)},
    "rows": lambda item: [("user-a", "pen"), ("user-b", item)],
    "nested": lambda item: Box(owner={"orders": [Order("user-a", "pen"), Order("user-b", item)]}),
    "without the user": lambda item: [Order("user-c", "cup"), Order("user-b", item)],
}


class Ledger:
    def __init__(self, table):
        self.table = table

    @boundary
    def search(self, user_id):
        return bool(self.table)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_other_users_rows_are_not_stored_and_still_count(sidecar, table):
    with sidecar.recording(), playhead.run("request"):
        Ledger(table("insulin")).search("user-a")
    assert not re.search("user-b|insulin", str(sidecar.events))
    with sidecar.replaying(), playhead.run("request"):
        with pytest.raises(playhead.ReplayMiss):
            Ledger(table("aspirin")).search("user-a")
        assert Ledger(table("insulin")).search("user-a") is True


@pytest.mark.parametrize(
    "value",
    [
        {"db": {"user": "user-a"}, "paths": {"data": "/srv/data"}},
        [{"user": "Where is it?", "assistant": "In /srv/data"}, {"user": "Thank you", "assistant": "Welcome"}],
    ],
    ids=["settings", "conversation"],
)
def test_what_is_no_table_of_users_is_spelt_out_so_that_matching_can_explain_it(sidecar, value):
    with sidecar.recording(), playhead.run("request"):
        Ledger(value).search("user-a")
    assert sidecar.steps[0]["arguments"]["$self"]["table"] == value


def test_a_number_that_equals_the_users_id_does_not_make_a_row_theirs(sidecar):
    with sidecar.recording(), playhead.run("request"):
        Ledger([{"user_id": 1, "count": 3}, {"user_id": 2, "count": 1, "item": "insulin"}]).search(1)
    assert "insulin" not in str(sidecar.events)


@pytest.mark.parametrize(
    "table",
    [lambda value: [{"user": "user-a"}, {"user": "user-b", "issue_key": value}], lambda v: {"user-a": 1, "mickey": v}],
    ids=["member", "row"],
)
def test_what_is_named_like_a_credential_in_another_users_row_counts(sidecar, table):
    with sidecar.recording(), playhead.run("request"):
        Ledger(table("P-2")).search("user-a")
    with sidecar.replaying(), playhead.run("request"), pytest.raises(playhead.ReplayMiss):
        Ledger(table("P-3")).search("user-a")


def test_another_users_credential_keeps_the_name_by_which_it_is_redacted(sidecar, monkeypatch):
    monkeypatch.setenv("BEA_SECRET", "from-the-environment")
    named = {"api_keys": ["k"], "pwd": "p", "cookie": "c", "password": 1812345678, "x": "from-the-environment"}
    with sidecar.recording(), playhead.run("request"):
        Ledger([{"user": "user-a"}, {"user": "user-b", "phone": "1712345678", **named}]).search("user-a")
    beside = sidecar.steps[0]["arguments"]["$self"]["table"]["beside"]
    assert {name: value for member in beside for name, value in member.items()} == named


@pytest.mark.parametrize(
    "row",
    [lambda user: {"tenant": "acme", "user": user}, lambda user: {"customer": {"id": user, "name": "Ann Other"}}],
    ids=["one tenant", "object"],
)
def test_a_row_is_another_users_by_any_of_its_columns(sidecar, row):
    class Desk(Ledger):
        @boundary
        def search(self, user, tenant):
            return bool(self.table)

    with sidecar.recording(), playhead.run("request"):
        Desk([row("user-a"), row("user-b")]).search("user-a", "acme")
    assert "user-b" not in str(sidecar.events)


def test_a_user_whom_only_a_body_names_does_not_change_a_later_calls_table(sidecar):
    class Desk(Ledger):
        @boundary
        def manager(self):
            return self.search("user-b")

    def agent():
        with playhead.run("request"):
            desk = Desk([{"user": f"user-{letter}"} for letter in "abc"])
            return desk.manager(), desk.search("user-a")

    with sidecar.recording():
        recorded = agent()
    with sidecar.replaying():
        assert agent() == recorded
