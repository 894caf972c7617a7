"""Each Node client records and replays as it is."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.harness.corporate_proxy import CorporateProxy

HERE = Path(__file__).parent
PATHS = ["/fetch", "/fetch", "/https", "/http", "/own-bundle", "/no-agent", "/http2", *["/v1/chat/completions"] * 2]

pytestmark = pytest.mark.skipif(not (HERE / "node_modules").exists(), reason="run `npm ci` in tests/e2e/clients")


def test_fetch_https_and_openai_replay_though_no_proxy_is_inherited(playhead, provider, make_origin, plain_origin):
    named = make_origin(host="localhost")
    agent = ["node", str(HERE / "agent.mjs"), f"https://localhost:{named.port}", plain_origin.url]

    recorded = playhead.roundtrip(agent, env={"no_proxy": "*", "NO_PROXY": "*"})
    guarded = playhead.replay(agent, options=["--isolation", "guard"])

    assert guarded.stdout == recorded.stdout
    assert len(set(recorded.lines)) == len(PATHS)
    assert [urlsplit(step["input"]["url"]).path for step in playhead.steps()] == PATHS
    assert plain_origin.requests[1].header("host") == f"localhost:{plain_origin.port}"
    assert playhead.steps()[3]["input"]["url"] == f"{plain_origin.url}/http"
    assert "unrecorded" not in recorded.stderr


def test_they_are_recorded_behind_a_corporate_proxy(playhead, provider, origin, plain_origin, listeners):
    listeners.append(proxy := CorporateProxy({each.address: each.port for each in (origin, plain_origin)}))

    playhead.record(["node", str(HERE / "agent.mjs"), origin.url, plain_origin.url], env={"ALL_PROXY": proxy.url})

    assert [step["output"]["status"] for step in playhead.steps()] == [200] * len(PATHS)
    assert proxy.connections == origin.connections + plain_origin.connections
