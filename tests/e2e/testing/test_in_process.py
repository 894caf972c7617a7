"""`playhead.replay` in a script, and what the hook does to a process that was running before it."""

import socket
import sys

from tests.harness.corporate_proxy import CorporateProxy
from tests.harness.origin import whole

CLIENTS = """
import asyncio, http.client, os, subprocess, sys
import aiohttp, httpx, requests

URL = os.environ["BROKER"] + "/side"
loop = asyncio.new_event_loop()

async def opened():
    return aiohttp.ClientSession()

async def fetched():
    async with session.get(URL) as reply:
        return await reply.text()

def plain():
    connection.request("GET", "/side")
    return connection.getresponse().read().decode()

session, connection = loop.run_until_complete(opened()), http.client.HTTPSConnection(URL.split("/")[2])
one, two, three, pooled = httpx.Client(), httpx.Client(http2=True), httpx.AsyncClient(), requests.Session()
pooled.verify = os.environ["SSL_CERT_FILE"]
CHILD = [sys.executable, "-I", "-c", f"import urllib.request as u; print(u.urlopen({URL!r}).read().decode(), end='')"]

def everyone():
    return {
        one.get(URL).text, two.get(URL).text, loop.run_until_complete(three.get(URL)).text, pooled.get(URL).text,
        loop.run_until_complete(fetched()), plain(), subprocess.check_output(CHILD, text=True, env=dict(os.environ)),
    }
"""


def run(project, source: str, code: int = 0, **env: str):
    project.write("script.py", source)
    return project.playhead.direct([sys.executable, "script.py"], code=code, env=env)


def test_connections_pooled_before_a_replay_are_not_used_in_it_and_all_is_as_before_after_it(project, origin):
    project.write("clients.py", CLIENTS)
    origin.on("/side", whole(b"recorded"))
    project.playhead.record([sys.executable, "-c", "import clients; clients.everyone()"], env={"TZ": "Asia/Tokyo"})
    origin.on("/side", whole(b"origin"))
    source = """
        import os, random, socket, threading, time
        import clients, httpx, playhead

        def state():
            return dict(os.environ), random.getstate(), time.strftime("%z"), os.popen("env").read()

        assert clients.everyone() == {"origin"}
        before = state()
        for _ in range(2):
            with playhead.replay("last"):
                assert clients.everyone() == {"recorded"}
                assert time.strftime("%z") == "+0900"
                built_inside = httpx.Client()
            assert [sorted(each) for each in state()[3:]] == [sorted(each) for each in before[3:]]
            assert state()[:3] == before[:3]
            assert clients.everyone() == {"origin"} == {built_inside.get(clients.URL).text}
        assert "playhead" not in [thread.name for thread in threading.enumerate()]
    """
    run(project, source)


def test_a_script_gets_the_seeds_and_the_clock_and_hears_of_what_it_swallowed(project, plain_origin):
    project.write(
        "dice.py",
        """
        import os, random, requests
        def main():
            return requests.post(os.environ["BROKER"] + "/orders", json={"roll": random.random()}).status_code
        """,
    )
    project.playhead.env["REQUESTS_CA_BUNDLE"] = project.playhead.env["SSL_CERT_FILE"]
    project.playhead.record([sys.executable, "-c", "import dice; dice.main()"])
    source = f"""
        import contextlib, socket, time
        from datetime import datetime
        import dice, freezegun, playhead, pytest

        with freezegun.freeze_time("2001-02-03"), playhead.replay("last", pace=1) as replay:
            assert dice.main() == 200 and datetime.now().year == 2001
        assert replay.calls()[0].outcome == "exact"

        began = time.time()
        with playhead.replay("last", clock="recorded", partial=True):
            assert time.time() < began
        assert time.time() > began

        with pytest.raises(AssertionError, match="went round the proxy"), playhead.replay("last", partial=True):
            with contextlib.suppress(OSError):
                socket.create_connection(("127.0.0.1", {plain_origin.port}))

        with pytest.raises(KeyError) as caught, playhead.replay("last"):
            raise KeyError("own")
        assert "never asked for" in caught.value.__notes__[0]

        with playhead.replay("last", until="POST *"):
            dice.main()
            assert dice.main() != 200
    """
    with project.playhead.offline():
        run(project, source)


def test_a_client_that_took_a_corporate_proxy_from_the_environment_is_served_too(project, listeners):
    project.incident()
    listeners.append(corporate := CorporateProxy({}))
    source = """
        import agent, playhead
        with playhead.replay("incident.playhead"):
            agent.main()
    """
    with project.playhead.offline():
        run(project, source, HTTPS_PROXY=f"http://127.0.0.1:{corporate.port}")


def test_the_control_port_is_reached_directly_and_until_ends_an_agent_quietly(project):
    project.write(
        "waits.py",
        """
        import http.client, os, sys, time, urllib.request
        control = http.client.HTTPConnection(os.environ["PLAYHEAD_URL"].removeprefix("http://"))
        control.request("GET", "/v1/mode")
        print(control.getresponse().status)
        urllib.request.urlopen(os.environ["BROKER"] + "/orders").read()
        if os.environ["PLAYHEAD_MODE"] == "replay":
            time.sleep(60)
        """,
    )
    command = [sys.executable, "waits.py"]
    project.playhead.record(command)
    shown = project.playhead.show()
    assert len(shown["steps"]) == 1 and not shown["notes"]
    options = ["--until", "GET *", "--isolation", "guard"]
    assert project.playhead.replay(command, options=options, env={"PYTHONUNBUFFERED": ""}).stdout == "200\n"


def test_nothing_holds_on_to_a_replay_that_is_over(project):
    project.incident()
    source = """
        import gc, agent, playhead
        for _ in range(4):
            with playhead.replay("incident.playhead"):
                agent.main()
        gc.collect()
        from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
        print(sum(type(each) is ReplayCoordinator for each in gc.get_objects()))
    """
    # mitmproxy's global state has the latest.
    assert int(run(project, source).stdout) <= 1


def test_a_pinned_boundary_does_not_run_while_its_module_is_imported(project):
    tools = """
        from helpers import mail

        def wipe(path):
            print("wiping")
            return path

        DONE = wipe("/data"), mail()
    """
    project.write("tools.py", tools)
    project.write("helpers.py", "def mail():\n    print('mailing')\n    return 1\n")
    options = ["--boundary=tools:wipe", "--boundary=tools:mail"]
    assert project.playhead.record([sys.executable, "-c", "import tools"], options=options).lines == [
        "wiping",
        "mailing",
    ]
    source = """
        import playhead
        with playhead.replay("last"):
            import tools
        print(tools.DONE)
        tools.wipe("/other"), tools.mail()
    """
    assert run(project, source).lines == ["('/data', 1)", "wiping", "mailing"]


def test_nothing_is_sent_on_a_connection_that_was_opened_before_the_replay(project):
    project.incident()
    source = """
        import contextlib, socket
        from unittest import mock
        import playhead, pytest

        server = socket.create_server(("127.0.0.1", 0))
        client, address = socket.create_connection(server.getsockname()), "%s:%d" % server.getsockname()
        accepted = server.accept()[0]
        with pytest.raises(AssertionError, match=f"allow='{address}'"), playhead.replay("last", partial=True):
            with contextlib.suppress(OSError):
                client.sendall(b"FLUSHALL ")
        with playhead.replay("last", partial=True, allow=address), mock.patch("os.fstat", side_effect=OSError):
            client.sendall(b"allowed ")
            accepted.sendall(b"OK")
        client.sendall(b"afterwards")
        client.shutdown(socket.SHUT_WR)
        print(accepted.makefile().read())
    """
    assert run(project, source).lines == ["allowed afterwards"]


SHIM_WITH_NO_VARIABLES = """
import subprocess, sys
from playhead_proxy.mcp.parent_run import ParentRun

server = "import socket; socket.create_connection(('127.0.0.1', {})).close()"
for port in sys.argv[1:]:
    command = [sys.executable, "-c", server.format(port)]
    print(subprocess.run(command, env=ParentRun.find().for_live_server()).returncode)
"""


def test_a_live_mcp_server_is_behind_the_network_guard_of_a_block(playhead):
    playhead.record(["true"], options=["--name", "empty"])
    with socket.create_server(("127.0.0.1", 0)) as allowed, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [each.getsockname()[1] for each in (allowed, other)]
        shim = [sys.executable, "-c", SHIM_WITH_NO_VARIABLES, *map(str, ports)]
        block = (
            "import playhead, subprocess\n"
            f"with playhead.replay('empty', allow='127.0.0.1:{ports[0]}'):\n"
            f"    subprocess.run({shim!r}, env={{}})"
        )
        result = playhead.spawn([sys.executable, "-c", block]).finish()

    assert result.stdout.split() == ["0", "1"]
    assert f"permit it with allow='127.0.0.1:{ports[1]}'" in result.stderr
