"""Hosts that the proxy neither opens nor records."""

import socket
import ssl
from urllib.parse import urlsplit

import httpx
import pytest

from tests.e2e.addons.sidecars import Greeter
from tests.harness.agents import answers, read_head, send
from tests.harness.corporate_proxy import CorporateProxy


def test_a_named_host_is_left_out_of_the_run_and_the_rest_replays(playhead, origin, plain_origin, make_origin):
    other = make_origin()
    sidecar = playhead.serve("--pass-through", origin.address, "--pass-through", f"127.*:{plain_origin.port}")
    # This client trusts the origin's authority and not Playhead's, as one that pins would.
    pinned = playhead.direct(send, origin.url, plain_origin.url, other.url, env={"ALL_PROXY": sidecar.proxy})
    recorded = playhead.direct(send, other.url, env=playhead.client_env(sidecar))
    sidecar.stop()

    assert answers(pinned, "status") == [200, 200, None]
    assert len(playhead.steps()) == 1
    assert playhead.replay(send, other.url).stdout == recorded.stdout


def test_a_client_certificate_reaches_the_origin(playhead, origin, authority):
    origin.tls.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(origin.tls)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    authority.issue_cert("agent.test").configure_cert(context)

    sidecar = playhead.serve("--pass-through", "127.0.0.1")
    assert httpx.get(origin.url, proxy=sidecar.proxy, verify=context, trust_env=False).status_code == 200


@pytest.mark.parametrize("chained", [False, True], ids=["direct", "through a corporate proxy"])
def test_a_server_that_speaks_first_is_heard(playhead, listeners, chained):
    listeners.append(greeter := Greeter())
    listeners.append(corporate := CorporateProxy({"mail.test:25": greeter.port}))
    address = "mail.test:25" if chained else greeter.address
    sidecar = playhead.serve("--pass-through", address, env={"HTTPS_PROXY": corporate.url} if chained else {})

    with socket.create_connection(("127.0.0.1", urlsplit(sidecar.proxy).port), timeout=30) as tunnel:
        tunnel.sendall(f"CONNECT {address} HTTP/1.1\r\n\r\n".encode())
        assert read_head(tunnel).startswith(b"HTTP/1.1 200")
        with tunnel.makefile("rb") as lines:
            assert lines.readline() == b"220 ready\n"
            tunnel.sendall(b"GET / HTTP/1.1\n")
            assert lines.read() == b"GET / HTTP/1.1\n"
