"""The middleware and `replay --inbound`, through the real commands."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.inbound.conftest import free_port
from tests.harness.playhead import DIVERGED, FAILED
from tests.harness.process import eventually


def test_a_request_is_a_run_that_replays_from_a_fixture_and_notices_a_changed_handler(playhead, shop):
    with shop.recording() as client:
        client.get("/healthz")
        recorded = client.post("/refund", json={"order": "88231"}).json()

    (run,) = json.loads(playhead.cli("ls", "--grep", "88231", "--json").stdout)
    assert (run["name"], run["status"], run["labels"]) == ("POST /refund", "complete", {"method": "POST"})
    assert not [each for each in playhead.runs() if "healthz" in each["name"]]
    _, request, *inner = playhead.steps(run["id"])
    assert (request["kind"], request["name"]) == ("inbound", "POST /refund")
    assert (request["input"]["body"], request["output"]["body"]) == ({"order": "88231"}, recorded)
    assert [step["parent"] for step in inner] == [request["index"]] * 2

    playhead.cli("export", run["id"], "-o", "refund.yaml")
    check = "steps[?kind=='inbound'] | [0].output.body.amount == `40`"
    same = shop.replay("--check", check, "--store", "empty", run="refund.yaml")
    replayed = json.loads(same.stdout)
    assert replayed["policy"] == recorded["policy"]
    assert replayed["id"] != recorded["id"]
    assert "saved this replay" not in same.stderr
    assert "ignored: DELETE" in same.stderr

    changed = shop.replay("--isolation", "guard", edit="currency", code=DIVERGED)
    assert "POST /refund was answered differently" in changed.stderr
    assert all(word in changed.stderr for word in ("body.currency", "EUR", "USD"))

    fixed = shop.replay("--live", "refund", "--report", "report.json", edit="refund")
    assert json.loads(fixed.stdout)["amount"] == 0
    outcomes = {
        step["name"]: step["outcome"] for step in json.loads((playhead.cwd / "report.json").read_text())["steps"]
    }
    assert (outcomes["POST /refund"], outcomes["refund"]) == ("changed", "changed")


def test_a_stream_stays_live_and_the_run_takes_in_the_work_that_follows_it(playhead, shop, origin):
    with shop.recording() as client:
        with client.stream("GET", "/stream") as reply:
            lines = reply.iter_lines()
            assert next(lines) == "first"
            origin.open("seen")
            assert list(lines) == ["second"]
        eventually(lambda: "/audit" in [request.path for request in origin.requests])
        origin.open("replied")
        eventually(lambda: playhead.show("GET /stream")["status"] == "complete")

    paths = {step["name"].rpartition("/")[2] for step in playhead.steps("GET /stream")}
    assert paths == {"token", "stream", "seen", "audit", "replied", "mail"}
    replayed = shop.replay()
    assert replayed.lines == ["first", "second"]
    assert "unplayed" not in replayed.stderr


def test_requests_that_overlap_are_separate_runs(playhead, shop):
    with shop.recording() as client, ThreadPoolExecutor() as pool:

        def ask(order, then):
            return client.get(f"/together/{order}", params={"then": then}, headers={"X-Playhead-Run": order}).json()

        assert list(pool.map(ask, "abc", "bca")) == list("abc")

    for order, then in ("ab", "bc", "ca"):
        paths = [step["name"].partition("/")[2] for step in playhead.steps(order)]
        assert paths == ["token", f"together/{order}", f"open/{order}", f"wait/{then}"]
    assert shop.replay(run="b").lines == ['"b"']


def test_no_credential_is_stored_and_a_replay_can_be_given_one(playhead, shop):
    token = "Bearer canary-bearer-9917"
    playhead.env["EXPECTED"] = token[::-1]
    with shop.recording() as client:
        reply = client.post(
            "/account?api_key=canary-query-3310",
            headers={"Authorization": token, "Cookie": "session=canary-cookie-4402"},
            json={"password": "canary-field-6650"},
        )
    assert "canary" in reply.json()["access_token"]
    assert "canary" in reply.cookies["session"]

    refused = shop.replay(code=DIVERGED)
    assert "--inbound-header 'authorization: ...'" in refused.stderr
    assert json.loads(shop.replay("--inbound-header", f"Authorization: {token}").stdout)["balance"] == 12
    assert b"canary" not in playhead.everything_stored()


def test_an_exception_and_a_disconnect_are_recorded_and_replayed(playhead, shop):
    with shop.recording() as client:
        with client.stream("GET", "/forever") as reply:
            assert next(reply.iter_lines()) == "first"
        assert client.get("/broken").status_code == 500

    assert "ValueError: no such ledger" in playhead.cli("show", "GET /broken").stdout
    assert playhead.failures("GET /forever")[-1] == "abandoned"
    assert shop.replay(run="GET /broken").lines == ["Internal Server Error"]
    assert shop.replay(run="GET /forever").lines == ["first"]


def test_an_id_that_came_with_the_request_is_not_taken_for_a_fresh_one(shop):
    with shop.recording() as client:
        client.post("/track", json={"id": "7d444840-9dc0-41d1-b245-5ffdce74fad2"})

    assert "the inbound request" in shop.replay(edit="id", code=DIVERGED).stderr


def test_each_mistake_with_inbound_is_named(playhead, shop):
    with shop.recording() as client:
        client.post("/refund", json={"order": "1"})
    outer = next(run["id"] for run in playhead.runs() if run["name"] != "POST /refund")
    url, quits, idles = (
        f"http://127.0.0.1:{free_port()}",
        ["false"],
        [sys.executable, "-c", "import time; time.sleep(99)"],
    )

    def complaint(command, *options, run="last", code=FAILED):
        return playhead.replay(command, run=run, options=options, code=code).stderr

    assert "add --inbound" in complaint(quits, code=DIVERGED)
    assert "has no inbound request" in complaint(quits, "--inbound", url, run=outer)
    assert "must be a loopback address" in complaint(quits, "--inbound", "http://shop.test")
    assert "exited with 1 before it listened" in complaint(quits, "--inbound", url)
    assert "always answers for real" in complaint(quits, "--inbound", url, "--fault", "kind:inbound=500")
    silent = complaint(idles, "--inbound", url, "--inbound-timeout", "0.2")
    assert "nothing listened" in silent
    assert "blocked" not in silent
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = f"http://127.0.0.1:{other.getsockname()[1]}"
        assert "another program listens" in complaint(idles, "--inbound", taken, "--isolation", "guard")
