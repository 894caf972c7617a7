"""Which look-ups and connections count as blocked."""

from ipaddress import ip_address

from playhead_proxy.isolation.network.attempts import Attempts
from playhead_proxy.isolation.network.dns import DnsQuestion


def test_looking_up_the_machines_own_name_is_not_reported_with_any_search_domain():
    blocked = []
    attempts = Attempts(lambda *each: blocked.append(each), set(), set(), {}, {"laptop"}, {"corp.test"})
    for name in ("laptop.corp.test", "laptop", "app.localhost", "app.localhost.corp.test", "db.corp.test", "db"):
        attempts.looked_up(name)
    attempts.connected(ip_address("::1"), 80, accepted=False)
    attempts.finish()

    assert blocked == [("db", None), ("::1", 80)]


def test_a_query_that_is_cut_short_is_no_question():
    query = bytes(12) + b"\x02DB\x04test\x00\x00\x01\x00\x01"

    assert DnsQuestion.parse(query) == DnsQuestion("db.test", 1, len(query))
    assert [DnsQuestion.parse(query[:size]) for size in range(len(query))] == [None] * len(query)
