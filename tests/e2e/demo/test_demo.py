"""`playhead demo`, through the real command line."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest

from playhead_proxy.demo import run_demo, story
from playhead_proxy.errors import PlayheadError
from tests.e2e.demo import printed
from tests.e2e.demo.printed import paste, suggested_commands

BAD_SALE = re.compile(r"Sold 1,000 shares of ACME for \$190,000\.00 \(order \w+\)")


@dataclass
class Shell:
    folder: Path
    environment: dict[str, str]

    def playhead(self, *arguments, **variables):
        command = [sys.executable, "-m", "playhead_proxy", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment | variables, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def paste(self, line):
        return paste(line, self.folder, self.environment)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """No environment is activated, and the corporate proxy reaches nothing: its port is held but not listened on."""
    folder = tmp_path_factory.mktemp("it's a folder")
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead.getsockname()[1]}"
        proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], proxy)
        yield Shell(folder, {"PATH": os.defpath, "HOME": str(folder), "COLUMNS": "40", **proxies})


@pytest.fixture(scope="module")
def output(shell):
    return shell.playhead("demo")


def test_the_demo_shows_a_good_run_then_a_bad_one_and_every_suggestion_works_when_pasted(shell, output):
    assert "stand-in" in output
    assert "\x1b" not in output
    assert re.search(r"run 1 +Sold 5 shares of ACME for \$950\.00", output)
    recorded, replayed, at_the_cut_point = BAD_SALE.findall(output)
    assert recorded == replayed == at_the_cut_point

    listing, steps, replay, changed = map(shell.paste, suggested_commands(output))
    assert [done.returncode for done in (listing, steps, replay, changed)] == [0, 0, 0, 123]
    assert "demo" in listing.stdout
    assert "/broker/orders" in steps.stdout
    assert replay.stdout == f"{recorded}\n"
    assert changed.stdout == ""
    assert "$1,000" in changed.stderr
    assert "$9,000" in changed.stderr


def test_the_cut_point_passes_on_the_fixed_agent_and_fails_on_the_other_also_when_pasted(shell, output):
    assert re.search(r"unfixed +Sold 1,000 shares.* check fails\n +fixed +Not sold: .* check passes", output)

    [line] = [line for line in printed.commands(output) if "--live place_order" in line]
    fixed, unfixed = shell.paste(line), shell.paste(line.replace("fixed_agent", "agent"))
    assert (fixed.returncode, fixed.stdout) == (0, "Not sold: 1,000 shares are worth more than $1,000\n")
    assert unfixed.returncode == 123
    assert "steps[-1].output.status == 'refused' is false" in unfixed.stderr


def test_the_pasted_diff_shows_the_models_other_decision(shell, output):
    [line] = [line for line in printed.commands(output) if " diff " in line]
    done = shell.paste(line)
    assert done.returncode == 1
    assert "quantity" in done.stdout


def test_the_pasted_viewer_serves_its_page(shell, output):
    [line] = [line for line in printed.commands(output) if " ui " in line]
    command = f"exec {line} --no-browser --listen 127.0.0.1:0"
    with subprocess.Popen(command, shell=True, cwd=shell.folder, env=shell.environment, stdout=subprocess.PIPE) as ui:
        try:
            url = ui.stdout.readline().decode().strip()
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                assert b"Playhead" in page.read()
        finally:
            ui.send_signal(signal.SIGTERM)
    assert "#/runs/" in url


def test_a_second_demo_leaves_the_first_ones_suggestions_working_in_a_store_named_only_for_the_demo(shell):
    outputs = [shell.playhead("demo", PLAYHEAD_STORE="another $tore") for _ in range(2)]

    for output in outputs:
        assert shell.paste(suggested_commands(output)[2]).stdout == BAD_SALE.findall(output)[0] + "\n"
    runs = json.loads(shell.playhead("ls", "--json", PLAYHEAD_STORE="another $tore"))
    assert len(runs) == len(re.findall(r"run \d +Sold|check (?:fails|passes)", "".join(outputs)))


def test_the_demo_fails_if_the_replay_prints_something_else(tmp_path, monkeypatch, capsys):
    real = story._playhead
    monkeypatch.setattr(
        story,
        "_playhead",
        lambda store, verb, *rest: "Sold nothing\n" if verb == "replay" else real(store, verb, *rest),
    )
    assert run_demo(tmp_path / "store") == 1
    output = capsys.readouterr().out
    assert "differs" in output
    assert "Try next" not in output


def test_the_demo_fails_if_its_check_cannot_tell_the_two_agents_apart(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(story, "CUT_POINT", ["--live", "place_order", "--check", "`true`"])
    assert run_demo(tmp_path / "store") == 1
    output = capsys.readouterr().out
    assert "The check should fail, then pass" in output
    assert "Try next" not in output


def test_a_store_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "a-file").touch()
    with pytest.raises(PlayheadError, match="a-file"):
        run_demo(tmp_path / "a-file")
