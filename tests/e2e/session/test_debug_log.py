"""`--debug-log` and PLAYHEAD_DEBUG_LOG."""

import json
import os
import re
import sys
from importlib.metadata import version

import httpx

from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED, FAILED

KEY = "sk-proj-" + "Zk3Qm8Lp2Xv7Nt4Rb9Yc1Wd6Hf5Jg0Sa"
# Nothing marks these as secrets, so only leaving out all content keeps them out of the log.
PRIVATE = ("walnut", "quince", "medlar", "damson", "sloe")


def agent(url, word):
    headers = {"authorization": f"Bearer {os.environ['SHOP_API_KEY']}", "x-customer": "walnut"}
    print(httpx.post(f"{url}/orders?who=quince", json={"note": word}, headers=headers).status_code)


def in_order(text, *patterns):
    position = 0
    for pattern in patterns:
        found = re.compile(pattern).search(text, position)
        assert found, f"no {pattern!r} after position {position} in:\n{text}"
        position = found.end()


def test_the_log_tells_of_a_recording_and_its_replays_and_holds_no_secret(playhead, origin):
    origin.on("/orders", whole({"reply": "damson"}))
    playhead.env["SHOP_API_KEY"] = KEY
    command = [*playhead.command(agent, origin.url, "medlar"), f"--password={KEY[::-1]}"]
    recorded = playhead.cli("--debug-log", "debug.log", "record", "--", *command)
    logged = playhead.replay(agent, origin.url, "medlar", env={"PLAYHEAD_DEBUG_LOG": "debug.log"})
    unlogged = playhead.replay(agent, origin.url, "medlar")
    run = playhead.runs()[0]["id"]
    playhead.replay(agent, origin.url, "sloe", code=DIVERGED, env={"PLAYHEAD_DEBUG_LOG": "debug.log"})

    log = (playhead.cwd / "debug.log").read_text()
    in_order(
        log.splitlines()[0],
        re.escape(f"playhead {version('playhead')}"),
        "mitmproxy",
        re.escape(sys.version.split()[0]),
    )
    in_order(
        log,
        *("the command record", f"recording run {run}", f"recorded run {run}: 1 steps, exit code 0", "exiting with 0"),
        *("the command replay", f"replaying run {run}", "input 0.*Serve", "replayed faithfully: 1 exact"),
        *("the command replay", "input 0.*Refuse", "diverged: 1 miss", "saved the replay", "exiting with 123"),
    )
    assert [word for word in (KEY, KEY[::-1], *PRIVATE) if word in log] == []
    assert logged.stderr == unlogged.stderr
    assert len(recorded.stderr.splitlines()) == 1


def test_a_sidecar_writes_it_beside_its_own_log(playhead, origin):
    origin.on("/orders", whole("placed"))
    playhead.record(["curl", "-s", f"{origin.url}/orders"])
    words = "serve", "--replay", "last", "--log-format", "json", "--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"
    process = playhead.start(*words, env={"PLAYHEAD_DEBUG_LOG": "debug.log"})
    proxy = process.expect(r'"proxy": "(.+?)"')[1]
    playhead.direct(["curl", "-s", "-x", proxy, "--cacert", "/dev/null", "http://shop.test/orders?who=quince"])
    process.signal(15)
    lines = [json.loads(line) for line in process.wait().stderr.splitlines()]

    assert [(line["event"], line["level"]) for line in (lines[0], lines[-1])] == [
        ("ready", "info"),
        ("replayed", "warning"),
    ]
    assert list(lines[0]) == ["time", "level", "event", "message", "mode", "proxy", "control"]
    assert {line["level"] for line in lines} == {"info", "warning"}
    log = (playhead.cwd / "debug.log").read_text()
    in_order(log, "the command serve", "replaying run", "sidecar event: ready", "isolation none: the replay diverged")
    assert "quince" not in log


def test_pytest_writes_it_and_shows_no_log_without_it(playhead, origin):
    origin.on("/orders", whole("placed"))
    test = f"import httpx\n\ndef test_order(playhead):\n    httpx.get('{origin.url}/orders')\n"
    (playhead.cwd / "test_it.py").write_text(test)
    pytest = [sys.executable, "-m", "pytest", "-rA", "-p", "no:cacheprovider"]
    for _ in range(2):
        playhead.direct(pytest, env={"PLAYHEAD_DEBUG_LOG": "debug.log"})

    log = (playhead.cwd / "debug.log").read_text()
    in_order(log, "mitmproxy", "recorded run", "mitmproxy", "replaying run", "replayed faithfully: 1 exact")
    assert "Captured" not in playhead.direct(pytest).stdout


def test_secrets_in_options_names_paths_and_errors_stay_out_of_it(playhead, origin):
    playhead.env |= {"SHOP_API_KEY": KEY, "PLAYHEAD_DEBUG_LOG": "debug.log"}
    (playhead.cwd / "playhead.toml").write_text("partial = true")
    playhead.record(agent, f"{origin.url}/{KEY}/medlar", "", options=["--name", "walnut", "--label", "who=quince"])
    options = ["--inbound-header", f"Authorization: {KEY}", "--fault", "damson=503"]
    playhead.replay(["true", "sloe"], options=options, code=FAILED)

    log = (playhead.cwd / "debug.log").read_text()
    in_order(log, r"settings: \S+playhead.toml", "the hook runs in Python", "options: .*fault.*partial.*inbound_header")
    in_order(log, "failed with PlayheadError", r"inbound\.py", "exiting with 125")
    assert [word for word in (KEY, *PRIVATE) if word in log] == []


def test_a_file_that_cannot_be_written_stops_the_command(playhead):
    result = playhead.cli("--debug-log", "no/such/folder.log", "record", "--", "true", code=FAILED)
    assert "cannot write the debug log to" in result.stderr
