"""A sidecar that many agents share: whose run a request is, how runs end, and what happens when the store fails."""

import json
import os
import re
import resource
import signal
import ssl
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from playhead_proxy.server.authority import Authority
from tests.harness.origin import SSE, stall, stream, whole

TOKEN = "sidecar-" + "Zk3q9XbT7mWp"


@pytest.fixture
def through(playhead):
    """A client that has only the sidecar's address, with or without a name in it."""
    clients = []

    def client(sidecar, user=""):
        if not clients:
            clients.append(ssl.create_default_context(cadata=Authority.open(playhead.store).certificate.decode()))
        clients.append(
            httpx.Client(proxy=sidecar.proxy.replace("//", f"//{user}@" if user else "//"), verify=clients[0])
        )
        return clients[-1]

    yield client
    for each in clients[1:]:
        each.close()


def control(sidecar, method, path, **more):
    return httpx.request(method, sidecar.control + path, trust_env=False, **more)


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def converse(client, url, order):
    messages = [{"role": "user", "content": f"Refund order {order}."}]
    answers = []
    for _ in range(2):
        reply = client.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": messages}, headers=KEY)
        messages += [reply.json()["choices"][0]["message"], {"role": "user", "content": "Go on."}]
        answers += [messages[-2]["content"], client.post(f"{url}/refunds", json={"order": order}).text]
    return answers


def one_conversation(url, order):
    with httpx.Client() as client:
        print(json.dumps(converse(client, url, order)))


KEY = {"Authorization": "Bearer sk-" + "proj-" + "Tq7Lm2Xv" * 6}


def test_forty_agents_with_only_a_proxy_address_are_all_kept_and_one_replays(playhead, provider, origin, through):
    sidecar = playhead.serve()
    clients = [through(sidecar, f"agent-{n}:x" if n % 2 else "") for n in range(40)]
    with ThreadPoolExecutor(40) as pool:
        answers = list(pool.map(lambda n: converse(clients[n], origin.url, 88200 + n), range(40)))
    sidecar.stop()

    steps = {run["name"]: run["steps"] for run in playhead.runs()}
    assert steps == {"ambient": 80} | {f"agent-{n}": 4 for n in range(1, 40, 2)}
    for n, name in ((31, "agent-31"), (30, "ambient")):
        (found,) = json.loads(playhead.cli("ls", "--json", "--grep", f"order {88200 + n}").stdout)
        replayed = playhead.replay(one_conversation, origin.url, 88200 + n, run=found["id"])
        assert (found["name"], json.loads(replayed.stdout)) == (name, answers[n])


def test_a_header_beats_the_proxy_user_which_beats_the_trace_and_none_reaches_the_origin(playhead, origin, through):
    sidecar = playhead.serve()
    trace = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    through(sidecar, "user:x").get(origin.url, headers={"X-Playhead-Run": "header", **trace})
    through(sidecar, "user:x").get(origin.url, headers=trace)
    through(sidecar).get(origin.url, headers=trace)
    assert control(sidecar, "POST", "/v1/runs", json={"name": "user", "labels": {"ticket": "7"}}).status_code == 201
    assert [run["name"] for run in control(sidecar, "GET", "/v1/runs").json()] == [
        "header",
        "user",
        f"trace-{'ab' * 16}",
    ]

    ended = control(sidecar, "POST", "/v1/runs/user/end").json()

    assert (ended["status"], ended["steps"], ended["labels"], ended["stored"]) == ("complete", 1, {"ticket": "7"}, True)
    assert playhead.show("user")["status"] == "complete"
    assert control(sidecar, "POST", "/v1/runs/user/end").status_code == 404
    assert not [name for request in origin.requests for name, _ in request.headers if "playhead" in name.lower()]


def test_an_execution_that_spans_two_ambient_cuts_replays_from_either_with_its_fresh_ids(playhead, origin, through):
    def agent(url):
        print(httpx.post(f"{url}/a", json={"session": str(uuid.uuid4())}).text, httpx.get(f"{url}/b").text)

    sidecar = playhead.serve("--idle", "0.3s")
    first = through(sidecar).post(f"{origin.url}/a", json={"session": str(uuid.uuid4())}).text
    sidecar.process.expect("recorded 1 step")
    second = through(sidecar).get(f"{origin.url}/b").text
    sidecar.stop()

    runs = playhead.runs()
    assert [(run["name"], run["status"]) for run in runs] == [("ambient", "complete")] * 2
    for run in runs:
        assert playhead.replay(agent, origin.url, run=run["id"]).lines == [f"{first} {second}"]


def test_each_execution_has_its_own_cursor_options_and_report(playhead, origin, through):
    origin.on("/poll", whole("queued"), whole("done"))
    playhead.record(["curl", "-s", f"{origin.url}/poll", f"{origin.url}/poll"])
    with playhead.offline():
        sidecar = playhead.serve("--replay", "last")
        asked = {"name": "c", "fault": ["*/poll#1=503"], "check": ["steps[0].output.status == `503`"]}
        assert control(sidecar, "POST", "/v1/runs", json=asked).status_code == 201
        refused = control(sidecar, "POST", "/v1/runs", json={"name": "d", "live": ["nothing"]})
        replies = [through(sidecar, f"{name}:x").get(f"{origin.url}/poll") for name in "abaac"]
        a, b, c = (control(sidecar, "POST", f"/v1/runs/{name}/end").json() for name in "abc")

    assert [reply.text if reply.is_success else reply.status_code for reply in replies] == [
        "queued",
        "queued",
        "done",
        422,
        503,
    ]
    assert [step["outcome"] for step in a["steps"]] == ["exact", "exact", "miss"]
    assert (a["diverged"], b["diverged"], b["unplayed"], c["diverged"]) == (True, True, [2], False)
    assert (refused.status_code, "selects no step" in refused.json()["error"]) == (400, True)
    assert "playhead_misses_total 1\n" in control(sidecar, "GET", "/metrics").text


def test_sigterm_lets_a_call_finish_but_does_not_wait_for_a_subscription(playhead, origin, through):
    origin.on("/slow", stream(b"first ", origin.opens("begun"), origin.gate("rest"), b"rest", headers={}))
    origin.on("/events", stream(b"data: hello\n\n", stall, headers=SSE))
    sidecar = playhead.serve("--drain", "10m")
    with through(sidecar).stream("GET", f"{origin.url}/events") as events, ThreadPoolExecutor() as pool:
        next(lines := events.iter_lines())
        slow = pool.submit(through(sidecar).post, f"{origin.url}/slow")
        through(sidecar).get(f"{origin.url}/wait/begun")
        sidecar.process.signal(signal.SIGTERM)
        until(lambda: control(sidecar, "GET", "/readyz").status_code == 503)
        assert control(sidecar, "GET", "/healthz").json()["status"] == "draining"
        origin.open("rest")
        assert (slow.result().text, sidecar.process.wait().code) == ("first rest", 0)
        del lines

    assert sorted(playhead.failures(), key=str) == [None, None, "open"]


def limit_files(sidecar, size):
    """As far as the sidecar can tell, a full disk."""
    psutil.Process(sidecar.process._child.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_traffic_flows_while_the_store_fails_and_the_gap_is_marked_once_it_works(playhead, origin, through):
    origin.on("/big", whole(os.urandom(500_000)))
    sidecar = playhead.serve()
    client = through(sidecar)
    client.get(f"{origin.url}/before")
    limit_files(sidecar, 8192)

    assert len(client.get(f"{origin.url}/big").content) == 500_000
    until(
        lambda: (
            control(sidecar, "GET", "/healthz").json() == {"status": "degraded", "mode": "record", "failing": ["store"]}
        )
    )
    metrics = control(sidecar, "GET", "/metrics").text
    limit_files(sidecar, resource.RLIM_INFINITY)
    client.get(f"{origin.url}/after")
    until(lambda: control(sidecar, "GET", "/healthz").json()["status"] == "ok")
    sidecar.stop()

    run = playhead.show()
    assert "playhead_healthy 0\n" in metrics
    assert re.search(r"playhead_store_failures_total [1-9]", metrics)
    assert [step["name"].rpartition("/")[2] for step in run["steps"]] == ["before", "after"]
    assert "gap" in [note["kind"] for note in run["notes"]]


def test_a_strict_sidecar_refuses_what_it_cannot_record(playhead, origin, through):
    sidecar = playhead.serve("--strict")
    client = through(sidecar)
    assert client.get(f"{origin.url}/before").status_code == 200
    limit_files(sidecar, 8192)

    assert client.get(f"{origin.url}/during").status_code == 503
    assert [request.path for request in origin.requests] == ["/before"]
    until(lambda: control(sidecar, "GET", "/readyz").status_code == 503)
    limit_files(sidecar, resource.RLIM_INFINITY)
    until(lambda: control(sidecar, "GET", "/readyz").status_code == 200)


def test_a_store_that_does_not_open_stops_only_a_strict_sidecar(playhead, plain_origin):
    playhead.store.write_text("a file, where the store's folder should be")
    sidecar = playhead.serve()

    assert httpx.get(plain_origin.url, proxy=sidecar.proxy).status_code == 200
    assert control(sidecar, "GET", "/healthz").json()["failing"] == ["store"]
    assert sidecar.stop().code == 0
    playhead.cli("serve", "--strict", "--listen", "127.0.0.1:0", "--control", "127.0.0.1:0", code=2)


def test_a_token_guards_both_ports_and_is_not_stored(playhead, origin, through):
    sidecar = playhead.serve(env={"PLAYHEAD_TOKEN": TOKEN})

    with pytest.raises(httpx.ProxyError, match="407"):
        through(sidecar, "me:wrong").get(origin.url)
    assert through(sidecar, f"me:{TOKEN}").get(origin.url).status_code == 200
    statuses = [control(sidecar, "GET", path).status_code for path in ("/metrics", "/v1/runs", "/v1/mode", "/healthz")]
    assert statuses == [401, 401, 401, 200]
    assert control(sidecar, "GET", "/v1/runs", headers={"Authorization": f"Bearer {TOKEN}"}).json()[0]["name"] == "me"
    assert TOKEN not in sidecar.stop().stderr
    assert (len(origin.requests), TOKEN.encode() in playhead.everything_stored()) == (1, False)


def test_a_web_page_cannot_use_the_control_port(playhead):
    sidecar = playhead.serve()
    for headers in ({"Origin": "https://site.test"}, {"Host": "rebound.test:8081"}):
        assert control(sidecar, "GET", "/v1/runs", headers=headers).status_code == 403


def test_logs_can_be_json_and_old_runs_are_removed_but_kept_ones(playhead, plain_origin):
    for label in ("keep=true", "other=true"):
        playhead.record(["curl", "-s", plain_origin.url], options=["--name", label, "--label", label])
    ports = ["--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"]
    sidecar = playhead.start("serve", *ports, "--log-format", "json", "--max-age", "0.01s", "--publish-ca", "shared")
    ready = json.loads(sidecar.expect(r"(\{.*\"ready\".*\})\n")[1])

    assert playhead.cli("health", "--ready", "--control", ready["control"].removeprefix("http://")).lines
    until(lambda: [run["name"] for run in playhead.runs()] == ["keep=true"])
    sidecar.signal(signal.SIGTERM)

    assert all(
        {"time", "level", "event", "message"} <= json.loads(line).keys() for line in sidecar.wait().stderr.splitlines()
    )
    assert sorted(path.name for path in (playhead.cwd / "shared").iterdir()) == ["bundle.pem", "playhead.pem"]
    playhead.cli("health", "--control", ready["control"].removeprefix("http://"), code=1)


def test_a_named_run_carries_the_sign_in_and_no_other_ambient_call(playhead, origin, through):
    sidecar = playhead.serve()
    through(sidecar).post(f"{origin.url}/oauth", data={"grant_type": "client_credentials"})
    through(sidecar).post(f"{origin.url}/refunds", json={"order": 17})
    through(sidecar, "named:x").get(f"{origin.url}/own")
    sidecar.stop()

    assert [step["name"].rpartition("/")[2] for step in playhead.steps("named")] == ["oauth", "own"]


def test_a_named_run_has_its_boundaries_and_the_requests_inside_them(playhead, origin):
    def agent(url):
        import urllib.request

        import playhead

        def fetch(path):
            return urllib.request.urlopen(url + path).read().decode()

        print(fetch("/outside"), playhead.boundary(name="tool")(lambda: fetch("/inside"))())

    def run_behind(sidecar):
        named = playhead.client_env(sidecar) | {"HTTPS_PROXY": sidecar.proxy.replace("//", "//my%20run:x@")}
        return playhead.direct(agent, origin.url, env=named | {"PLAYHEAD_URL": sidecar.control}).stdout, sidecar.stop()

    recorded, _ = run_behind(playhead.serve())
    assert [(run["name"], run["steps"]) for run in playhead.runs()] == [("my run", 3)]
    replayed, sidecar = run_behind(playhead.serve("--replay", "last"))
    assert replayed == recorded and "2 exact" in sidecar.stderr and "diverged" not in sidecar.stderr


def test_a_secret_in_dotenv_is_not_stored_though_a_variable_of_its_name_is_set(playhead, origin, through):
    in_file = "kV8r" + "Tq2mXw9zLp4N"
    (playhead.cwd / ".env").write_text(f"SHOP_PASSWORD={in_file}\n")
    origin.on("/note", whole("noted"))
    sidecar = playhead.serve(env={"SHOP_PASSWORD": "Hb3n" + "Yc7dRf5gJs1A"})
    through(sidecar).post(f"{origin.url}/note", content=f"It is {in_file}.")
    sidecar.stop()

    assert len(playhead.steps()) == 1
    assert in_file.encode() not in playhead.everything_stored()
