"""A header such as `X-Request-Id` counts if the start-up hook showed it to be a constant, and not otherwise."""

import pytest

from tests.unit.match.pairs import A, B
from tests.unit.match.scene import call, replay, served

NAMES = ["X-Request-Id", "Request-Id", "X-Correlation-Id", "x-ms-client-request-id"]
FRESH = {
    "a uuid4": lambda w: str(w.uuid4()),
    "a uuid4 after a name": lambda w: f"req_{w.uuid4().hex}",
    "random letters": lambda w: f"req-{w.choices(16)}",
    "a UUID that holds its time": lambda w: str(w.uuid7()),
    "the clock": lambda w: f"req-{w.now.timestamp() * 1000:.0f}",
}


def changed(name, old=A, new=B):
    return lambda w: call(headers={name: w.pick(old, new)})


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("old", "new"), [(A, B), ("order-17", "order-18"), ("alpha", "beta")])
def test_a_changed_constant_misses_and_no_rule_is_offered(name, old, new):
    (miss,) = replay(changed(name, old, new))
    assert [each.path for each in miss.differences] == [f"headers.{name.lower()}"]
    assert miss.rules == ()
    assert served(replay(changed(name, old, old), exact=True))


@pytest.mark.parametrize("make", FRESH.values(), ids=FRESH)
def test_an_id_that_is_made_for_the_request_matches_exactly(make):
    assert served(replay(lambda w: call(headers={"X-Request-Id": make(w)}), exact=True))


def test_a_client_that_makes_one_for_each_request_where_no_hook_sees_it_matches():
    assert served(replay(lambda w: [call(headers={"X-Request-Id": str(w.unseen_uuid())}) for _ in range(2)]))


@pytest.mark.parametrize("blind", [("recording",), ("replay",), ("recording", "replay")])
def test_without_the_hook_in_both_runs_it_does_not_count(blind):
    assert served(replay(changed("X-Request-Id"), blind=blind))


def test_it_may_be_left_out_or_declared_volatile():
    assert served(replay(lambda w: call(headers=w.pick({"X-Request-Id": A}, {}))))
    assert served(replay(changed("X-Request-Id"), rules={"volatile": [{"path": "headers.x-request-id"}]}))
