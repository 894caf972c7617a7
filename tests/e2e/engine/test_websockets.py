import secrets

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED


def converse(url, messages):
    try:
        with connect(url, subprotocols=["desk.v1"]) as socket:
            print(socket.subprotocol, repr(socket.recv(30)))
            for message in messages:
                socket.send(message)
                print(repr(socket.recv(30)))
            socket.close(4001, "done for today")
    except ConnectionClosed as closed:
        print("closed:", closed.rcvd and (closed.rcvd.code, closed.rcvd.reason))
    except InvalidStatus as refused:
        print("refused:", refused.response.status_code)


def converse_with_each(conversations):
    for url, messages in conversations:
        converse(url, messages)


class Desk:
    """Speaks first, then answers each message in kind and never twice alike."""

    def __init__(self):
        self.heard = []

    async def __call__(self, exchange):
        socket = await exchange.accept_websocket()
        await socket.send(f"welcome {secrets.token_hex(4)}")
        async for message in socket:
            self.heard.append(message)
            if message == "close":
                return await socket.close(4002, "market closed")
            if message == "drop":
                return await exchange.drop()
            serial = secrets.token_hex(4)
            await socket.send(f"{message} {serial}" if isinstance(message, str) else message + serial.encode())
        return self.heard.append(socket.closed)


@pytest.mark.parametrize("tls", [True, False], ids=["wss", "ws"])
def test_text_and_binary_messages_pass_both_ways_and_replay(playhead, make_origin, tls):
    origin = make_origin(tls=tls)
    origin.on("/", desk := Desk())
    messages = ["prix en €", b"\x00\xff", "again", "again", "long " * 30_000]

    recorded = playhead.roundtrip(converse, origin.ws_url, messages)

    assert recorded.lines[0].startswith("desk.v1 'welcome ")
    assert [line[:-9].rstrip() for line in recorded.lines[1:]] == [repr(message)[:-1].rstrip() for message in messages]
    assert desk.heard == [*messages, (4001, "done for today")]


def test_a_close_code_a_dropped_connection_and_a_refused_upgrade_replay_as_such(playhead, origin):
    origin.on("/", Desk())
    origin.on("/private", whole(status=403))
    conversations = [(origin.ws_url, ["close"]), (origin.ws_url, ["drop"]), (f"{origin.ws_url}/private", [])]

    recorded = playhead.roundtrip(converse_with_each, conversations)

    endings = [line for line in recorded.lines if "welcome" not in line]
    assert endings == ["closed: (4002, 'market closed')", "closed: None", "refused: 403"]


def test_a_changed_message_is_a_miss_and_does_not_get_the_old_reply(playhead, origin):
    origin.on("/", Desk())
    recorded = playhead.record(converse, origin.ws_url, ["quote", "sell 1000"])
    replayed = playhead.replay(converse, origin.ws_url, ["quote", "sell 9000"], code=DIVERGED)

    assert replayed.lines[:2] == recorded.lines[:2]
    assert replayed.lines[2].startswith("closed:")
    assert "sell 1000" in replayed.stderr
    assert "sell 9000" in replayed.stderr
