"""How the SDK reads the control port's replies, with and without asyncio."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from playhead._client.control import ControlClient, Refused, Unreachable


@pytest.fixture(params=["blocking", "asyncio"])
def ask(request):
    def send(client):
        if request.param == "blocking":
            return client.request("ask", "{}", 30)
        return asyncio.run(client.request_async("ask", "{}", 30))

    def answered_with(reply, *, closes=True):
        with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
            answer = pool.submit(send, ControlClient(f"http://127.0.0.1:{server.getsockname()[1]}"))
            with server.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(reply)
                if closes:
                    connection.shutdown(socket.SHUT_WR)
                return answer.result()

    return answered_with


def test_a_reply_ends_at_its_length_or_else_with_the_connection(ask):
    assert ask(b'HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\n{"a":1}', closes=False) == {"a": 1}
    assert ask(b'HTTP/1.0 200 OK\r\n\r\n{"a":1}') == {"a": 1}


@pytest.mark.parametrize(
    "reply",
    [b"", b"SSH-2.0\r\n\r\n", b"HTTP/1.0 200 OK\r\nCont", b'HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\n{"a"'],
    ids=["none", "another protocol", "cut in its head", "cut in its body"],
)
def test_a_broken_reply_is_no_answer(ask, reply):
    with pytest.raises(Unreachable) as caught:
        ask(reply)
    assert not isinstance(caught.value, Refused)


def test_a_refusal_says_why(ask):
    with pytest.raises(Refused, match="400: no time"):
        ask(b'HTTP/1.0 400 Bad Request\r\n\r\n{"error":"no time"}')
