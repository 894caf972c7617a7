"""Real cassettes and HAR files, from the folder that PLAYHEAD_CORPUS names."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import har, reading
from tests.e2e.formats.corpus.expected import unzipped
from tests.unit.formats.samples_of_others import essence

NO_NETWORK = ["unshare", "--map-root-user", "--net"]


@pytest.fixture(scope="module")
def corpus() -> list[Path]:
    if not (folder := os.environ.get("PLAYHEAD_CORPUS")):
        pytest.skip("PLAYHEAD_CORPUS names no folder of recordings")
    files = sorted(
        path for path in Path(folder).resolve().rglob("*") if path.suffix in (".yaml", ".yml", ".gz", ".har")
    )
    assert files, f"{folder} holds no recordings"
    return files


@pytest.mark.timeout(600)
def test_every_request_of_every_file_gets_its_recorded_status_and_body(corpus, playhead):
    if not shutil.which("unshare") or subprocess.run([*NO_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("this machine gives no network namespace")
    driven = subprocess.run(
        [*NO_NETWORK, sys.executable, "-m", "tests.e2e.formats.corpus.driver", *corpus],
        cwd=playhead.cwd,
        env=playhead.env | {"PYTHONPATH": str(Path(__file__).parents[3])},
        capture_output=True,
        text=True,
    )
    assert driven.returncode == 0, driven.stderr
    problems = json.loads(driven.stdout)
    assert len(problems) == len(corpus)
    assert not any(problems.values()), json.dumps({file: found for file, found in problems.items() if found}, indent=2)


def test_every_file_reads_the_same_as_windows_saves_it_and_after_export_to_har(corpus, tmp_path):
    copy = tmp_path / "copy.txt"
    for path in corpus:
        try:
            original = reading.read(path)
        except PlayheadError as error:
            assert "gRPC" in str(error) or "WebSocket" in str(error)
            continue
        text = unzipped(path.read_bytes()).decode("utf-8-sig").replace("\r\n", "\n")
        copy.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
        assert essence(reading.read(copy)) == essence(original), path
        copy.write_text(har.dump(original))
        assert essence(reading.read(copy)) == essence(original), path
