"""Live traffic keeps its secrets; the store, the terminal and the inspecting commands never have them."""

import base64
import gzip
import json
import os
from urllib.parse import quote

import httpx
from websockets.sync.client import connect

from tests.harness.agents import answers, post, send
from tests.harness.origin import pause, stream, whole
from tests.harness.playhead import DIVERGED

JSON = {"Content-Type": "application/json"}


def canary(place: str) -> str:
    """A value that only its position can give away as a secret."""
    return f"canary{place.title()}" + "7Qx2Lm9Vt4"


def key_shaped(letter: str) -> str:
    """A value that only its shape can give away as a secret."""
    return "sk-" + "proj-" + f"{letter}4Zr8Kw1" * 6


def leaks(playhead, secrets, *results) -> list[str]:
    shown = [playhead.cli("show", run["id"], "--json").stdout for run in playhead.runs()]
    written = playhead.everything_stored() + "".join([*shown, *(result.stderr for result in results)]).encode()
    return [secret for secret in secrets if secret.encode() in written]


def test_the_search_for_leaks_finds_a_value_that_is_no_secret(playhead, origin):
    origin.on("/", whole(gzip.compress(canary("reply").encode()), headers={"Content-Encoding": "gzip"}))
    playhead.record(send, post(origin.url, json={"note": canary("note")}))

    stored = playhead.everything_stored()
    assert canary("note").encode() in stored
    assert canary("reply").encode() in stored


def test_secrets_in_requests_reach_the_origin_and_nothing_else(playhead, origin):
    def requests(secret):
        url = origin.url
        compressed = gzip.compress(json.dumps({"api_key": secret["gzip"]}).encode())
        return [
            {"url": url, "headers": {"Authorization": f"Bearer {secret['bearer']}", "X-Api-Key": secret["header"]}},
            {"url": url, "headers": {"Cookie": f"session={secret['cookie']}"}},
            f"{url}/search?key={secret['query']}&q=acme",
            post(url, data={"grant_type": "client_credentials", "client_secret": secret["form"]}),
            post(url, json={"tools": [{"type": "mcp", "authorization": secret["nested"]}]}),
            post(url, content=compressed, headers={**JSON, "Content-Encoding": "gzip"}),
            post(url, data={"api_key": secret["multipart"]}, files={"file": ("a.txt", b"text")}),
            post(url, json={"prompt": f"My key is {secret['shape']}, is it valid?"}),
        ]

    places = ["bearer", "header", "cookie", "query", "form", "nested", "gzip", "multipart"]
    planted = {place: canary(place) for place in places} | {"shape": key_shaped("A")}
    rotated = {place: canary(f"new{place}") for place in places} | {"shape": key_shaped("B")}

    recorded = playhead.record(send, *requests(planted))
    replayed = playhead.replay(send, *requests(rotated))

    assert replayed.stdout == recorded.stdout
    received = repr(origin.requests) + gzip.decompress(origin.requests[5].body).decode()
    assert [secret for secret in planted.values() if secret not in received] == []
    assert leaks(playhead, [*planted.values(), *rotated.values()], recorded, replayed) == []


def test_secrets_in_answers_reach_the_live_client_and_nothing_else(playhead, origin):
    def agent(url):
        with httpx.Client() as client:
            token = client.post(f"{url}/token").json()["access_token"]
            client.get(f"{url}/me", headers={"Authorization": f"Bearer {token}"}).raise_for_status()
            link = client.get(f"{url}/link").headers["location"]
            print(json.dumps([token, client.cookies["session"], link, client.get(f"{url}/events").text]))

    token, cookie, signature, key = canary("token"), canary("cookie"), canary("signature"), key_shaped("C")
    headers = {**JSON, "Content-Encoding": "gzip", "Set-Cookie": f"session={cookie}; Path=/; HttpOnly"}
    origin.on("/token", whole(gzip.compress(json.dumps({"access_token": token}).encode()), headers=headers))
    origin.on("/link", whole(status=302, headers={"Location": f"/file?X-Amz-Signature={signature}"}))
    origin.on("/events", stream(f"data: use {key[:5]}".encode(), pause(0.05), f"{key[5:]} now\n\n".encode()))

    recorded = playhead.record(agent, origin.url)
    replayed = playhead.replay(agent, origin.url)

    assert json.loads(recorded.stdout) == [
        token,
        cookie,
        f"/file?X-Amz-Signature={signature}",
        f"data: use {key} now\n\n",
    ]
    assert all(json.loads(replayed.stdout))
    assert leaks(playhead, [token, cookie, signature, key[5:]], recorded, replayed) == []


def test_the_value_of_a_secret_variable_is_removed_wherever_it_turns_up(playhead, origin):
    def agent(url):
        secret = os.environ["BROKER_PASSWORD"]
        headers = {"X-Note": secret.encode()}
        with httpx.Client() as client:
            client.get(f"{url}/bot{quote(secret, safe='')}/status", params={"note": secret}, headers=headers)
            client.post(url, json={"prompt": f"Log in with {secret}."}, auth=("jo", secret))
            print(client.get(f"{url}/echo").status_code)

    secret = canary("first") + '/"é ' + canary("second")
    origin.on("/echo", whole({"error": f"{secret} is wrong"}, status=401))

    options = ["--label", f"note={secret}"]
    recorded = playhead.record(agent, origin.url, options=options, env={"BROKER_PASSWORD": secret})
    replayed = playhead.replay(agent, origin.url)

    assert recorded.lines == replayed.lines == ["401"]
    basic = base64.b64encode(f"jo:{secret}".encode()).decode()
    assert leaks(playhead, [canary("first"), canary("second"), basic], recorded, replayed) == []


def test_a_secret_on_the_command_line_is_not_pinned(playhead, origin):
    header = f"Authorization: Bearer {key_shaped('D')}"
    command = ["curl", "--silent", "--header", header, f"{origin.url}/?key={canary('argument')}"]

    recorded = playhead.roundtrip(command)

    assert leaks(playhead, [key_shaped("D"), canary("argument")], recorded) == []


def test_a_miss_repeats_no_secret_and_saves_none(playhead, origin):
    def request(order, place, letter):
        body = {"api_key": canary(f"{place}body"), "prompt": f"{order} with {key_shaped(letter)}"}
        return post(f"{origin.url}/?key={canary(f'{place}query')}", json=body, headers={"X-Api-Key": canary(place)})

    recorded = playhead.record(send, request("sell", "old", "E"))
    replayed = playhead.replay(send, request("buy", "new", "F"), code=DIVERGED)

    secrets = [canary(age + place) for age in ("old", "new") for place in ("", "body", "query")]
    secrets += [key_shaped("E")[-16:], key_shaped("F")[-16:]]
    assert answers(replayed, "miss") == [True]
    assert [secret for secret in secrets if secret in replayed.stdout] == []
    assert leaks(playhead, secrets, recorded, replayed) == []


def test_secrets_in_websocket_messages_are_not_stored(playhead, origin):
    def agent(url, key):
        with connect(url) as socket:
            socket.send(json.dumps({"type": "auth", "api_key": key}))
            print(list(json.loads(socket.recv(30))))

    async def log_in(exchange):
        socket = await exchange.accept_websocket()
        async for _ in socket:
            await socket.send(json.dumps({"access_token": canary("granted")}))

    origin.on("/", log_in)
    recorded = playhead.roundtrip(agent, origin.ws_url, canary("offered"))

    assert leaks(playhead, [canary("offered"), canary("granted")], recorded) == []


def test_names_that_only_sound_secret_are_kept_and_still_count(playhead, origin):
    def request(page):
        schema = {"type": "object", "properties": {"password": {"type": "string"}}}
        return post(f"{origin.url}/?page_token={page}", json={"max_tokens": 12345678, "schema": schema})

    origin.on("/", whole({"next_page_token": canary("next")}))
    recorded = playhead.record(send, request(canary("page")))
    replayed = playhead.replay(send, request(canary("other")), request(canary("page")), code=DIVERGED)

    assert answers(replayed, "miss") == [True, False]
    assert replayed.lines[1:] == recorded.lines
    assert origin.requests[0].body in playhead.everything_stored()
