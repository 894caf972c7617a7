"""Where the agent would have gone through a company's proxy, Playhead goes through it instead."""

from urllib.parse import quote

import pytest

from tests.harness.agents import answers, send
from tests.harness.corporate_proxy import PASSWORD, CorporateProxy


@pytest.fixture
def make_proxy(listeners):
    def make(ports):
        listeners.append(proxy := CorporateProxy(ports))
        return proxy

    return make


def test_each_scheme_goes_through_its_proxy_whose_password_goes_no_further(playhead, make_origin, make_proxy):
    secure, plain = make_origin(host="broker.test"), make_origin(tls=False)
    for_https, for_http = make_proxy({"broker.test:443": secure.port}), make_proxy({"quotes.test:80": plain.port})
    env = {"HTTPS_PROXY": for_https.url, "HTTP_PROXY": for_http.url}

    recorded = playhead.roundtrip(send, "https://broker.test/orders", "http://quotes.test/acme", env=env)

    assert answers(recorded, "status") == [200, 200]
    assert (for_https.asked, for_http.asked) == (["CONNECT broker.test:443"], ["GET http://quotes.test/acme"])
    assert [request.header("proxy-authorization") for request in secure.requests + plain.requests] == ["", ""]
    stored = playhead.everything_stored() + recorded.stderr.encode()
    assert PASSWORD.encode() not in stored
    assert quote(PASSWORD, safe="").encode() not in stored


def test_a_loopback_origin_goes_through_the_proxy_unless_no_proxy_names_it(playhead, origin, make_proxy):
    proxy = make_proxy({origin.address: origin.port})

    playhead.record(send, origin.url, env={"https_proxy": proxy.url})
    assert proxy.asked == [f"CONNECT {origin.address}"]

    playhead.record(send, origin.url, env={"https_proxy": proxy.url, "NO_PROXY": "intranet.test, 127.0.0.1"})
    assert proxy.connections == 1
    assert len(origin.requests) == 2
    assert [run["steps"] for run in playhead.runs()] == [1, 1]


def test_a_proxy_that_refuses_is_a_502_that_says_so_and_is_not_gone_round(playhead, origin, make_proxy):
    proxy = make_proxy({origin.address: origin.port})

    recorded = playhead.roundtrip(send, origin.url, env={"HTTPS_PROXY": f"http://jo:wrong@{proxy.address}"})

    assert answers(recorded, "status") == [502]
    assert "407" in answers(recorded, "body")[0]
    assert origin.connections == 0
