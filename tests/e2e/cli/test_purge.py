"""`playhead purge` beside other processes, at a terminal, and before a replay."""

import os
import pty
import re
import subprocess
import sys
from dataclasses import replace

import httpx
import pytest

from playhead_proxy.model import (
    Recording,
    Run,
)
from playhead_proxy.redact.purge import Purger
from playhead_proxy.store import Store, Writer, rebuild
from tests.e2e.store.conftest import spawn  # noqa: F401
from tests.harness.origin import whole
from tests.unit.cli.leaks import SECRET, everywhere, loaded, put, remains


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store"


def test_a_crash_before_the_new_file_is_in_place_changes_nothing(path, spawn):  # noqa: F811
    put(path, everywhere(SECRET))
    crashing = """
        from playhead_proxy.store import directory, rebuild
        directory.install = lambda *_, **__: os._exit(9)
        rebuild(path, lambda recording: replace(recording, notes=()))
    """
    assert spawn(crashing).wait() == 9
    assert loaded(path, "last") == everywhere(SECRET)
    rebuild(path, lambda recording: Purger(SECRET).purged(replace(recording, steps=list(recording.steps))))
    assert SECRET.encode() not in remains(path)


def test_beside_a_writer_it_refuses_and_a_dry_run_only_reports(playhead):
    put(playhead.store, everywhere(SECRET))
    with Store.open(playhead.store) as store, Writer(store):
        assert "open in another process" in playhead.cli("purge", SECRET, code=2).stderr
        assert "the value is in 1 of 1 run" in playhead.cli("purge", SECRET, "--dry-run").stderr
    assert loaded(playhead.store, "last") == everywhere(SECRET)


def test_it_is_read_from_a_pipe_or_unseen_from_a_terminal(path):
    words = [sys.executable, "-m", "playhead_proxy", "purge", "--store", str(path)]
    put(path, everywhere(SECRET), Recording(Run("b", "second-secret", 1.0), []))
    subprocess.run(words, input=b"second-secret\n", check=True, capture_output=True)
    master, terminal = pty.openpty()
    with subprocess.Popen(words, stdin=terminal, stderr=terminal, start_new_session=True) as child:
        shown = b""
        while b"not shown" not in shown:
            shown += os.read(master, 1000)
        os.write(master, SECRET.encode() + b"\n")
        while b"revoke" not in shown:
            shown += os.read(master, 1000)
    os.close(master)
    os.close(terminal)
    assert child.returncode == 0
    assert not re.search(rb"second-secret|" + SECRET.encode(), shown + remains(path))


def agent(url):
    told = httpx.get(f"{url}/code").text
    print(httpx.post(f"{url}/door", json={"say": told, "from": os.environ["OFFICE"]}).text)


def test_a_purged_run_replays(playhead, origin):
    origin.on("/code", whole(SECRET.encode()))
    origin.on("/door", whole(b"open"))
    env = {"OFFICE": "fig-lantern-9902"}
    playhead.record(agent, origin.url, env=env)
    playhead.cli("purge", SECRET)
    assert playhead.replay(agent, origin.url, env=env).stdout == "open\n"
    playhead.cli("purge", "--env", "OFFICE", env=env)
    (playhead.cwd / "playhead.toml").write_text('[secrets]\nenv = ["OFFICE"]\n')
    assert playhead.replay(agent, origin.url, env=env, options=["--exact"]).stdout == "open\n"
    assert not re.search(rb"fig-lantern|" + SECRET.encode(), playhead.everything_stored())
