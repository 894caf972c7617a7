"""Transparent mode under real nftables rules. test_transparent.py runs this file inside a network namespace.

The namespace has a single user, so the rules tell the agent from the sidecar by its source address.
"""

import os
import socket
import subprocess

import pytest

from tests.e2e.addons.sidecars import Greeter, free_address
from tests.harness.corporate_proxy import CorporateProxy

pytestmark = pytest.mark.skipif("PLAYHEAD_TEST_NAMESPACE" not in os.environ, reason="sets firewall rules")

AGENT = "127.0.0.2"


@pytest.fixture
def serve(playhead):
    def start(*options, redirected=f"ip saddr {AGENT}", env=None):
        address = free_address()
        sidecar = playhead.serve("--transparent", address, *options, env=env)
        rule = f"{redirected} meta l4proto tcp redirect to :{address.split(':')[1]}"
        table = f"table ip test {{ chain out {{ type nat hook output priority -100; {rule}; }}; }}"
        subprocess.run(["nft", f"flush ruleset; {table}"], check=True)
        return sidecar, address

    yield start
    subprocess.run(["nft", "flush ruleset"], check=True)


def curl(playhead, origin, path="/a", *, trust=None, code=0):
    """Asks for api.test, a name that only this client can resolve."""
    url = origin.url.replace("127.0.0.1", "api.test") + path
    options = ["--interface", AGENT, "--resolve", f"api.test:{origin.port}:127.0.0.1", "--max-time", "30"]
    options += ["--cacert", trust] if trust else []
    return playhead.direct(["curl", "-sS", "--write-out", " %{http_code}", *options, url], code=code).stdout


def test_tls_and_plain_requests_are_recorded_by_name_and_replay_in_either_mode(playhead, serve, make_origin):
    origins = make_origin(host="api.test"), make_origin(tls=False)
    sidecar, _ = serve()
    trust = playhead.client_env(sidecar)["SSL_CERT_FILE"]
    recorded = [curl(playhead, origin, trust=trust) for origin in origins]
    sidecar.stop()
    assert all(reply.endswith(" 200") for reply in recorded)
    assert [step["name"] for step in playhead.steps()] == [f"GET api.test:{origin.port}/a" for origin in origins]

    urls = [origin.url.replace("127.0.0.1", "api.test") + "/a" for origin in origins]
    assert playhead.replay(["curl", "-sS", "--write-out", " %{http_code}", *urls]).stdout == "".join(recorded)
    with playhead.offline():
        serve("--replay", "last")
        assert [curl(playhead, origin, trust=trust) for origin in origins] == recorded
        assert all(curl(playhead, origin, "/other", trust=trust).endswith(" 422") for origin in origins)
        with socket.create_connection(("127.0.0.1", origins[1].port), 30, (AGENT, 0)) as raw:
            raw.sendall(b"\x00\x01 not http")
            assert raw.recv(1) == b""


def test_hosts_pass_through_by_tls_name_by_host_header_and_by_address(playhead, serve, make_origin, listeners):
    origins = make_origin(host="api.test"), make_origin(tls=False)
    listeners.append(greeter := Greeter())
    sidecar, _ = serve("--pass-through", "*.test", "--pass-through", greeter.address)

    assert all(curl(playhead, origin).endswith(" 200") for origin in origins)
    with socket.create_connection(("127.0.0.1", greeter.port), 30, (AGENT, 0)) as raw:
        assert raw.recv(99) == b"220 ready\n"
    sidecar.stop()
    assert sum(run["steps"] for run in playhead.runs()) == 0


def test_a_corporate_proxy_is_asked_for_the_name(playhead, serve, make_origin, listeners):
    opened, passed = make_origin(host="api.test"), make_origin(host="api.test")
    ports = {f"api.test:{origin.port}": origin.port for origin in (opened, passed)}
    listeners.append(corporate := CorporateProxy(ports))
    sidecar, _ = serve("--pass-through", f"api.test:{passed.port}", env={"HTTPS_PROXY": corporate.url})

    assert curl(playhead, opened, trust=playhead.client_env(sidecar)["SSL_CERT_FILE"]).endswith(" 200")
    assert curl(playhead, passed).endswith(" 200")
    assert corporate.asked == [f"CONNECT {address}" for address in ports]


def test_neither_a_direct_connection_nor_a_rule_that_catches_the_sidecar_loops(playhead, serve, plain_origin):
    _, address = serve(redirected=f"tcp dport {plain_origin.port}")

    with socket.create_connection(("127.0.0.1", int(address.split(":")[1])), 30) as direct:
        assert direct.recv(1) == b""
    reply = curl(playhead, plain_origin)
    assert "Exempt its user" in reply and reply.endswith(" 502")
