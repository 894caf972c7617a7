"""examples/frameworks/mcp, with the official SDK: over stdio and HTTP, with a session and without."""

import json
import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.external.frameworks.example_run import WRITES_SHOW
from tests.external.frameworks.scripted import Call
from tests.harness.manual import Reader
from tests.harness.playhead import DIVERGED

pytestmark = [pytest.mark.timeout(900), pytest.mark.parametrize("mode", ["auto", "legacy"])]

TURNS = ["What do ACME and GLOBEX cost?", "Buy three of the cheaper."]


class Broker:
    """Over stdio, the agent starts it."""

    def __init__(self, playhead, python, transport):
        self._playhead, self._python, self._process, self.port = playhead, python, None, None
        if transport == "http":
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.port = free.getsockname()[1]
            playhead.env["BROKER_URL"] = f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        if self.port:
            self._process = self._playhead.spawn([self._python, "broker.py", str(self.port)])
            while True:
                with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                    return
                time.sleep(0.1)

    def stop(self):
        if self._process:
            self._process.end()


@pytest.fixture(params=["stdio", "http"])
def broker(request, playhead, python, copy_example):
    copy_example("mcp")
    started = Broker(playhead, python, request.param)
    started.start()
    return started


@pytest.fixture
def agent(playhead, python, model, broker, mode):
    playhead.env |= {"MCP_MODE": mode, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{playhead.env['PATH']}"}
    model.on("cost", [Call("get_quote", symbol="ACME"), Call("get_quote", symbol="GLOBEX")], "GLOBEX, {serial}.")
    model.on("Buy", [Call("place_order", symbol="GLOBEX", shares=3)], "Bought, {serial}.")
    return [python, "agent.py", *TURNS]


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_conversation_replays_ten_times_with_no_server(playhead, model, broker, agent):
    recorded = playhead.record(agent, env=model.credentials)
    assert "asking for ACME: 101.5" in recorded.lines
    assert "for real" not in recorded.stderr
    tools = [step["name"] for step in playhead.steps() if step["kind"] == "tool"]
    assert tools == ["get_quote", "get_quote", "place_order"]
    broker.stop()
    (playhead.cwd / "broker.py").unlink()
    for _ in range(10):
        assert playhead.replay(agent, options=WRITES_SHOW).stdout == recorded.stdout
    assert (playhead.cwd / "orders.txt").read_text() == "GLOBEX 3\n"


def test_calls_may_swap_their_ids_and_one_may_run_live_but_a_changed_argument_is_caught(playhead, model, broker, agent):
    recorded = playhead.record(agent, env=model.credentials)
    live = [*WRITES_SHOW, "--live", "get_quote", "--report", "report.json"]
    assert playhead.replay(agent, options=live).stdout == recorded.stdout
    steps = json.loads((playhead.cwd / "report.json").read_text())["steps"]
    assert [step["outcome"] for step in steps if step["name"] == "get_quote"] == ["live", "live"]
    assert (playhead.cwd / "orders.txt").read_text() == "GLOBEX 3\n"

    source = playhead.cwd / "agent.py"
    gathered = "await asyncio.gather(*(use_tool(broker, call) for call in reply.tool_calls))"
    edit(source, gathered, f"({gathered.replace('tool_calls', 'tool_calls[::-1]')})[::-1]")
    assert playhead.replay(agent).stdout == recorded.stdout

    edit(source, "json.loads(call.function.arguments)", "json.loads(call.function.arguments.replace('3', '3000'))")
    missed = playhead.replay(agent, code=DIVERGED).stderr
    assert "place_order differs from step" in missed
    assert "3000" in missed


def test_the_page(playhead, python, model, agent, broker):
    with Reader(playhead, "integrations/mcp", python=python, env=model.credentials) as reader:
        reader.skip("pip install")
        assert reader.follow().stdout == reader.follow().stdout
        assert "get_quote" in reader.follow().stderr
