"""A method's instance, and what calls change, through the real command."""

import asyncio
import json
import os
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.playhead import DIVERGED

KEY = "sk-proj-9fQ2xLm7RtV4bN8cK1dW6hY3"


def bank(*actions):
    import httpx

    import playhead

    class Account:
        def __init__(self, owner=None):
            self.owner, self.calls, self.items = owner, 0, []
            self._api_key, self.__password = os.environ["BANK_API_KEY"], "Tr0ub4dor&3"
            self.auth, self._secret = ("bank", "Sunshine"), "Moonlight"
            self._lock, self._client = threading.Lock(), None

        @playhead.boundary
        def login(self, owner):
            self.owner, self.token = owner, owner + "Zk8Qw3Xr7Lp2Vm9Tb4Hn"

        @playhead.boundary
        def add(self, item):
            self.items.append(item + os.environ.get("SUFFIX", ""))

        @playhead.boundary
        def balance(self):
            self._client = self._client or httpx.Client(base_url="https://bank.invalid")
            self.calls += 1
            return f"{self.owner} has {len(self.items)}"

    accounts = {"a": Account("a"), "b": Account("b"), "x": Account(), "y": Account()}
    for action in actions:
        name, method, *arguments = action.split()
        account = accounts[name]
        print(name, getattr(account, method)(*arguments), account.calls, account.items)


@pytest.fixture(autouse=True)
def key(playhead):
    playhead.env["BANK_API_KEY"] = KEY


def test_each_instance_gets_its_own_answers_and_no_secret_of_its_is_stored(playhead):
    actions = ["a balance", "b balance", "a balance", "x login ann", "y login bob", "x balance", "y balance"]
    recorded = playhead.record(bank, *actions)
    stored = playhead.everything_stored()
    secrets = KEY, "Tr0ub4dor", "Zk8Qw3Xr7", "Sunshine", "Moonlight"
    assert [secret for secret in secrets if secret.encode() in stored] == []
    step = playhead.steps()[0]
    assert (step["input"], step["state"]["self"]["owner"], step["changes"]) == ({}, "a", [{"$self": {"calls": 1}}])

    del playhead.env["BANK_API_KEY"]
    playhead.cli("export", "last", "-o", "bank.playhead")
    swapped = [actions[number] for number in (1, 0, 2, 4, 3, 6, 5)]
    assert sorted(playhead.replay(bank, *swapped, run="bank.playhead").lines) == sorted(recorded.lines)


@pytest.mark.parametrize(
    ("recorded", "changed", "complaint"),
    [
        (["a balance"], ["b balance"], "arguments.$self.owner"),
        (["x login ann", "y login bob", "x balance"], ["x login ann", "y login bob", "y balance"], "one of the two"),
        (["a add pen", "a balance"], ["a balance", "a add pen"], "step 1 had changed the object"),
    ],
)
def test_an_answer_is_not_given_to_an_instance_in_another_state(playhead, recorded, changed, complaint):
    playhead.record(bank, *recorded)
    replayed = playhead.replay(bank, *changed, code=DIVERGED)
    assert complaint in replayed.stderr and " has " not in replayed.stdout


def test_a_live_call_is_changed_if_it_changes_something_else_and_a_stub_keeps_the_changes(playhead):
    def outcomes(*options, **env):
        replayed = playhead.replay(bank, *actions, options=["--report", "report.json", *options], env=env)
        steps = json.loads((playhead.cwd / "report.json").read_text())["steps"]
        return [step["outcome"] for step in steps], replayed.lines[-1]

    actions = "a balance", "a add pen", "a balance"
    playhead.record(bank, *actions)
    assert outcomes("--live", "Account.add", "--live", "Account.balance#2")[0] == ["exact", "live", "live"]
    assert outcomes("--live", "Account.add", SUFFIX="cil") == (["exact", "changed", "exact"], "a a has 1 2 ['pencil']")
    (playhead.cwd / "stub.json").write_text('"nothing"')
    assert outcomes("--stub", "Account.balance#1=stub.json")[1] == "a a has 1 2 ['pen']"


def fan_out():
    import playhead

    class Search:
        def __init__(self):
            self.calls, self.cache, self.last, self.log, self.lock = 0, {}, None, [], threading.Lock()
            self.jobs = queue.Queue()

        def _note(self, word):
            with self.lock:
                self.calls += 1
                self.cache[word] = self.last = word
                self.log.append(word)
            return word.upper()

        @playhead.boundary
        def find(self, word, seconds):
            time.sleep(seconds)
            return self._note(word)

        @playhead.boundary
        async def find_later(self, word, seconds):
            return await asyncio.to_thread(Search.find.__wrapped__, self, word, seconds)

    async def gathered(search):
        return await asyncio.gather(*(search.find_later(word, 0.01) for word in "abcdefgh"))

    def pooled(search, seconds):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(search.find, "abcdefgh", [seconds] * 8))

    def queued(search):
        def work():
            for word in iter(search.jobs.get, None):
                search.find(word, 0.01)

        workers = [threading.Thread(target=work) for _ in range(3)]
        for job in [*"abcdefgh", None, None, None]:
            search.jobs.put(job)
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]

    pools = [lambda one: pooled(one, 0), lambda one: pooled(one, 0.02)]
    for ask in (*pools, queued, lambda one: asyncio.run(gathered(one))):
        search = Search()
        print(ask(search), search.calls, sorted(search.cache), sorted(search.log), search.find("z", 0))


def test_calls_that_race_on_one_instance_replay(playhead):
    playhead.roundtrip(fan_out)


def test_a_boundary_named_on_the_command_line_counts_its_instance(playhead):
    source = playhead.cwd / "agent.py"
    source.write_text(
        "import sys\n"
        "class Account:\n"
        "    def __init__(self, owner): self.owner = owner\n"
        "    def balance(self, log): log.append(self.owner); print('ran')\n"
        "Account(sys.argv[1]).balance(log := [])\n"
        "print(log)\n"
    )
    agent = [sys.executable, "agent.py"]
    assert playhead.record(agent, "a", options=["--boundary", "agent:Account.balance"]).lines == ["ran", "['a']"]
    assert playhead.replay(agent, "a").lines == ["['a']"]
    assert "arguments.$self.owner" in playhead.replay(agent, "b", code=DIVERGED).stderr


def test_a_test_of_one_step_sees_only_the_parameters(playhead):
    (playhead.cwd / "shop.py").write_text(
        "import playhead\n"
        "class Cart:\n"
        "    def __init__(self): self.calls = 0\n"
        "    @playhead.boundary\n"
        "    def price(self, item): self.calls += 1; return len(item)\n"
        "def main(): cart = Cart(); print(cart.price('pen'), cart.price('paper'))\n"
    )
    playhead.record([sys.executable, "-c", "import shop; shop.main()"])
    playhead.cli("export", "last", "-o", "shop.playhead")
    test = (
        "import playhead, shop\n"
        "with playhead.replay('shop.playhead') as replay: shop.main()\n"
        "print([(call.input, call.arguments) for call in replay.calls('Cart.price')][0])\n"
        "with playhead.replay('shop.playhead', step='Cart.price#2') as replay: print(replay.call(shop.Cart().price))\n"
        "print(replay.calls('Cart.price')[0].outcome)\n"
    )
    lines = playhead.direct([sys.executable, "-c", test]).lines
    assert lines == ["3 5", "({'item': 'pen'}, {'item': 'pen'})", "5", "live"]


SECRET_NAMES = ["key", "stripe_key", "_jira_token", "auth", "pat", "bearer", "SECRET", "_pass", "pw", "twilio_auth"]


def holds_secrets(owner, *names):
    import playhead

    def secret(place):
        return f"Zk8Qw3Xr7{len(place)}Lp2Vm9{place[-2:]}Tb4Hn{owner}"

    class Client:
        def __init__(self):
            vars(self).update({name: secret(name) for name in names})
            self.headers, self.config = {"X-Shop-Token": secret("shop")}, {"key": secret("config")}
            self.tokens, self.cookies = {"ann": secret("ann")}, {"sessionid": secret("cookie")}
            self.pwd, self.cache_key, self.rows = "/srv/shop", "a1B2c3D4e5F6g7H8", []

        @playhead.boundary
        def login(self):
            self.session_key, self.db_pw, self.login_auth = secret("session"), "Moonlight", ("ann", "Sunshine")
            self.rows.append({"key": "9z8Y7x6W5v4U3t2S"})

    client = Client()
    client.login()
    print(client.rows)


def test_a_secret_under_any_usual_name_is_not_stored_and_still_tells_users_apart(playhead):
    recorded = playhead.record(holds_secrets, "a", *SECRET_NAMES)
    stored = playhead.everything_stored()
    assert [secret for secret in (b"Zk8Qw3Xr7", b"Moonlight", b"Sunshine") if secret in stored] == []
    state = playhead.steps()[0]["state"]["self"]
    assert (state["pwd"], state["cache_key"]) == ("/srv/shop", "a1B2c3D4e5F6g7H8")
    assert playhead.replay(holds_secrets, "a", *SECRET_NAMES).stdout == recorded.stdout
    playhead.replay(holds_secrets, "b", *SECRET_NAMES, code=DIVERGED)


def test_other_users_rows_may_hold_clocks_ids_and_keys(playhead):
    def shop():
        import uuid
        from datetime import datetime

        import playhead

        class Shop:
            def __init__(self):
                loaded = {"id": str(uuid.uuid4()), "at": datetime.now(), "seen": int(time.time())}
                other = {"user": "bea", "item": os.environ.get("ITEM", "insulin"), "api_key": os.environ["BEA_API_KEY"]}
                self.orders = [{"user": "ada", "item": "pen"}, other | loaded]

            @playhead.boundary
            def items(self, user):
                return [order["item"] for order in self.orders if order["user"] == user]

        with playhead.run("request"):
            print(Shop().items("ada"))

    playhead.record(shop, env={"BEA_API_KEY": KEY})

    assert b"insulin" not in playhead.everything_stored()
    assert playhead.replay(shop, run="request").lines == ["['pen']"]
    playhead.replay(shop, run="request", env={"ITEM": "aspirin"}, code=DIVERGED)
