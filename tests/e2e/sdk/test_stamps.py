"""Each client's requests get their parent, and neither the origin nor the caller sees how."""

import asyncio
import http.client
import subprocess
import sys
import urllib.request

import aiohttp
import botocore.session
import httpx
import httpx2
import pytest
import requests
import urllib3
import websockets.asyncio.client
import websockets.sync.client

import playhead as sdk
from tests.harness.origin import whole


def every_client(url):
    def by_http_client(url):
        scheme, _, host, path = url.split("/", 3)
        connection = (http.client.HTTPSConnection if scheme == "https:" else http.client.HTTPConnection)(host)
        connection.request("GET", f"/{path}")
        connection.getresponse().read()

    async def by_aiohttp(url, **options):
        async with aiohttp.ClientSession(**options) as session, session.get(url) as response:
            await response.read()
            return response.request_info.headers

    def by_botocore(url):
        endpoint, _, bucket = url.rpartition("/")
        keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret"}
        s3 = botocore.session.Session().create_client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        s3.put_bucket_policy(Bucket=bucket, Policy="{}")

    def by_python_child(url):
        subprocess.run([sys.executable, "-c", f"import urllib3; urllib3.request('GET', {url!r})"], check=True)

    clients = {
        "http.client": by_http_client,
        "urllib": lambda url: urllib.request.urlopen(url).read(),
        "urllib3": lambda url: urllib3.request("GET", url).status,
        "requests": lambda url: requests.get(url).request.headers,
        "httpx": lambda url: httpx.get(url).request.headers,
        "httpx-h2": lambda url: httpx.Client(http2=True, trust_env=False).get(url).request.headers,
        "httpx-async": lambda url: asyncio.run(httpx.AsyncClient().get(url)).request.headers,
        "httpx2": lambda url: httpx2.get(url).request.headers,
        "httpx2-async": lambda url: asyncio.run(httpx2.AsyncClient(trust_env=False).get(url)).request.headers,
        "aiohttp": lambda url: asyncio.run(by_aiohttp(url)),
        "aiohttp-env": lambda url: asyncio.run(by_aiohttp(url, trust_env=True)),
        "botocore": by_botocore,
        "curl": lambda url: subprocess.run(["curl", "-sf", url], check=True, capture_output=True).stdout,
        "child": by_python_child,
    }
    for name, client in clients.items():
        print(sdk.boundary(lambda: repr(client(f"{url}/{name}")), name=name)())  # noqa: B023


def parents(steps):
    return {
        step["name"].rpartition("/")[2].partition("?")[0]: steps[step["parent"] - 1]["name"]
        for step in steps
        if step["parent"]
    }


@pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])
def test_every_clients_request_has_the_boundary_it_was_made_in_as_its_parent(playhead, make_origin, tls):
    origin = make_origin(tls=tls)
    result = playhead.record(every_client, origin.url)
    steps = playhead.steps()
    assert parents(steps) == {step["name"]: step["name"] for step in steps if step["kind"] == "tool"}
    assert len(origin.requests) == 14
    assert "x-playhead" not in (result.stdout + repr(origin.requests)).lower()


def both_websockets(url):
    @sdk.boundary
    def blocking():
        with websockets.sync.client.connect(f"{url}/blocking") as socket:
            print(socket.request.headers)

    @sdk.boundary
    async def awaited():
        async with websockets.asyncio.client.connect(f"{url}/awaited") as socket:
            print(socket.request.headers)

    blocking()
    asyncio.run(awaited())


def test_a_websocket_has_its_boundary_as_its_parent(playhead, origin):
    async def accept(exchange):
        socket = await exchange.accept_websocket()
        async for _ in socket:
            pass

    origin.on("/blocking", accept)
    origin.on("/awaited", accept)
    result = playhead.record(both_websockets, origin.ws_url)
    assert parents(playhead.steps()) == {"blocking": "blocking", "awaited": "awaited"}
    assert "x-playhead" not in (result.stdout + repr(origin.requests)).lower()


def through_a_sidecar(url, ws_url, plain_ws_url):
    async def by_aiohttp():
        async with aiohttp.ClientSession(trust_env=True) as session, session.get(url):
            pass

    async def by_websockets():
        async with websockets.asyncio.client.connect(ws_url):
            pass

    with sdk.run("of a customer"):
        urllib.request.urlopen(url).read()
        requests.get(url)
        httpx.get(url)
        asyncio.run(httpx.AsyncClient(http2=True).get(url))
        asyncio.run(by_aiohttp())
        asyncio.run(by_websockets())
        for each in (ws_url, plain_ws_url):
            with websockets.sync.client.connect(each):
                pass


@pytest.mark.parametrize("passes", [True, False], ids=["passed through", "recorded"])
def test_no_stamp_reaches_a_host_behind_a_sidecar(playhead, origin, plain_origin, passes):
    async def accept(exchange):
        async for _ in await exchange.accept_websocket():
            pass

    for each in (origin, plain_origin):
        each.on("/socket", accept)
    sidecar = playhead.serve(*(["--pass-through", "127.0.0.1"] if passes else []))
    env = playhead.client_env(sidecar) | {"PLAYHEAD_URL": sidecar.control}
    if passes:
        env["SSL_CERT_FILE"] = playhead.env["SSL_CERT_FILE"]
    sockets = [f"{each.ws_url}/socket" for each in (origin, plain_origin)]
    playhead.direct(through_a_sidecar, origin.url, *sockets, env=env | {"REQUESTS_CA_BUNDLE": env["SSL_CERT_FILE"]})
    sidecar.stop()

    assert (len(origin.requests), len(plain_origin.requests)) == (7, 1)
    assert "x-playhead" not in repr([origin.requests, plain_origin.requests]).lower()
    assert len(playhead.steps("of a customer")) == (0 if passes else 8)


def goes_round_the_proxy(port):
    import socket

    with sdk.run("direct"):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.sock = socket.create_connection(("127.0.0.1", port))
        connection.request("GET", "/direct")
        print(connection.getresponse().status)


def test_a_request_that_goes_round_the_proxy_has_no_stamp(playhead, plain_origin):
    assert playhead.record(goes_round_the_proxy, int(plain_origin.url.rpartition(":")[2])).stdout == "200\n"
    assert len(plain_origin.requests) == 1
    assert "x-playhead" not in repr(plain_origin.requests).lower()


def is_redirected(url, target):
    async def by_aiohttp():
        async with aiohttp.ClientSession(trust_env=True) as session, session.get(url):
            pass

    with sdk.run("of a customer"):
        urllib.request.urlopen(url).read()
        requests.get(url)
        httpx.get(url, follow_redirects=True)
        asyncio.run(by_aiohttp())
        requests.get(target)


@pytest.mark.parametrize("way", ["NO_PROXY", "passed through"])
def test_no_stamp_follows_a_redirect_to_a_host_that_is_not_recorded(playhead, make_origin, way):
    first, second = make_origin(tls=False), make_origin(tls=False)
    target = second.url.replace("127.0.0.1", "localhost")
    first.on("/away", whole("", status=302, headers={"Location": target}))
    sidecar = playhead.serve(*(["--pass-through", "localhost"] if way == "passed through" else []))
    env = playhead.client_env(sidecar) | {"PLAYHEAD_URL": sidecar.control}
    env["http_proxy"] = sidecar.proxy
    if way == "NO_PROXY":
        env |= {"NO_PROXY": "localhost", "no_proxy": "localhost"}
    playhead.direct(is_redirected, f"{first.url}/away", target, env=env)
    sidecar.stop()

    assert (len(first.requests), len(second.requests)) == (4, 5)
    assert "x-playhead" not in repr([first.requests, second.requests]).lower()
    assert sum(step["name"].endswith("/away") for step in playhead.steps("of a customer")) == 4
