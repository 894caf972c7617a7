"""Connections that go round the proxy: noted while recording, refused by the guard in replay."""

import socket
import sys

import pytest

from tests.harness.playhead import DIVERGED

GUARD = {"PLAYHEAD_MODE": "replay", "PLAYHEAD_GUARD": "1"}


@pytest.fixture
def outside(plain_origin, tmp_path_factory):
    """A TCP port, a UDP port and a Unix socket that are not the agent's."""
    path = str(tmp_path_factory.mktemp("s") / "db")
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX) as unix:
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        unix.bind(path)
        unix.listen()
        yield udp, (plain_origin.port, udp.getsockname()[1], path)


def reach_out(tcp, udp, path):
    import asyncio

    async def asynchronously():
        (await asyncio.open_connection("127.0.0.1", tcp))[1].close()

    def connected_datagram():
        sender = socket.socket(type=socket.SOCK_DGRAM)
        sender.connect(("127.0.0.1", udp))
        print("connected")
        sender.send(b"x")

    for attempt in (
        lambda: socket.create_connection(("localhost", tcp)),
        lambda: asyncio.run(asynchronously()),
        lambda: socket.socket(socket.AF_UNIX).connect(path),
        lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", udp)),
        connected_datagram,
    ):
        try:
            attempt()
            print("passed")
        except OSError as error:
            print(error.strerror)


NODE_REACHES_OUT = """
    import dgram from "node:dgram";
    import { once } from "node:events";
    import net from "node:net";
    const [tcp, udp, path] = process.argv.slice(2);
    const say = (promise) => promise.then(() => console.log("passed"), (error) => console.log(error.message));
    await say(once(net.connect(tcp, "localhost"), "connect"));
    await say(once(new net.Socket().connect(path), "connect"));
    const sender = dgram.createSocket("udp4");
    await say(new Promise((yes, no) => sender.send("x", udp, "127.0.0.1", (error) => (error ? no(error) : yes()))));
    process.exit();
"""


def test_a_recording_notes_each_stream_once_under_the_name_that_was_asked_for(make_hooked, outside):
    _, (tcp, _, path) = _, targets = outside
    python, node = make_hooked(), make_hooked()

    assert python.python(reach_out, *targets, PLAYHEAD_MODE="record").count("passed") == 5
    assert node.node(NODE_REACHES_OUT, *targets, PLAYHEAD_MODE="record") == ["passed"] * 3
    assert python.journal("direct") == node.journal("direct") == [f"localhost:{tcp}", path]


def test_the_guard_refuses_tcp_udp_and_unix_sockets_and_says_how_to_allow_them(make_hooked, outside, plain_origin):
    receiver, (tcp, udp, path) = _, targets = outside
    python, node = make_hooked(), make_hooked()

    said = python.python(reach_out, *targets, **GUARD) + node.node(NODE_REACHES_OUT, *targets, **GUARD)

    said.remove("connected")
    stream, datagram = f"localhost:{tcp}", f"127.0.0.1:{udp}"
    remedies = [line.partition("--allow ")[2] for line in said]
    assert remedies == [stream, stream, path, datagram, datagram, stream, path, datagram]
    assert all(line.startswith("Playhead blocked") for line in said)
    assert python.journal("blocked") == node.journal("blocked") == [stream, path, datagram]
    assert plain_origin.connections == 0
    with pytest.raises(BlockingIOError):
        receiver.recv(1)


def test_the_guard_lets_allowed_addresses_through(hooked, outside):
    _, (tcp, udp, path) = _, targets = outside
    env = {**GUARD, "PLAYHEAD_ALLOW": f"127.0.0.1:{tcp}\nlocalhost:{udp}\n{path}"}

    assert hooked.python(reach_out, *targets, **env).count("passed") == 5
    assert hooked.node(NODE_REACHES_OUT, *targets, **env) == ["passed"] * 3
    assert hooked.journal("blocked") == []


def test_the_guard_refuses_to_look_up_a_name_that_is_not_allowed(hooked, outside):
    def agent():
        for name in ("db.test", "allowed.test"):
            try:
                # With this flag no name server is asked, whatever the guard does.
                socket.getaddrinfo(name, 5432, flags=socket.AI_NUMERICHOST)
            except OSError as error:
                print(type(error).__name__, error.strerror.partition("--allow ")[2])

    source = """
        import { Resolver } from "node:dns/promises";
        const resolver = new Resolver({ timeout: 1, tries: 1 });
        resolver.setServers([`127.0.0.1:${process.argv[2]}`]);
        await resolver.resolve4("db.test").catch((error) => console.log(error.code));
    """
    env = {**GUARD, "PLAYHEAD_ALLOW": "allowed.test:5432"}

    assert hooked.python(agent, **env) == ["PermissionError db.test:5432", "gaierror "]
    assert hooked.node(source, outside[1][1], **env) == ["EPERM"]
    assert hooked.journal("blocked") == ["db.test:5432", "db.test"]


@pytest.mark.parametrize("env", [{"PLAYHEAD_MODE": "record"}, GUARD], ids=["record", "guard"])
def test_the_agents_own_servers_are_not_outside_whichever_process_bound_them(hooked, env):
    def agent():
        import http.server
        import multiprocessing
        import subprocess

        with multiprocessing.Manager() as manager:
            print(manager.list([1]))
        server = http.server.HTTPServer(("127.0.0.1", 0), None)
        visit = f"import socket; socket.create_connection(('localhost', {server.server_port}))"
        subprocess.run([sys.executable, "-c", visit], check=True)

    source = """
        import { execFileSync } from "node:child_process";
        import net from "node:net";
        const server = net.createServer((client) => client.destroy()).listen(0, "127.0.0.1", () => {
          const { port } = server.address();
          execFileSync(process.argv[2], ["-c", `import socket; socket.create_connection(("127.0.0.1", ${port}))`]);
          net.connect(port, "localhost", () => (console.log("reached"), process.exit()));
        });
    """

    assert hooked.python(agent, **env) == ["[1]"]
    assert hooked.node(source, sys.executable, **env) == ["reached"]
    assert hooked.journal("direct") == hooked.journal("blocked") == []


def test_a_guarded_replay_serves_http_blocks_the_database_and_diverges(playhead, origin, plain_origin):
    def agent(url, port):
        import urllib3

        print(urllib3.request("GET", url).data)
        try:
            socket.create_connection(("127.0.0.1", port)).close()
        except OSError as error:
            print(error)

    arguments = (agent, origin.url, plain_origin.port)
    recorded = playhead.record(*arguments)
    replayed = playhead.replay(*arguments, options=["--isolation", "guard"], code=DIVERGED)

    assert plain_origin.address in recorded.stderr
    assert replayed.lines[0] == recorded.lines[0]
    assert replayed.lines[1].endswith(f"--allow {plain_origin.address}")
