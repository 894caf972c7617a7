"""The long-lived sidecar, and the commands that point a shell at it."""

import ssl
import stat

import httpx
import pytest

from tests.harness.agents import answers, send


def test_a_sidecar_records_what_is_sent_through_it_and_another_replays_it(playhead, origin):
    recorder = playhead.serve()
    recorded = playhead.direct(send, origin.url, env=playhead.client_env(recorder))
    with httpx.Client(base_url=recorder.control, trust_env=False) as control:
        assert control.get("/healthz").status_code == 200
        assert "playhead_" in control.get("/metrics").raise_for_status().text
    stopped = recorder.stop()

    assert (stopped.code, stopped.stdout) == (0, "")
    assert [(run["status"], run["steps"]) for run in playhead.runs()] == [("complete", 1)]

    with playhead.offline():
        replayer = playhead.serve("--replay", "last")
        replayed = playhead.direct(send, origin.url, origin.url, env=playhead.client_env(replayer))
        replayer.stop()

    assert answers(replayed, "miss") == [False, True]
    assert replayed.lines[:1] == recorded.lines


def test_env_prints_what_a_shell_needs_to_use_the_sidecar(playhead, origin, plain_origin):
    playhead.env["PLAYHEAD_STORE"] = str(playhead.cwd / "Jo's $tore")
    sidecar = playhead.serve()
    exports = playhead.cli(
        "env", "--listen", sidecar.proxy.removeprefix("http://"), "--control", sidecar.control.removeprefix("http://")
    )
    script = f"{exports.stdout}\ncurl --silent --show-error --fail {origin.url} {plain_origin.url}"

    playhead.direct(["sh", "-ec", script], env={"no_proxy": "127.0.0.1"})
    sidecar.stop()

    assert "export PLAYHEAD_MODE=record" in exports.lines
    assert all(line.startswith("export ") for line in exports.lines)
    assert [step["output"]["status"] for step in playhead.steps()] == [200, 200]


def test_ca_prints_one_lasting_certificate_and_keeps_its_key_private(playhead):
    certificate = playhead.cli("ca").stdout

    assert ssl.create_default_context(cadata=certificate).cert_store_stats()["x509_ca"] == 1
    assert "PRIVATE KEY" not in certificate
    assert playhead.cli("ca").stdout == certificate
    holders = [path for path in playhead.store.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert playhead.store / "ca" / "key.pem" in holders
    assert {stat.S_IMODE(path.stat().st_mode) for path in holders} == {0o600}


@pytest.mark.parametrize("option", ["--listen", "--control"])
def test_an_address_that_is_not_loopback_is_refused(playhead, origin, option):
    # The port is taken, so even a broken guard could expose nothing.
    addresses = {"--listen": "127.0.0.1:0", "--control": "127.0.0.1:0", option: f"0.0.0.0:{origin.port}"}

    result = playhead.cli("serve", *(word for pair in addresses.items() for word in pair), code=2)

    (line,) = result.stderr.splitlines()
    assert "0.0.0.0" in line
    assert "loopback" in line


@pytest.mark.parametrize("option", ["--listen", "--control"])
def test_a_port_that_is_taken_is_named_in_one_line(playhead, origin, option):
    addresses = {"--listen": "127.0.0.1:0", "--control": "127.0.0.1:0", option: origin.address}

    result = playhead.cli("serve", *(word for pair in addresses.items() for word in pair), code=2)

    (line,) = result.stderr.splitlines()
    assert str(origin.port) in line
