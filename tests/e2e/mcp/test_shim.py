"""`playhead mcp`, between a hand-written server and a client that passes on little of its environment."""

import json
import os
import shutil
import sys

import httpx
import pytest

from tests.e2e.isolation import machines
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED, FAILED

SERVER = """
import json, os, sys, urllib.request

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

print("server started", file=sys.stderr)
heard = []
for line in sys.stdin:
    asked = json.loads(line)
    heard.append(asked["method"])
    params = asked.get("params", {})
    if params.get("name") == "crash":
        sys.exit(7)
    elif params.get("name") == "fail":
        send(id=asked["id"], error={"code": -32602, "message": "no such thing", "data": {"$type": 1}})
    elif params.get("name") == "fetch":
        send(id=asked["id"], result={"got": urllib.request.urlopen(params["arguments"]["text"]).read().decode()})
    elif params.get("name") == "confess":
        words = os.environ["BROKER_API_KEY"], os.environ["PIN"], *sys.argv[1:]
        send(id=asked["id"], result={"said": " ".join(words)})
    elif params.get("name") == "remove":
        send(id=asked["id"], result={"got": os.remove(params["arguments"]["text"])})
    elif params.get("name") == "sample":
        send(id=0, method="sampling/createMessage")
        send(id=asked["id"], result={})
    elif "name" in params:
        send(method="notifications/progress", params={"progressToken": params["_meta"]["progressToken"], "progress": 1})
        send(id=asked["id"], result={"echo": params["arguments"], "greeted": heard[:2]})
    elif "id" in asked:
        send(id=asked["id"], result={"serverInfo": {"name": "toy"}})
"""

CLIENT = """
import json, os, subprocess, sys

script = os.environ.get("SCRIPT", "toy.py")
command = [sys.executable, "-m", "playhead_proxy", "mcp", "--", sys.executable, script]
given = json.load(open("mcp.json")) if os.path.exists("mcp.json") else {}
passed = os.environ if "PASS_ALL" in os.environ else ("PATH", "SSL_CERT_FILE", "LANG", *given.get("pass", []))
env = {name: os.environ[name] for name in passed} | given.get("env", {})
command += given.get("args", [])
server = subprocess.Popen(command, env=env, cwd=given.get("cwd"), stdin=-1, stdout=-1, text=True)

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

def ask(method, **params):
    id = os.urandom(4).hex()
    send(id=id, method=method, params={**params, "_meta": {"progressToken": id}})
    for line in server.stdout:
        print(json.dumps(json.loads(line.replace(id, "ID")), sort_keys=True))
        if json.loads(line).get("id") == id:
            return

ask("initialize", clientInfo={"name": "client", "version": os.urandom(4).hex()})
send(method="notifications/initialized")
for word in sys.argv[1:]:
    tool, _, text = word.partition("=")
    ask("tools/call", name=tool, arguments={"text": text.format(**env)})
server.stdin.close()
print("exit", server.wait())
"""

STARTED = "server started"


@pytest.fixture
def client(playhead):
    (playhead.cwd / "toy.py").write_text(SERVER)
    (playhead.cwd / "client.py").write_text(CLIENT)
    return [sys.executable, "client.py"]


@pytest.mark.parametrize("isolation", [[], ["--isolation", "guard"]])
def test_results_progress_errors_and_a_crash_replay_without_the_server(playhead, client, isolation):
    calls = "echo=a", "fail", "crash"
    direct, recorded = playhead.direct(client, *calls), playhead.record(client, *calls)
    replayed = playhead.replay(client, *calls, options=isolation)
    assert direct.stdout == recorded.stdout == replayed.stdout
    assert direct.lines[-1] == "exit 7"
    assert [STARTED in each.stderr for each in (direct, recorded, replayed)] == [True, True, False]
    steps = [(step["kind"], step["name"]) for step in playhead.steps()]
    assert steps == [("http", "toy initialize"), ("tool", "echo"), ("tool", "fail"), ("tool", "crash")]


def test_a_miss_is_an_error_for_the_client_and_a_live_call_is_preceded_by_the_handshake(playhead, client):
    playhead.record(client, "echo=a", options=["--name", "first"])
    missed = playhead.replay(client, "echo=b", run="first", code=DIVERGED)
    assert "echo differs from step 2" in json.loads(missed.lines[1])["error"]["message"]
    assert STARTED not in missed.stderr

    live = playhead.replay(client, "echo=b", run="first", options=["--live", "echo"])
    result = json.loads(live.lines[-2])["result"]
    assert result == {"echo": {"text": "b"}, "greeted": ["initialize", "notifications/initialized"]}


def test_a_live_servers_own_request_is_a_miss_until_it_is_allowed(playhead, client, origin):
    origin.on("/price", whole(b"42"))
    live = ["--live", "fetch"]
    playhead.record(client, f"fetch={origin.url}/price", options=["--name", "first"])
    assert [step["name"] for step in playhead.steps()] == ["toy initialize", "fetch"]
    blocked = playhead.replay(client, f"fetch={origin.url}/price", run="first", options=live, code=DIVERGED)
    assert "/price was never recorded" in blocked.stderr
    allow = ["--allow", origin.url.partition("://")[2]]
    allowed = playhead.cli("replay", "first", *live, *allow, "--", *client, f"fetch={origin.url}/price")
    assert '"got": "42"' in allowed.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="it takes Linux to switch the stronger fences off")
def test_a_live_server_is_held_by_the_file_guard(playhead, client):
    (work := playhead.cwd / "work").touch()
    playhead.record(client, "remove=work")
    work.touch()
    replay = [
        sys.executable,
        "-m",
        "playhead_proxy",
        "replay",
        "last",
        "--live",
        "remove",
        "--",
        *client,
        "remove=work",
    ]

    replayed = playhead.spawn([*machines.without_landlock(), *replay]).finish()

    assert "files: guard" in replayed.stderr and STARTED in replayed.stderr
    assert work.exists() and replayed.code == DIVERGED


@pytest.mark.parametrize("passes_all", [False, True], ids=["a few variables", "the whole environment"])
def test_what_the_client_configured_counts_and_the_machines_variables_do_not(playhead, client, passes_all):
    def configure(desk):
        given = {"env": {"DESK": desk, "DB_PASS": "sesame"}, "pass": ["TOY_BOOK"]}
        (playhead.cwd / "mcp.json").write_text(json.dumps(given))

    playhead.env |= {"TOY_BOOK": "spot", "BUILD_NUMBER": "1"} | ({"PASS_ALL": "1"} if passes_all else {})
    configure("alice")
    recorded = playhead.record(client, "echo=a")
    assert playhead.steps()[1]["input"] == {"text": "a"} and b"sesame" not in playhead.everything_stored()
    noise = {"BUILD_NUMBER": "2", "LANG": "C", "PATH": f"{os.environ['PATH']}:/opt/bin", "RUNNER": "ci"}
    assert playhead.replay(client, "echo=a", env=noise).stdout == recorded.stdout

    configure("bob")
    missed = playhead.replay(client, "echo=a", env={"TOY_BOOK": "futures"}, code=DIVERGED)
    assert "$environment.DESK" in missed.stderr and "$environment.TOY_BOOK" in missed.stderr


def test_a_working_folder_that_the_client_chose_counts(playhead, client):
    def configure(folder):
        (playhead.cwd / folder).mkdir()
        (playhead.cwd / folder / "toy.py").write_text(SERVER)
        (playhead.cwd / "mcp.json").write_text(json.dumps({"cwd": folder}))

    configure("alice")
    recorded = playhead.record(client, "echo=a")
    assert playhead.replay(client, "echo=a").stdout == recorded.stdout
    configure("bob")
    assert "working folder" in playhead.replay(client, "echo=a", code=DIVERGED).stderr


def test_a_tool_of_one_server_does_not_answer_for_its_namesake(playhead, client):
    (playhead.cwd / "paper").mkdir()
    (playhead.cwd / "paper/toy.py").write_text(SERVER)
    playhead.record(client, "echo=a", env={"SCRIPT": "paper/toy.py"})
    assert "echo differs from step 2" in playhead.replay(client, "echo=a", code=DIVERGED).stderr


def test_a_script_with_an_absolute_path_is_told_from_its_namesake_and_found_in_another_checkout(playhead, client):
    moved = playhead.cwd.with_name("another-checkout")
    for folder in ("paper", "live"):
        (playhead.cwd / folder).mkdir()
        (playhead.cwd / folder / "toy.py").write_text(SERVER)
    shutil.copytree(playhead.cwd, moved)
    recorded = playhead.record(client, "echo=a", env={"SCRIPT": f"{playhead.cwd}/paper/toy.py"})

    missed = playhead.replay(client, "echo=a", env={"SCRIPT": f"{playhead.cwd}/live/toy.py"}, code=DIVERGED)
    assert "live/toy" in missed.stderr
    elsewhere = [sys.executable, f"{moved}/client.py"]
    assert playhead.replay(elsewhere, "echo=a", env={"SCRIPT": f"{moved}/paper/toy.py"}).stdout == recorded.stdout


def test_a_servers_arguments_count_and_the_secrets_that_only_it_is_given_are_not_stored(playhead, client):
    def configure(account, key, pin, token):
        given = {"env": {"BROKER_API_KEY": key, "PIN": pin}, "args": ["--account", account, "--token", token]}
        (playhead.cwd / "mcp.json").write_text(json.dumps(given))

    secrets = "bk7Qm2Xv9Lp4Tz8Rw", "sesame-street-77", "Hq3Zr8Vn5Kc1Wd6Ys"
    (playhead.cwd / "playhead.toml").write_text('[secrets]\nenv = ["PIN"]\n')
    configure("alice", *secrets)
    recorded = playhead.record(client, "confess", "echo={PIN}", options=["--name", "first"])
    assert all(secret in recorded.stdout for secret in secrets)

    others = [secret[::-1] for secret in secrets]
    configure("alice", *others)
    assert "--account alice" in playhead.replay(client, "confess", "echo={PIN}", run="first").stdout
    configure("bob", *others)
    missed = playhead.replay(client, "confess", run="first", code=DIVERGED)
    assert "confess differs from step 2" in missed.stderr and '"bob"' in missed.stderr
    stored = playhead.everything_stored()
    assert [secret for secret in (*secrets, *others) if secret.encode() in stored] == []


def test_a_call_in_which_the_server_asked_the_client_refuses_to_replay(playhead, client):
    assert "sampling/createMessage" in playhead.record(client, "sample").stdout
    assert "sent the client sampling/createMessage" in playhead.replay(client, "sample", code=DIVERGED).stderr


def test_a_client_that_kills_its_server_leaves_no_gap(playhead, client):
    (playhead.cwd / "client.py").write_text(CLIENT.replace("server.stdin.close()", "server.kill()"))
    assert "without sending" not in playhead.record(client, "echo=a").stderr
    assert "without sending" not in playhead.replay(client, "echo=a").stderr


def test_two_recordings_at_once_each_get_their_own_calls(playhead, client):
    names = "one", "two"
    for each in [playhead.start_recording(client, name, options=["--name", name]) for name in names]:
        assert each.finish().code == 0
    assert [playhead.steps(name)[1]["name"] for name in names] == list(names)


def test_an_unreachable_sidecar_never_makes_it_start_the_server(playhead, client):
    nobody = {"PLAYHEAD_URL": "http://127.0.0.1:0"}
    replayed = playhead.direct(client, "echo=a", env=nobody | {"PLAYHEAD_MODE": "replay"})
    assert "cannot be asked" in json.loads(replayed.lines[1])["error"]["message"]
    unsure = playhead.cli("mcp", "--", sys.executable, "toy.py", env=nobody, code=FAILED)
    assert STARTED not in replayed.stderr + unsure.stderr


def test_a_run_that_began_inside_the_clients_own_process_is_found(playhead, client):
    recorded = playhead.record(client, "echo=a")
    (playhead.cwd / "inline.py").write_text("import playhead\nwith playhead.replay('last'):\n    import client\n")
    replayed = playhead.direct([sys.executable, "inline.py"], "echo=a")
    assert replayed.stdout == recorded.stdout
    assert STARTED not in replayed.stderr


def test_over_http_a_call_is_named_after_its_tool_and_the_clients_version_does_not_count(playhead, origin):
    def agent(url):
        meta = {"io.modelcontextprotocol/clientInfo": {"version": os.urandom(3).hex()}, "baggage": os.urandom(3).hex()}
        params = {"name": "get_quote", "arguments": {}, "_meta": meta}
        print(httpx.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).text)

    origin.on("/mcp", whole({"jsonrpc": "2.0", "id": 1, "result": {"content": []}}))
    playhead.roundtrip(agent, f"{origin.url}/mcp")
    assert [step["name"] for step in playhead.steps()] == ["get_quote"]
