"""`serve --ingress` in front of an agent that knows nothing of Playhead."""

import gzip
import json
import shutil
import socket

import httpx
import pytest
from websockets.sync.client import connect

from tests.e2e.inbound.conftest import free_port
from tests.harness.playhead import DIVERGED, FAILED

# It uses the proxy as any client of plain HTTP does: by sending it the whole URL.
NODE_AGENT = """
const http = require("http"), proxy = new URL(process.env.http_proxy), [port, origin] = process.argv.slice(2);
const server = http.createServer((request, reply) => {
  let body = "";
  request.on("data", (data) => (body += data)).on("end", () => {
    const headers = { host: new URL(origin).host, traceparent: request.headers.traceparent };
    http.get({ host: proxy.hostname, port: proxy.port, path: `${origin}/orders/${body}`, headers }, (answer) => {
      reply.write(process.env.GREETING);
      answer.pipe(reply);
    });
  });
});
server.listen(port, "127.0.0.1", () => console.error(`listening on ${server.address().port}`));
"""


def fronted(playhead, target: str):
    port = free_port()
    return playhead.serve("--ingress", f"127.0.0.1:{port}={target}"), port


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_agent_is_recorded_by_the_ingress_and_replayed(playhead, plain_origin):
    (playhead.cwd / "agent.js").write_text(NODE_AGENT)
    inner = free_port()
    sidecar, port = fronted(playhead, f"http://127.0.0.1:{inner}")
    command = ["node", "agent.js", str(inner), plain_origin.url]
    agent = playhead.spawn(command, env={"http_proxy": sidecar.proxy, "GREETING": "hello "})
    agent.expect("listening")
    headers = {"Authorization": "Bearer canary-bearer-9917"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False) as client:
        first, _ = (client.post("/ask", content=order).text for order in ("88231", "17"))
    agent.end()
    sidecar.stop()

    (run,) = json.loads(playhead.cli("ls", "--grep", "88231", "--json").stdout)
    request, call = playhead.steps(run["id"])
    assert (run["name"], request["kind"], request["name"]) == ("POST /ask", "inbound", "POST /ask")
    assert call["name"].endswith("/orders/88231")
    assert b"canary" not in playhead.everything_stored()
    options = ["--inbound", f"http://localhost:{inner}"]
    replayed = playhead.replay(command, run=run["id"], options=options, env={"GREETING": "hello "})
    assert replayed.stdout.strip() == first.strip()
    playhead.replay(command, run=run["id"], options=options, env={"GREETING": "bye "}, code=DIVERGED)


def test_bytes_pass_unchanged_and_as_they_come_and_half_a_reply_stays_half(playhead):
    def until(connection: socket.socket, end: bytes) -> bytes:
        data = b""
        while not data.endswith(end):
            data += (more := connection.recv(1 << 16))
            assert more, data
        return data

    with socket.create_server(("127.0.0.1", 0)) as server:
        sidecar, port = fronted(playhead, f"http://127.0.0.1:{server.getsockname()[1]}")
        packed = gzip.compress(b"an order")
        head = (
            b"PUT /a%%2Fb//c?x=%%7E&x HTTP/1.1\r\nHost: shop.test\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n"
        )
        head %= len(packed)
        with socket.create_connection(("127.0.0.1", port), timeout=45) as client:
            client.sendall(head + b"\r\n" + packed[:12])
            with server.accept()[0] as agent:
                got = until(agent, packed[:12])
                client.sendall(packed[12:])
                until(agent, packed[12:])
                agent.sendall(b"HTTP/1.1 201 Made\r\nX-A: 1\r\nX-A: 2\r\nContent-Length: 99\r\n\r\nhalf")
                reply = until(client, b"half")
            assert client.recv(1) == b""

    assert got.startswith(head)
    added = got[len(head) :].partition(b"\r\n\r\n")[0].split(b"\r\n")
    assert [line.partition(b":")[0] for line in added] == [b"traceparent", b"Connection"]
    assert reply == b"HTTP/1.1 201 Made\r\nX-A: 1\r\nX-A: 2\r\nContent-Length: 99\r\n\r\nhalf"
    assert httpx.get(f"http://127.0.0.1:{port}/down", trust_env=False).status_code == 502
    sidecar.stop()
    (step,) = playhead.steps("PUT /a/b//c")
    assert (step["input"]["body"], step["output"]["body"], step["error"]["kind"]) == ("an order", "half", "cut")
    assert playhead.failures("GET /down") == ["unreachable"]


def test_a_websocket_passes_through(playhead):
    def agent():
        from websockets.sync.server import serve

        def shout(peer):
            peer.send(peer.recv().upper())
            peer.close(4001, "done")

        with serve(shout, "127.0.0.1", 0, subprotocols=["chat"]) as server:
            print("port", server.socket.getsockname()[1])
            server.serve_forever()

    inner = playhead.spawn(playhead.command(agent)).expect(r"port (\d+)\n")[1]
    _, port = fronted(playhead, f"http://127.0.0.1:{inner}")
    with connect(f"ws://127.0.0.1:{port}/", subprotocols=["chat"], proxy=None) as peer:
        peer.send("hello")
        assert (peer.subprotocol, peer.recv()) == ("chat", "HELLO")
        with pytest.raises(Exception, match=r"4001.*done"):
            peer.recv()


def test_a_call_for_a_websocket_stays_out_of_another_users_request(playhead, plain_origin):
    async def agent(origin):
        import asyncio

        import httpx
        from aiohttp import web

        asking, chatted = asyncio.Event(), asyncio.Event()

        async def look_up(order):
            async with httpx.AsyncClient() as client:
                return (await client.get(f"{origin}/orders/{order}")).text

        async def chat(request):
            await (peer := web.WebSocketResponse()).prepare(request)
            order = await peer.receive_str()
            await asking.wait()
            await peer.send_str(await look_up(order))
            await peer.close()
            chatted.set()
            return peer

        async def ask(request):
            asking.set()
            await chatted.wait()
            return web.Response(text=await look_up(await request.text()))

        app = web.Application()
        app.add_routes([web.get("/chat", chat), web.post("/ask", ask)])
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", int(input())).start()
        print("listening")
        await asyncio.Event().wait()

    inner = free_port()
    sidecar, port = fronted(playhead, f"http://127.0.0.1:{inner}")
    server = playhead.spawn(playhead.command(agent, plain_origin.url), env={"http_proxy": sidecar.proxy})
    server.type(f"{inner}\n")
    server.expect("listening")
    headers = {"Authorization": "Bearer canary-bearer-9917"}
    with connect(f"ws://127.0.0.1:{port}/chat", additional_headers=headers, proxy=None) as peer:
        peer.send("order-55501")
        httpx.post(f"http://127.0.0.1:{port}/ask", content="order-88231", trust_env=False).raise_for_status()
        assert "order-55501" in peer.recv()
    server.end()
    sidecar.stop()

    def exported(run):
        playhead.cli("export", run, "-o", "run.playhead")
        return (playhead.cwd / "run.playhead").read_text()

    asked = exported("POST /ask")
    assert "/orders/order-88231" in asked and "55501" not in asked
    chatted = exported("GET /chat")
    assert "/orders/order-55501" in chatted and "88231" not in chatted
    assert b"canary" not in playhead.everything_stored()
    options = ["--inbound", f"http://127.0.0.1:{inner}"]
    assert "is a WebSocket" in playhead.replay(["true"], run="GET /chat", options=options, code=FAILED).stderr


def test_an_idle_websocket_does_not_collect_another_users_background_work(playhead, plain_origin):
    def agent():
        from websockets.sync.server import serve

        def accept(connection, request):
            return None if request.path == "/chat" else connection.respond(202, "later")

        with serve(list, "127.0.0.1", 0, process_request=accept) as server:
            print("port", server.socket.getsockname()[1])
            server.serve_forever()

    inner = playhead.spawn(playhead.command(agent)).expect(r"port (\d+)\n")[1]
    sidecar, port = fronted(playhead, f"http://127.0.0.1:{inner}")
    with connect(f"ws://127.0.0.1:{port}/chat", proxy=None):
        assert httpx.get(f"http://127.0.0.1:{port}/ask?order=order-88231", trust_env=False).status_code == 202
        httpx.get(f"{plain_origin.url}/orders/order-88231", proxy=sidecar.proxy, trust_env=False).raise_for_status()
    sidecar.stop()

    playhead.cli("export", "GET /chat", "-o", "chat.playhead")
    assert "88231" not in (playhead.cwd / "chat.playhead").read_text()
