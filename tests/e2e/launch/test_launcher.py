"""What `record` and `replay` do to the agent's process, and what they leave alone."""

import json
import os
import platform
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.harness.agents import answers, send
from tests.harness.playhead import DIVERGED

PROXY_VARIABLES = ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
CA_VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]


def print_environment():
    print(json.dumps(dict(os.environ)))


def test_every_proxy_and_ca_variable_is_set_and_no_proxy_is_emptied(playhead):
    inherited = {"no_proxy": "*", "NO_PROXY": "127.0.0.1", "DESK": "equities"}
    trusted_before = Path(playhead.env["SSL_CERT_FILE"])
    inherited |= dict.fromkeys(CA_VARIABLES, str(trusted_before))

    def agent(variables):
        print_environment()
        for name in variables:
            print(json.dumps(Path(os.environ[name]).read_text()))

    for launch in (playhead.record, playhead.replay):
        env, *bundles = map(json.loads, launch(agent, CA_VARIABLES, env=inherited).lines)
        (proxy,) = {env[name] for name in PROXY_VARIABLES}
        assert "127.0.0.1:" in proxy
        assert (env.get("no_proxy", ""), env.get("NO_PROXY", ""), env["DESK"]) == ("", "", "equities")
        (bundle,) = set(bundles)
        assert bundle.count("BEGIN CERTIFICATE") == 2
        assert trusted_before.read_text() in bundle
        assert "PRIVATE KEY" not in bundle


def test_common_clients_find_the_proxy_and_trust_it(playhead, origin, plain_origin):
    def agent(urls):
        import urllib.request

        import boto3
        import requests

        for url in urls:
            print(requests.get(f"{url}/requests").text)
            print(urllib.request.urlopen(f"{url}/urllib").read())
            print(subprocess.check_output(["curl", "--silent", f"{url}/curl"]))
            bucket = boto3.client("s3", endpoint_url=url, region_name="us-east-1")
            print(bucket.get_object(Bucket="ledgers", Key="today")["Body"].read())

    env = {"no_proxy": "127.0.0.1", "AWS_ACCESS_KEY_ID": "AKIA" + "Q7" * 8, "AWS_SECRET_ACCESS_KEY": "wJ4r/" * 8}

    assert len(playhead.roundtrip(agent, [origin.url, plain_origin.url], env=env).lines) == 8


def test_the_agent_has_stdin_stdout_and_the_exit_code_to_itself(playhead):
    command = ["sh", "-c", "cat; echo complaint >&2; exit 7"]

    for words in (["record"], ["replay", "last"]):
        result = playhead.start(*words, "--", *command).finish(stdin="typed\nwithout a newline")
        assert (result.code, result.stdout) == (7, "typed\nwithout a newline")
        assert "complaint\n" in result.stderr


def test_the_agents_own_options_are_not_taken_for_playheads(playhead):
    recorded = playhead.record(["printf", "[%s]", "--name", "--help", "--", "two words", ""])

    assert recorded.stdout == "[--name][--help][--][two words][]"


def test_a_command_that_does_not_exist_exits_127_and_is_named(playhead):
    assert "no-such-agent" in playhead.record(["no-such-agent"], code=127).stderr


def test_a_divergence_outranks_the_agents_own_exit_code(playhead, origin):
    playhead.record(["true"])
    playhead.replay(["curl", "--silent", "--fail", origin.url], code=DIVERGED)


def report_signals(numbers):
    """Print each signal as it is delivered. The wake-up pipe gets a byte for each, where handlers would merge two."""
    delivered, wake_up = os.pipe()
    os.set_blocking(wake_up, False)
    signal.set_wakeup_fd(wake_up)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    print("ready")
    for _ in numbers:
        print(signal.Signals(os.read(delivered, 1)[0]).name)
    sys.stdin.read()
    os.write(wake_up, b"\0")
    print("more:", list(os.read(delivered, 100)[:-1]))


@pytest.mark.parametrize("target", ["playhead", "group"])
def test_a_signal_reaches_the_agent_exactly_once(playhead, target):
    signals = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    recorder = playhead.start_recording(report_signals, [int(number) for number in signals])
    recorder.expect("ready")
    for number in signals:
        (recorder.signal if target == "playhead" else recorder.signal_group)(number)
        recorder.expect(number.name)
    # Time for a second copy to arrive. A slow machine could hide one, but never invent one.
    time.sleep(0.3)
    result = recorder.finish()

    assert (result.code, result.lines) == (0, ["ready", "SIGINT", "SIGTERM", "SIGHUP", "more: []"])


def test_an_agent_can_still_make_calls_while_it_handles_ctrl_c(playhead, origin):
    def agent(url):
        try:
            print("ready")
            while True:
                time.sleep(0.05)
        finally:
            send(f"{url}/cancel-orders")

    recorder = playhead.start_recording(agent, origin.url)
    recorder.expect("ready")
    recorder.signal_group(signal.SIGINT)

    assert recorder.wait().code == 128 + signal.SIGINT
    run = playhead.show()
    assert (run["status"], [step["output"]["status"] for step in run["steps"]]) == ("complete", [200])


def print_what_the_seed_and_zone_decide():
    print(hash("ACME"), list({"buy", "sell", "hold", "short"}), time.strftime("%z", time.localtime(0)))


@pytest.mark.parametrize("env", [{}, {"PYTHONHASHSEED": "42", "TZ": "JST-9"}], ids=["unset", "set"])
def test_the_hash_seed_and_time_zone_of_the_recording_are_restored(playhead, env):
    agent = print_what_the_seed_and_zone_decide
    recorded = playhead.record(agent, env=env)
    replayed = playhead.replay(agent, env={"PYTHONHASHSEED": "7", "TZ": "XYZ+3:17"})

    assert replayed.stdout == recorded.stdout
    if env:
        assert recorded.stdout == playhead.direct(agent, env=env).stdout


def test_the_commit_command_python_and_packages_are_pinned(playhead):
    identity = ["-c", "user.name=Jo", "-c", "user.email=jo@example.test"]
    playhead.direct(["git", "init", "--quiet"])
    playhead.direct(["git", *identity, "commit", "--quiet", "--allow-empty", "--message", "Start"])
    commit = playhead.direct(["git", "rev-parse", "HEAD"]).stdout.strip()

    playhead.record(print_environment)

    pins = json.dumps(playhead.show()["pins"])
    for pinned in (commit, "print_environment.py", platform.python_version(), "openai", version("openai")):
        assert pinned in pins


def test_replay_supplies_a_dummy_for_a_missing_credential_and_keeps_one_that_is_set(playhead, origin):
    def agent(url):
        print_environment()
        keys = {"Authorization": f"Bearer {os.environ['BROKER_API_KEY']}", "X-Api-Key": os.environ["QUOTES_TOKEN"]}
        send({"url": url, "headers": keys})

    real = {"BROKER_API_KEY": "broker" + "Zp3Kd8" * 3, "QUOTES_TOKEN": "quotes" + "Mv6Ys1" * 3}
    recorded = playhead.record(agent, origin.url, env=real)
    replayed = playhead.replay(agent, origin.url, env={"QUOTES_TOKEN": "my-own-" + "token-value"})

    env = json.loads(replayed.lines[0])
    assert env["BROKER_API_KEY"] not in ("", real["BROKER_API_KEY"])
    assert env["QUOTES_TOKEN"] == "my-own-token-value"
    assert replayed.lines[1:] == recorded.lines[1:]


def test_two_replays_of_one_run_at_once_each_get_all_of_it(playhead, origin):
    recorded = playhead.record(send, origin.url, origin.url)
    command = playhead.command(send, origin.url, origin.url)

    with playhead.offline():
        replays = [playhead.start("replay", "last", "--", *command) for _ in range(2)]
        results = [replay.finish() for replay in replays]

    assert [(result.code, answers(result, "body")) for result in results] == [(0, answers(recorded, "body"))] * 2
