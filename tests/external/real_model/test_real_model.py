"""Record and replay against a model that really samples."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(600)

AGENT = Path(__file__).with_name("agent.py")
NAMES = ["first", "second", "third"]
STYLES = 9


@pytest.fixture(scope="module")
def playhead(origin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "SSL_CERT_FILE": str(origin.ca_file)}

    def run(*arguments, topic="a lighthouse"):
        command = [sys.executable, "-m", "playhead_proxy", *arguments, "--", sys.executable, AGENT, origin.url, topic]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def recordings(playhead, origin):
    outputs = {}
    for name in NAMES:
        before = origin.connections
        done = playhead("record", "--name", name)
        assert done.returncode == 0, done.stderr
        assert origin.connections > before
        outputs[name] = done.stdout
    return outputs


def test_live_answers_vary_between_recordings_in_every_style(recordings):
    answers = [dict(map(json.loads, output.splitlines())) for output in recordings.values()]
    assert len(answers[0]) == STYLES
    for style in answers[0]:
        assert len({"".join(run[style]) for run in answers}) > 1, style


@pytest.mark.parametrize("name", NAMES)
def test_a_replay_prints_what_its_recording_printed_and_never_reaches_the_model(playhead, origin, recordings, name):
    before = origin.connections
    done = playhead("replay", name)
    assert done.returncode == 0, done.stderr
    assert done.stdout == recordings[name]
    assert origin.connections == before


def test_another_question_is_a_miss_and_never_reaches_the_model(playhead, origin, recordings):
    before = origin.connections
    done = playhead("replay", "first", topic="a submarine")
    assert (done.returncode, done.stdout) == (123, "")
    assert "lighthouse" in done.stderr
    assert "submarine" in done.stderr
    assert origin.connections == before
