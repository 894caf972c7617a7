import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from playhead_proxy.cli import ui
from playhead_proxy.model import Pins
from playhead_proxy.server.address import Address
from playhead_proxy.server.viewer.api import replay_command, shell_words
from tests.e2e.viewer import samples
from tests.harness.process import eventually

AWKWARD = ["it's", "$(echo no) `echo no` !!", "a\nb\r\t", "\x1b[201~\x03", "back\\'; echo no #", "\u202eé\x9b", ""]


def test_the_viewer_opens_on_the_run_that_was_named_and_stops_on_a_signal(playhead, start_viewer):
    samples.put(playhead.store, samples.run("abc123"))
    viewer = start_viewer("last")
    assert viewer.fragment == "#/runs/abc123"
    viewer.process.signal(signal.SIGINT)
    stopped = viewer.process.wait()
    assert (stopped.code, stopped.stderr) == (0, "")


def test_a_fixture_is_shown_without_a_store_and_replayed_by_its_path(playhead, start_viewer):
    samples.put(elsewhere := playhead.cwd / "elsewhere", samples.run("abc123"), samples.trade())
    playhead.cli("export", "abc123", "-o", "trade.playhead", "--store", str(elsewhere))
    viewer = start_viewer("trade.playhead")
    shown = viewer.ask("run", run=viewer.fragment.removeprefix("#/runs/"))
    assert len(shown["rows"]) == 5
    assert shown["run"]["replay"].startswith("playhead replay trade.playhead ")
    assert not playhead.store.exists()


def test_an_unknown_run_is_bad_input(playhead):
    assert "has no run 'nothing'" in playhead.cli("ui", "nothing", "--listen", "127.0.0.1:0", code=2).stderr


def test_an_address_that_is_not_loopback_is_refused(playhead):
    assert "not a loopback address" in playhead.cli("ui", "--listen", "0.0.0.0:0", code=2).stderr


def test_only_the_default_port_gives_way_to_a_free_one(playhead, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        taken = Address.of(holder)
        assert f"cannot listen on {taken}" in playhead.cli("ui", "--listen", str(taken), code=2).stderr
        monkeypatch.setattr(ui, "_DEFAULT", taken)
        with ui._listener(None) as listener:
            assert Address.of(listener).port != taken.port


@pytest.mark.parametrize(("on_terminal", "flags", "opens"), [(1, [], 1), (1, ["--no-browser"], 0), (0, [], 0)])
def test_a_browser_is_opened_only_from_a_terminal(playhead, on_terminal, flags, opens):
    program = (
        "import sys, webbrowser; from playhead_proxy.cli import main; "
        f"sys.stdout.isatty = lambda: {on_terminal}; webbrowser.open = lambda url: print('opened', url); main()"
    )
    words = [sys.executable, "-c", program, "ui", "--listen", "127.0.0.1:0", *flags]
    process = playhead.spawn(words, env={"BROWSER": "unused"})
    process.expect(r"http://\S+(?=\n)")
    eventually(lambda: not opens or "opened" in process.stdout)
    process.signal(signal.SIGTERM)
    assert process.wait().stdout.count("opened file:") == opens


def test_the_viewer_never_loads_mitmproxy(playhead):
    process = playhead.start("ui", "--listen", "127.0.0.1:0", env={"PYTHONPROFILEIMPORTTIME": "1"})
    process.expect(r"http://127")
    assert "playhead_proxy.server.viewer" in process.stderr
    assert "mitmproxy" not in process.stderr


def test_a_shell_reads_back_exactly_the_recorded_words_from_printable_text():
    line = shell_words(["printf", "%s\\0", *AWKWARD, "\udcff"])
    assert line.isprintable()
    printed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert printed.split(b"\0")[:-1] == [*(word.encode() for word in AWKWARD), os.fsencode("\udcff")]


def test_a_shell_without_dollar_quotes_still_sees_one_word_for_each():
    assert len(shlex.split(shell_words(AWKWARD))) == len(AWKWARD)


@pytest.mark.parametrize(
    ("run_id", "command", "store", "expected"),
    [
        ("abc", ["python", "my agent.py"], ".playhead", "abc -- python 'my agent.py'"),
        ("abc", ["agent"], "my runs", "abc --store 'my runs' -- agent"),
        ("abc", None, ".playhead", "abc -- COMMAND"),
        ("abc", "agent; more", ".playhead", "abc -- COMMAND"),
        ("abc", ["agent", 7], ".playhead", "abc -- COMMAND"),
        ("abc", ["agent", "a\0b"], ".playhead", "abc -- COMMAND"),
        ("--partial", ["agent"], ".playhead", "RUN -- agent"),
    ],
)
def test_the_replay_command_takes_from_a_recording_only_what_is_a_command(run_id, command, store, expected):
    assert (
        replay_command(samples.run(run_id, pins=Pins.from_stored({"command": command})), Path(store))
        == f"playhead replay {expected}"
    )
