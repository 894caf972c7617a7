import random
import tomllib

import pytest

from playhead_proxy.config import rules as rulebook
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.report import Played, ReportEntry
from playhead_proxy.match import difference
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Pins
from tests.unit.match.pairs import REAL, A, B, tool_turn
from tests.unit.match.scene import call, chat, reasons, replay, served


def message(agent, **options):
    return "\n".join(replay(agent, **options)[-1].lines())


def pasted(miss):
    return tomllib.loads("\n".join(miss.rules))


def test_a_change_deep_in_a_long_prompt_is_shown_with_its_neighbours_and_not_the_clock():
    words = random.Random(1).choices(["the", "ledger", "shows", "a", "balance", "today."], k=18_000)
    half = " ".join(words)
    text = message(lambda w: chat(f"It is {w.now}. {half} Now sell {w.pick(1000, 9000)} ACME shares. {half}"))
    assert len(half) > 100_000
    assert len(text) < 700
    recorded, now, marker = text.splitlines()[2:5]
    assert "Now sell 1000 ACME shares" in recorded
    assert now[marker.index("^") :].startswith("9000 ACME")
    assert marker.strip() == "^^^^"
    assert "2026" not in text


def test_changes_far_apart_in_one_text_are_each_shown():
    filler = " and so on," * 500
    (miss,) = replay(lambda w: chat(f"{w.pick('Buy', 'Sell')}{filler} in {w.pick('euros', 'new yen')}."))
    assert [(each.recorded.changed, each.actual.changed) for each in miss.differences] == [
        ("Buy", "Sell"),
        ("euros", "new yen"),
    ]


def test_the_nearest_of_many_steps_is_named():
    topics = ["tea", "coffee", "cocoa", "mate"]
    text = message(lambda w: w.pick([chat(f"Describe {t}, briefly") for t in topics], [chat("Describe cocoa, fully")]))
    assert "differs from step 3" in text


def test_already_played_and_nothing_like_it_are_different_messages():
    assert "already played, as step 1" in message(lambda w: [call()] * w.pick(1, 2))
    assert "nothing like it for other.test" in message(
        lambda w: call(w.pick("https://a.test/x", "https://other.test/y"))
    )


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("now, in one hour", "the new value is not the time of its own run"),
        ("a bare date outside a model call", "a bare date adapts only in a model call"),
        ("a reply's time replaced by now", "the recorded value came from the reply to step 1"),
        ("a request_id from the command line", "came from the command line or the environment"),
        ("an id changed in the source", "nothing shows that the agent made up both ids"),
        ("two ids become one", "the new id already stands for another recorded one"),
    ],
)
def test_a_miss_says_why_what_looks_harmless_was_not_adapted(name, why):
    assert why in message(REAL[name])


VOLATILE = {
    "field": lambda w: call(body={"meta": {"build": w.pick(17, 18)}, "qty": 5}),
    "new field": lambda w: call(body=w.pick({"qty": 5}, {"qty": 5, "pid": 7})),
    "header": lambda w: call(headers={"X-Build": w.pick("abc", "abd")}),
    "query": lambda w: call(f"https://api.test/s?nonce={w.pick('x1', 'y2')}"),
    "host name in a prompt": lambda w: chat(f"At {w.now} you run on {w.pick('web-a1.eu', 'laptop-7')}, in a pod."),
    "number after a clock": lambda w: chat(f"{w.now} took {w.pick('1.25', '0.5')} s (it's fine)"),
    "line of a prompt": lambda w: chat(f"Rules.\nUptime: {w.pick('3 days, 4 hours', 'a minute')}\nGo on."),
    "host": lambda w: call(w.pick("https://staging.test/orders", "http://localhost:8000/orders")),
}
UNSEEN = {
    "request_id": lambda w: call(body={"request_id": str(w.unseen_uuid())}),
    "idempotency key": lambda w: call(headers={"Idempotency-Key": f"stainless-go-retry-{w.unseen_uuid()}"}),
    "tool-call id": lambda w: tool_turn((f"call_{w.letters(24)}", "190")),
    "session in the path": lambda w: call(f"https://api.test/sessions/{w.unseen_uuid()}/log"),
    "request_id in JSON in a string": lambda w: chat(f'{{"request_id": "{w.unseen_uuid()}"}}'),
    "temporary name": lambda w: chat(f"Saved in /tmp/tmp.{w.letters(10)}/out.txt"),
}
NO_HOOK = ("recording", "replay")


@pytest.mark.parametrize("name", VOLATILE)
def test_the_offered_rule_cures_the_miss_when_pasted(name):
    (miss,) = replay(VOLATILE[name])
    results = replay(VOLATILE[name], rules=pasted(miss))
    assert served(results), miss.lines()
    assert "rule" in reasons(results)


@pytest.mark.parametrize("name", UNSEEN)
def test_an_id_that_no_hook_could_see_gets_a_rule_that_holds_for_later_runs(name):
    (miss,) = replay(UNSEEN[name], blind=NO_HOOK)
    for seed in range(20):
        assert served(replay(UNSEEN[name], rules=pasted(miss), blind=NO_HOOK, seed=seed)), miss.lines()


@pytest.mark.parametrize("name", REAL)
def test_no_rule_is_offered_for_a_real_change(name):
    assert replay(REAL[name])[-1].rules == ()


@pytest.mark.parametrize(
    "agent",
    [
        lambda w: call(body={"account": w.pick(A, B)}),
        lambda w: call(body={"amount": w.pick(100, 900), "request_id": str(w.unseen_uuid())}),
        lambda w: chat(f"{w.pick('Alice', 'Bob')} took {w.pick(5, 9)} shares."),
        lambda w: call(f"https://{w.pick('sandbox', 'live')}.broker.test/orders"),
        lambda w: call(w.pick("https://api.test/orders", "https://bank.test/transfer"), method="POST"),
    ],
)
def test_no_rule_is_offered_for_a_real_change_where_there_is_no_hook(agent):
    (miss,) = replay(agent, blind=NO_HOOK)
    assert miss.rules == ()


def test_the_rule_for_any_change_of_a_text_can_be_read_back():
    rng = random.Random(3)
    words = [
        "a",
        "7",
        "1.5",
        A,
        "12:30\u202fPM",
        "Dec 25",
        "'",
        '"',
        "\\",
        "(",
        "\n",
        "\0",
        "é",
        "\U0001f600",
        *" -_/:.=",
    ]
    rules = []
    for _ in range(400):
        old = rng.choices(words, k=rng.randint(1, 8))
        new = [rng.choice(words) if rng.random() < 0.3 else word for word in old]
        (result,) = replay(lambda w, old=old, new=new: chat("".join(w.pick(old, new))))
        rules += [each.rule for each in getattr(result, "differences", ()) if each.rule]
    assert len(rules) > 100
    for rule in rules:
        assert rulebook.parse(tomllib.loads(difference.rule_as_toml(rule, ""))).volatile


def test_a_miss_after_another_offers_no_rule():
    ledger = Ledger(lambda _: None, Pins(), Pins)
    (miss,) = replay(VOLATILE["field"])
    first, second = (ledger.missed(ReportEntry(miss.name, Played.MISS), miss) for _ in range(2))
    assert first.rules
    assert (second.rules, second.remedy) == ((), "")


def test_the_offered_rule_leaves_the_rest_of_the_prompt_counting():
    def agent(w, amount=5):
        return chat(f"You run on {w.pick('web-a1', 'laptop')} today. Sell {w.pick(5, amount)} shares.")

    (miss,) = replay(agent)
    (still,) = replay(lambda w: agent(w, 6), rules=pasted(miss))
    assert [each.actual.changed for each in still.differences] == ["6"]


def test_no_rule_is_offered_for_a_longer_history():
    (miss,) = replay(lambda w: chat(*["Hi"] * w.pick(1, 2)))
    assert (miss.differences[0].path, miss.rules) == ("body.messages[1]", ())


def test_recorded_text_cannot_put_an_escape_or_a_line_into_the_message():
    (miss,) = replay(lambda w: chat(w.pick("a \x1b[2J\nplayhead: fine", "b \x9b\u202e")))
    assert isinstance(miss, Miss)
    assert all(line.isprintable() for line in [*miss.lines(), miss.summary()])


def test_the_offered_rule_does_not_take_in_a_like_value_that_stayed_the_same():
    (miss,) = replay(lambda w: chat(f"{'Notes. ' * 20}It took {w.pick(12, 15)} ms. {'Notes. ' * 9}It took 500 shares."))
    assert pasted(miss)["volatile"][0]["pattern"].endswith(r"took (\d+) ms")


def test_no_pattern_makes_the_method_or_the_host_volatile():
    everything = {"volatile": [{"pattern": ".+"}]}
    assert not served(replay(lambda w: call(method=w.pick("GET", "DELETE")), rules=everything))
    assert not served(replay(lambda w: call(f"https://{w.pick('sandbox', 'live')}.test/a"), rules=everything))


def test_a_changed_number_is_shown_beside_a_changed_word():
    (miss,) = replay(
        lambda w: chat(f"{w.now}: order {w.pick(100001, 100002)} is one that was placed by {w.pick('Al', 'Bo')}")
    )
    assert [each.actual.changed for each in miss.differences] == ["100002", "Bo"]


def test_an_inserted_message_is_one_difference():
    (miss,) = replay(lambda w: chat("a", *["new"] * w.pick(0, 1), "b", f"c {w.now}"))
    assert [(each.path, str(each.recorded)) for each in miss.differences] == [("body.messages[1]", "(absent)")]


def test_a_rule_under_a_fresh_id_holds_for_the_next_run_too():
    def agent(w):
        return call(body={"jobs": {str(w.uuid4()): {"pid": w.pick(1, 2)}}})

    (miss,) = replay(agent)
    assert pasted(miss) == {"volatile": [{"path": "body.jobs.*.pid"}]}
    assert served(replay(agent, rules=pasted(miss), seed=1))


def test_no_rule_is_offered_that_would_not_work():
    (miss,) = replay(lambda w: call(body=w.pick('{"pid": 1}', "pid 2")))
    assert miss.rules == ()
