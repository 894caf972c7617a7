"""Live traffic keeps its secrets; the store, the terminal and the inspecting commands never have them."""

import base64
import gzip
import json
import os
from urllib.parse import quote

import httpx
from websockets.sync.client import connect

from playhead_proxy.redact import Redactor
from playhead_proxy.wire import codings
from tests.harness.agents import answers, post, send
from tests.harness.origin import pause, stall, stream, whole
from tests.harness.playhead import DIVERGED
from tests.unit.redact import streams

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
            f"{url}/search?api_key={secret['query']}&q=acme",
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


def test_a_plain_key_in_a_query_is_not_stored_and_still_counts_until_it_is_declared(playhead, origin):
    old, new = "canary-query-123456", "canary-query-654321"
    recorded = playhead.record(send, f"{origin.url}/?key={old}", options=["--label", "token=canary-label-123456"])
    same = playhead.replay(send, f"{origin.url}/?key={old}")
    other = playhead.replay(send, f"{origin.url}/?key={new}", code=DIVERGED)
    (playhead.cwd / "playhead.toml").write_text('[secrets]\nfields = ["key"]\n')
    declared = playhead.replay(send, f"{origin.url}/?key={new}")

    assert same.stdout == declared.stdout == recorded.stdout
    assert leaks(playhead, [old, new, "canary-label"], recorded, same, other, declared) == []


def test_a_token_from_a_stream_that_is_still_open_is_not_stored_where_it_is_used(playhead, origin):
    def agent(url, ws_url):
        with connect(f"{ws_url}/socket") as socket:
            print(httpx.get(f"{url}/a/" + json.loads(socket.recv(30))["session_token"]).status_code)
        with httpx.stream("GET", f"{url}/events") as events:
            lines = events.iter_lines()
            token = json.loads(next(lines).removeprefix("data:"))["access_token"]
            print(httpx.get(f"{url}/b/{token}/{events.cookies['session']}").status_code)

    async def grant(exchange):
        socket = await exchange.accept_websocket()
        await socket.send(json.dumps({"session_token": canary("socket")}))
        async for _ in socket:
            pass

    event = b'data: {"access_token":"%s"}\n\n' % canary("event").encode()
    headers = {
        "Content-Type": "text/event-stream",
        "Content-Encoding": "gzip",
        "Set-Cookie": f"session={canary('jar')}",
    }
    origin.on("/socket", grant)
    origin.on("/events", stream(*codings.encode([event[:30], event[30:]], "gzip", whole=False), stall, headers=headers))
    recorded = playhead.roundtrip(agent, origin.url, origin.ws_url)

    assert leaks(playhead, [canary("socket"), canary("event"), canary("jar")], recorded) == []


def test_a_credential_met_later_does_not_make_an_earlier_message_miss(playhead, origin):
    def agent(url, ws_url, word):
        with connect(ws_url) as socket:
            for text in [f"hello {word}", *map(str, range(10))]:
                socket.send(text)
                socket.recv(30)
            print(httpx.get(f"{url}/me", headers={"Authorization": f"Bearer {word}"}).status_code)

    async def nod(exchange):
        socket = await exchange.accept_websocket()
        async for _ in socket:
            await socket.send("yes")

    origin.on("/", nod)
    assert playhead.roundtrip(agent, origin.url, origin.ws_url, canary("late")).lines == ["200"]


def test_a_value_in_an_untidy_env_file_is_found_though_the_shell_shadows_it(playhead, origin):
    (playhead.cwd / ".env").write_text(f"not a 'statement\n\nBROKER_API_KEY={canary('file')}\n")
    request = post(origin.url, json={"prompt": f"use {canary('file')} or {canary('shell')}"})
    recorded = playhead.record(send, request, env={"BROKER_API_KEY": canary("shell")})

    assert "dotenv" not in recorded.stderr
    assert leaks(playhead, [canary("file"), canary("shell")], recorded) == []


def test_the_providers_sdks_read_a_stream_from_which_a_split_key_was_removed(playhead, origin):
    def agent(url):
        import anthropic
        import openai

        asked = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "max_tokens": 9}
        chunks = openai.OpenAI(base_url=url, api_key="none").chat.completions.create(**asked, stream=True)
        print(json.loads("".join(chunk.choices[0].delta.tool_calls[0].function.arguments for chunk in chunks))["note"])
        with anthropic.Anthropic(base_url=url, api_key="none").messages.stream(**asked) as events:
            print(events.get_final_message().content[0].input["note"])

    key = key_shaped("G")
    pieces = streams.split(json.dumps({"note": f"use {key} now"}), 9)
    origin.on("/chat/completions", stream(*streams.openai_arguments(pieces)))
    origin.on("/v1/messages", stream(*streams.anthropic_arguments(pieces)))
    recorded = playhead.record(agent, origin.url)
    replayed = playhead.replay(agent, origin.url)

    assert recorded.lines == [f"use {key} now"] * 2
    assert replayed.lines == [f"use {Redactor({}).text(key)} now"] * 2
    assert leaks(playhead, pieces[3:-2], recorded, replayed) == []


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


def test_nothing_points_out_a_password_that_is_an_ordinary_word(playhead, origin):
    origin.on("/", whole("the marketing team"))
    request = post(origin.url, json={"prompt": "ask the marketing team"})
    recorded = playhead.roundtrip(send, request, env={"DB_PASSWORD": "marketing"})
    exported = playhead.cli("export", "last", "-o", "-").stdout

    assert answers(recorded, "body") == ["the marketing team"]
    assert exported.count("marketing") == exported.count("the marketing team") == 2
