import itertools
import socket

import openai
import pytest

from playhead_proxy.demo import agent, standin


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with standin.serving() as provider:
        yield provider


def test_the_first_mistake_comes_at_a_random_turn_but_never_first_and_never_late():
    turns = {list(itertools.islice(standin.deal_mistakes(), 10)).index(True) + 1 for _ in range(300)}
    assert turns == set(range(2, standin.LONGEST_WAIT + 1))


def test_one_instruction_gets_both_the_right_and_the_wrong_order(provider):
    orders = [agent.decide(provider.url, "Sell $1,000 of ACME.", 190) for _ in range(standin.LONGEST_WAIT)]
    assert {order["quantity"] for order in orders} == {5, 1000}
    assert provider.fills == []


def test_the_openai_sdk_reads_its_tool_calls_and_its_refusals(provider):
    with openai.OpenAI(base_url=f"{provider.url}/v1", api_key="unused") as client:
        reply = client.chat.completions.create(model="any", messages=[{"role": "user", "content": "Sell $400 of XY"}])
        with pytest.raises(openai.BadRequestError, match="stand-in"):
            client.chat.completions.create(model="any", messages=[{"role": "user", "content": "Write a poem"}])
    assert reply.model == "stand-in"
    assert (
        reply.choices[0].message.tool_calls[0].function.arguments == '{"symbol": "XY", "side": "sell", "quantity": 2}'
    )


def test_the_port_is_closed_once_the_provider_has_stopped():
    with standin.serving() as provider:
        pass
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(provider.server_address)
