import json

import pytest

from playhead_proxy.match.cursor import Hit
from tests.unit.match.scene import call, chat, replay, served


def volatile(**rule):
    return {"volatile": [rule]}


def nested(w, qty=1):
    arguments = json.dumps({"trace": w.pick("a", "b"), "qty": w.pick(1, qty)})
    return call(body={"calls": [{"arguments": arguments}]})


@pytest.mark.parametrize(
    "path", ["body.calls[0].arguments.trace", "$.calls[*].arguments.trace", "body..trace", 'body.*[0].*["trace"]']
)
def test_a_path_reaches_into_json_inside_a_string_and_no_further(path):
    assert served(replay(nested, rules=volatile(path=path)))
    assert not served(replay(lambda w: nested(w, 2), rules=volatile(path=path)))


def test_a_rule_holds_only_for_its_step():
    def agent(w):
        return [call(f"https://api.test/{name}", {"n": w.pick(1, 2)}) for name in ("log", "orders")]

    results = replay(agent, rules=volatile(path="body.n", step="POST api.test/l*"))
    assert [isinstance(result, Hit) for result in results] == [True, False]


def test_a_pattern_with_a_path_holds_only_there():
    rules = volatile(path="body.messages[0]", pattern=r"build (\d+)")
    assert served(replay(lambda w: chat(f"build {w.pick(1, 22)}", "build 1"), rules=rules))
    assert not served(replay(lambda w: chat("build 1", f"build {w.pick(1, 22)}"), rules=rules))


def test_exact_accepts_no_rule_either():
    (miss,) = replay(nested, rules=volatile(path="body..trace"), exact=True)
    assert [each.path for each in miss.differences] == ["body.calls[0].arguments.trace"]


def test_an_alias_joins_only_the_hosts_that_it_names():
    rules = {"alias": [{"recorded": "staging.test", "now": "localhost:8000"}]}
    for now, matches in [("http://localhost:8000", True), ("http://localhost:8001", False), ("https://b.test", False)]:
        assert served(replay(lambda w: call(w.pick("https://staging.test", now) + "/a"), rules=rules)) is matches  # noqa: B023


def swapped(w):
    write, read = call("https://api.test/orders", {"qty": 1}), call("https://api.test/balance")
    return w.pick([write, read], [read, write])


def test_different_requests_may_swap_unless_one_is_declared_to_mutate():
    mutates = {"mutates": [{"step": "POST api.test/*"}]}
    assert served(replay(swapped))
    assert "is step 1, but came after step 2" in replay(swapped, rules=mutates)[1].problem
    assert served(replay(swapped, rules=mutates | {"read_only": [{"step": "POST api.test/orders"}]}))
    assert served(replay(lambda w: swapped(w)[:: w.pick(1, -1)], rules=mutates))


def test_repeats_that_differ_only_in_their_clock_are_served_in_recorded_order():
    results = replay(lambda w: [call(body={"at": w.now.isoformat(), "id": str(w.uuid4())}) for _ in range(3)])
    assert [result.position for result in results] == [0, 1, 2]
