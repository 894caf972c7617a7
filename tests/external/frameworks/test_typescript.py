"""examples/frameworks/typescript, compiled and run by Node. Stand-ins answer for api.openai.com and the shop.

With RECORD_AGAIN=1, the last test first records the example's committed fixture anew.
"""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from playhead_proxy.formats.fixture.reader import load
from playhead_proxy.formats.fixture.writer import dump
from playhead_proxy.model import Pins
from tests.external.frameworks.example_run import ExampleRun
from tests.external.frameworks.hosted import host
from tests.external.frameworks.scripted import Call, ScriptedModel
from tests.harness.manual import Reader
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED

ROOT = Path(__file__).parents[3]
EXAMPLE = Path("examples/frameworks/typescript")
REFUND = "POST shop.test/refunds"
SHOP_KEY = "shop-" + "7f3a9c1e5b2d8046"
# These describe the machine that recorded. The agent sends no path, so matching has no use for them.
LOCAL_PINS = {"command", "cwd", "home", "temp", "commit", "dirty"}


@pytest.fixture(scope="session")
def node_modules():
    subprocess.run(["make", "--silent", f"{EXAMPLE}/node_modules/.installed"], cwd=ROOT, check=True)
    return ROOT / EXAMPLE / "node_modules"


@pytest.fixture
def origins(playhead, make_origin, listeners):
    return host(playhead, make_origin, listeners, "api.openai.com", "shop.test")


@pytest.fixture
def shop(origins):
    shop = origins[1]
    # The parcel's answer waits for the policy's request, so the tools must have run in parallel.
    parcel = whole({"status": "in transit", "days_late": 6})
    policy = whole({"text": "An order that is five days late may be refunded."})
    shop.on("/parcels/A-1", in_turn(shop.gate("both"), parcel))
    shop.on("/policies/delays", in_turn(shop.opens("both"), policy))
    shop.on("/refunds", whole({"status": "paid"}), whole({"status": "refused"}))
    return shop


@pytest.fixture
def desk(playhead, origins, shop, copy_example, node_modules):
    model = ScriptedModel(origins[0])
    model.on("Where", [Call("track", order="A-1"), Call("policy", topic="delays")], "It is late, sorry: {serial}.")
    model.on("refund", [Call("refund", order="A-1", euros=15)], "Paid, reference {serial}.")
    (copy_example("typescript") / "node_modules").symlink_to(node_modules)
    playhead.env["NPM_CONFIG_UPDATE_NOTIFIER"] = "false"
    build(playhead)
    return ExampleRun(playhead, ["node", "dist/agent.js"], {**model.credentials, "SHOP_API_KEY": SHOP_KEY})


def in_turn(*handlers):
    async def handle(exchange):
        for handler in handlers:
            await handler(exchange)

    return handle


def build(playhead):
    playhead.direct(["npm", "run", "build"])


@pytest.mark.timeout(600)
def test_streams_and_parallel_tools_replay_ten_times_with_no_origin_and_no_key(desk, playhead):
    recorded = desk.record()
    assert "Paid, reference" in recorded.stdout
    assert sorted(step["kind"] for step in playhead.steps()) == ["http"] * 3 + ["llm"] * 4
    for _ in range(10):
        assert desk.replay().stdout == recorded.stdout
    assert SHOP_KEY.encode() not in playhead.everything_stored()


def test_a_changed_tool_argument_is_caught(desk, playhead):
    desk.record()
    desk.edit("euros * 100", "euros * 1000", "agent.ts")
    build(playhead)
    replayed = desk.replay(code=DIVERGED)
    assert [step["outcome"] for step in desk.played(REFUND)] == ["miss"]
    assert "body.cents" in replayed.stderr and "15000" in replayed.stderr


def test_one_request_runs_live_as_a_cut_point(desk, playhead, origins, shop):
    desk.record()
    model_calls, shop_calls = len(origins[0].requests), len(shop.requests)
    options = ["--live", REFUND, "--until", REFUND, "--report", "report.json"]
    playhead.cli("replay", "last", *options, "--", *desk.command, *desk.messages, env={"SHOP_API_KEY": SHOP_KEY})
    assert [step["outcome"] for step in desk.played(REFUND)] == ["changed"]
    [live] = shop.requests[shop_calls:]
    assert (live.json(), live.header("authorization")) == ({"order": "A-1", "cents": 1500}, f"Bearer {SHOP_KEY}")
    assert len(origins[0].requests) == model_calls


def test_npm_test_replays_the_committed_fixture_with_no_store_and_fails_on_a_change(desk, playhead):
    if os.environ.get("RECORD_AGAIN"):
        desk.record()
        recording = load(playhead.cli("export", "last", "-o", "-").stdout)
        pins = {name: value for name, value in recording.run.pins.to_stored().items() if name not in LOCAL_PINS}
        for folder in (ROOT / EXAMPLE, playhead.cwd):
            (folder / "refund.playhead").write_text(
                dump(replace(recording, run=replace(recording.run, pins=Pins.from_stored(pins))))
            )
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{playhead.env['PATH']}", "PLAYHEAD_STORE": "empty"}
    with playhead.offline():
        assert "Paid, reference" in playhead.direct(["npm", "test"], env=env).stdout
        desk.edit("refund late ones", "refund them all", "agent.ts")
        build(playhead)
        playhead.direct(["npm", "test"], env=env, code=DIVERGED)


def test_the_page(desk, playhead):
    with Reader(playhead, "integrations/typescript", env=desk.credentials) as reader:
        reader.swaps = {"npm ci && ": "", "=... ": f"={SHOP_KEY} "}
        assert "Paid, reference" in reader.follow(2).stdout
        assert "changed: " in reader.follow(3).stderr
