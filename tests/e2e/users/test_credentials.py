"""Two users of one agent, through real processes. tests/unit/engine/test_credentials.py has the many variations."""

import os
import uuid

import httpx
import pytest

from tests.harness.agents import answers, send
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED
from tests.unit.redact.samples import noise

RANDOM = {"A_API_TOKEN": noise(32, "a"), "B_API_TOKEN": noise(32, "b")}
MADE_UP = {"A_API_TOKEN": "alice-token", "B_API_TOKEN": "bob-token"}


def balances(url, users):
    for user in users:
        reply = httpx.get(f"{url}/balance", headers={"Authorization": "Bearer " + os.environ[f"{user}_API_TOKEN"]})
        print(reply.text if reply.is_success else "miss")


@pytest.mark.parametrize("tokens", [RANDOM, MADE_UP], ids=["random", "made up"])
def test_each_variable_and_each_dummy_gets_its_own_users_balance(playhead, origin, tokens, tmp_path):
    origin.on("/balance", whole("a's"), whole("b's"))
    playhead.record(balances, origin.url, "AB", env=tokens)
    playhead.cli("export", "last", "-o", "both.playhead")
    swapped = dict(zip(tokens, reversed(tokens.values()), strict=True))
    elsewhere = {"run": "both.playhead", "options": ["--exact"]}

    assert playhead.replay(balances, origin.url, "AB", env=swapped).lines == ["b's", "a's"]
    assert playhead.replay(balances, origin.url, "AA", env=tokens, code=DIVERGED).lines == ["a's", "miss"]
    assert playhead.replay(balances, origin.url, "BA", env={"HOME": str(tmp_path)}, **elsewhere).lines == ["b's", "a's"]
    assert not any(token.encode() in playhead.everything_stored() for token in tokens.values())


@pytest.mark.parametrize("tokens", [RANDOM, MADE_UP], ids=["random", "made up"])
def test_behind_one_sidecar_the_second_user_is_told_their_own_balance(playhead, origin, tokens):
    origin.on("/balance", whole("a's"), whole("b's"))
    a, b = ({"url": f"{origin.url}/balance", "headers": {"Authorization": f"Bearer {t}"}} for t in tokens.values())
    sidecar = playhead.serve()
    playhead.direct(send, a, b, env=playhead.client_env(sidecar))
    sidecar.stop()
    assert answers(playhead.replay(send, b, options=["--exact"]), "body") == ["b's"]


def test_a_doubtful_value_that_the_agent_makes_anew_is_a_fresh_id_and_a_constant_is_not(playhead, origin):
    def agent(url, constant):
        visitor, key = constant or str(uuid.uuid4()), str(uuid.uuid4())
        for _ in range(2):
            print(httpx.get(f"{url}/kv?key={key}", cookies={"visitor": visitor}).text)

    playhead.roundtrip(agent, origin.url, "")
    playhead.record(agent, origin.url, str(uuid.uuid4()))
    playhead.replay(agent, origin.url, str(uuid.uuid4()), code=DIVERGED)
    playhead.replay(agent, origin.url, "", code=DIVERGED)


def test_two_mcp_sessions_that_make_the_same_call_keep_their_own_answers(playhead, origin):
    def agent(url, order):
        sessions = [httpx.post(f"{url}/start", json={"user": user}).headers["mcp-session-id"] for user in "ab"]
        for at in order:
            print(httpx.post(f"{url}/call", headers={"Mcp-Session-Id": sessions[at]}).text)

    origin.on("/start", *(whole(headers={"Mcp-Session-Id": str(uuid.uuid4())}) for _ in "ab"))
    origin.on("/call", whole("a's"), whole("b's"))
    playhead.record(agent, origin.url, [0, 1])
    assert playhead.replay(agent, origin.url, [1, 0]).lines == ["b's", "a's"]
