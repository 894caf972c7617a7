"""Isolation as a user meets it. `playhead.replay` itself fails if any of the test's origins accepts a connection."""

import asyncio
import contextlib
import http.server
import json
import socket
import subprocess
import sys
import threading

import httpx
import uvloop

from tests.e2e.isolation.enclosed import attempt
from tests.harness.playhead import DIVERGED, FAILED
from tests.harness.process import eventually

WITHOUT_NAMESPACES = ["unshare", "-r", "sh", "-c", 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"', "sh"]


def test_no_way_round_the_proxy_reaches_an_origin_and_each_diverges_though_swallowed(namespaces, playhead, make_origin):
    def agent(raw, isolated, libuv, curl, grandchild):
        def python(port):
            return [sys.executable, "-I", "-c", f"import socket; socket.socket().connect_ex(('127.0.0.1', {port}))"]

        socket.socket().connect_ex(("127.0.0.1", raw))
        subprocess.run(python(isolated))
        with contextlib.suppress(OSError):
            uvloop.run(asyncio.open_connection("127.0.0.1", libuv))
        subprocess.run(["curl", "--silent", "--noproxy", "*", f"http://127.0.0.1:{curl}"])
        subprocess.run(["env", "-i", "/bin/sh", "-c", '"$@"; true', "sh", *python(grandchild)])
        print("swallowed")

    origins = [make_origin(tls=False) for _ in range(5)]
    playhead.record(["true"])
    replayed = playhead.replay(agent, *(origin.port for origin in origins), code=DIVERGED)

    assert replayed.lines == ["swallowed"]
    assert "isolation: namespace" in replayed.stderr
    assert [origin.address for origin in origins if origin.address not in replayed.stderr] == []


def test_a_database_is_reached_only_when_it_is_allowed(namespaces, playhead, origin, database):
    def agent(url, port):
        print(httpx.get(url).text)
        attempt(("localhost", port))

    recorded = playhead.record(agent, origin.url, database.port)
    blocked = playhead.replay(agent, origin.url, database.port, code=DIVERGED)
    assert (blocked.lines[1], database.connections) == ("ConnectionRefusedError", 1)

    allowed = playhead.replay(agent, origin.url, database.port, options=["--allow", database.address])
    assert (allowed.stdout, database.connections) == (recorded.stdout, 2)


def test_the_agents_own_server_works_and_a_swallowed_look_up_diverges(namespaces, playhead):
    def agent(*others):
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
        threading.Thread(target=server.handle_request).start()
        with socket.create_connection(server.server_address) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            print(connection.makefile().read().split()[1])
        attempt(*others)

    assert playhead.roundtrip(agent).lines == ["501"]
    assert "unrecorded" not in json.dumps(playhead.show()["notes"])
    assert "orders.test" in playhead.replay(agent, ("orders.test", 443), code=DIVERGED).stderr


def test_without_a_namespace_replay_says_so_or_refuses_if_isolation_is_required(namespaces, playhead):
    playhead.record(["true"])
    replay = [*WITHOUT_NAMESPACES, sys.executable, "-m", "playhead_proxy", "replay", "last"]

    refused = playhead.direct([*replay, "--require-isolation", "--", "echo", "ran"], code=FAILED)
    weaker = playhead.direct([*replay, "--", "echo", "ran"])

    assert (refused.lines, weaker.lines) == ([], ["ran"])
    assert "max_net_namespaces" in refused.stderr
    assert "isolation: guard" in weaker.stderr


def test_a_direct_connection_that_no_hook_can_see_is_noted_while_recording(playhead, database):
    driver = f"import socket; held = socket.create_connection(('127.0.0.1', {database.port})); input()"
    recorder = playhead.start_recording([sys.executable, "-I", "-c", driver])
    eventually(lambda: database.connections)
    notes = eventually(lambda: playhead.show()["notes"])

    assert recorder.finish("\n").code == 0
    assert [note["kind"] for note in notes] == ["unrecorded"]
    assert database.address in json.dumps(notes)
