"""A proxy with a token serves only those who have it, and shows it to nobody."""

import asyncio
import base64
import socket

import pytest

from playhead_addons.embed import Proxy, Trust
from playhead_addons.protocol import Forward
from playhead_proxy.server.address import ANY_PORT, listen
from playhead_proxy.server.authority import Authority

TOKEN = "open-" + "sesame-4711"
STAMP = "0123456789abcdef."
GET = "GET http://ORIGIN/ HTTP/1.1\r\nHost: ORIGIN\r\nConnection: close\r\n"
CONNECT = "CONNECT ORIGIN HTTP/1.1\r\n"
INNER = "GET / HTTP/1.1\r\nHost: ORIGIN\r\nConnection: close\r\n"


class Witness:
    def __init__(self):
        self.heard = []

    async def exchange(self, request):
        self.heard.append(request)
        return Forward()

    def tunnel(self, host, port):
        self.heard.append((host, port))
        return True

    def crashed(self, error):
        self.heard.append(error)


class Exposed(socket.socket):
    """A loopback listener that claims to be on every interface."""

    def getsockname(self):
        return "0.0.0.0", super().getsockname()[1]


def password(text):
    return f"Proxy-Authorization: Basic {base64.b64encode(f'ticket:{text}'.encode()).decode()}\r\n"


@pytest.fixture
def ask(tmp_path, plain_origin):
    """Sends each head in turn on one connection. Gives the last reply's head and what the handler heard."""

    async def converse(heads, *, token=TOKEN, reverse=False, exposed=False, pass_through=None):
        witness, key = Witness(), Authority.open(tmp_path).key_file
        proxy = Proxy(witness, authority=key, trust=Trust(None), token=token, pass_through=pass_through)
        listener = Exposed(fileno=listen(ANY_PORT).detach()) if exposed else listen(ANY_PORT)
        await proxy.accept(listener, reverse_to=plain_origin.url if reverse else None)
        reader, writer = await asyncio.open_connection("127.0.0.1", listener.getsockname()[1])
        for head in heads:
            writer.write(f"{head}\r\n".replace("ORIGIN", plain_origin.address).encode())
            reply = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 20)
        writer.close()
        await proxy.close()
        return reply.decode().lower(), witness.heard

    return lambda *heads, **options: asyncio.run(converse(heads, **options))


@pytest.mark.parametrize("head", [GET, CONNECT], ids=["request", "connect"])
@pytest.mark.parametrize(
    "given",
    ["", password(""), password("open"), password(TOKEN + "x"), password(f"x~{TOKEN}"), "Proxy-Authorization: é\r\n"],
    ids=["none", "empty", "a prefix", "longer", "misplaced", "garbled"],
)
def test_without_the_token_nothing_is_forwarded_or_handed_over(ask, plain_origin, head, given):
    reply, heard = ask(head + given)
    assert reply.startswith("http/1.1 407") and "proxy-authenticate: basic" in reply
    assert (heard, plain_origin.connections) == ([], 0)


@pytest.mark.parametrize("head", [GET, CONNECT], ids=["request", "connect"])
def test_a_host_that_is_passed_through_needs_the_token_too(ask, plain_origin, head):
    reply, _ = ask(head, pass_through=lambda host, port: True)
    assert (reply[:12], plain_origin.connections) == ("http/1.1 407", 0)


def test_one_admitted_request_does_not_admit_the_next_on_its_connection(ask, plain_origin):
    reply, heard = ask("HEAD http://ORIGIN/ HTTP/1.1\r\nHost: ORIGIN\r\n" + password(TOKEN), GET)
    assert (reply[:12], len(heard)) == ("http/1.1 407", 1)


@pytest.mark.parametrize("tunnelled", [False, True], ids=["request", "connect"])
@pytest.mark.parametrize(("given", "rest"), [(TOKEN, ""), (f"{TOKEN}~{STAMP}", STAMP)], ids=["bare", "stamped"])
def test_the_handler_gets_what_follows_the_token_and_never_the_token(ask, plain_origin, tunnelled, given, rest):
    reply, [request] = ask(CONNECT + password(given), INNER) if tunnelled else ask(GET + password(given))
    assert reply.startswith("http/1.1 200")
    assert request.proxy_credentials == ("ticket", rest)
    for headers in (request.headers, plain_origin.requests[0].headers):
        assert [name for name, _ in headers] == ["Host", "Connection"]


def test_a_proxy_without_a_token_still_finds_the_stamp_behind_a_password(ask):
    _, [request] = ask(GET + password(f"anything~{STAMP}"), token=None)
    assert request.proxy_credentials == ("ticket", STAMP)


@pytest.mark.parametrize(
    ("exposed", "given", "status"), [(False, None, 200), (True, None, 407), (True, "wrong", 407), (True, TOKEN, 200)]
)
def test_a_reverse_listener_asks_for_the_token_unless_it_is_on_loopback(ask, plain_origin, exposed, given, status):
    reply, heard = ask(INNER + (f"X-Playhead-Token: {given}\r\n" if given else ""), reverse=True, exposed=exposed)
    assert reply.startswith(f"http/1.1 {status}")
    assert len(heard) == len(plain_origin.requests) == (status == 200)
    assert TOKEN not in repr((heard, plain_origin.requests))


def test_a_reverse_listener_is_no_way_to_reach_another_host(ask, plain_origin, closed_port):
    assert ask(CONNECT, reverse=True)[0].startswith("http/1.1 405")
    ask(GET.replace("ORIGIN", f"127.0.0.1:{closed_port}"), reverse=True)
    assert [request.header("host") for request in plain_origin.requests] == [plain_origin.address]
