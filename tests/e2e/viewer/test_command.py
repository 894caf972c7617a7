import os
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from playhead_proxy.cli import ui
from playhead_proxy.server.address import Address
from playhead_proxy.server.viewer.api import shell_words
from tests.harness.origin import then, whole
from tests.harness.process import eventually
from tests.unit.server.viewer import samples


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
    line = shell_words(["printf", "%s\\0", *samples.AWKWARD, "\udcff"])
    assert line.isprintable()
    printed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert printed.split(b"\0")[:-1] == [*(word.encode() for word in samples.AWKWARD), os.fsencode("\udcff")]


def test_a_damaged_store_answers_with_its_error(playhead, start_viewer):
    samples.put(playhead.store, samples.run("a"))
    (playhead.store / "data.mdb").write_bytes(b"not a store")
    assert "is damaged" in start_viewer().ask("runs", status=409)["error"]


def fetches_twice(url):
    print(httpx.get(f"{url}/first").text, httpx.get(f"{url}/second", timeout=None).text)


def test_a_run_recording_in_another_process_sends_only_the_rows_that_changed(playhead, origin, viewer):
    origin.on("/second", then(origin.gate("go"), whole("at last")))
    recorder = playhead.start_recording(fetches_twice, origin.url)
    eventually(lambda: [run["steps"] for run in viewer.ask("runs")["runs"]] == [2])
    eventually(lambda: viewer.ask("run", run="last")["rows"][0]["duration"])
    before = viewer.ask("run", run="last")
    assert (before["run"]["status"], before["rows"][1]["duration"]) == ("recording", None)
    assert viewer.ask("run", run="last", since=before["revision"])["rows"] == []
    origin.open("go")
    recorder.finish()
    after = viewer.ask("run", run="last", since=before["revision"])
    assert after["run"]["status"] == "complete"
    assert [(row["index"], row["summary"]) for row in after["rows"]] == [(2, "at last")]
