"""Each Python client records and replays as it is. The origins never answer alike, and see no connection in replay."""

import asyncio
import json
import os
import secrets
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.harness.corporate_proxy import CorporateProxy
from tests.harness.origin import whole

NO_PROXY = {"no_proxy": "*", "NO_PROXY": "*"}


def paths(playhead):
    return [urlsplit(step["input"]["url"]).path for step in playhead.steps()]


def use_provider_sdks(url):
    import anthropic
    import boto3
    import openai
    from google import genai

    asking = {"model": "stand-in", "max_tokens": 9, "messages": [{"role": "user", "content": "hello"}]}
    print(openai.OpenAI().chat.completions.create(**asking).choices[0].message.content)
    print(anthropic.Anthropic().messages.create(**asking).content[0].text)
    with genai.Client(api_key="stand-in-key", http_options={"base_url": url, "api_version": "v1"}) as google:
        print(google.models.generate_content(model="stand-in", contents="hello").text)
        print(asyncio.run(google.aio.models.generate_content(model="stand-in", contents="hello again")).text)
    keys = {"aws_access_key_id": "stand-in-id", "aws_secret_access_key": "stand-in-secret"}
    bedrock = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    print(bedrock.invoke_model(modelId="stand-in", body="{}")["body"].read())
    subprocess.run(["curl", "--silent", "--show-error", "--fail", f"{url}/curl"], check=True)


def test_the_providers_sdks_and_curl_replay_though_no_proxy_is_inherited(playhead, origin, provider):
    async def gemini(exchange):
        await whole({"candidates": [{"content": {"parts": [{"text": secrets.token_hex(6)}]}}]})(exchange)

    origin.on(generate := "/v1/models/stand-in:generateContent", gemini)

    recorded = playhead.roundtrip(use_provider_sdks, origin.url, env=NO_PROXY)

    assert len(set(recorded.lines)) == len(origin.requests) == 6
    bedrock = "/model/stand-in/invoke"
    assert paths(playhead) == ["/v1/chat/completions", "/v1/messages", generate, generate, bedrock, "/curl"]


def use_http_clients(url):
    import http.client
    import urllib.request

    import aiohttp
    import certifi
    import httpx
    import httpx2
    import requests
    import urllib3
    import uvloop
    import websockets.asyncio.client
    import websockets.sync.client

    connection = http.client.HTTPSConnection if url.startswith("https") else http.client.HTTPConnection
    bare = connection(urlsplit(url).netloc)
    bare.request("GET", "/http.client", headers={"Host": f"localhost:{bare.port}"})
    print(bare.getresponse().read())
    print(urllib.request.build_opener().open(f"{url}/urllib").read())
    print(urllib3.PoolManager(ca_certs=certifi.where()).request("GET", f"{url}/urllib3").data)
    print(requests.get(f"{url}/requests").text)
    session = requests.Session()
    session.trust_env = False
    print(session.get(f"{url}/requests-no-env").text)
    for library in (httpx, httpx2):
        print(library.get(f"{url}/{library.__name__}").text)
        print(library.Client(transport=library.HTTPTransport(retries=1)).get(f"{url}/transport").text)
    print(httpx.Client(trust_env=False, http2=True).get(f"{url}/httpx-no-env").text)
    ws_url = url.replace("http", "ws", 1) + "/socket"
    for options in ({}, {"proxy": None}):
        with websockets.sync.client.connect(ws_url, **options) as socket:
            print(socket.recv(30))

    async def asynchronously():
        for library in (httpx, httpx2):
            async with library.AsyncClient(transport=library.AsyncHTTPTransport()) as client:
                print((await client.get(f"{url}/async-transport")).text)
        async with aiohttp.ClientSession() as client:
            print(await (await client.get(f"{url}/aiohttp")).text())
            async with client.ws_connect(ws_url) as socket:
                print(await socket.receive_str())
        async with websockets.asyncio.client.connect(ws_url, proxy=None) as socket:
            print(await socket.recv())

    asyncio.run(asynchronously())
    uvloop.run(asynchronously())


def use_them_every_way(secure, plain):
    use_http_clients(secure)
    os.environ["no_proxy"] = "*"
    use_http_clients(secure)
    use_http_clients(plain)


async def greet(exchange):
    socket = await exchange.accept_websocket()
    await socket.send(secrets.token_hex(6))
    async for _ in socket:
        pass


def test_http_clients_replay_even_if_they_ignore_or_are_told_to_avoid_the_proxy(playhead, make_origin):
    secure, plain = make_origin(host="localhost"), make_origin(tls=False)
    for origin in (secure, plain):
        origin.on("/socket", greet)

    recorded = playhead.roundtrip(use_them_every_way, f"https://localhost:{secure.port}", plain.url, env=NO_PROXY)

    assert len(set(recorded.lines)) == len(playhead.steps()) == len(secure.requests + plain.requests) == 3 * 22
    assert plain.requests[0].header("host") == f"localhost:{plain.port}"
    assert playhead.steps()[44]["input"]["url"] == f"{plain.url}/http.client"
    assert "unrecorded" not in recorded.stderr


def test_a_client_with_a_proxy_of_its_own_keeps_it(playhead, plain_origin, listeners):
    def agent(url, proxy):
        import urllib.request

        import aiohttp
        import httpx
        import requests

        async def with_aiohttp():
            async with aiohttp.ClientSession() as client:
                return await (await client.get(url, proxy=proxy)).text()

        print(urllib.request.build_opener(urllib.request.ProxyHandler({"http": proxy})).open(url).read().decode())
        print(requests.get(url, proxies={"http": proxy}).text)
        print(httpx.get(url, proxy=proxy).text)
        print(asyncio.run(with_aiohttp()))

    listeners.append(proxy := CorporateProxy({plain_origin.address: plain_origin.port}))

    recorded = playhead.record(agent, f"{plain_origin.url}/quote", proxy.url)

    assert [json.loads(line)["path"] for line in recorded.lines] == ["/quote"] * 4
    assert (len(proxy.asked), playhead.steps()) == (4, [])
    assert proxy.address in recorded.stderr


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 407 Who are you\r\n\r\n"])
def test_a_tunnel_that_the_proxy_refuses_is_a_connection_error_that_names_the_origin(answer):
    from playhead._hook.routes import Handshake

    sent = []
    with pytest.raises(ConnectionError, match=r"no tunnel to \[::1\]:8443"):
        Handshake("::1", 8443).run(sent.append, lambda size: answer)

    assert sent[0].startswith(b"CONNECT [::1]:8443 HTTP/1.1\r\n")
